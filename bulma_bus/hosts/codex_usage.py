"""What Codex's sessions were asked and what they spent, and how a launch of `codex exec` ended."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from bulma_bus.hosts.codex_transcripts import listing, prompt_of, rollouts, typed
from bulma_bus.hosts.json_lines import mapping, text_of
from bulma_bus.hosts.session import time_in_id
from bulma_bus.hosts.transcripts import (
    BUSY,
    CONTEXT_FULL,
    FILE_TIME_SLACK,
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

HOST = "codex"
Counts = tuple[int, int, int]  # prompt, cached, output
_REPLAY_SECONDS = 1.0  # a fork writes its replay as it starts, sooner than a model answers
_BURST_SECONDS = 0.1  # between two events of a long replay


class _Count(NamedTuple):
    """An event of the kind token_count."""

    at: float
    ordinal: int
    total: Counts  # of the session so far
    last: Counts  # of the latest response


def files(folder: Path, since: float) -> list[Path]:
    """The old ones too, since a fork is told from its replay by its parent's file."""
    folders = [folder / name for name in ("sessions", "archived_sessions")]
    return files_under(folders, lambda name: name.startswith("rollout-") and name.endswith((".jsonl", ".jsonl.zst")))


def usage(paths: Sequence[Path], reader: Reader) -> Iterator[Usage]:
    """The totals are cumulative, so each event counts for its rise. What a fork replays was counted in its parent."""
    sessions: dict[str, tuple[Path, dict[str, Any]]] = {}
    for path in sorted(paths, key=lambda path: path.stat().st_size):  # of two copies, the longer wins
        meta = _meta(path, reader)
        sessions[str(meta.get("id") or path)] = path, meta
    for path, meta in sessions.values():
        events, parent = list(_token_counts(path, reader, True)), sessions.get(_parent_id(meta))
        parents_totals = None
        if parent and parent[0] != path and _may_replay(meta):
            parents_totals = {event.total for event in _token_counts(parent[0], reader, False)}
        replayed = _replayed(meta, events, parents_totals)
        if not parent:
            for _ in range(replayed):
                reader.skip(path, "replayed from a session whose file is gone")
        yield from _responses(meta, events, replayed)


def _responses(meta: dict[str, Any], events: Sequence[_Count], replayed: int) -> Iterator[Usage]:
    before: Counts = events[replayed - 1].total if replayed else (0, 0, 0)
    carries_over = bool(_parent_id(meta))  # its first total may include its parent's
    for event in events[replayed:]:
        if event.total == before:
            continue
        if carries_over and any(event.last):
            rise = event.last
        elif event.total == event.last or event.total[0] < before[0]:  # the count began again
            rise = event.total
        else:
            rise = _rise(event.total, before)
        before, carries_over = event.total, False
        if any(rise):
            yield Usage(HOST, str(meta.get("cwd") or ""), event.at, *rise)


def prompts(path: Path, reader: Reader) -> Iterator[Prompt]:
    meta = _meta(path, reader)
    if "subagent" in mapping(meta.get("source")):  # its prompts are its parent's words
        return
    cwd, replay_end = str(meta.get("cwd") or ""), 0.0
    if _may_replay(meta):
        events = list(_token_counts(path, reader, False))
        replay_end = max((event.at for event in events[: _replayed(meta, events, None)]), default=0)
    last_text = last_form = ""
    for record in reader.records(path, b'"user_message"', b'"UserMessage"'):
        form, text = str(_event(record).get("type")), prompt_in(record)
        if not text or (text == last_text and form != last_form):  # one prompt may be written in both forms
            continue
        last_text, last_form = text, form
        if (words := typed(text)).strip() and (at := time_of(record)) > replay_end:
            yield Prompt(HOST, cwd, at, words)


def _event(line: dict[str, Any]) -> dict[str, Any]:
    return mapping(line.get("payload")) if line.get("type") == "event_msg" else {}


def _meta(path: Path, reader: Reader) -> dict[str, Any]:
    for record in reader.records(path, b'"session_meta"', counted=False):
        if record.get("type") == "session_meta":
            meta = mapping(record.get("payload"))
            return meta | {"timestamp": record.get("timestamp") or meta.get("timestamp")}
    return {}


def _parent_id(meta: dict[str, Any]) -> str:
    spawn = mapping(mapping(mapping(meta.get("source")).get("subagent")).get("thread_spawn"))
    return str(meta.get("forked_from_id") or meta.get("parent_thread_id") or spawn.get("parent_thread_id") or "")


def _may_replay(meta: dict[str, Any]) -> bool:
    """Whether it may begin with unmarked events of its parent. Newer versions mark them, or only refer to them."""
    if meta.get("history_mode") == "paginated" and not meta.get("forked_from_id"):  # a subagent that began afresh
        return False
    return bool(_parent_id(meta)) and not (meta.get("history_base") or meta.get("subagent_history_start_ordinal"))


def _replayed(meta: dict[str, Any], events: Sequence[_Count], parents_totals: set[Counts] | None) -> int:
    """How many of the first events are the parent's. `parents_totals` is None if its file is not at hand."""
    if not _may_replay(meta):
        return sum(0 < event.ordinal < tokens(meta, "subagent_history_start_ordinal") for event in events)
    start = time_of(meta)
    if parents_totals is not None:
        if start and events and events[0].at > start + _REPLAY_SECONDS:
            return 0  # any equal total is a coincidence
        return next((at for at, event in enumerate(events) if event.total not in parents_totals), len(events))
    return _first_burst(events, start) if start else 0


def _first_burst(events: Sequence[_Count], start: float) -> int:
    """How many events came too soon after the start, or after each other, to be a model's answers."""
    end = start + _REPLAY_SECONDS
    for at, event in enumerate(events):
        if not event.at or event.at > end:
            return at
        end = max(end, event.at + _BURST_SECONDS)
    return len(events)


def _token_counts(path: Path, reader: Reader, counted: bool) -> Iterator[_Count]:
    for record in reader.records(path, b'"token_count"', counted=counted):
        event = _event(record)
        info = mapping(event.get("info"))
        if event.get("type") == "token_count" and info.get("total_token_usage"):
            total, last = _counts(info["total_token_usage"]), _counts(info.get("last_token_usage"))
            yield _Count(time_of(record), tokens(record, "ordinal"), total, last)


def _counts(found: Any) -> Counts:
    fields = mapping(found)
    return tokens(fields, "input_tokens"), tokens(fields, "cached_input_tokens"), tokens(fields, "output_tokens")


def _rise(now: Counts, before: Counts) -> Counts:
    return max(0, now[0] - before[0]), max(0, now[1] - before[1]), max(0, now[2] - before[2])


# A launch


# By the kind that a transcript gives an error.
_FAILURES = {
    "context_window_exceeded": CONTEXT_FULL,
    "usage_limit_exceeded": UNUSABLE,  # unless its words tell of a limit, it is exhausted credit
    "unauthorized": UNUSABLE,
    **dict.fromkeys(("server_overloaded", "internal_server_error", "rate_limit_exceeded"), BUSY),
    **dict.fromkeys(("http_connection_failed", "response_too_many_failed_attempts"), BUSY),
    **dict.fromkeys(("response_stream_connection_failed", "response_stream_disconnected"), BUSY),
}
# By Codex's own words, which are all that its JSON output has.
_WORDS = {
    CONTEXT_FULL: r"Codex ran out of room",
    UNUSABLE: r"Quota exceeded|Missing environment variable|Your access token could not be refreshed",
    BUSY: r"Reconnecting|stream disconnected|Connection failed|Selected model is at capacity|We.re currently experien",
}


def keeps_transcript(command: Sequence[str]) -> bool:
    return "--ephemeral" not in command


def prints_json(command: Sequence[str]) -> bool:
    return len(command) == 1 or "--json" in command or "--experimental-json" in command


def candidates(folder: Path, checkout: str) -> list[Path]:
    return list(map(Path, listing(str(folder), checkout, ())[0].values()))


def prompt_in(line: dict[str, Any]) -> str:
    return prompt_of(_event(line))


def from_transcript(folder: Path, path: Path, began: float) -> Record:
    ending, limits = Record(), dict[str, Any]()
    for line in Reader().records(path, b'"token_count"', b'"task_complete"', b'"task_started"'):
        event = _event(line) if time_of(line) >= began else {}
        if event.get("type") == "token_count":
            limits = mapping(event.get("rate_limits"))
        elif event.get("type") in ("task_started", "task_complete"):
            ending = _ending(mapping(event.get("error")), limits, time_of(line))
            ending = ending.replace(last_words=text_of(event.get("last_agent_message")))
    paths = _with_subagents(folder, path, began - FILE_TIME_SLACK)
    return ending.replace(tokens=tokens_since(began, usage(paths, Reader())))


def _with_subagents(folder: Path, path: Path, since: float) -> list[Path]:
    """A session's file, and those of the subagents that it has started since then, at any depth."""
    day = time.strftime("rollout-%Y-%m-%d", time.gmtime(since - 86_400))  # the names are in local time
    newer = takewhile(lambda each: each.name >= day, map(Path, rollouts(str(folder / "sessions"))))
    reader, children = Reader(), defaultdict[str, list[tuple[str, Path]]](list)
    for each in newer:
        with suppress(OSError):
            if each.stat().st_mtime >= since and "subagent" in mapping((meta := _meta(each, reader)).get("source")):
                children[_parent_id(meta)].append((str(meta.get("id")), each))
    family = [(str(_meta(path, reader).get("id")), path)]
    for identifier, _ in family:  # which grows meanwhile
        family += children.pop(identifier, [])
    return [each for _, each in family]


def start_of(line: dict[str, Any]) -> float | None:
    return time_in_id(text_of(line.get("thread_id"))) if line.get("type") == "thread.started" else None


def from_output(lines: Iterable[dict[str, Any]], began: float) -> Record:
    ending, total = Record(), None
    for line in lines:
        kind, item = line.get("type"), mapping(line.get("item"))
        if kind in ("error", "turn.failed"):
            ending = _ending(mapping(line.get("error")) or line, {}, began)
        elif kind == "turn.completed":
            used = mapping(line.get("usage"))
            ending = Record(last_words=ending.last_words)
            total = tokens(used, "input_tokens") + tokens(used, "output_tokens") if used else None
        elif item and item.get("type") != "error":  # the model has answered; an item of that type is a warning
            ending = Record(last_words=text_of(item.get("text")) if item.get("type") == "agent_message" else "")
    return ending.replace(tokens=total)


def _ending(error: dict[str, Any], limits: dict[str, Any], at: float) -> Record:
    if not (text := text_of(error.get("message"))):
        return Record()
    if re.match(r"You.ve hit your usage limit", text):
        return Record(LIMIT, _reset_of(limits) or _reset_in(text, at), text)
    if status := re.search(r"(?:unexpected status|last status:) (\d{3})", text):
        return Record(failure_of_status(int(status[1])), error=text)
    info = error.get("codex_error_info")
    by_words = next((failure for failure, words in _WORDS.items() if re.match(words, text)), "")
    return Record(_FAILURES.get(str(next(iter(mapping(info)), info)), by_words), error=text)


def _reset_of(limits: dict[str, Any]) -> float | None:
    """When the last of the full windows opens again."""
    windows = [mapping(limits.get(name)) for name in ("primary", "secondary")]
    full = [each for each in windows if (number(each.get("used_percent")) or 0) >= 100]
    return max(filter(None, (number(each.get("resets_at")) for each in full)), default=None)


def _reset_in(text: str, at: float) -> float | None:
    """The end of the minute that it names, in local time. The date is left out if it is that of `at`."""
    if found := re.search(r"again at (?:(\w+ \d+)[a-z]{2}(, \d{4}) )?(\d+:\d\d [AP]M)", text):
        day = found[1] + found[2] if found[1] else f"{datetime.fromtimestamp(at):%b %d, %Y}"
        with suppress(ValueError):
            return datetime.strptime(f"{day} {found[3]}", "%b %d, %Y %I:%M %p").timestamp() + 60
    return None
