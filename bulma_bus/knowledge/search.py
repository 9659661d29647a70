"""Ranking texts by their words. There are hundreds of memories at most, so there is no index to go stale."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from unicodedata import normalize

from bulma_bus.errors import BadInput
from bulma_bus.text import as_tuple

ALIKE = 0.6
_TITLE_WEIGHT, _TAG_WEIGHT = 4, 3
# Thai, Lao, Myanmar, Khmer, Chinese, Japanese and Korean, in which a Latin word may stand with no space around it.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
_WORD_START = rf"(?<![^\W_{_UNSPACED}])"
_SEPARATORS = r"\s!-/:-@\[-`{-~\u3001-\u3003\u3008-\u3011"
_FILLER = frozenset(
    {"a", "an", "and", "are", "as", "at", "be", "for", "in", "is", "it", "of", "on", "or", "the", "to", "we", "with"}
)


def check_words(given: Sequence[str] | str) -> tuple[str, ...]:
    words = tuple(" ".join(as_tuple(given)).split())
    if not words:
        raise BadInput("Nothing to search for. Give one word or more.")
    return words


def ranked(entries: Sequence[tuple[str, str, str]], query: str) -> list[int]:
    """The positions of the entries that match, the best first. An entry is a title, its tags and a body.

    BM25 without its length term: a rare word counts for more, and repeating one helps less and less.
    """
    scores = [0.0] * len(entries)
    texts = [[_plain(text) for text in entry] for entry in entries]
    for word in _stems(query) or set(_plain(query).split()):
        # Scripts that are written without spaces have no word starts to go by.
        pattern = re.compile((_WORD_START if word.isascii() else "") + re.escape(word))
        counts = [
            _TITLE_WEIGHT * bool(pattern.search(title))
            + _TAG_WEIGHT * bool(pattern.search(tags))
            + min(3, len(pattern.findall(body)))
            for title, tags, body in texts
        ]
        rarity = math.log(1 + len(entries) / (1 + sum(map(bool, counts))))
        scores = [score + rarity * count / (count + 1.2) for score, count in zip(scores, counts, strict=True)]
    return [at for at in sorted(range(len(entries)), key=lambda at: -scores[at]) if scores[at]]


def are_alike(one: str, other: str) -> bool:
    ours, theirs = _stems(one), _stems(other)
    return len(ours & theirs) / max(1, len(ours | theirs)) >= ALIKE


def _plain(text: str) -> str:
    return normalize("NFKC", text).casefold()


@lru_cache(maxsize=4)  # one new text is compared with all the others
def _stems(text: str) -> set[str]:
    words = re.findall(rf"[^{_SEPARATORS}{_UNSPACED}]+|(?:(?![{_SEPARATORS}])[{_UNSPACED}])+", _plain(text))
    return {re.sub(r"(?<=[a-z]{4})(ing|ed|es|s|e)$", "", word) for word in words if word not in _FILLER}
