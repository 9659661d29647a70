"""The caller of one command."""

from __future__ import annotations

import shlex

from bulma_bus.frozen import Frozen

BOUND, ASSERTED, PERSON = "bound", "asserted", "person"
USER, BUS = "user", "bus"  # the names of the person, and of the bus's own notices


class Actor(Frozen):
    name: str  # empty if it has none
    session: str
    program: tuple[str, ...]  # how this caller starts the command line
    folder: str  # what it must give as -C, if anything
    voice: str  # what it must give as --as, if anything
    trust: str = ""
    joined: bool = False
    worker: bool = False
    subagent: bool = False  # it runs inside `session`, and must not pass for it

    def at(self, folder: str) -> Actor:
        return self.replace(folder=folder)

    def command(self, *words: str) -> str:
        """A command line that this caller can run as it stands. The hosts' allow rules need the command first."""
        folder = ("-C", self.folder) if self.folder else ()
        voice = ("--as", self.voice) if self.voice else ()
        return shlex.join((*self.program, *words, *folder, *voice))


def command_line(program: str, *words: str) -> str:
    """Put a command into a line that `Actor.command` made without one."""
    parts = shlex.split(program)
    at = next((at for at, part in enumerate(parts) if part in ("-C", "--as")), len(parts))
    return shlex.join((*parts[:at], *words, *parts[at:]))
