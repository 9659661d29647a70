"""Codex's rollouts, for `resume`: finding a checkout's, and reading what was asked and done."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from bulma_bus.core.program import NAME, is_notice
from bulma_bus.hosts.json_lines import LONG_LINE, head, leading_string, mapping, mappings, parsed, string_after, text_of
from bulma_bus.hosts.recap import DECLINED, FAILED, INTERRUPTED, OK, UNKNOWN, PlanStep, Turns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


# Finding them


NEWEST = 40
_MOST_PARTS = 20
_TIME = len("2026-01-31T09-00-00-")
_IN_FOLDER = """SELECT rollout_path FROM threads WHERE archived = 0 AND cwd = ?1 AND source NOT LIKE '%subagent%'
ORDER BY updated_at_ms DESC LIMIT ?2"""
# Every path below a folder sorts between "folder/" and "folder0".
_BELOW = """SELECT rollout_path FROM threads
WHERE archived = 0 AND cwd > ?1 || '/' AND cwd < ?1 || '0' AND source NOT LIKE '%subagent%'
ORDER BY updated_at_ms DESC LIMIT ?2"""
_BY_ID = "SELECT rollout_path FROM threads WHERE id = ?"
_LOG_HEADER = 32


def listing(folder: str, checkout: str, wanted: Collection[str]) -> tuple[dict[str, str], bool]:
    """An old session may have been continued today. Codex's index knows; without it, every file is listed."""
    every = rollouts(os.path.join(folder, "sessions"))
    paths = list(islice(every, NEWEST))
    indexed = _indexed(folder, checkout, wanted) if len(paths) == NEWEST else None
    paths += every if indexed is None else indexed
    return {_session_id(path): path for path in reversed(paths)}, len(indexed or ()) < NEWEST


def folders(path: str) -> Iterator[str]:
    """The first line goes on with the model's instructions, which are long."""
    meta = head(path, 8 << 10).partition(b"\n")[0]
    if b'"subagent"' not in meta:
        yield string_after(b"cwd", meta)


def earlier(path: str) -> Iterator[tuple[str, int]]:
    """Going back to an earlier prompt begins a new file, which says how much of the old one still stands."""
    sessions = path.rpartition("/sessions/")[0] + "/sessions"
    for _ in range(_MOST_PARTS):
        meta = parsed(head(path, LONG_LINE).partition(b"\n")[0])
        base = mapping(mapping(meta.get("payload")).get("history_base"))
        if not isinstance(size := base.get("end_byte_offset"), int):
            return
        ending = f"{base.get('thread_id')}.jsonl"
        if not (path := next((each for each in rollouts(sessions) if each.endswith(ending)), "")):
            break
        yield path, size
    raise FileNotFoundError("the start of the session")


def rollouts(folder: str, depth: int = 3) -> Iterator[str]:
    """Those that began last come first."""
    try:
        names = sorted(os.listdir(folder), reverse=True)
    except OSError:
        return
    for name in names:
        if name.startswith("rollout-") and name.endswith(".jsonl"):
            yield f"{folder}/{name}"
        elif depth and name.isdecimal():
            yield from rollouts(f"{folder}/{name}", depth - 1)


def _session_id(path: str) -> str:
    name = path.rpartition("/rollout-")[2].removesuffix(".jsonl").partition("_")[0]  # a later file is ID_PART
    return name[_TIME:] if name[10:11] == "T" else name


def _indexed(folder: str, checkout: str, wanted: Collection[str]) -> list[str] | None:
    """The files of a checkout's latest sessions, and of the wanted ones. None if there is no index that can be read."""
    versions = [name[6:-7] for name in os.listdir(folder) if name.startswith("state_") and name.endswith(".sqlite")]
    version = max(filter(str.isdecimal, versions), key=int, default=None)
    if version is None:
        return None
    try:
        import sqlite3
    except ImportError:  # Python can be built without it
        return None
    queries = [(_IN_FOLDER, (checkout, NEWEST)), (_BELOW, (checkout, NEWEST)), *((_BY_ID, (each,)) for each in wanted)]
    try:
        address = _address(os.path.join(folder, f"state_{version}.sqlite"))
        with closing(sqlite3.connect(address, timeout=0.1, uri=True)) as database:
            return [str(row[0]) for query, values in queries for row in database.execute(query, values)]
    except (sqlite3.Error, OSError, UnicodeError):
        return None


def _address(path: str) -> str:
    """Even a reader would make the log files or write to them, unless it is told not to."""
    # A Codex that is ending can leave a log with no entry, on which a reader waits ten seconds and fails.
    log = Path(f"{path}-wal")
    has_log = log.exists() and log.stat().st_size > _LOG_HEADER
    options = "readonly_shm=1" if has_log else "immutable=1"
    return f"{Path(path).absolute().as_uri()}?mode=ro&{options}"


# What the user typed


HOOK_PROMPT = "<hook_prompt"
_INJECTED = (
    HOOK_PROMPT,
    "<environment_context>",
    "<user_instructions>",
    "<subagent_notification>",
    "<turn_aborted>",
    "<skill>",
    "# AGENTS.md instructions",
)
_AFTER_CONTEXT = r"(?m)^## My request(?: for Codex)?:\s*"  # an editor puts its selection and open files first


def prompt_of(event: dict[str, Any]) -> str:
    """Nothing for an event of any other kind. One prompt may be written in both forms."""
    item = mapping(event.get("item"))
    if event.get("type") == "user_message":
        return text_of(event.get("message"))
    if event.get("type") == "item_completed" and item.get("type") == "UserMessage":
        return text_of(item.get("content"))
    return ""


def typed(text: str) -> str:
    """Nothing if the user did not type it."""
    if text.startswith(_INJECTED) or is_notice(text):
        return ""
    return re.split(_AFTER_CONTEXT, text)[-1] if text.lstrip().startswith("# ") else text


# What a session did


_KIND_BYTES = 300  # a line names its kind at its start
_MARKS = (b'"event_msg"', b'"function_call', b'"custom_tool_call')
_LANDMARKS = (b'"UserMessage"', b'"user_message"', b'"thread_rolled_back"', b"update_plan")
_SHELL_TOOLS = ("exec_command", "shell", "shell_command")
_EXIT_LINES = ("Process exited with code ", "Exit code: ")
_PATCHED_FILE = r"(?m)^\*\*\* (?:Update File: .+\n\*\*\* Move to|\w+ File): (.+)"
_SCRIPT_STRING = r"""\b(%s)["']?\s*:\s*("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`)"""


class Activity:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._ended: list[str] = []  # the commands whose end has been read, and not yet their call
        self._outputs: dict[str, str] = {}
        self._prompt = ("", "")  # the last one read, and its form
        self._rolled_back = 0  # how many of the prompts to come the user took back

    def is_landmark(self, line: bytes) -> bool:
        return any(map(line.__contains__, _LANDMARKS))

    def read(self, line: bytes) -> None:
        start = line[:_KIND_BYTES]
        if b'"token_count"' in start or not any(map(start.__contains__, _MARKS)):
            return
        record = parsed(line)
        payload = mapping(record.get("payload"))
        kind = payload.get("type")
        if record.get("type") == "event_msg":
            self._event(payload)
        elif kind in ("function_call_output", "custom_tool_call_output"):
            self._outputs[str(payload.get("call_id"))] = text_of(payload.get("output"))
        elif kind in ("function_call", "custom_tool_call"):
            self._call(payload)

    def end(self) -> None:
        pass

    def _event(self, event: dict[str, Any]) -> None:
        kind = str(event.get("type"))
        if text := prompt_of(event):
            is_repeat = text == self._prompt[0] and kind != self._prompt[1]
            self._prompt = text, kind
            if not is_repeat:
                self._prompted(text)
        elif kind == "thread_rolled_back" and isinstance(turns := event.get("num_turns"), int):
            self._rolled_back += turns
        elif kind == "exec_command_end":
            self._item(event | {"type": "CommandExecution"})
        elif kind == "patch_apply_end":
            self._outputs.pop(str(event.get("call_id")), "")  # or its call would count again
            if event.get("success"):
                self._item(event | {"type": "FileChange"})
        elif kind == "item_completed":
            self._item(mapping(event.get("item")))
        elif kind == "agent_message":
            self._turns.said(text_of(event.get("message")))
        elif kind == "task_complete":
            self._turns.stopped(text_of(mapping(event.get("error")).get("message")))

    def _prompted(self, text: str) -> None:
        if self._rolled_back > 0 and not text.startswith(HOOK_PROMPT):
            self._rolled_back -= 1
            self._turns.withdrawn()
        elif (words := typed(text)).strip():
            self._turns.prompted(words)

    def _item(self, item: dict[str, Any]) -> None:
        kind = item.get("type")
        if kind == "CommandExecution":
            self._ended.append(command := _command(item.get("command")))
            if item.get("status") == "declined":
                self._turns.ran(command, DECLINED)
            else:
                self._ran(command, item.get("exit_code"), text_of(item.get("aggregated_output")))
        elif kind == "FileChange" and item.get("status") not in ("failed", "declined"):
            for path, change in reversed(mapping(item.get("changes")).items()):
                self._turns.edited(text_of(mapping(change).get("move_path")) or path)
        elif kind == "AgentMessage":
            self._turns.said(text_of(item.get("content")))
        elif kind == "Plan":
            self._turns.proposed(text_of(item.get("text")))
        elif kind == "ContextCompaction":
            self._turns.compacted()

    def _call(self, call: dict[str, Any]) -> None:
        given, output = parsed(text_of(call.get("arguments"))), self._outputs.pop(str(call.get("call_id")), "")
        command = _command(given.get("cmd") or given.get("command"))
        if call.get("name") == "exec":
            self._script(text_of(call.get("input")), output)
        elif call.get("name") == "apply_patch" or command.startswith("apply_patch"):
            patch = text_of(call.get("input") or given.get("input")) or command
            for path in reversed(re.findall(_PATCHED_FILE, patch) if "Success." in output else []):
                self._turns.edited(path)
        elif call.get("name") in _SHELL_TOOLS:
            self._began(command, output, _without_end(output))
        elif call.get("name") == "update_plan":
            steps = mappings(given.get("plan"))
            self._turns.planned([PlanStep(text_of(each.get("step")), text_of(each.get("status"))) for each in steps])

    def _script(self, source: str, output: str) -> None:
        """The default model calls its tools from JavaScript. Only there are a plan and a running command on record."""
        if "tools.update_plan(" in source:
            texts, states = _strings("step", source), _strings("status", source)
            if texts and len(texts) == len(states):
                self._turns.planned(list(map(PlanStep, texts, states)))
        if f"{NAME.replace('-', '_')}__resume(" in source:
            self._turns.ran(f"{NAME} resume", UNKNOWN)
        calls = source.count("tools.exec_command(")
        if calls <= len(self._ended):
            del self._ended[len(self._ended) - calls :]
            return
        for command in reversed(_strings("cmd", source)):
            self._began(command, "", _without_end(output))

    def _began(self, command: str, output: str, otherwise: str) -> None:
        """Older versions tell a command's end only in the text that the model is given."""
        if command in self._ended:
            self._ended.remove(command)
            return
        heading, _, printed = output.partition("\nOutput:\n")
        codes = [line.rpartition(" ")[2] for line in heading.split("\n") if line.startswith(_EXIT_LINES)]
        code = next((int(code) for code in codes if code.isdecimal() and len(code) < 5), None)
        if output.startswith("{"):
            answer = parsed(output)
            code, printed = mapping(answer.get("metadata")).get("exit_code"), text_of(answer.get("output"))
        self._ran(command, code, printed, otherwise)

    def _ran(self, command: str, code: object, output: str, otherwise: str = UNKNOWN) -> None:
        if not isinstance(code, int):
            self._turns.ran(command, otherwise)
        elif code:
            self._turns.ran(command, FAILED, code, output)
        else:
            self._turns.ran(command, OK)


reader = Activity


def _without_end(output: str) -> str:
    """The outcome of a call that has no exit code."""
    if "rejected by user" in output:
        return DECLINED
    return INTERRUPTED if "aborted by user" in output[:100] else UNKNOWN


def _command(given: object) -> str:
    """As the model wrote it, without the shell that runs it."""
    if not isinstance(given, list):
        return text_of(given)
    words = list(map(str, given))
    return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)


def _strings(key: str, source: str) -> list[str]:
    """The literal values that a script gives to a key."""
    literals = [found[2] for found in re.finditer(_SCRIPT_STRING % key, source)]
    return [(each[0] == '"' and leading_string(each)) or each[1:-1] for each in literals]
