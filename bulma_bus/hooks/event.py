"""A host's event, and the quick look that settles most of them. This runs on every tool call: mind the imports."""

from __future__ import annotations

import json
import os
import time

from bulma_bus.agents.notes import Note
from bulma_bus.store import repository

START, PROMPT, TOOL, STOP, END = "SessionStart", "UserPromptSubmit", "PostToolUse", "Stop", "SessionEnd"
_NAMES = {name.lower(): name for name in (START, PROMPT, TOOL, STOP, END)} | {"beforesubmitprompt": PROMPT}


class Event:
    def __init__(self, fields: dict[str, object]) -> None:
        self._fields = fields
        given = self.text("hook_event_name")
        self.name = _NAMES.get(given.lower(), "")
        self.in_cursor = given[:1].islower() or "cursor_version" in fields or "conversation_id" in fields
        self.cursors_own = given[:1].islower()  # else it is running Claude Code's hooks
        in_codex = "turn_id" in fields or os.path.basename(self.text("transcript_path")).startswith("rollout-")
        self.host = "cursor" if self.in_cursor else "codex" if in_codex or "CODEX_THREAD_ID" in os.environ else "claude"
        self.id = self.text("conversation_id") or self.text("session_id")
        # A host that Claude Code launched inherits its variables, which then name another session.
        own_pid = self.host == "claude" and os.environ.get("CLAUDE_CODE_SESSION_ID", self.id) == self.id
        self.pid = os.environ.get("CLAUDE_PID", "") if own_pid or self.text("source") == "clear" else ""
        self.session = f"{self.host}:{self.id}" + (f"@{self.pid}" if self.pid else "")
        roots = fields.get("workspace_roots")
        self.folder = self.text("cwd") or (str(roots[0]) if isinstance(roots, list) and roots else os.curdir)
        self.in_subagent = bool(fields.get("agent_id"))
        self.continued = bool(fields.get("stop_hook_active") or fields.get("loop_count"))
        self.host_limits_loops = "stop_hook_active" in fields or "loop_count" in fields

    @classmethod
    def read(cls, data: bytes) -> Event | None:
        fields = json.loads(data.decode("utf-8-sig", "replace"))
        event = cls(fields) if isinstance(fields, dict) else None
        return event if event and event.name and event.id else None

    def text(self, key: str) -> str:
        return value if isinstance(value := self._fields.get(key), str) else ""


def is_quiet(event: Event) -> bool:
    """Whether there is surely nothing to say and nothing to renew."""
    project = repository.locate(event.folder)[1]
    bus = os.path.join(repository.default_home(), repository.slug(project), repository.BUS)
    if event.name == START:
        return False
    if not os.path.isdir(machinery := os.path.join(bus, repository.MACHINERY)):
        return True
    note = Note(machinery, event.session)
    if event.name in (STOP, END) or note.is_due(time.time()) or (event.name == PROMPT and note.stopped_for):
        return False
    if not note.name or event.in_subagent:
        return True
    try:
        unread = os.listdir(os.path.join(bus, "mail", note.name, "unread"))
    except FileNotFoundError:
        return True
    return not any(note.is_news(name[:-3]) for name in unread if name.endswith(".md") and name[0] != ".")
