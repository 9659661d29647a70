"""Cursor. It has never been run with the bus: all of this follows its documentation."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from bulma_bus.core.program import NAME
from bulma_bus.hosts import host
from bulma_bus.hosts.host import END, PROMPT, START, STOP, TOOL, Event, Host, Launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.core.processes import Process
    from bulma_bus.hosts.host import Addition, Read, Setup


_EVENTS = {"sessionStart": START, "beforeSubmitPrompt": PROMPT, "postToolUse": TOOL, "stop": STOP, "sessionEnd": END}


class Cursor(Host):
    """It gets no allow rules: a list in permissions.json would replace the one that the user keeps in the app."""

    name = "cursor"
    title = "Cursor"
    first_prompt = f"type /{NAME}"
    shares_server = True
    editing_tools = ("Write", "Edit", "StrReplace", "EditNotebook", "Delete")

    def read_event(self, fields: dict[str, object]) -> Event | None:
        event = Event(fields)
        if not (_is_own_form(event) or "cursor_version" in fields or "conversation_id" in fields):
            return None
        event.name = _EVENTS.get(event.name, event.name)
        event.session_id = event.text("conversation_id") or event.session_id
        roots = fields.get("workspace_roots")
        event.project_folder = str(roots[0]) if isinstance(roots, list) and roots else ""
        event.folder = event.text("cwd") or event.project_folder or "."
        event.from_user = event.name == PROMPT
        event.continued = event.continued or bool(fields.get("loop_count"))
        event.limits_loops = event.limits_loops or "loop_count" in fields
        event.aborted = event.text("status") in ("aborted", "error")
        event.may_repeat = True  # it runs Claude Code's hooks as well as its own
        return event

    def launch(self, event: Event, in_use: Mapping[str, Process]) -> Launch:
        return Launch(None, os.environ.get("BULMA_AGENT", ""), attended=False)

    def paths_in_edit(self, event: Event) -> list[str]:
        return [event.tool_input(key) for key in ("file_path", "path", "target_notebook")]

    def can_add_context(self, event: Event) -> bool:
        return event.name != PROMPT

    def add_context(self, event: Event, text: str) -> dict[str, object]:
        return {"additional_context": text} if _is_own_form(event) else super().add_context(event, text)

    def continue_turn(self, event: Event, reason: str) -> dict[str, object]:
        return {"followup_message": reason} if _is_own_form(event) else super().continue_turn(event, reason)

    def other_skills_folders(self) -> tuple[Path, ...]:
        return (self.folder() / "skills",)

    def settings(self, setup: Setup, read: Read) -> dict[Path, list[Addition]]:
        folder, program = self.folder(setup.project), setup.shared_program
        hooks = [host.hook(event, {"command": shlex.join(program.hook)}) for event in _EVENTS]
        # Cursor starts a user's server in the home folder.
        server = host.server(["mcpServers", NAME], program, "-C", "${workspaceFolder}")
        return {
            folder / "hooks.json": [host.Addition(host.HOOKS, ["version"], 1), *hooks],
            folder / "sandbox.json": [] if setup.project else [self._sandbox(setup.home)],
            folder / "mcp.json": [server],
        }

    def missing(self, setup: Setup, read: Read) -> list[str]:
        if not setup.project or self._sandbox(setup.home).is_in(read(self.folder() / "sandbox.json")):
            return []
        return [
            f"Cursor's sandbox cannot write to {setup.home}. "
            f"That path is yours alone, so also run: {NAME} install cursor --no-hooks --no-graphs"
        ]

    def _sandbox(self, home: Path) -> Addition:
        return host.writable(["additionalReadwritePaths"], home)


def _is_own_form(event: Event) -> bool:
    return event.text("hook_event_name") in _EVENTS
