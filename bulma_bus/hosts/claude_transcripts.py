"""Claude Code's transcripts, for `resume`: finding a checkout's, and reading what was asked and done."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from bulma_bus.core.program import NAME, is_notice
from bulma_bus.hosts.json_lines import LONG_LINE, Tail, head, mapping, mappings, parsed, string_after, text_of
from bulma_bus.hosts.recap import DECLINED, FAILED, INTERRUPTED, NOT_RUN, OK, UNKNOWN, PlanStep, Turns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


# Finding them


CROWDED = 100  # files in one folder
_SUFFIX = ".jsonl"
_LONGEST_SLUG = 200  # a longer one is cut, and a hash follows
_HISTORY_LINES = 200


def listing(folder: str, checkout: str, wanted: Collection[str]) -> tuple[dict[str, str], bool]:
    found, complete = list[os.DirEntry[str]](), True
    for project in projects_of(os.path.join(folder, "projects"), checkout):
        with suppress(OSError), os.scandir(project) as listed:
            entries = sorted(listed, key=os.DirEntry.inode, reverse=True)
            if newest := _newest(project, entries):
                likely = {session + _SUFFIX for session in (*wanted, *_prompted_lately(folder))}
                entries, complete = newest + [each for each in entries if each.name in likely], False
            found += (each for each in entries if each.name.endswith(_SUFFIX) and not each.name.startswith("agent-"))
    return {each.name.removesuffix(_SUFFIX): each.path for each in found}, complete


def folders(path: str) -> Iterator[str]:
    """Two folders can have one slug, so the records decide. A session may also change its folder."""
    yield string_after(b"cwd", head(path, 16 << 10))
    end = Tail(path)
    for line in end.lines():
        if found := string_after(b"cwd", line):
            yield found
        if found or end.given > LONG_LINE:
            return


def earlier(path: str) -> Iterator[tuple[str, int]]:
    return iter(())


def slug(path: str) -> str:
    """Claude Code replaces each UTF-16 unit that is no ASCII letter or digit."""
    units = (each if each.isascii() and each.isalnum() else "-" * (1 + (each > "\uffff")) for each in path)
    return "".join(units)[:_LONGEST_SLUG]


def projects_of(projects: str, checkout: str) -> list[str]:
    """Those of the checkout and of its subfolders. `app-2` beside `app` looks like `app/2`, unless there is none."""
    own = slug(checkout)
    try:
        names = [name for name in os.listdir(projects) if name.startswith(own)]
    except OSError:
        return []
    if set(names) - {own}:
        below: tuple[str, ...] = ()
        with suppress(OSError), os.scandir(checkout) as entries:
            below = tuple(slug(each.path) + "-" for each in entries if each.is_dir())
        names = [name for name in names if name == own or f"{name}-".startswith(below) or len(own) == _LONGEST_SLUG]
    return [os.path.join(projects, name) for name in names]


def _newest(project: str, by_number: list[os.DirEntry[str]]) -> list[os.DirEntry[str]]:
    """In a crowded folder, the files that were made last, without asking each for its time. Nothing if it cannot tell.

    Most file systems number new files upwards. That is believed if the highest is as new as the folder's last change,
    and the files were written here: one that was restored from a backup is older than its number says.
    """
    files = list(islice((each for each in by_number if each.name.endswith(_SUFFIX)), CROWDED + 1))
    if len(files) <= CROWDED:
        return []
    del files[CROWDED:]
    try:
        highest, lowest = files[0].stat(), files[-1].stat()
    except OSError:
        return []
    was_restored = lowest.st_ctime - lowest.st_mtime > 1
    return files if highest.st_mtime >= os.stat(project).st_mtime and not was_restored else []


def _prompted_lately(folder: str) -> list[str]:
    """The terminal notes every prompt in one file, also those of an old session that was continued."""
    lines = Tail(os.path.join(folder, "history.jsonl")).lines()
    try:
        return [string_after(b"sessionId", line) for line in islice(lines, _HISTORY_LINES)]
    except OSError:
        return []


# What the user typed


_NOT_TYPED = ("isMeta", "isSidechain", "isCompactSummary")
_ECHOES = (
    "<local-command-",
    "<task-notification>",
    "<teammate-message",
    "<bash-stdout>",
    "<bash-stderr>",
    "<user-prompt-submit-hook>",
    "[Request interrupted",
)
# What the host or an editor puts round the words.
_CONTEXT = r"(?ms)(?:^|(?<=>))<(ide_\w+|system-reminder)>.*?(</\1>\s*|\Z)"
_HOOK_FEEDBACK = r"\w+(:\S+)? hook (feedback|blocking error)\b[^\n]*:"


def prompt_of(record: dict[str, Any]) -> str:
    """Nothing for a record of any other kind."""
    if record.get("type") != "user" or any(map(record.get, _NOT_TYPED)):
        return ""
    return text_of(mapping(record.get("message")).get("content"))


def typed(text: str) -> str:
    """Nothing if the user did not type it."""
    text = re.sub(_CONTEXT, "", text) if "<" in text else text
    if text.startswith(_ECHOES) or (" hook " in text and re.match(_HOOK_FEEDBACK, text)) or is_notice(text):
        return ""
    if text.startswith("<command-") and (name := _inside("command-name", text)):
        return f"/{name.removeprefix('/')} {_inside('command-args', text)}".strip()
    if text.startswith("<bash-input>"):
        return "!" + _inside("bash-input", text)
    return text


def _inside(tag: str, text: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0]


# What a session did


_EDITS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_PLANS = ("TodoWrite", "TaskCreate", "TaskUpdate", "ExitPlanMode")
_RESUME = f"mcp__{NAME}__resume"
_TEXTS = (b'"text"', b'"content":"', b'"content": "')  # in a block, or on its own
# Of a line that may say what was asked or done, as the model's thinking does not.
_MARKS = (b'"tool_use"', b'"user"', *_TEXTS, b'"call-started"', b'"compact_boundary"', b'"queued_command"')
_PLAN_MARKS = (b'"TodoWrite"', b'"TaskCreate"', b'"TaskUpdate"', b'"ExitPlanMode"', b'"Task #')
_REQUEST_COPY = b'{"type":"api-request'  # much of a transcript repeats what was sent to the model
# How the result of a call begins if the user, a rule or a hook did not let it run.
_REFUSALS = (
    "The user doesn't want to",
    "User rejected",
    "Permission ",
    "This command requires approval",
    "Claude requested permissions",
    "PreToolUse:",
)
_NOT_RUN = ("<tool_use_error>", "Sibling tool call errored")  # the host's own doing, which nobody chose
_REASON = "To tell you how to proceed, the user said:"
_ANSWER_MARKS = (_REASON.encode(), b'"answers"')


class Activity:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._results: dict[bytes, bytes] = {}  # the line of each, by its call
        self._calls: set[str] = set()
        self._changes: dict[str, dict[str, Any]] = {}  # to the plan's tasks, by their number
        self._tasks: list[PlanStep] = []
        self._parent = ""  # the record that a prompt followed, until it is reached

    def is_landmark(self, line: bytes) -> bool:
        if line.startswith(_REQUEST_COPY):
            return False
        is_prompt = (b'"user"' in line and b'"tool_result"' not in line) or b'"queued_command"' in line
        return is_prompt or self._may_be_parent(line) or any(map(line.__contains__, (*_ANSWER_MARKS, *_PLAN_MARKS)))

    def read(self, line: bytes) -> None:
        """Most of the bytes are results, such as files that were read. One is parsed only if its call matters."""
        if line.startswith(_REQUEST_COPY):
            return
        calls = _calls_answered_in(line)
        self._results.update(dict.fromkeys(calls, line))
        if not (any(map(line.__contains__, _ANSWER_MARKS if calls else _MARKS)) or self._may_be_parent(line)):
            return
        record = parsed(line)
        kind, attachment = record.get("type"), mapping(record.get("attachment"))
        if record.get("isSidechain"):
            return
        stands = self._follow(record, begins=kind == "user" and b'"tool_result"' not in line)
        if kind == "user":
            self._user(record, stands)
        elif kind == "assistant":
            self._assistant(record)
        elif kind == "call-started":  # written at once, while the other lines may be lost in a crash
            self._call(str(record.get("toolUseId")), record)
        elif record.get("subtype") == "compact_boundary":
            self._turns.compacted()
        elif attachment.get("type") == "queued_command" and not attachment.get("isMeta"):  # typed during a turn
            self._prompt(text_of(attachment.get("prompt")), stands)

    def end(self) -> None:
        if self._tasks:
            self._turns.planned(self._tasks[::-1])

    def _may_be_parent(self, line: bytes) -> bool:
        return bool(self._parent) and self._parent.encode(errors="replace") in line

    def _follow(self, record: dict[str, Any], *, begins: bool) -> bool:
        """Whether a record stands. A rewind shows only in that the next prompt follows an earlier answer."""
        is_boundary = record.get("subtype") == "compact_boundary"
        if self._parent and record.get("uuid") != self._parent and not is_boundary:
            return False
        if is_boundary or record.get("type") == "assistant" or "parentUuid" not in record:
            self._parent = ""
        elif begins or self._parent:
            self._parent = text_of(record["parentUuid"]) or "the session's start"
        return True

    def _user(self, record: dict[str, Any], stands: bool) -> None:
        if not (results := _results_in(record)):
            self._prompt(prompt_of(record), stands)
        elif answer := _answer(results[0], record).strip():
            self._turns.answered(answer)

    def _prompt(self, text: str, stands: bool) -> None:
        # The host's own commands, such as /clear, have their name first. A skill has its message first.
        is_for_host = text.startswith(("<command-name>", "<bash-input>")) and NAME not in text
        if is_for_host or not (prompt := typed(text)).strip():
            return
        if stands:
            self._turns.prompted(prompt)
        else:
            self._turns.withdrawn()

    def _assistant(self, record: dict[str, Any]) -> None:
        message = mapping(record.get("message"))
        if record.get("isApiErrorMessage"):
            self._turns.stopped(text_of(message.get("content")))
        elif message.get("model") != "<synthetic>":
            self._turns.said(text_of(message.get("content")))
            for block in reversed(mappings(message.get("content"))):
                if block.get("type") == "tool_use":
                    self._call(str(block.get("id")), block)

    def _call(self, identifier: str, call: dict[str, Any]) -> None:
        tool, given = call.get("name"), mapping(call.get("input"))
        if tool not in ("Bash", _RESUME, *_EDITS, *_PLANS) or identifier in self._calls:
            return
        self._calls.add(identifier)
        record = parsed(self._results.pop(identifier.encode(errors="replace"), b""))
        result = next((each for each in _results_in(record) if each.get("tool_use_id") == identifier), {})
        if tool == "Bash":
            self._command(text_of(given.get("command")), result, record)
        elif tool == _RESUME:
            self._command(f"{NAME} resume", result, record)
        elif result.get("is_error"):
            return
        elif tool in _EDITS:
            self._turns.edited(text_of(given.get("file_path") or given.get("notebook_path")))
        else:
            self._plan(tool, given, text_of(result.get("content")))

    def _command(self, command: str, result: dict[str, Any], record: dict[str, Any]) -> None:
        details, output = mapping(record.get("toolUseResult")), text_of(result.get("content"))
        if not result or details.get("backgroundTaskId") or record.get("toolCallEnded") == "end_unknown":
            self._turns.ran(command, UNKNOWN)
        elif details.get("interrupted") or (result.get("is_error") and "[Request interrupted by user" in output[:80]):
            self._turns.ran(command, INTERRUPTED)
        elif not result.get("is_error"):
            self._turns.ran(command, OK)
        elif record.get("toolDenialKind") or output.removeprefix(_NOT_RUN[0]).startswith(_REFUSALS):
            self._turns.ran(command, DECLINED)
        elif output.startswith(_NOT_RUN):
            self._turns.ran(command, NOT_RUN)
        else:
            first, _, rest = output.partition("\n")
            code = first.removeprefix("Exit code ")
            if code != first and code.isdecimal() and len(code) < 5:
                self._turns.ran(command, FAILED, int(code), rest)
            else:
                self._turns.ran(command, FAILED, None, output)

    def _plan(self, tool: object, given: dict[str, Any], answer: str) -> None:
        if tool == "TaskUpdate":
            number = str(given.get("taskId"))
            self._changes[number] = given | self._changes.get(number, {})
        elif tool == "TaskCreate":
            task = given | self._changes.pop(answer.partition("#")[2].partition(" ")[0], {})
            if task.get("status") != "deleted":
                self._tasks.append(PlanStep(text_of(task.get("subject")), text_of(task.get("status")) or "pending"))
        elif tool == "TodoWrite" and not self._tasks:
            todos = mappings(given.get("todos"))
            self._turns.planned([PlanStep(text_of(each.get("content")), text_of(each.get("status"))) for each in todos])
        elif tool == "ExitPlanMode":
            self._turns.proposed(text_of(given.get("plan")))


reader = Activity


def _calls_answered_in(line: bytes) -> list[bytes]:
    """Their ids, found without parsing. Inside a string these quotes would be escaped."""
    after_keys = line.split(b'"tool_use_id":')[1:] if b'"tool_result"' in line else []
    return [rest.partition(b'"')[2].partition(b'"')[0] for rest in after_keys]


def _results_in(record: dict[str, Any]) -> list[dict[str, Any]]:
    blocks = mappings(mapping(record.get("message")).get("content"))
    return [block for block in blocks if block.get("type") == "tool_result"]


def _answer(result: dict[str, Any], record: dict[str, Any]) -> str:
    """What the user said in a dialog: the reason for declining a call, or the answers to the agent's questions."""
    text = text_of(result.get("content"))
    if result.get("is_error") and text.startswith(_REFUSALS):
        return text.partition(_REASON)[2].partition("\n\nNote: ")[0]
    answers = mapping(mapping(record.get("toolUseResult")).get("answers"))
    return "\n".join(f"{text_of(answer)} (asked: {question})" for question, answer in answers.items())
