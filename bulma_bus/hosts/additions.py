"""What install adds to a host's settings. Every command loads the hosts, so they import this lazily."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bulma_bus.hosts.event import END, PROMPT, START, STOP, TOOL
from bulma_bus.hosts.setup import Program

# The topics of additions. They are stored in installed.json.
HOOKS = "hooks"
SANDBOX = "sandbox"
MCP = "mcp"
PERMISSIONS = "permissions"
MCP_PERMISSIONS = "mcp permissions"


class Addition(NamedTuple):
    """One entry in a host's settings file."""

    topic: str
    keys: list[str]
    value: Any
    is_item: bool = False  # of the list at `keys`; else it is the value there

    def is_in(self, settings: Mapping[str, Any]) -> bool:
        """Whether it is there exactly as given."""
        found = value_at(settings, self.keys)
        if self.is_item:
            return isinstance(found, list) and self.value in found
        return bool(found == self.value)


def value_at(settings: Any, keys: Sequence[str]) -> Any:
    """None if there is nothing at these nested keys."""
    for key in keys:
        if not isinstance(settings, Mapping):
            return None
        settings = settings.get(key)
    return settings


def common_hooks(program: Program) -> list[Addition]:
    """In the form that Claude Code and Codex share."""
    timeouts = {START: 10, PROMPT: 10, TOOL: 10, STOP: 10, END: 1}
    return [hook(event, hook_group(program, timeout=timeout)) for event, timeout in timeouts.items()]


def hook(event: str, entry: dict[str, Any]) -> Addition:
    return Addition(HOOKS, ["hooks", event], entry, is_item=True)


def writable(keys: list[str], home: Path) -> Addition:
    """The home, in the list of folders that a sandbox may write to."""
    return Addition(SANDBOX, keys, str(home), is_item=True)


def server(keys: list[str], program: Program, *flags: str, **options: Any) -> Addition:
    return Addition(MCP, keys, {"command": program.bus[0], "args": [*program.bus[1:], "mcp", *flags], **options})


def hook_group(program: Program, *flags: str, **options: Any) -> dict[str, Any]:
    return {"hooks": [{"type": "command", "command": shlex.join((*program.hook, *flags)), **options}]}
