"""What install tells a host, and what it gets back. Every command imports this, so it imports little."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bulma_bus.frozen import Frozen
from bulma_bus.hosts.event import END, PROMPT, START, STOP, TOOL

# The topics of additions. They are stored in installed.json.
HOOKS = "hooks"
SANDBOX = "sandbox"
MCP = "mcp"
PERMISSIONS = "permissions"
MCP_PERMISSIONS = "mcp permissions"

# Returns a settings file's content, which is empty if the file is missing or cannot be parsed.
Read = Callable[[Path], Mapping[str, Any]]


class Addition(NamedTuple):
    """One entry in a host's settings file."""

    topic: str
    keys: list[str]
    value: Any
    is_item: bool  # of the list at `keys`; else it is the value there

    def is_in(self, settings: Mapping[str, Any]) -> bool:
        """Whether it is there exactly as given."""
        found = value_at(settings, self.keys)
        if self.is_item:
            return isinstance(found, list) and self.value in found
        return bool(found == self.value)


class Allowed(Frozen):
    """What an agent may use without its host asking the user."""

    commands: tuple[str, ...] = ()  # with any arguments
    exact_commands: tuple[str, ...] = ()  # with none
    tools: tuple[str, ...] = ()  # of the MCP server


class Program(Frozen):
    """The words that start the bus, and those that start its hook."""

    bus: tuple[str, ...]
    hook: tuple[str, ...]


class Setup(Frozen):
    """What is to be installed, for whichever host."""

    home: Path
    project: Path | None  # the checkout, under --project
    topics: frozenset[str]
    program: Program  # by absolute path
    portable_program: Program  # by name, for a file that may be committed
    allowed: Allowed
    spellings: tuple[str, ...]  # each way of typing the program that an allow rule may trust
    skill_folders: tuple[Path, ...]  # where the files on a `Load:` line can be

    @property
    def shared_program(self) -> Program:
        """For the files that a team shares under --project."""
        return self.portable_program if self.project else self.program


def value_at(settings: Any, keys: Sequence[str]) -> Any:
    """None if there is nothing at these nested keys."""
    for key in keys:
        if not isinstance(settings, Mapping):
            return None
        settings = settings.get(key)
    return settings


def common_hooks(program: Program) -> list[Addition]:
    """In the form that Claude Code and Codex share."""
    hooks = []
    for event in (START, PROMPT, TOOL, STOP, END):
        timeout = 1 if event == END else 10
        hooks.append(Addition(HOOKS, ["hooks", event], hook_group(program, timeout=timeout), True))
    return hooks


def hook_group(program: Program, *flags: str, **options: Any) -> dict[str, Any]:
    return {"hooks": [{"type": "command", "command": shlex.join((*program.hook, *flags)), **options}]}


def server_entry(program: Program, *flags: str) -> dict[str, Any]:
    return {"command": program.bus[0], "args": [*program.bus[1:], "mcp", *flags]}
