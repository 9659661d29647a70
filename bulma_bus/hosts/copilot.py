"""GitHub Copilot CLI."""

from __future__ import annotations

from bulma_bus.hosts.host import Host


class Copilot(Host):
    name = "copilot"
    title = "Copilot CLI"
    folder_variable = "COPILOT_HOME"
