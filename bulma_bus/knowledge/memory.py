"""memory/: lasting facts, one to a file, and ranking them by their words."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

from bulma_bus.agents.identity import Actor
from bulma_bus.core import masking, records
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import Document, check_title, title_of
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.records import INDEX, Records, revision
from bulma_bus.core.table import table_line
from bulma_bus.core.text import as_tuple, encode, folded, one_line
from bulma_bus.core.transaction import Transaction

ACTIVE, ARCHIVED = "active", "archived"
MAX_BYTES = 64 * 1024  # every search reads them all
ALIKE = 0.6  # the share of their words that two near-duplicates have in common
_TITLE_WEIGHT, _TAG_WEIGHT = 4, 3
# Thai, Lao, Myanmar, Khmer, Chinese, Japanese and Korean, in which a Latin word may stand with no space around it.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
_WORD_START = rf"(?<![^\W_{_UNSPACED}])"
_SEPARATORS = r"\s!-/:-@\[-`{-~\u3001-\u3003\u3008-\u3011"
_FILLER = frozenset(
    {"a", "an", "and", "are", "as", "at", "be", "for", "in", "is", "it", "of", "on", "or", "the", "to", "we", "with"}
)


class Memory(Frozen):
    """A lasting fact about the project."""

    id: str
    title: str
    tags: tuple[str, ...]
    status: str  # active, or archived once it is forgotten
    rev: str  # a checksum of its file, to give as `if_rev`
    author: str
    created_at: str
    updated_at: str  # empty until it is first changed
    body: str
    path: Path  # its file
    similar: tuple[str, ...] = ()  # the ids of near-duplicates; only `add` looks for them
    already_done: bool = False

    @classmethod
    def of(cls, document: Document) -> Memory:
        return cls(
            document.path.stem,
            title_of(document),
            tags_of(document.names("tags")),
            ARCHIVED if is_archived(document) else ACTIVE,
            revision(document),
            document.get("author"),
            document.get("created_at"),
            document.get("updated_at"),
            document.body,
            document.path,
        )


class Change(Frozen):
    """One entry in a memory's audit trail. Of a change by hand, `by` and `trust` are empty."""

    at: str
    action: str  # added, edited, forgotten, added by hand or edited by hand
    by: str
    trust: str  # that of `by`, as in `Message.trust`
    rev: str  # the memory's revision afterwards
    earlier: Path | None  # a copy of what it replaced


class Memories:
    def __init__(self, tx: Transaction) -> None:
        self.tx = tx
        self.records = Records(tx, tx.location.project.bus / "memory", "mem", "memory", finished="archive")

    def listed(self, tags: Sequence[str] = (), *, archived: bool = False) -> tuple[Memory, ...]:
        """Those that have all the `tags`, oldest first."""
        documents = [*self.records.documents(), *(self.records.documents(finished=True) if archived else ())]
        found, wanted = (Memory.of(each) for each in documents if archived or not is_archived(each)), set(tags_of(tags))
        tagged = [memory for memory in found if wanted <= set(memory.tags)]
        return tuple(sorted(tagged, key=lambda memory: self.records.order(memory.id)))

    def get(self, given: str) -> Memory:
        return Memory.of(self.records.get(given))

    def add(self, actor: Actor, title: str, tags: tuple[str, ...], body: str, key: str | None) -> Memory:
        def create() -> str:
            _check(self.tx, title, tags, body)
            fields = {"title": check_title(title, "A memory's title"), "tags": ",".join(tags), "status": ACTIVE}
            document = self.records.create(fields | {"author": actor.name, "created_at": stamp(self.tx.now)}, body)
            self._record(actor, document, "added")
            return document.path.stem

        new, repeat = records.once(self.tx, f"memory {actor.name}", key, (title, tags, body), create)
        memory = self.get(new)
        similar = tuple(each.id for each in self.listed() if each.id != memory.id and _are_alike(memory, each))
        return memory.replace(similar=similar, already_done=repeat)

    def edit(
        self, actor: Actor, given: str, title: str | None, tags: Sequence[str] | None, body: str | None, rev: str | None
    ) -> Memory:
        if title is None and tags is None and body is None:
            raise BadInput("Nothing to edit. Give --title, --tags or a body.")
        _check(self.tx, title or "", tags or (), body or "")
        document = self.records.get(given)
        before = Memory.of(document)
        after = before.replace(
            title=before.title if title is None else check_title(title, "A memory's title"),
            tags=before.tags if tags is None else tags_of(tags),
            body=before.body if body is None else body,
        )
        if after == before:
            return before.replace(already_done=True)
        if before.status == ARCHIVED:
            raise Refused(f"{before.id} is forgotten. Add a new memory instead.")
        if rev not in (None, before.rev):
            cause = f"{before.id} has changed since you read it, and is now at {before.rev}."
            raise Refused(f"{cause} Read it again first.")
        self.tx.write(self._copy(before.id, before.rev), self.tx.read(document.path) or b"")
        document.update({"title": after.title, "tags": ",".join(after.tags), "updated_at": stamp(self.tx.now)})
        document.body = after.body
        self.tx.save(document)
        self._record(actor, document, "edited", before.rev)
        return Memory.of(document)

    def forget(self, actor: Actor, given: str) -> Memory:
        document = self.records.get(given)
        if is_archived(document):
            return Memory.of(document).replace(already_done=True)
        document.update({"status": ARCHIVED, "updated_at": stamp(self.tx.now)})
        self.records.file(document, finished=True)
        self._record(actor, document, "forgotten")
        return Memory.of(document)

    def audit(self, given: str) -> tuple[Change, ...]:
        memory, changes = self.get(given), list[Change]()
        for line in self.tx.log(self._audit_log(memory.id)).lines():
            if len(cells := line.split("\t")) == 6:
                at, action, by, trust, rev, earlier = cells
                if changes and earlier and changes[-1].rev != earlier:
                    changes.append(Change("", "edited by hand", "", "", earlier, None))
                changes.append(Change(at, action, by, trust, rev, self._copy(memory.id, earlier) if earlier else None))
        if not changes or changes[-1].rev != memory.rev:
            at = stamp(self.tx.modified(memory.path) or self.tx.now)
            changes.append(Change(at, "edited by hand" if changes else "added by hand", "", "", memory.rev, None))
        return tuple(changes)

    def write_index(self) -> Path:
        rows = [table_line([each.id, one_line(each.title), one_line(", ".join(each.tags))]) for each in self.listed()]
        head = ["# Memory", "", "Rewritten by every memory command, and read by none. Edit the files it lists.", ""]
        lines = [*head, table_line(["id", "title", "tags"]), "|---|---|---|", *rows]
        path = self.records.folder / INDEX
        self.tx.write(path, encode("\n".join(lines) + "\n"))
        return path

    def _record(self, actor: Actor, document: Document, action: str, earlier_rev: str = "") -> None:
        cells = (stamp(self.tx.now), action, actor.name, actor.trust, revision(document), earlier_rev)
        self.tx.append(self._audit_log(document.path.stem), "\t".join(cells))
        self.write_index()

    def _audit_log(self, memory_id: str) -> Path:
        return self.records.folder / "audit" / f"{memory_id}.tsv"

    def _copy(self, memory_id: str, rev: str) -> Path:
        return self.records.folder / "audit" / f"{memory_id}.{rev}.md"


def is_archived(document: Document) -> bool:
    return folded(document.get("status")) in (ARCHIVED, "forgotten")


def tags_of(given: Sequence[str]) -> tuple[str, ...]:
    parts = ",".join(as_tuple(given)).split(",")
    return tuple(dict.fromkeys(filter(None, (one_line(part).lower().removeprefix("#") for part in parts))))


def _check(tx: Transaction, title: str, tags: Sequence[str], body: str) -> None:
    if (size := len(encode(body))) > MAX_BYTES:
        cause = f"The text has {size:,} bytes, and a memory holds {MAX_BYTES:,}."
        raise BadInput(f"{cause} Keep it in a file, and remember where that is.")
    masking.learn_secrets(tx.location.checkouts)
    masking.refuse_secrets(title, ",".join(as_tuple(tags)), body)
    if sum(map(len, tags_of(tags))) > 500:
        raise BadInput("The tags are over 500 characters. Keep a few short ones.")


# Searching


def best_matches(memories: Sequence[Memory], query: str) -> tuple[Memory, ...]:
    entries = [(each.title, " ".join(each.tags), each.body) for each in memories]
    return tuple(memories[at] for at in ranked(entries, query))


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


def _are_alike(one: Memory, other: Memory) -> bool:
    """By their titles, or by all their text."""
    texts = ((one.title, other.title), (f"{one.title} {one.body}", f"{other.title} {other.body}"))
    stems = (map(_stems, pair) for pair in texts)
    return any(len(ours & theirs) / max(1, len(ours | theirs)) >= ALIKE for ours, theirs in stems)


def _plain(text: str) -> str:
    return normalize("NFKC", text).casefold()


@lru_cache(maxsize=4)  # one new text is compared with all the others
def _stems(text: str) -> set[str]:
    words = re.findall(rf"[^{_SEPARATORS}{_UNSPACED}]+|(?:(?![{_SEPARATORS}])[{_UNSPACED}])+", _plain(text))
    return {re.sub(r"(?<=[a-z]{4})(ing|ed|es|s|e)$", "", word) for word in words if word not in _FILLER}
