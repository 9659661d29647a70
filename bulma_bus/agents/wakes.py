"""How often an agent was woken since its user last spoke. The limit keeps two agents from waking each other for ever.

The count is a hint: it takes no lock, and losing it only allows more wake-ups.
"""

from __future__ import annotations

from pathlib import Path

from bulma_bus.store import disk
from bulma_bus.store.location import Location, under
from bulma_bus.store.store import Store
from bulma_bus.store.transaction import Transaction


def may_wake(tx: Transaction, name: str) -> bool:
    return so_far(tx.location, name) < tx.settings.wake_limit


def count(store: Store, name: str) -> None:
    """Count one wake-up."""
    store.write_hint(_path(store.location, name), str(so_far(store.location, name) + 1))


def reset(store: Store, name: str) -> None:
    if so_far(store.location, name):
        store.write_hint(_path(store.location, name), "0")


def reset_on_commit(tx: Transaction, name: str) -> None:
    tx.hints[_path(tx.location, name)] = "0"


def so_far(location: Location, name: str) -> int:
    try:
        return max(0, int(disk.read_hint(_path(location, name))))
    except ValueError:
        return 0


def _path(location: Location, name: str) -> Path:
    return under(location.machinery, "wakes", name)
