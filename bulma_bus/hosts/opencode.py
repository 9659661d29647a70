"""opencode."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.hosts.host import Host


class Opencode(Host):
    name = "opencode"
    title = "opencode"

    def folder(self, project: Path | None = None) -> Path:
        if project:
            return super().folder(project)
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / self.name
