"""Append-only files: one line per record, never truncated, and never read whole into memory.

The store's own log, of events, has a line for every record. That is written just before the commit, so no kill can
leave a record without one. A line whose record never came, or has gone, is passed over by readers.
"""

from __future__ import annotations

import io
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from bulma_bus.core import disk
from bulma_bus.core.location import Location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO


MAX_LINE = 16 * 1024  # characters; the rest of a longer line is neither written nor read


EventEntry = tuple[int, str, str]  # time, kind, and the path under the home

# Only a log of events that begins with this line was kept from the start. Without it, readers list the folders.
EVENTS_HEADER = b"# time, kind and path of every record\n"


class Log:
    """A log as it stood at one instant. It can be read at leisure, since later lines only come after `size`."""

    def __init__(self, path: Path, size: int, pending: bytes = b"") -> None:
        self.path = path
        self.size = size
        self.pending = pending

    @classmethod
    def as_it_stands(cls, path: Path) -> Log:
        return cls(path, os.lstat(path).st_size if disk.mode_of(path) else 0)

    @classmethod
    def after_append(cls, path: Path, offset: int, data: bytes) -> Log:
        """The log with `data` added at or after `offset`, whether none, some or all of it is on disk already."""
        file = disk.open_to_read(path)
        if file is None:
            return cls(path, 0, data)
        with file:
            start = min(offset, os.fstat(file.fileno()).st_size)
            file.seek(max(start - 1, 0))
            previous = file.read(1) if start else b"\n"
            tail = file.read()
        whole = data if previous == b"\n" else b"\n" + data
        if data in tail:
            missing = b""
        elif whole.startswith(tail):
            missing = whole[len(tail) :]
        else:
            missing = data if tail.endswith(b"\n") else b"\n" + data
        return cls(path, start + len(tail), missing)

    def lines(self) -> Iterator[str]:
        raw = io.BufferedReader(_Prefix(self))
        with io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), errors="replace") as text:
            while line := text.readline(MAX_LINE):
                yield line.rstrip("\n").lstrip("\ufeff")
                while line and not line.endswith("\n"):
                    line = text.readline(MAX_LINE)

    def newest_first(self) -> Iterator[str]:
        """The lines of a UTF-8 log from its end, reading no further back than the caller goes."""
        return (line.decode(errors="replace") for line in self.backwards())

    def backwards(self) -> Iterator[bytes]:
        with disk.open_to_read(self.path) or io.BytesIO() as file:
            end, rest = self.size, self.pending
            while end:
                start = file.seek(max(0, end - MAX_LINE))
                rest, *lines = (file.read(end - start) + rest).split(b"\n")
                yield from reversed(lines)
                end = start
            yield from reversed(rest.split(b"\n"))


def start_of(path: Path, size: int = 4) -> bytes:
    with disk.open_to_read(path) or io.BytesIO() as file:
        return file.read(size)


class _Prefix(io.RawIOBase):
    """The first `size` bytes of a log's file, then its pending bytes."""

    def __init__(self, log: Log) -> None:
        self._source: BinaryIO = io.BytesIO()  # close() needs one even if opening fails
        self._source = disk.open_to_read(log.path) or self._source
        self._left = log.size
        self._pending = io.BytesIO(log.pending)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._source.read(min(len(buffer), self._left))
        self._left -= len(data)
        data = data or self._pending.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._source.close()
        super().close()


def lines(path: Path) -> Iterator[str]:
    try:
        yield from Log.as_it_stands(path).lines()
    except OSError as error:
        raise disk.refusal(error, "It could not be read.", path) from None


def append_unless(path: Path, line: str, is_there: Callable[[Iterator[str]], bool]) -> bool:
    """Whether the line was added."""
    from bulma_bus.core.file_locks import locked

    try:
        disk.make_folder(path.parent)
        with locked(path, notes=False) as descriptor:
            if is_there(lines(path)):
                return False
            size = os.fstat(descriptor).st_size
            try:
                disk.append(path, Log.after_append(path, size, f"{line}\n".encode()).pending)
                disk.sync_folder(path.parent)
            except OSError:
                os.ftruncate(descriptor, size)
                raise
        return True
    except OSError as error:
        raise disk.refusal(error, disk.UNCHANGED, path) from None


def event_entry(location: Location, moment: float, kind: str, path: Path) -> EventEntry:
    return int(moment), kind, str(path)[len(str(location.home)) :].lstrip(os.sep)


def event_lines(entries: Iterable[EventEntry]) -> bytes:
    # The leading tab keeps a line readable even if it was appended to a torn one.
    return b"".join(os.fsencode(f"\t{moment}\t{kind}\t{path}\n") for moment, kind, path in entries)


def newest_events(location: Location) -> Iterator[EventEntry] | None:
    """None if the log is missing or incomplete."""
    if start_of(location.events, len(EVENTS_HEADER)) != EVENTS_HEADER:
        return None
    return filter(None, map(_event_in, Log.as_it_stands(location.events).backwards()))


class EventTail:
    """The events that are added from now on."""

    def __init__(self, location: Location) -> None:
        self._path = location.events
        self._file, self._offset = self._identity()

    def more(self) -> tuple[list[EventEntry], bool]:
        """The new entries, and whether the log was rebuilt, in which case they are all of it."""
        file, size = self._identity()
        if rebuilt := file != self._file or size < self._offset:
            self._file, self._offset = file, 0
        if size == self._offset or (log := disk.open_to_read(self._path)) is None:
            return [], rebuilt
        with log:
            log.seek(self._offset)
            data = log.read()
        self._offset += data.rfind(b"\n") + 1
        return list(filter(None, map(_event_in, data.split(b"\n")[:-1]))), rebuilt

    def _identity(self) -> tuple[int, int]:
        try:
            found = os.lstat(self._path)
        except (FileNotFoundError, NotADirectoryError):
            return 0, 0
        return found.st_ino, found.st_size


def _event_in(line: bytes) -> EventEntry | None:
    *_, moment, kind, path = ("", "", *os.fsdecode(line).split("\t"))
    inside = not path.startswith(os.sep) and os.pardir not in path.split(os.sep) and "\0" not in path
    return (int(moment), kind, path) if moment.isdecimal() and len(moment) < 18 and inside else None
