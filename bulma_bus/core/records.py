"""Records of one kind, a file each, and the keys and receipts that make a repeat add nothing."""

from __future__ import annotations

import re
from binascii import crc32
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from bulma_bus.core.clock import stamp
from bulma_bus.core.document import Document
from bulma_bus.core.errors import BadInput, DamagedFile, Refused
from bulma_bus.core.location import Checkout
from bulma_bus.core.names import check_name, is_name
from bulma_bus.core.text import did_you_mean, one_line, undecorated
from bulma_bus.core.transaction import Transaction, digest

INDEX = "INDEX.md"

_LONGER_NAME = r"([a-z]+-\d+)(?!\d|(?:-\d+)?\.md$)"

KEYS_FOLDER = "keys"

ANSWERED_FOLDER = "answered"
_PREFIX, _LENGTH = "q-", 7
_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"  # without those that are easily mistaken for others


class Records:
    """A folder of numbered files, such as `task-0001.md`. Those that are finished move to a folder below it."""

    def __init__(self, tx: Transaction, folder: Path, prefix: str, noun: str = "", finished: str = "done") -> None:
        self.tx = tx
        self.folder = folder
        self.finished = folder / finished
        self.prefix = prefix
        self.noun = noun or prefix
        self.counter = folder / ".last"

    def path(self, record_id: str, *, finished: bool = False) -> Path:
        return (self.finished if finished else self.folder) / f"{check_name(record_id, 'id')}.md"

    def paths(self, *, finished: bool = False) -> list[Path]:
        folder = self.finished if finished else self.folder
        return [folder / f"{stem}.md" for stem in self.stems(finished=finished)]

    def stems(self, *, finished: bool = False) -> list[str]:
        """Oldest first, then the files that were added by hand under other names."""
        folder = self.finished if finished else self.folder
        stems = sorted((name[:-3] for name in self.tx.names(folder, ".md") if name != INDEX), key=self.order)
        return [stem for stem in stems if self.number(stem) or not self.is_copy(folder / f"{stem}.md")]

    def is_copy(self, path: Path) -> bool:
        """Whether a file such as `task-0001-laptop.md` has another's id. Its name alone cannot tell."""
        if (found := re.match(_LONGER_NAME, path.name)) is None or not self.find(found[1]):
            return False
        try:
            return Document.parse(path, self.tx.read(path) or b"").name("id") == found[1]
        except DamagedFile:
            return False

    def ids(self, *, finished: bool = False) -> list[str]:
        return list(filter(self.number, self.stems(finished=finished)))

    def documents(self, *, finished: bool = False) -> Iterator[Document]:
        """Those that can be read. The others are reported."""
        return filter(None, (self.tx.read_or_report(path, Document.parse) for path in self.paths(finished=finished)))

    def find(self, record_id: str) -> Path | None:
        paths = (self.path(record_id, finished=finished) for finished in (False, True) if is_name(record_id))
        return next(filter(self.tx.exists, paths), None)

    def get(self, given: str) -> Document:
        """The record that a caller names, by its id or its number."""
        given = str(given)
        path = self.find(self.id_from(given))
        if path is None:
            known = {path.stem.lower(): path for path in (*self.paths(finished=True), *self.paths())}
            if (path := known.get(given.lower().removesuffix(".md"))) is None:
                advice = did_you_mean(given, self.stems() or known)
                raise BadInput(f"There is no {self.noun} '{one_line(given, 40)}'. {advice}")
        return Document.parse(path, self.tx.read(path) or b"")

    def number(self, record_id: str) -> int:
        """Zero for a name that is not one of these ids."""
        prefix, _, digits = record_id.rpartition("-")
        return int(digits) if prefix == self.prefix and digits.isdecimal() else 0

    def order(self, record_id: str) -> tuple[float, str]:
        return self.number(record_id) or float("inf"), record_id

    def id_of(self, number: int) -> str:
        return f"{self.prefix}-{number:04}"

    def id_from(self, given: str) -> str:
        """`7`, `#7` and `TASK-7` are `task-0007`."""
        digits = undecorated(given).lower().removeprefix("#").removeprefix(f"{self.prefix}-")
        return self.id_of(int(digits)) if digits.isdecimal() and len(digits) < 18 else undecorated(given)

    def new_id(self, floor: Callable[[], int] = int) -> str:
        """`floor` gives the highest number that is known elsewhere, in case the counter was deleted."""
        hint = (self.tx.read(self.counter) or b"").strip()
        last = int(hint) if hint.isdigit() and len(hint) < 18 else 0
        if not last or self.find(self.id_of(last + 1)):
            last = max([last, floor(), *map(self.number, [*self.ids(), *self.ids(finished=True)])])
        self.tx.write(self.counter, b"%d\n" % (last + 1))
        return self.id_of(last + 1)

    def create(self, fields: Mapping[str, str], body: str, record_id: str = "") -> Document:
        record_id = record_id or self.new_id()
        self.tx.save(document := Document(self.path(record_id), {"id": record_id, **fields}, body))
        return document

    def file(self, document: Document, *, finished: bool) -> None:
        """Save a record into the folder that it now belongs in."""
        target = (self.finished if finished else self.folder) / document.path.name
        if target != document.path:
            self.tx.delete(document.path)
            document.path = self.tx.unused(target)
        self.tx.save(document)


def revision(document: Document) -> str:
    """A checksum, since a hand edit would not raise a counter."""
    return f"{crc32(document.to_bytes()):08x}"


def once(tx: Transaction, scope: str, key: str | None, content: object, add: Callable[[], str]) -> tuple[str, bool]:
    """The id that `add` returns now, or returned the first time; and whether this is a repeat.

    `scope` keeps apart the keys of different commands and agents. `content` is plain data, compared by its repr.
    """
    if key is None:
        return add(), False
    if not key.strip() or len(key) > 200:
        raise BadInput("A key is any text of 1 to 200 characters, such as release-1.4.")
    path = tx.location.project.bus / KEYS_FOLDER / f"{digest(ascii((scope, key)).encode())[:32]}.md"
    checksum = digest(ascii(content).encode())
    if earlier := tx.document(path):
        if earlier.get("content") != checksum:
            cause = f"The key '{one_line(key, 40)}' was used for {one_line(earlier.get('record'), 60)}"
            raise Refused(f"{cause}, with other content. Choose a new key.")
        return earlier.get("record"), True
    fields = {"key": key, "scope": scope, "record": add(), "content": checksum, "created_at": stamp(tx.now)}
    tx.save(Document(path, fields))
    return fields["record"], False


def is_item_id(text: str) -> bool:
    return re.fullmatch(f"{_PREFIX}[{_DIGITS}]{{{_LENGTH}}}", text) is not None


def first_item_id(checkout: Checkout, *marks: object) -> str:
    """Looking writes nothing, so an id is a checksum of what sets its question apart from every other."""
    return _checksum(checkout.root.name, *marks)


def item_id(tx: Transaction, checkout: Checkout, *marks: object) -> str:
    """One that was answered is never given out again, even if a hand edit brings the very same question back."""
    found = first_item_id(checkout, *marks)
    while tx.exists(_path(tx, found)):
        found = _checksum(found)
    return found


def record_answer(tx: Transaction, item: str, kind: str, subject: str, text: str) -> None:
    tx.save(Document(_path(tx, item), {"kind": kind, "subject": subject, "created_at": stamp(tx.now)}, text))


def receipt(tx: Transaction, item: str) -> Document | None:
    return tx.read_or_report(_path(tx, item), Document.parse)


def _path(tx: Transaction, item: str) -> Path:
    return tx.location.project.bus / ANSWERED_FOLDER / f"{item}.md"


def _checksum(*marks: object) -> str:
    number = int(digest(ascii(marks).encode()), 16)
    return _PREFIX + "".join(_DIGITS[(number >> 5 * place) % 32] for place in range(_LENGTH))
