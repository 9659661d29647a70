"""Our hooks among those of one event. They are known by their command, so the user may change all else about them."""

from __future__ import annotations

import os
import re
import shlex
from typing import Any, NamedTuple

from bulma_bus.system.program import HOOK_SCRIPT, program_length

_VARIABLE = re.compile(r"env|\w+=.*")
_FLAG_OR_REDIRECTION = re.compile(r"--[a-z-]+|\d?>>?(&\d|[^;&|]+)")


class HookCommand(NamedTuple):
    program: list[str]
    waits: bool


class Found(NamedTuple):
    entry: dict[str, Any]  # the event's item: a group of handlers, or in Cursor the handler itself
    handler: dict[str, Any]
    command: HookCommand


def ours(entries: Any) -> list[Found]:
    """Every handler that runs our hook and nothing else."""
    found: list[Found] = []
    if not isinstance(entries, list):
        return found
    for entry in entries:
        for handler in _handlers(entry):
            if command := _parse(str(handler.get("command"))):
                found.append(Found(entry, handler, command))
    return found


def like(entries: Any, wanted: Any) -> list[Found]:
    """The handlers that do the job of the entry `wanted`, whichever copy of the program they run."""
    jobs = [each.command.waits for each in ours([wanted])]
    return [each for each in ours(entries) if each.command.waits in jobs]


def update(entries: list[Any], wanted: Any) -> None:
    """Make the handlers like `wanted` run its program, and drop any that would run a second time."""
    program = shlex.join(ours([wanted])[0].command.program)
    matchers = []
    for each in like(entries, wanted):
        if each.entry.get("matcher") in matchers:
            _drop(entries, each)
            continue
        matchers.append(each.entry.get("matcher"))
        old = shlex.join(each.command.program)
        if old in each.handler["command"]:
            each.handler["command"] = each.handler["command"].replace(old, program, 1)
        elif old != program:
            each.handler["command"] = ours([wanted])[0].handler["command"]


def remove(entries: list[Any], wanted: Any) -> None:
    for each in like(entries, wanted):
        _drop(entries, each)


def _drop(entries: list[Any], found: Found) -> None:
    if found.entry is not found.handler:
        found.entry["hooks"] = [each for each in found.entry["hooks"] if each is not found.handler]
        if found.entry["hooks"]:
            return
    entries[:] = [each for each in entries if each is not found.entry]


def _handlers(entry: Any) -> list[dict[str, Any]]:
    if not isinstance(entry, dict):
        return []
    if isinstance(entry.get("hooks"), list):
        return [each for each in entry["hooks"] if isinstance(each, dict)]
    return [entry]


def _parse(command: str) -> HookCommand | None:
    try:
        words = shlex.split(command)
    except ValueError:
        return None
    while words and _VARIABLE.fullmatch(words[0]):
        del words[0]
    length = program_length(words)
    if length and words[length : length + 1] == ["hook"]:
        length += 1
    elif words and os.path.basename(words[0]) == HOOK_SCRIPT:
        length = 1
    else:
        return None
    if not all(map(_FLAG_OR_REDIRECTION.fullmatch, words[length:])):
        return None
    return HookCommand(words[:length], "--wait" in words)
