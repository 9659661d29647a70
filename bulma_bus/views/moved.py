"""Buses that belong here, but lie under a path that this checkout or its repository no longer has."""

from __future__ import annotations

from pathlib import Path

from bulma_bus.agents.actor import Actor
from bulma_bus.frozen import Frozen
from bulma_bus.store import moved
from bulma_bus.store.location import Checkout
from bulma_bus.store.repository import BUS_FILE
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
    location = tx.location
    found = [Checkout(each.root, Path(each.checkout)) for each in moved.known(location)]
    found += moved.former_projects(location, [location.checkout])
    return tuple({each.root: stranded(each, actor) for each in found if tx.exists(each.bus / BUS_FILE)}.values())


def stranded(old: Checkout, actor: Actor) -> Stranded:
    return Stranded(Path(str(old)), old.bus, actor.command("relink", str(old)))
