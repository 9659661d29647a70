"""`relink`: adopting the bus of a checkout's old path."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.agents.actor import Actor
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.context import Context
from bulma_bus.errors import BadInput, BusError, Refused
from bulma_bus.frozen import Frozen
from bulma_bus.services.pruning import rebuild_events
from bulma_bus.store import adopting, bus_file, moved, origins
from bulma_bus.store.location import Checkout, Location
from bulma_bus.store.origins import Origin
from bulma_bus.store.repository import BUS_FILE
from bulma_bus.store.transaction import Transaction
from bulma_bus.text import one_line


class Relinked(Frozen):
    """What `relink` adopted."""

    old_path: Path  # where the checkout was
    bus: Path  # the folder that now holds its work
    files: int  # how many were moved
    already_done: bool = False


def relink(context: Context, given: os.PathLike[str] | str) -> Relinked:
    location = context.location
    path = os.path.normpath(os.path.join(location.start, os.path.expanduser(given)))
    origin = _find(location, path)
    old = Checkout(origin.root, Path(origin.checkout or path))
    is_in_use = old.root in (each.root for each in _in_use(location))
    heir = old if is_in_use else _heir(location, origin)

    def rule(tx: Transaction, _: Actor) -> Relinked:
        bus_file.check_format(origin.document, old)
        return _adopt(tx, old, heir)

    with adopting.settled(bus_file.location_of(location.home, origin), location, context.store.warn):
        done = context.write(rule, who="unchecked")
    if not is_in_use:
        adopting.remove_remains(location, old)
    try:
        rebuild_events(context)
    except BusError as error:
        context.store.warn(f"The bus is adopted, but doctor --fix has yet to rebuild its index. {error}")
    return done


def _adopt(tx: Transaction, old: Checkout, heir: Checkout) -> Relinked:
    """`heir` is `old` itself if that is still in use, and only gives up what belongs to the project."""
    moves = adopting.plan(tx, old, heir)
    retires = heir is not old and tx.exists(old.bus / BUS_FILE)
    if not (moves or retires):
        return _already_done(tx, old, heir is old)
    for target, source in moves.items():
        if target.parent == Roster(tx).folder and target.suffix == ".md":
            _move_agent(tx, source, target, old, heir)
        else:
            tx.move_unread(source, target)
    was_raised = bus_file.has_raised_format(tx, old)
    if retires:
        tx.delete(old.bus / BUS_FILE)
    bus_file.note_adoption(tx, old, heir)
    if was_raised:
        bus_file.raise_format(tx, heir)
    tx.hints[tx.location.events] = "# incomplete until it is rebuilt"
    return Relinked(Path(str(old)), tx.location.project.bus if heir is old else heir.bus, len(moves))


def _find(location: Location, path: str) -> Origin:
    """By the checkout's old path, or by the bus's own folder."""
    for folder in (Path(path), Path(path).parent):
        if folder.parent == location.home and (found := Origin(folder)).bus.is_dir():
            return found
    as_given = Origin.at(location.home, path)
    with_real_parent = Origin.at(location.home, os.path.join(os.path.realpath(os.path.dirname(path)), Path(path).name))
    return with_real_parent if with_real_parent.checkout and not as_given.checkout else as_given


def _in_use(location: Location) -> list[Checkout]:
    """The checkouts that keep their hand-off, and can only give up what belongs to the project."""
    present = (each for each in location.worktrees() if not Origin(each.root).is_abandoned())
    return [location.checkout, location.project, *present]


def _heir(location: Location, origin: Origin) -> Checkout:
    if origin.checkout and not origin.is_abandoned():
        if location.layout and origin.checkout in location.layout.project_places():
            return location.project
        raise Refused(
            f"{origin.checkout} still exists, and {origin.bus} is its bus. "
            "If that is a copy which you no longer use, move or remove it, then run relink again."
        )
    return moved.heir(location, origin) or (location.project if origin.is_project else location.checkout)


def _already_done(tx: Transaction, old: Checkout, is_in_use: bool) -> Relinked:
    for checkout in tx.location.worktrees():
        document = tx.document(checkout.bus / BUS_FILE)
        if document and old.root.name in origins.slugs_in(document, "adopted"):
            return Relinked(Path(str(old)), checkout.bus, 0, already_done=True)
    if is_in_use:
        raise BadInput(f"{old} is a checkout of this repository now. Give the path that it had before it was moved.")
    left = [each.checkout for each in origins.every_origin(tx.location.home) if each.is_abandoned()]
    choices = f"These paths have one, and are gone: {', '.join(left[:10])}." if left else "doctor names those it finds."
    raise BadInput(f"There is no bus for {one_line(str(old), 300)} in {tx.location.home}. {choices}")


def _move_agent(tx: Transaction, source: Path, target: Path, old: Checkout, heir: Checkout) -> None:
    agent = tx.read_or_report(source, AgentFile.parse)
    if agent is None:
        tx.move_unread(source, target)
        return
    for key in ("folder", "worktree"):
        if agent.document.get(key) == str(old):
            agent.document.set(key, str(heir))
    tx.delete(source)
    tx.write(target, agent.document.to_bytes())
