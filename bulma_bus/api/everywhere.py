"""Looking at every checkout under the home."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from bulma_bus.api.context import Context
from bulma_bus.errors import BusError
from bulma_bus.frozen import Frozen
from bulma_bus.handoff.desk import Desk
from bulma_bus.ledger import rows
from bulma_bus.store import disk
from bulma_bus.store.logs import Log
from bulma_bus.store.note import every_location
from bulma_bus.store.store import Store
from bulma_bus.views.status import Slot, Status, slot_of, status_of

if TYPE_CHECKING:
    from bulma_bus.views.report import Report

T = TypeVar("T")


class Overview(Frozen):
    home: Path
    checkouts: tuple[Status, ...]
    unreadable: tuple[str, ...]


def overview(context: Context) -> Overview:
    unreadable: list[str] = []
    return Overview(context.location.home, tuple(_each(context, status_of, unreadable)), tuple(unreadable))


def report(context: Context, everywhere: bool) -> Report:
    from bulma_bus.views.report import report_of

    def ledger(desk: Desk) -> tuple[Log, Slot]:
        found = desk.tx.log(desk.bus / rows.FILE), slot_of(desk)
        desk.tx.warnings += map(str, desk.tx.damage)
        return found

    skipped: list[str] = []
    here = context.desks.look(ledger)
    try:
        return report_of(here[1], list(_each(context, ledger, skipped)) if everywhere else [here], skipped)
    except OSError as error:
        raise disk.refusal(error, "The ledger could not be read.", here[0].path) from None


def _each(context: Context, view: Callable[[Desk], T], unreadable: list[str]) -> Iterator[T]:
    """One bus that cannot be read does not hide the others."""
    for location in every_location(context.location.home):
        store = Store(location, context.store.clock, context.store.warn)
        try:
            yield Context(store, context.caller().at(str(location.checkout.path or ""))).desks.look(view)
        except BusError as error:
            unreadable.append(str(error))
