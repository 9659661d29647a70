"""Codex's rollouts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bulma_bus.hosts.skills import host_folders
from bulma_bus.hosts.transcripts.lines import Prompt, Reader, Usage, files_under, mapping, text_of, tokens
from bulma_bus.store.clock import parse_time

HOST = "codex"
Counts = tuple[int, int, int]  # prompt, cached, output


def files() -> list[Path]:
    folders = [host_folders()[HOST] / name for name in ("sessions", "archived_sessions")]
    return files_under(folders, lambda name: name.startswith("rollout-") and name.endswith((".jsonl", ".jsonl.zst")))


def usage(paths: Sequence[Path], reader: Reader) -> Iterator[Usage]:
    """The totals are cumulative, so each event counts for its rise. What a fork replays was counted in its parent."""
    sessions: dict[str, tuple[Path, dict[str, Any]]] = {}
    for path in sorted(paths, key=lambda path: path.stat().st_size):  # of two copies, the longer wins
        meta = _meta(path, reader)
        sessions[str(meta.get("id") or path)] = path, meta
    for path, meta in sessions.values():
        parent = sessions.get(str(meta.get("forked_from_id")))
        replayed = (
            {total for _, total, _ in _totals(parent[0], reader, False)} if parent and parent[0] != path else set()
        )
        before: Counts | None = None
        for at, total, last in _totals(path, reader, True):
            if before is None and meta.get("forked_from_id") and any(last):  # it may carry its parent's total over
                before = _rise(total, last)
            rise = _rise(total, before) if before and total[0] >= before[0] else total
            before = total
            if any(rise) and total not in replayed:
                yield Usage(HOST, str(meta.get("cwd") or ""), at, *rise)


def prompts(path: Path, reader: Reader) -> Iterator[Prompt]:
    cwd, last = str(_meta(path, reader).get("cwd") or ""), ("", "")
    for record in reader.records(path, b'"user_message"', b'"UserMessage"'):
        payload = mapping(record.get("payload")) if record.get("type") == "event_msg" else {}
        item, form = mapping(payload.get("item")), str(payload.get("type"))
        if form == "user_message":
            text = text_of(payload.get("message"))
        elif form == "item_completed" and item.get("type") == "UserMessage":
            text = text_of(item.get("content"))
        else:
            continue
        if text == last[0] and form != last[1]:  # one prompt, written in both forms
            continue
        last = text, form
        if text.strip() and (at := parse_time(str(record.get("timestamp")))):
            yield Prompt(HOST, cwd, at, text)


def _meta(path: Path, reader: Reader) -> dict[str, Any]:
    records = reader.records(path, b'"session_meta"', counted=False)
    return next((mapping(each.get("payload")) for each in records if each.get("type") == "session_meta"), {})


def _totals(path: Path, reader: Reader, counted: bool) -> Iterator[tuple[float | None, Counts, Counts]]:
    for record in reader.records(path, b'"token_count"', counted=counted):
        payload = mapping(record.get("payload"))
        info = mapping(payload.get("info"))
        if record.get("type") == "event_msg" and payload.get("type") == "token_count" and info.get("total_token_usage"):
            at = parse_time(str(record.get("timestamp")))
            yield at, _counts(info["total_token_usage"]), _counts(info.get("last_token_usage"))


def _counts(found: Any) -> Counts:
    fields = mapping(found)
    return tokens(fields, "input_tokens"), tokens(fields, "cached_input_tokens"), tokens(fields, "output_tokens")


def _rise(now: Counts, before: Counts) -> Counts:
    return max(0, now[0] - before[0]), max(0, now[1] - before[1]), max(0, now[2] - before[2])
