"""The bus as one command sees it: the disk, with a set of changes laid over it.

A writer's changes are collected here and committed by `Store.write`. A reader gets the same class, holding the changes
of a pending journal, and nothing that it does is ever committed.
"""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from bulma_bus.core import disk, logs
from bulma_bus.core import names as core_names
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import LONG_BYTES, Document
from bulma_bus.core.errors import BusError, DamagedFile
from bulma_bus.core.location import Location
from bulma_bus.core.settings import Settings, read_settings
from bulma_bus.core.text import decode, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, TypeVar

    from bulma_bus.core.logs import Log

    T = TypeVar("T")
    Kind = Literal["folder", "write", "move", "delete", "append"]


SET_ASIDE = "set-aside"


class Change:
    """One step of a commit. Applying it twice is the same as applying it once."""

    def __init__(
        self,
        kind: Kind,
        path: Path,
        *,
        data: bytes = b"",
        source: Path | None = None,
        before: str = "",
        offset: int = 0,
    ) -> None:
        self.kind = kind
        self.path = path
        self.data = data
        self.source = source  # the staged file of a write, or where a move starts
        self.before = before  # the digest of what the transaction found at `path`
        self.offset = offset

    def edited_since(self) -> bool:
        """Whether someone who takes no lock has changed the file that this would replace or delete."""
        if self.kind not in ("write", "delete"):
            return False
        try:
            return digest(disk.read(self.path)) != self.before
        except DamagedFile:
            return True


def digest(data: bytes | None) -> str:
    if data is None:
        return ""
    import hashlib

    return hashlib.sha256(data).hexdigest()


class RecordedRefusal(Exception):
    """A refusal that must leave a trace. What the rule did is dropped, `record` is committed, and `error` is raised."""

    def __init__(self, error: BusError, record: Callable[[Transaction], object], *, essential: bool) -> None:
        self.error = error
        self.essential = essential  # whether `error` would be untrue without the record
        self.record = record


class Transaction:
    def __init__(self, location: Location, now: float, *, writing: bool, pending: Sequence[Change] = ()) -> None:
        self.location = location
        self.now = now
        self.writing = writing
        self.warnings: list[str] = []
        self.damage: list[DamagedFile] = []
        self.hints: dict[Path, str] = {}  # written just before the commit
        self.events: list[logs.EventEntry] = []
        self.caching = True
        self._found: dict[str, bytes | None] = {}
        self._changed: dict[Path, bytes | None] = {}
        self._moved_from: dict[Path, Path] = {}
        self._appended: dict[Path, bytes] = {}
        self._new_folders: dict[Path, None] = {}
        self._on_disk: dict[str, bool] = {}
        self._logs: dict[Path, Log] = {}
        self._urgent: set[Path] = set()
        self._moved_unread: list[Change] = []
        for change in pending:
            self._see_through(change)

    @cached_property
    def settings(self) -> Settings:
        return read_settings(
            self.location.settings, self.warnings.append, self.complain, self.location.not_for_settings()
        )

    def read(self, path: Path) -> bytes | None:
        return self._changed[path] if self.has_changed(path) else self._read_disk(path)

    def has_changed(self, path: Path) -> bool:
        """Whether this transaction, or the journal that it sees through, writes or deletes the file."""
        return bool(self._changed) and path in self._changed  # hashing a path is slow

    def is_new(self, path: Path) -> bool:
        """Whether the disk had no such file when this transaction first looked."""
        return self._read_disk(path) is None

    def document(self, path: Path) -> Document | None:
        data = self.read(path)
        return None if data is None else Document.parse(path, data)

    def read_or_set_aside(self, path: Path, parse: Callable[[Path, bytes], T]) -> T | None:
        """Read a file that work can go on without. If it is damaged, a reader reports it and a writer sets it aside."""
        try:
            data = self.read(path)
            return None if data is None else parse(path, data)
        except DamagedFile as error:
            if not self.writing:
                self.complain(error)
                return None
            self.move(path, self._aside(error))
            return None

    def read_or_report(self, path: Path, parse: Callable[[Path, bytes], T]) -> T | None:
        """Read one file of many. If it is damaged, it is reported and left where it is."""
        try:
            data = self.read(path)
            return None if data is None else parse(path, data)
        except DamagedFile as error:
            self._report_damage(error)
            return None

    def set_aside(self, error: DamagedFile) -> None:
        """Set aside a damaged record without reading it, since it may be a link, a FIFO or too large."""
        if os.path.lexists(error.path):
            self.move_unread(Path(error.path), self._aside(error))

    def move_unread(self, source: Path, target: Path) -> None:
        """Move a file of any kind or size. The rest of this transaction does not see that."""
        self.make_folder(target.parent)
        self._moved_unread.append(Change("move", target, source=source))

    def complain(self, error: DamagedFile) -> None:
        """Damage that stops a writer, and that a reader reports while showing the rest."""
        if self.writing:
            raise error
        self._report_damage(error)

    def exists(self, path: Path) -> bool:
        return self._changed[path] is not None if self.has_changed(path) else disk.mode_of(path) is not None

    def is_folder(self, path: Path) -> bool:
        return path in self._new_folders or self._folder_on_disk(str(path))

    def names(self, folder: Path, ending: str = "") -> list[str]:
        """What is in a folder, sorted, without hidden files and a sync tool's copies."""
        try:
            names = set(disk.names_in(folder)) if self._folder_on_disk(str(folder)) else set()
        except PermissionError:
            raise DamagedFile(folder, 0, "permission to list it is denied", "Make it readable.") from None
        names.update(path.name for path in self._new_folders if path.parent == folder)
        for path, data in self._changed.items():
            if path.parent == folder:
                (names.discard if data is None else names.add)(path.name)
        names -= core_names.sync_copies(names)
        return sorted(name for name in names if name.endswith(ending) and name[0] != ".")

    def modified(self, path: Path) -> float | None:
        if path in self._changed:
            return None if self._changed[path] is None else self.now
        try:
            return os.lstat(path).st_mtime
        except (FileNotFoundError, NotADirectoryError):
            return None

    def unused(self, path: Path) -> Path:
        """`path`, or the first of `name-2.md`, `name-3.md` and so on that is free."""
        candidate, number = path, 1
        while self.exists(candidate):
            number += 1
            candidate = path.with_stem(f"{path.stem}-{number}")
        return candidate

    def log(self, path: Path) -> Log:
        if (replaced := self._changed.get(path)) is not None:
            return logs.Log(path, 0, replaced)
        if path not in self._logs:
            self._logs[path] = logs.Log.as_it_stands(path)
        return self._logs[path]

    def write(self, path: Path, data: bytes, *, urgent: bool = False) -> None:
        """An urgent file is replaced before all others, to leave lock-less writers the least time to cross it."""
        self._read_disk(path)
        if not self._folder_on_disk(disk.parent(path)):
            self.make_folder(path.parent)
        self._changed[path] = data
        if urgent:
            self._urgent.add(path)

    def save(self, document: Document) -> None:
        self.write(document.path, document.to_bytes())

    def delete(self, path: Path) -> None:
        self._read_disk(path)
        self._changed[path] = None

    def move(self, source: Path, target: Path) -> None:
        if (data := self.read(source)) is not None:
            self.write(target, data)
            self.delete(source)
            self._moved_from[target] = source

    def append(self, path: Path, line: str, *, header: str = "") -> None:
        """Add a line to a log, below `header` if the log is new."""
        self.make_folder(path.parent)
        data = encode(line[: logs.MAX_LINE - 1] + "\n")
        if path not in self._changed and path not in self._appended:
            start = logs.start_of(path)
            if json.detect_encoding(start) != "utf-8":  # UTF-8 lines after UTF-16 ones would be readable as neither
                self.write(path, encode(decode(path, self.read(path) or b"").rstrip("\n") + "\n"))
            elif header and not start:
                data = encode(header + "\n") + data
        if path in self._changed:
            self.write(path, (self.read(path) or b"") + data)
        else:
            self._appended[path] = self._appended.get(path, b"") + data

    def announce(self, kind: str, path: Path) -> None:
        """Put a new record on the timeline."""
        self.events.append(logs.event_entry(self.location, self.now, kind, path))

    def make_folder(self, path: Path) -> None:
        if not self.is_folder(path):
            self.make_folder(path.parent)
            self._new_folders[path] = None

    def seal(self) -> None:
        """From here on, damage is only reported: it neither stops the commit nor is set aside."""
        self.writing = False

    def close(self) -> None:
        """Let go of long files, since a record that outlives its transaction would keep them in memory."""
        self._found = {name: data for name, data in self._found.items() if len(data or b"") < LONG_BYTES}
        self._changed = {path: data for path, data in self._changed.items() if len(data or b"") < LONG_BYTES}

    def changes(self) -> list[Change]:
        """What a commit has to do, in order."""
        folders = [Change("folder", path) for path in self._new_folders]
        files = self._file_changes()
        if self._urgent:
            files.sort(key=lambda change: change.path not in self._urgent)
        appends = [
            Change("append", path, data=data, offset=self.log(path).size) for path, data in self._appended.items()
        ]
        return [*folders, *files, *appends]

    def _file_changes(self) -> list[Change]:
        files = {path: data for path, data in self._changed.items() if data != self._found[str(path)]}
        changes = list(self._moved_unread)
        for target, source in self._moved_from.items():
            untouched = self._found[str(target)] is None and files.get(target) == self._found[str(source)]
            if untouched and target in files and files.get(source, b"") is None:
                changes.append(Change("move", target, source=source))
                del files[target], files[source]
        for path, data in files.items():
            kind: Kind = "delete" if data is None else "write"
            changes.append(Change(kind, path, data=data or b"", before=digest(self._found[str(path)])))
        return changes

    def _report_damage(self, error: DamagedFile) -> None:
        if not any(seen.path == error.path and seen.line == error.line for seen in self.damage):
            self.damage.append(error)

    def _aside(self, error: DamagedFile) -> Path:
        relative = Path(error.path).relative_to(self.location.home)
        aside = self.unused(self.location.project.bus / SET_ASIDE / stamp(self.now).replace(":", "") / relative)
        self.warnings.append(str(DamagedFile(error.path, error.line, error.cause, f"It is now in {aside.parent}.")))
        return aside

    def _read_disk(self, path: Path) -> bytes | None:
        if (name := str(path)) in self._found:
            return self._found[name]
        data = disk.read(path) if self._folder_on_disk(disk.parent(name)) else None
        if self.caching:
            self._found[name] = data
        return data

    def _folder_on_disk(self, folder: str) -> bool:
        if folder not in self._on_disk:
            # The home, a slug's folder and the bus itself may be links; nothing inside them is followed.
            if folder.count(os.sep) <= self.location.bus_depth:
                self._on_disk[folder] = os.path.isdir(folder)
            elif not self._folder_on_disk(disk.parent(folder)) or (mode := disk.mode_of(folder)) is None:
                self._on_disk[folder] = False
            elif stat.S_ISDIR(mode):
                self._on_disk[folder] = True
            else:
                raise DamagedFile(folder, 0, "it is not a real folder", "Put a folder in its place, or remove it.")
        return self._on_disk[folder]

    def _see_through(self, change: Change) -> None:
        """Show a journal's change as recovery would make it. Its writer may be applying it at this moment."""
        if change.kind == "folder":
            self._new_folders[change.path] = None
        elif change.kind == "append":
            self._logs[change.path] = logs.Log.after_append(change.path, change.offset, change.data)
        elif change.kind == "delete":
            if not change.edited_since():
                self._changed[change.path] = None
        elif change.kind == "move" and change.source and SET_ASIDE in change.path.parts:
            self._changed[change.source] = None
        elif change.source and (data := disk.read(change.source)) is not None and not change.edited_since():
            self._changed[change.path] = data
            self._changed[change.source] = None
