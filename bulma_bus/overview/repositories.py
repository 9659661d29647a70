"""Reaching the buses under the home that are not the caller's own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from bulma_bus.agents.context import Context
from bulma_bus.core.bus_file import every_location
from bulma_bus.core.errors import BusError
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout, Location
from bulma_bus.core.store import Store
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.overview.needs import InboxItem, needs_of

T = TypeVar("T")


class Repository(Frozen):
    """The checkouts that share one board and one set of mailboxes."""

    context: Context  # of the caller's checkout, or else of the main one
    checkouts: tuple[Checkout, ...]

    def items(self) -> tuple[InboxItem, ...]:
        """What needs a person there."""
        return self.context.read(viewing(lambda here: needs_of(here, checkouts=self.checkouts).items), who="unchecked")

    def context_of(self, folder: Path | None) -> Context:
        """For changing the hand-off of one of its checkouts."""
        here = self.context.location
        checkout = next(each for each in self.checkouts if each.path == folder)
        if here.layout and checkout.root == here.checkout.root:
            return self.context
        return context_for_writing(self.context, Location(here.home, checkout, here.project))


def own(context: Context) -> Repository:
    """The caller's, with the worktrees that it has now."""
    return Repository(context, tuple(context.location.worktrees()))


def every(context: Context) -> Iterator[Repository]:
    """Every repository under the home, the caller's first. They include the worktrees that have been removed."""
    home, here = context.location.home, context.location.project.root
    groups: dict[object, list[Location]] = {here: []}
    for location in every_location(home):
        groups.setdefault(location.project.root, []).append(location)
    for root, locations in groups.items():
        checkouts = tuple(each.checkout for each in locations)
        if root == here:
            yield Repository(context, checkouts)
        else:
            project = locations[0].project
            yield Repository(context_at(context, Location(home, project, project)), checkouts)


def each_repository(
    context: Context, everywhere: bool, view: Callable[[Repository], T], unreadable: list[str]
) -> Iterator[T]:
    """The caller's, or every one. One that cannot be read does not hide the others."""
    for repository in every(context) if everywhere else [own(context)]:
        try:
            yield view(repository)
        except BusError as error:
            unreadable.append(str(error))


def each_bus(
    context: Context, view: Callable[[HandOff], T], unreadable: list[str], only: list[Location] | None = None
) -> Iterator[T]:
    """Every one under the home, or `only` those. One that cannot be read does not hide the others."""
    for location in every_location(context.location.home) if only is None else only:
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
