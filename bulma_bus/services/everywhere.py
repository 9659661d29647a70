"""Looking at every checkout under the home."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from bulma_bus.context import Context
from bulma_bus.errors import BusError
from bulma_bus.frozen import Frozen
from bulma_bus.handoff.desk import Desk
from bulma_bus.services import handoff as handoff_service
from bulma_bus.store.bus_file import every_location
from bulma_bus.store.store import Store
from bulma_bus.views.status import Status, status_of

T = TypeVar("T")


class Overview(Frozen):
    home: Path
    checkouts: tuple[Status, ...]
    unreadable: tuple[str, ...]


def overview(context: Context) -> Overview:
    unreadable: list[str] = []
    return Overview(context.location.home, tuple(each_bus(context, status_of, unreadable)), tuple(unreadable))


def each_bus(context: Context, view: Callable[[Desk], T], unreadable: list[str]) -> Iterator[T]:
    """One bus that cannot be read does not hide the others."""
    for location in every_location(context.location.home):
        store = Store(location, context.store.clock, context.store.warn)
        try:
            yield handoff_service.Desks(Context(store, context.caller().at(str(location.checkout.path or "")))).look(
                view
            )
        except BusError as error:
            unreadable.append(str(error))
