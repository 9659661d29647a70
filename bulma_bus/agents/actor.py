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

    def at(self, folder: str) -> Actor:
        return self.replace(folder=folder)

    def command(self, *words: str) -> str:
        """A command line that this caller can run as it stands."""
        flags = (*(("-C", self.folder) if self.folder else ()), *(("--as", self.voice) if self.voice else ()))
        return shlex.join((*self.program, *flags, *words))
