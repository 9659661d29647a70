"""Looking at every checkout under the home."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from bulma_bus.context import Context
from bulma_bus.errors import BusError
from bulma_bus.frozen import Frozen
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.services.transitions import viewing
from bulma_bus.store.bus_file import every_location
from bulma_bus.store.location import Location
from bulma_bus.store.store import Store
from bulma_bus.views.status import Status, status_of

if TYPE_CHECKING:
    from bulma_bus.views.inbox.records import InboxItem

T = TypeVar("T")


class Overview(Frozen):
    """Every checkout under a home."""

    home: Path  # the folder that holds their buses
    checkouts: tuple[Status, ...]  # the status of each
    unreadable: tuple[str, ...]  # why each of the others could not be read
    first_graph: str = ""  # of the caller's workflow; not in the JSON
    needs_you: tuple[InboxItem, ...] = ()  # what `inbox --all` lists; not in the JSON
    finished: int = 0  # how many tasks and jobs have ended in the last day; not in the JSON

    def to_json(self) -> dict[str, Any]:
        """The record as `--json` prints it."""
        return {key: value for key, value in super().to_json().items() if key in ("home", "checkouts", "unreadable")}


def overview(context: Context) -> Overview:
    unreadable: list[str] = []
    found = Overview(context.location.home, tuple(each_bus(context, status_of, unreadable)), tuple(unreadable))
    if found.checkouts or found.unreadable:
        return found
    return found.replace(first_graph=context.read(viewing(lambda here: here.workflow.default_sender), who="unchecked"))


def each_bus(context: Context, view: Callable[[HandOff], T], unreadable: list[str]) -> Iterator[T]:
    """One bus that cannot be read does not hide the others."""
    for location in every_location(context.location.home):
        try:
            yield context_at(context, location).read(viewing(view), who="unchecked")
        except BusError as error:
            unreadable.append(str(error))


def context_at(context: Context, location: Location) -> Context:
    """The same caller, on another checkout's bus."""
    store = Store(location, context.store.clock, context.store.warn)
    return Context(store, context.caller().at(str(location.checkout.path or "")))


def context_for_writing(context: Context, location: Location) -> Context:
    """A bus that is reached from afar does not know its worktrees, so go through its folder if that is still there."""
    folder = location.checkout.path
    if folder and folder.is_dir():
        found = Location.find(folder, location.home)
        if (found.checkout.root, found.project.root) == (location.checkout.root, location.project.root):
            location = found
    return context_at(context, location)
