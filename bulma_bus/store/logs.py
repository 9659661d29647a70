"""Append-only files: one line per record, never truncated, never read whole into memory."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from pathlib import Path

from bulma_bus.store import disk
from bulma_bus.store.formats.encoding import encoding_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

MAX_LINE = 16 * 1024  # characters; the rest of a longer line is neither written nor read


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
        with io.TextIOWrapper(raw, encoding_of(raw.peek(4)), errors="replace") as text:
            while line := text.readline(MAX_LINE):
                yield line.rstrip("\n").lstrip("\ufeff")
                while line and not line.endswith("\n"):
                    line = text.readline(MAX_LINE)

    def newest_first(self) -> Iterator[str]:
        """The lines of a UTF-8 log from its end, reading no further back than the caller goes."""
        with disk.open_to_read(self.path) or io.BytesIO() as file:
            end, rest = self.size, self.pending
            while end:
                start = file.seek(max(0, end - MAX_LINE))
                rest, *lines = (file.read(end - start) + rest).split(b"\n")
                yield from (line.decode(errors="replace") for line in reversed(lines))
                end = start
            yield from (line.decode(errors="replace") for line in reversed(rest.split(b"\n")))


def start_of(path: Path) -> bytes:
    file = disk.open_to_read(path)
    if file is None:
        return b""
    with file:
        return file.read(4)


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
