"""What install tells a host."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bulma_bus.frozen import Frozen

# Returns a settings file's content, which is empty if the file is missing or cannot be parsed.
Read = Callable[[Path], Mapping[str, Any]]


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
