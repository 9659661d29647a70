"""Buses that belong here, but lie under a path that this checkout or its repository no longer has."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.agents.actor import Actor
from bulma_bus.frozen import Frozen
from bulma_bus.store.bus_file import BUS_FILE, every_location
from bulma_bus.store.transaction import Transaction
from bulma_bus.system.program import shortest_program


class Stranded(Frozen):
    """A bus that seems to belong to this checkout, and that `relink` would adopt."""

    old_path: Path  # where the checkout was
    bus: Path  # the folder that holds its work
    command: str  # the `relink` command that adopts it


def stranded_buses(tx: Transaction, actor: Actor | None = None) -> tuple[Stranded, ...]:
    """With `actor`, the command repeats the -C and the home that the caller gave."""
    actor = actor or Actor("", "", shortest_program(), "", "")
    here = tx.location.checkout
    if tx.exists(here.bus / BUS_FILE):
        return ()
    others = (each.checkout for each in every_location(tx.location.home))
    return tuple(
        Stranded(old.path, old.bus, actor.command("relink", str(old.path)))
        for old in others
        if old.path and old.root != here.root and os.path.realpath(old.path) == str(here.path)
    )
