"""Grok. It has never been run with the bus."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.hosts.event import Event
from bulma_bus.hosts.host import Host
from bulma_bus.lazy import load_on_use
from bulma_bus.system.program import NAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.hosts.transcripts import Transcripts

load_on_use(__name__)

from bulma_bus.hosts.grok import transcripts  # noqa: E402 (lazy only after load_on_use)


class Grok(Host):
    name = "grok"
    title = "Grok"
    first_prompt = f"type /{NAME}"

    def read_event(self, fields: dict[str, object]) -> Event | None:
        """It runs Claude Code's hooks too, and drops their output, so its events are passed over."""
        return Event({}) if os.environ.get("GROK_HOOK_EVENT") else None

    def transcripts(self) -> Transcripts:
        return transcripts

    def skills_folder(self, project: Path | None = None) -> Path:
        return self.folder(project) / "skills"
