"""Claude Code's transcripts."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bulma_bus.hosts.claude.prompts import prompt_of, typed
from bulma_bus.hosts.records import mapping
from bulma_bus.hosts.transcripts import Prompt, Reader, Usage, files_under, tokens
from bulma_bus.store.clock import parse_time

HOST = "claude"
_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_EXTRA_ITERATIONS = ("advisor_message", "compaction")  # a response's own totals leave these out
_PLACES = ("main", "sidechain", "progress")


class _Line(NamedTuple):
    """One line of a response."""

    used: Usage
    message: str
    request: str
    uuid: str
    parent: str
    session: str
    agent: str
    place: str


def files(folder: Path, since: float) -> list[Path]:
    paths = files_under([folder / "projects"], lambda name: name.endswith(".jsonl"))
    return [path for path in paths if not since or path.stat().st_mtime >= since]


def usage(paths: Sequence[Path], reader: Reader) -> Iterator[Usage]:
    """One response is written as several lines, perhaps in several files. Its largest counts."""
    # Packed, because a gigabyte of transcripts holds a few hundred thousand responses.
    where: dict[int, int] = {}
    packed, folders = array("q"), dict[str, int]()
    for path in paths:
        previous, at = None, 0
        for line in _lines(path, reader):
            filed, sought = _keys(line)
            if not (previous and _continues(line, previous)):
                at = next((where[key] for key in sought if key in where), len(packed))
            for key in filed:
                where.setdefault(key, at)
            previous, used = line, line.used
            if at == len(packed) or used.prompt + used.output > packed[at] + packed[at + 2]:
                moment, folder = int(1000 * (used.at or 0)), folders.setdefault(used.cwd, len(folders))
                packed[at : at + 5] = array("q", (used.prompt, used.cached, used.output, moment, folder))
    yield from _unpacked(packed, list(folders))


def _unpacked(packed: Sequence[int], folders: Sequence[str]) -> Iterator[Usage]:
    for at in range(0, len(packed), 5):
        prompt, cached, output, moment, folder = packed[at : at + 5]
        yield Usage(HOST, folders[folder], moment / 1000 or None, prompt, cached, output)


def prompts(path: Path, reader: Reader) -> Iterator[Prompt]:
    for record in reader.records(path, b'"user"'):
        text = typed(prompt_of(record))
        if text.strip() and (at := parse_time(str(record.get("timestamp")))):
            yield Prompt(HOST, str(record.get("cwd") or ""), at, text)


def _lines(path: Path, reader: Reader) -> Iterator[_Line]:
    for written in reader.records(path, b'"usage"', b'"assistant"'):
        record, place = written, "sidechain" if written.get("isSidechain") else "main"
        if written.get("type") == "progress":  # a subagent's line, wrapped in its parent's transcript
            data = mapping(written.get("data"))
            record, place = written | {"agentId": data.get("agentId")} | mapping(data.get("message")), "progress"
        message = mapping(record.get("message"))
        prompt, cached, output = _counts(mapping(message.get("usage")))
        if not prompt + output:
            continue
        ids = [str(record.get(key) or "") for key in ("requestId", "uuid", "parentUuid", "sessionId", "agentId")]
        request, uuid, parent, session, agent = ids
        if not (message.get("id") or request or uuid):
            reader.skip(path, "of usage with no message id")
            continue
        used = Usage(
            HOST, str(record.get("cwd") or ""), parse_time(str(record.get("timestamp"))), prompt, cached, output
        )
        yield _Line(used, str(message.get("id") or ""), request, uuid, parent, session, agent, place)


def _counts(used: dict[str, Any]) -> tuple[int, int, int]:
    parts = [used]
    if isinstance(iterations := used.get("iterations"), list):
        parts += [each for each in map(mapping, iterations) if each.get("type") in _EXTRA_ITERATIONS]
    prompt = sum(tokens(part, key) for part in parts for key in _INPUTS)
    cached = sum(tokens(part, "cache_read_input_tokens") for part in parts)
    return prompt, cached, sum(tokens(part, "output_tokens") for part in parts)


def _continues(line: _Line, previous: _Line) -> bool:
    """Two responses have a prompt or a tool's result between them."""
    same_ids = (line.message, line.request) == (previous.message, previous.request)
    return same_ids and line.place != "progress" and bool(line.parent) and line.parent == previous.uuid


def _keys(line: _Line) -> tuple[list[int], list[int]]:
    """The keys under which a line's response is filed, and those under which it may have been filed already.

    A proxy may reuse a message id or give none, so that id alone never makes two lines one response.
    """
    size = line.used.prompt
    own: list[object] = []
    if line.request:
        own.append((line.message, line.request))
    elif line.message:
        own.append((line.message, size, line.session, line.agent))
        own.append((line.message, size, line.used.at, line.uuid))  # as a resumed or forked session copies it
    else:
        own.append(line.uuid)
    filed, sought = list(own), list(own)
    if line.message:  # a replay in another place may have a new request id
        filed.append((line.place, line.message, size, line.session))
        sought += [(place, line.message, size, line.session) for place in _PLACES if place != line.place]
    return list(map(hash, filed)), list(map(hash, sought))
