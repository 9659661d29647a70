"""The caller of one command."""

from __future__ import annotations

import shlex

from bulma_bus.frozen import Frozen


class Actor(Frozen):
    name: str
    session: str
    worker: bool
    program: tuple[str, ...]  # how this caller starts the command line
    folder: str  # what it must give as -C, if anything

    def at(self, folder: str) -> Actor:
        return self.replace(folder=folder)

    def command(self, *words: str) -> str:
        """A command line that this caller can run as it stands."""
        return shlex.join((*self.program, *(("-C", self.folder) if self.folder else ()), *words))
