"""The event log: an unsynced index of the records in the order of their commits.

A line is written just before its commit, so no kill can leave a record without one. A line whose record never came, or
has gone, is passed over by readers.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from bulma_bus.store import disk
from bulma_bus.store.location import Location

# Only a log that begins with this line was kept from the start. Without it, readers list the folders.
COMPLETE = b"# time, kind and path of every record\n"
_BLOCK = 1 << 16

Entry = tuple[int, str, str]  # time, kind, and the path under the home


def entry(location: Location, moment: float, kind: str, path: Path) -> Entry:
    return int(moment), kind, str(path)[len(str(location.home)) :].lstrip(os.sep)


def serialize(entries: Iterable[Entry]) -> bytes:
    # The leading tab keeps a line readable even if it was appended to a torn one.
    return b"".join(os.fsencode(f"\t{moment}\t{kind}\t{path}\n") for moment, kind, path in entries)


def newest_first(location: Location) -> Iterator[Entry] | None:
    """None if the log is missing or incomplete."""
    if (file := disk.open_to_read(location.events)) is None:
        return None
    with file:
        return _backwards(location.events) if file.read(len(COMPLETE)) == COMPLETE else None


class Tail:
    """The lines that are added from now on."""

    def __init__(self, location: Location) -> None:
        self._path = location.events
        self._file, self._offset = self._identity()

    def more(self) -> tuple[list[Entry], bool]:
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
        return list(filter(None, map(_parse, data.split(b"\n")[:-1]))), rebuilt

    def _identity(self) -> tuple[int, int]:
        try:
            found = os.lstat(self._path)
        except (FileNotFoundError, NotADirectoryError):
            return 0, 0
        return found.st_ino, found.st_size


def _backwards(path: Path) -> Iterator[Entry]:
    if (file := disk.open_to_read(path)) is None:
        return
    with file:
        end, rest = file.seek(0, os.SEEK_END), b""
        while end:
            start = file.seek(max(0, end - _BLOCK))
            rest, *lines = (file.read(end - start) + rest).split(b"\n")
            yield from filter(None, map(_parse, reversed(lines)))
            end = start


def _parse(line: bytes) -> Entry | None:
    *_, moment, kind, path = ("", "", *os.fsdecode(line).split("\t"))
    inside = not path.startswith(os.sep) and os.pardir not in path.split(os.sep) and "\0" not in path
    return (int(moment), kind, path) if moment.isdecimal() and len(moment) < 18 and inside else None
