"""Ranking memories by their words. There are hundreds at most, so there is no index to go stale."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from unicodedata import normalize

from bulma_bus.knowledge.memory import Memory

ALIKE = 0.6
_TITLE_WEIGHT, _TAG_WEIGHT = 4, 3
_FILLER = frozenset(
    {"a", "an", "and", "are", "as", "at", "be", "for", "in", "is", "it", "of", "on", "or", "the", "to", "we", "with"}
)


def ranked(memories: Sequence[Memory], query: str) -> list[Memory]:
    """BM25 without its length term: a rare word counts for more, and repeating one helps less and less."""
    scores = [0.0] * len(memories)
    texts = [[_plain(text) for text in (each.title, " ".join(each.tags), each.body)] for each in memories]
    for word in _stems(query) or set(_plain(query).split()):
        # Scripts that are written without spaces have no word starts to go by.
        pattern = re.compile((r"(?<![^\W_])" if word.isascii() else "") + re.escape(word))
        counts = [
            _TITLE_WEIGHT * bool(pattern.search(title))
            + _TAG_WEIGHT * bool(pattern.search(tags))
            + min(3, len(pattern.findall(body)))
            for title, tags, body in texts
        ]
        rarity = math.log(1 + len(memories) / (1 + sum(map(bool, counts))))
        scores = [score + rarity * count / (count + 1.2) for score, count in zip(scores, counts, strict=True)]
    return [memories[at] for at in sorted(range(len(memories)), key=lambda at: -scores[at]) if scores[at]]


def near_duplicates(memories: Sequence[Memory], new: Memory) -> tuple[str, ...]:
    title, whole = _stems(new.title), _stems(f"{new.title} {new.body}")
    return tuple(
        each.id
        for each in memories
        if each.id != new.id
        and max(_share(title, _stems(each.title)), _share(whole, _stems(f"{each.title} {each.body}"))) >= ALIKE
    )


def _plain(text: str) -> str:
    return normalize("NFKC", text).casefold()


def _stems(text: str) -> set[str]:
    words = re.findall(r"[^\s!-/:-@\[-`{-~]+", _plain(text))
    return {re.sub(r"(?<=[a-z]{4})(ing|ed|es|s|e)$", "", word) for word in words if word not in _FILLER}


def _share(one: set[str], other: set[str]) -> float:
    return len(one & other) / max(1, len(one | other))
