"""What the lines of a Claude Code transcript say that the session did. They come newest first."""

from __future__ import annotations

from bulma_bus.hosts.claude.prompts import prompt_of, typed
from bulma_bus.hosts.recap import FAILED, OK, UNKNOWN, PlanStep
from bulma_bus.hosts.records import mapping, mappings, parsed, text_of
from bulma_bus.system.program import NAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bulma_bus.hosts.turns import Turns

_EDITS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_MARKS = (b'"user"', b'"assistant"', b'"call-started"', b'"compact_boundary"', b'"queued_command"')
_PLAN_MARKS = (b'"TodoWrite"', b'"TaskCreate"', b'"TaskUpdate"', b'"ExitPlanMode"', b'"Task #')
_REQUEST_COPY = b'{"type":"api-request'  # much of a transcript repeats what was sent to the model


class Activity:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._results: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}  # each with its record, by call
        self._calls: set[str] = set()
        self._changes: dict[str, dict[str, Any]] = {}  # to the plan's tasks, by their number
        self._tasks: list[PlanStep] = []

    def is_landmark(self, line: bytes) -> bool:
        if line.startswith(_REQUEST_COPY):
            return False
        is_prompt = (b'"user"' in line and b'"tool_result"' not in line) or b'"queued_command"' in line
        return is_prompt or any(map(line.__contains__, _PLAN_MARKS))

    def read(self, line: bytes) -> None:
        if line.startswith(_REQUEST_COPY) or not any(map(line.__contains__, _MARKS)):
            return
        record = parsed(line)
        kind, attachment = record.get("type"), mapping(record.get("attachment"))
        if record.get("isSidechain"):
            return
        if kind == "user":
            self._user(record)
        elif kind == "assistant":
            self._assistant(record)
        elif kind == "call-started":  # written at once, while the other lines may be lost in a crash
            self._call(str(record.get("toolUseId")), record)
        elif record.get("subtype") == "compact_boundary":
            self._turns.compacted()
        elif attachment.get("type") == "queued_command" and not attachment.get("isMeta"):  # typed during a turn
            self._prompt(text_of(attachment.get("prompt")))

    def end(self) -> None:
        if self._tasks:
            self._turns.planned(self._tasks[::-1])

    def _user(self, record: dict[str, Any]) -> None:
        blocks = mappings(mapping(record.get("message")).get("content"))
        results = [block for block in blocks if block.get("type") == "tool_result"]
        self._results.update({str(block.get("tool_use_id")): (block, record) for block in results})
        if not results:
            self._prompt(prompt_of(record))

    def _prompt(self, text: str) -> None:
        # The host's own commands, such as /clear, have their name first. A skill has its message first.
        is_for_host = text.startswith(("<command-name>", "<bash-input>")) and NAME not in text
        if not is_for_host and (prompt := typed(text)).strip():
            self._turns.prompted(prompt)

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
        if identifier in self._calls:
            return
        self._calls.add(identifier)
        tool, given = call.get("name"), mapping(call.get("input"))
        result, record = self._results.pop(identifier, ({}, {}))
        if tool == "Bash":
            self._command(text_of(given.get("command")), result, record)
        elif tool == f"mcp__{NAME}__resume":
            self._command(f"{NAME} resume", result, record)
        elif result.get("is_error"):
            return
        elif tool in _EDITS:
            self._turns.edited(text_of(given.get("file_path") or given.get("notebook_path")))
        else:
            self._plan(tool, given, text_of(result.get("content")))

    def _command(self, command: str, result: dict[str, Any], record: dict[str, Any]) -> None:
        in_background = mapping(record.get("toolUseResult")).get("backgroundTaskId")
        if not result or in_background or record.get("toolCallEnded") == "end_unknown":
            self._turns.ran(command, UNKNOWN)
        elif not result.get("is_error"):
            self._turns.ran(command, OK)
        else:
            output = text_of(result.get("content"))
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
