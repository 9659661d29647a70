"""What Claude Code's sessions were asked and what they spent, and how a launch of `claude -p` ended."""

from __future__ import annotations

import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from bulma_bus.hosts.claude_transcripts import projects_of, prompt_of, typed
from bulma_bus.hosts.json_lines import mapping, mappings, text_of
from bulma_bus.hosts.transcripts import (
    BUSY,
    CONTEXT_FULL,
    LIMIT,
    UNUSABLE,
    Prompt,
    Reader,
    Record,
    Usage,
    failure_of_status,
    files_under,
    number,
    time_of,
    tokens,
    tokens_since,
)

HOST = "claude"
_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_EXTRA_ITERATIONS = ("advisor_message", "compaction")  # a response's own totals leave these out
_IDS = ("requestId", "uuid", "parentUuid", "sessionId", "agentId")  # in the order of `_Line`
_PLACES = ("main", "sidechain", "progress")


class _Line(NamedTuple):
    """One line of a response."""

    used: Usage
    place: str
    message: str
    request: str
    uuid: str
    parent: str
    session: str
    agent: str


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
                moment, folder = int(1000 * used.at), folders.setdefault(used.cwd, len(folders))
                packed[at : at + 5] = array("q", (used.prompt, used.cached, used.output, moment, folder))
    names = list(folders)
    for at in range(0, len(packed), 5):
        prompt, cached, output, moment, folder = packed[at : at + 5]
        yield Usage(HOST, names[folder], moment / 1000, prompt, cached, output)


def prompts(path: Path, reader: Reader) -> Iterator[Prompt]:
    for record in reader.records(path, b'"user"'):
        text = typed(prompt_of(record))
        if text.strip() and (at := time_of(record)):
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
        used = Usage(HOST, str(record.get("cwd") or ""), time_of(record), prompt, cached, output)
        line = _Line(used, place, str(message.get("id") or ""), *(str(record.get(key) or "") for key in _IDS))
        if line.message or line.request or line.uuid:
            yield line
        else:
            reader.skip(path, "of usage with no message id")


def _counts(used: dict[str, Any]) -> tuple[int, int, int]:
    parts = [used, *(each for each in mappings(used.get("iterations")) if each.get("type") in _EXTRA_ITERATIONS)]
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


# A launch


_FAILURES = {
    "usage_limit_reached": LIMIT,
    "prompt_too_long": CONTEXT_FULL,
    "authentication_failed": UNUSABLE,
    "billing_error": UNUSABLE,
    "rate_limit": BUSY,
    "overloaded": BUSY,
    "server_error": BUSY,
}
_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")

prompt_in = prompt_of


def keeps_transcript(command: Sequence[str]) -> bool:
    return "--no-session-persistence" not in command


def prints_json(command: Sequence[str]) -> bool:
    words = [part for word in command for part in word.split("=", 1)]
    return len(command) == 1 or any(flag == "--output-format" and form != "text" for flag, form in pairwise(words))


def candidates(folder: Path, checkout: str) -> list[Path]:
    projects = projects_of(os.path.join(folder, "projects"), checkout)
    return [path for project in projects for path in Path(project).glob("*.jsonl")]


def from_transcript(folder: Path, path: Path, began: float) -> Record:
    """The totals that it writes as it exits also have what no line records, such as a compaction."""
    ending, before, totals, has_begun = Record(), dict[str, Any](), dict[str, Any](), False
    for line in Reader().records(path, b'"assistant"', b'"api_error"', b'"cost-state"', b'"user"'):
        has_begun = has_begun or time_of(line) >= began
        if line.get("type") == "cost-state":
            before, totals = (before, line) if has_begun else (line, totals)
        elif has_begun and not line.get("isSidechain"):
            ending = _after(line, ending)
    subagents = files_under([path.with_suffix("")], lambda name: name.endswith(".jsonl"))
    counted = tokens_since(began, usage([path, *subagents], Reader()))
    cost = number(totals.get("totalCostUSD"))
    return ending.replace(
        tokens=max(counted, _total(totals) - _total(before)),
        cost=cost and max(0, cost - (number(before.get("totalCostUSD")) or 0)),
    )


def start_of(line: dict[str, Any]) -> float | None:
    return time_of(line, "written_at") if "session_id" in line else None


def from_output(lines: Iterable[dict[str, Any]], began: float) -> Record:
    ending, result = Record(), dict[str, Any]()
    for line in lines:
        if line.get("type") == "result":
            result = line
        elif not line.get("parent_tool_use_id"):
            ending = _after(line, ending)
    if not result.get("is_error"):
        ending = Record(last_words=text_of(result.get("result"))) if result else ending
    elif not ending.error:
        ending = _failed(result, text_of(result.get("result")) or text_of(result.get("subtype")))
    total = _total(result) if "modelUsage" in result else None
    return ending.replace(tokens=total, cost=number(result.get("total_cost_usd")))


def _after(line: dict[str, Any], ending: Record) -> Record:
    """How the session stands after a line of its transcript or its output. An answer makes up for earlier errors."""
    if line.get("type") == "assistant":
        text = text_of(mapping(line.get("message")).get("content"))
        if line.get("isApiErrorMessage") or line.get("is_api_error_message"):
            return _failed(line, text)
        return Record(last_words=text or ending.last_words)
    if line.get("type") == "system" and line.get("subtype") in ("api_error", "api_retry"):  # it is about to try again
        error = mapping(line.get("error"))
        status = error.get("status") or line.get("error_status")
        text = text_of(error.get("formatted") or error.get("message")) or f"API error: {status or 'no connection'}"
        return Record(failure_of_status(status) if status else BUSY, error=text)
    return ending


def _failed(line: dict[str, Any], text: str) -> Record:
    """The transcript and the output spell the same keys in two ways."""
    fields = {key.replace("_", "").lower(): value for key, value in line.items()}
    kinds = (_FAILURES.get(str(fields.get(key))) for key in ("apierror", "error"))
    failure = next(filter(None, kinds), failure_of_status(fields.get("apierrorstatus")))
    limit = mapping(mapping(fields.get("apierrorparams")).get("rate_limit_info"))
    return Record(failure, number(limit.get("resetsAt")) if failure == LIMIT else None, text or "API error")


def _total(totals: dict[str, Any]) -> int:
    return sum(tokens(mapping(model), key) for model in mapping(totals.get("modelUsage")).values() for key in _COUNTS)
