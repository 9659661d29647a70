"""What each host needs, and where."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from bulma_bus.frozen import Frozen
from bulma_bus.hosts.installing.settings_file import Addition
from bulma_bus.hosts.program import NAME
from bulma_bus.hosts.skills import host_folders, skill_folders

HOOKS, SANDBOX, MCP = "hooks", "sandbox", "mcp"
_EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolUse", "Stop", "SessionEnd")
_CURSOR_EVENTS = ("sessionStart", "postToolUse", "stop")
_WAITER_SECONDS = 86_400


class Target(Frozen):
    host: str
    project: Path | None
    program: tuple[str, ...]
    home: Path

    @property
    def owner(self) -> str:
        return f"{self.host} {self.project or ''}".strip()

    @property
    def folder(self) -> Path:
        return self.project / f".{self.host}" if self.project else host_folders()[self.host]

    @property
    def skills(self) -> Path:
        return skill_folders(self.project)[self.host]

    def settings(self, topics: Collection[str]) -> dict[Path, Callable[[Any], list[Addition]]]:
        """For each file, a function from its content to the additions that it needs."""
        files: dict[Path, Callable[[Any], list[Addition]]] = getattr(self, f"_{self.host}")()

        def only(wanted: Callable[[Any], list[Addition]]) -> Callable[[Any], list[Addition]]:
            return lambda data: [each for each in wanted(data) if each.topic in topics]

        return {path: only(wanted) for path, wanted in files.items() if only(wanted)({})}

    def _claude(self) -> dict[Path, Callable[[Any], list[Addition]]]:
        waiter = {"type": "command", "command": self._hook("--wait"), "asyncRewake": True, "timeout": _WAITER_SECONDS}
        settings = [
            *self._hooks(),
            Addition(HOOKS, ["hooks", "Stop"], {"hooks": [waiter]}, True),
            Addition(SANDBOX, ["sandbox", "filesystem", "allowWrite"], str(self.home), True),
        ]
        server = [Addition(MCP, ["mcpServers", NAME], self._server(), False)]
        return {self.folder / "settings.json": lambda _: settings} | (
            {self.project / ".mcp.json": lambda _: server} if self.project else {}
        )

    def _codex(self) -> dict[Path, Callable[[Any], list[Addition]]]:
        def config(data: Any) -> list[Addition]:
            server = Addition(
                MCP, ["mcp_servers", NAME], self._server() | {"env_vars": ["BULMA_HOME", "BULMA_AGENT"]}, False
            )
            if not (profile := str(data.get("default_permissions", ""))):
                return [Addition(SANDBOX, ["sandbox_workspace_write", "writable_roots"], str(self.home), True), server]
            # The two forms must not be mixed.
            return [Addition(SANDBOX, ["permissions", profile, "filesystem", str(self.home)], "write", False), server]

        return {self.folder / "hooks.json": lambda _: self._hooks(), self.folder / "config.toml": config}

    def _cursor(self) -> dict[Path, Callable[[Any], list[Addition]]]:
        hooks = [Addition(HOOKS, ["hooks", event], {"command": self._hook()}, True) for event in _CURSOR_EVENTS]
        return {
            self.folder / "hooks.json": lambda _: [Addition(HOOKS, ["version"], 1, False), *hooks],
            self.folder / "sandbox.json": lambda _: [
                Addition(SANDBOX, ["additionalReadwritePaths"], str(self.home), True)
            ],
            self.folder / "mcp.json": lambda _: [Addition(MCP, ["mcpServers", NAME], self._server(), False)],
        }

    def _hooks(self) -> list[Addition]:
        def group(event: str) -> dict[str, Any]:
            return {
                "hooks": [{"type": "command", "command": self._hook(), "timeout": 1 if event == "SessionEnd" else 10}]
            }

        return [Addition(HOOKS, ["hooks", event], group(event), True) for event in _EVENTS]

    def _hook(self, *flags: str) -> str:
        return shlex.join((*self.program, "hook", *flags))

    def _server(self) -> dict[str, Any]:
        return {"command": self.program[0], "args": [*self.program[1:], "mcp"]}
