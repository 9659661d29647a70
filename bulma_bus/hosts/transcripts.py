"""Reading the hosts' transcripts whole, even compressed, for their prompts and tokens, and how a launch ended."""

from __future__ import annotations

import io
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

from bulma_bus.core.clock import parse_time
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.program import how_to_add
from bulma_bus.core.text import count
from bulma_bus.hosts.json_lines import mapping

LIMIT = "limit"  # a usage limit
BUSY = "busy"  # overloaded, a server error, too many requests, or no connection
UNUSABLE = "unusable"  # no credit, or not logged in
CONTEXT_FULL = "context_full"

FILE_TIME_SLACK = 2  # seconds by which a file's time may lag behind the clock
HEAD_BYTES = 1 << 20
MAX_LINE_BYTES = 24 << 20
_REPORT_BYTES = 4 << 20


class Usage(NamedTuple):
    """One response's tokens. A report makes millions of these, so it is no `Frozen`."""

    host: str
    cwd: str
    at: float  # 0 if it is not known
    prompt: int  # which includes the cached
    cached: int
    output: int


class Prompt(Frozen):
    host: str
    cwd: str
    at: float
    text: str


class Record(Frozen):
    """What a host recorded of one launch. The texts are masked, and one line each."""

    failure: str = ""  # LIMIT, BUSY, UNUSABLE or CONTEXT_FULL, if the launch ended so
    resets_at: float | None = None  # of a LIMIT, if the host says when
    error: str = ""  # the host's own words, also for a failure of another kind
    tokens: int | None = None  # read and written, by its sessions and their subagents; None if unknown
    cost: float | None = None  # in US dollars, where the host reports it
    host: str = ""  # its name, also if a script started it
    last_words: str = ""  # the agent's, which a log of JSON lines does not end with


class Transcripts(Protocol):
    """One host's transcripts. Unknown fields and records are ignored."""

    def files(self, folder: Path, since: float) -> list[Path]:
        """`folder` is the host's own. Files that have nothing to say about the time `since` may be left out."""

    def usage(self, paths: Sequence[Path], reader: Reader) -> Iterator[Usage]:
        """Each response once, whichever files repeat it."""

    def prompts(self, path: Path, reader: Reader) -> Iterator[Prompt]:
        """What the user typed."""


class Headless(Protocol):
    """What one host records of a launch of `run`. `began` is the time at which that was started."""

    def candidates(self, folder: Path, checkout: str) -> list[Path]:
        """Transcripts that may be the checkout's, among them its latest. `folder` is the host's own."""

    def prompt_in(self, line: dict[str, Any]) -> str:
        """Nothing for a transcript's line of any other kind."""

    def from_transcript(self, folder: Path, path: Path, began: float) -> Record:
        """Of one session and its subagents."""

    def keeps_transcript(self, command: Sequence[str]) -> bool: ...

    def prints_json(self, command: Sequence[str]) -> bool: ...

    def start_of(self, line: dict[str, Any]) -> float | None:
        """When the host printed this line, if its JSON output can begin so."""

    def from_output(self, lines: Iterable[dict[str, Any]], began: float) -> Record: ...


class Reader:
    """Keeps count of what it could not read, and tells `advance` how many bytes it has got through."""

    def __init__(self, advance: Callable[[int], None] = lambda _: None) -> None:
        self._advance = advance
        self._lines: Counter[tuple[Path, str]] = Counter()
        self._files: dict[Path, str] = {}

    def records(self, path: Path, *marks: bytes, counted: bool = True) -> Iterator[dict[str, Any]]:
        """The objects on the lines that hold one of `marks`. No other line is parsed, or kept in memory."""
        try:
            with open(path, "rb", buffering=HEAD_BYTES) as raw, _unpacked(path, raw) as file:
                told = unreported = 0
                while line := file.readline(HEAD_BYTES):
                    wanted = any(map(line.__contains__, marks))
                    if (unreported := unreported + len(line)) > _REPORT_BYTES and counted:
                        self._advance(raw.tell() - told)
                        told, unreported = raw.tell(), 0
                    if len(line) == HEAD_BYTES and not line.endswith(b"\n"):
                        line = _rest_of_line(file, line, wanted)
                    if wanted and (record := self._parse(path, line, counted)):
                        yield record
                self._advance(raw.tell() - told if counted else 0)
        except Exception as error:  # each decompressor has errors of its own
            self._files[path] = getattr(error, "strerror", None) or str(error)

    def skip(self, path: Path, why: str) -> None:
        self._lines[path, why] += 1

    def skipped(self) -> list[str]:
        lines = [f"{path}: {count(number, 'line')} {why}" for (path, why), number in self._lines.items()]
        return [*(f"{path}: {why}" for path, why in self._files.items()), *lines]

    def _parse(self, path: Path, line: bytes, counted: bool) -> dict[str, Any] | None:
        try:
            return mapping(json.loads(line))
        except (ValueError, RecursionError):
            if counted:
                self.skip(path, "of broken JSON" if line else f"over {MAX_LINE_BYTES >> 20} MiB")
            return None


def _rest_of_line(file: IO[bytes], line: bytes, wanted: bool) -> bytes:
    """The whole line if it is wanted and not too long, else nothing."""
    line += file.readline(MAX_LINE_BYTES - len(line)) if wanted else b""
    if wanted and (len(line) < MAX_LINE_BYTES or line.endswith(b"\n")):
        return line
    while (line := file.readline(HEAD_BYTES)) and not line.endswith(b"\n"):
        pass
    return b""


def _unpacked(path: Path, raw: IO[bytes]) -> IO[bytes]:
    if path.suffix != ".zst":
        return raw
    for module in ("compression.zstd", "backports.zstd"):
        try:
            return io.BufferedReader(import_module(module).ZstdFile(raw))
        except ImportError:
            continue
    raise ValueError(f"it is compressed. {how_to_add('backports.zstd')}")


# For the hosts' own readers


def files_under(folders: Iterable[Path], wanted: Callable[[str], bool]) -> list[Path]:
    found = (
        Path(top, name) for folder in folders for top, _, names in os.walk(folder) for name in names if wanted(name)
    )
    return sorted(path for path in found if path.is_file())


def tokens(fields: dict[str, Any], key: str) -> int:
    return value if isinstance(value := fields.get(key), int) and 0 < value < 1 << 53 else 0


def time_of(line: dict[str, Any], key: str = "timestamp") -> float:
    """0 if the line has none."""
    return parse_time(str(line.get(key))) or 0


def number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1 << 53 else None


def tokens_since(began: float, responses: Iterable[Usage]) -> int:
    """A session that was continued has older ones too."""
    return sum(each.prompt + each.output for each in responses if each.at >= began)


def failure_of_status(status: object) -> str:
    """By the HTTP status of the vendor's answer."""
    if status in (401, 402, 403):
        return UNUSABLE
    return BUSY if status in (408, 429) or (number(status) or 0) >= 500 else ""
