"""JSON lines of whatever shape, and reading them from either end of a file that may be huge or still growing."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


BLOCK = 64 << 10
LONG_LINE = 4 * BLOCK
MOST_SKIPPED = 24 << 20  # of long lines, which have to be crossed to see what came before them
_KEPT = 16 << 10  # of each end of a long line
_DECODER = json.JSONDecoder()


def parsed(line: bytes | str) -> dict[str, Any]:
    """Empty for a line that is torn, or holds no object."""
    try:
        return mapping(json.loads(line if isinstance(line, str) else line.decode(errors="replace")))
    except (ValueError, RecursionError):
        return {}


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text_of(content: Any) -> str:
    """A string, or the text blocks of a list."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in mappings(content) if isinstance(block.get("text"), str))


def string_after(key: bytes, data: bytes) -> str:
    """The first value of a key, in JSON that may be cut off. Inside a string its quotes would be escaped."""
    rest = data.partition(b'"%s":' % key)[2].lstrip()
    return leading_string(rest.decode(errors="replace")) if rest.startswith(b'"') else ""


def leading_string(text: str) -> str:
    """The JSON string that a text begins with."""
    try:
        return text_of(_DECODER.raw_decode(text)[0])
    except (ValueError, RecursionError):
        return ""


class Tail:
    """A file's lines, newest first. `earlier` has the files that it continues, each with the size that counts."""

    def __init__(self, path: str, earlier: Iterable[tuple[str, int]] = ()) -> None:
        self._parts = chain([(path, sys.maxsize)], earlier)
        self.given = 0  # the bytes of the lines so far
        self.skipped = 0  # the bytes that were left out of long lines
        self.reached_start = False

    def lines(self) -> Iterator[bytes]:
        pieces: list[bytes] = []  # of the line that is not yet whole, its end first
        for block in self._blocks():
            end = len(block)
            while (at := block.rfind(b"\n", 0, end)) >= 0:
                line = block[at + 1 : end]
                if pieces:
                    line, pieces = _joined([*pieces, line]), []
                self.given += len(line) + 1
                yield line
                end = at
            pieces.append(block[:end])
            if len(pieces) > LONG_LINE // BLOCK + 2:
                self.skipped += len(pieces.pop(2))
            if self.skipped > MOST_SKIPPED:
                return
        self.reached_start = True
        yield _joined(pieces)

    def _blocks(self) -> Iterator[bytes]:
        for path, size in self._parts:
            file = _open(path)
            try:
                end = min(size, os.fstat(file).st_size)
                while end > 0:
                    start = max(0, end - BLOCK)
                    yield os.pread(file, end - start, start)
                    end = start
            finally:
                os.close(file)


def head(path: str, size: int) -> bytes:
    file = _open(path)
    try:
        return os.read(file, size)
    finally:
        os.close(file)


def _open(path: str) -> int:
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # or a pipe in its place would block for good


def _joined(pieces: list[bytes]) -> bytes:
    """A long line loses its middle. Its bulk is mostly one string, an image or an output, so it is still JSON."""
    line = b"".join(reversed(pieces))
    if len(line) <= LONG_LINE:
        return line
    start = line[:_KEPT]
    if (escape := start.rfind(b"\\", -6)) >= 0:
        start = start[:escape].rstrip(b"\\")
    return start + " … ".encode() + line[-_KEPT:].lstrip(b'\\"')
