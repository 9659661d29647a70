"""The hosts that get the skills and no hooks: Copilot CLI, Gemini CLI, opencode and Grok."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.core.program import NAME
from bulma_bus.hosts.host import Event, Host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.hosts.transcripts import Transcripts


class Copilot(Host):
    name = "copilot"
    title = "Copilot CLI"
    folder_variable = "COPILOT_HOME"
    unattended = "copilot --allow-all-tools"

    def read_event(self, fields: dict[str, object]) -> Event | None:
        """It runs a project's hooks for Claude Code too. They would give its name to a session of that host."""
        return Event({}) if os.environ.get("COPILOT_PROJECT_DIR") else None  # set for hooks, and not in its shell


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    unattended = "gemini --yolo --skip-trust"


class Opencode(Host):
    name = "opencode"
    title = "opencode"
    unattended = "opencode run"

    def folder(self, project: Path | None = None) -> Path:
        if project:
            return super().folder(project)
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / self.name


class Grok(Host):
    name = "grok"
    title = "Grok"
    first_prompt = f"type /{NAME}"

    def read_event(self, fields: dict[str, object]) -> Event | None:
        """It runs Claude Code's hooks too, and drops their output, so its events are passed over."""
        return Event({}) if os.environ.get("GROK_HOOK_EVENT") else None

    def transcripts(self) -> Transcripts:
        from bulma_bus.hosts import grok_usage

        return grok_usage

    def skills_folder(self, project: Path | None = None) -> Path:
        return self.folder(project) / "skills"
