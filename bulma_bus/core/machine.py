"""The resources that every repository under a home shares. They have a store of their own, with its own lock.

That lock and a repository's are never held together. So a rule takes what it needs in a commit before its own, and
gives it up in one after. A crash in between leaves a claim too many, which expires, and never one too few.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

from bulma_bus.core.disk import UNCHANGED
from bulma_bus.core.errors import BusError, DiskError
from bulma_bus.core.location import Checkout, Location
from bulma_bus.core.repository import BUS, MACHINE_FOLDER, RESOURCES
from bulma_bus.core.store import Store
from bulma_bus.core.transaction import Transaction

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    T = TypeVar("T")


Key = tuple[str, ...]
Step = Callable[[Transaction], object]


def location_in(home: Path) -> Location:
    shared = Checkout(home / MACHINE_FOLDER, None)
    shared.bus = shared.root  # so that it is not taken for a checkout's bus
    return Location(home, shared, shared)


def is_in_use(home: Path) -> bool:
    return (home / MACHINE_FOLDER).is_dir()


def is_own(location: Location) -> bool:
    return location.project.bus == location.home / MACHINE_FOLDER


def other_scope(location: Location, name: str) -> list[Location]:
    """For a repository's resource, the machine. For the machine's, each repository that has one of this name."""
    home = location.home
    if not is_own(location):
        return [location_in(home)]
    roots = (path.parents[2] for path in home.glob(f"*/{BUS}/{RESOURCES}/{name}.md"))
    return [Location(home, each := Checkout(root, None), each) for root in roots]


def store_beside(store: Store) -> Store:
    shared = Store(location_in(store.location.home), store.clock, store.warn)
    shared.lock_seconds = store.lock_seconds
    return shared


def look(tx: Transaction, view: Callable[[Transaction], T]) -> T:
    """Read from inside a repository's transaction. It takes no lock, and what `view` changes is dropped."""

    def noting_damage(shared: Transaction) -> T:
        result = view(shared)
        tx.damage += shared.damage
        return result

    return Store(location_in(tx.location.home), lambda: tx.now, lambda _: None).scan(noting_damage)


def before(tx: Transaction, key: Key, step: Callable[[Transaction], T], undo: Step | None = None) -> T:
    """The result of `step`, committed once before `tx`. `undo` is committed if the rule then does not go through."""
    if not tx.writing:
        return look(tx, step)
    plan = _plan.get()
    if key not in plan.results:
        raise _Needed(key, step, undo)
    plan.used.add(key)
    result: T = plan.results[key]
    return result


def is_ahead(tx: Transaction, key: Key) -> bool:
    """Whether a `before` is committed that this run of the rule has yet to reach."""
    return tx.writing and key in _plan.get().results and key not in _plan.get().used


def after(tx: Transaction, key: Key, step: Step) -> None:
    """Commit `step` once `tx` is committed. It replaces an earlier one with that key."""
    if tx.writing:
        _plan.get().later[key] = step


def forget(tx: Transaction, key: Key) -> None:
    """Take back an `after`."""
    if tx.writing:
        _plan.get().later.pop(key, None)


def planned(tx: Transaction) -> list[Key]:
    """The keys that `after` has been given."""
    return list(_plan.get().later) if tx.writing else []


def write(store: Store, change: Callable[[Transaction], T]) -> T:
    """`store.write`, for a change that may use `before` and `after`."""
    plan = _Plan(store)

    def attempt(tx: Transaction) -> T:
        plan.used, plan.later = set(), {}
        return change(tx)

    outer = _plan.set(plan)
    try:
        while True:
            try:
                result = store.write(attempt)
                break
            except _Needed as needed:
                plan.prepare(*needed.args)
    except Exception as error:
        if not isinstance(error, DiskError) or UNCHANGED in str(error):
            plan.undo_all()
        raise
    finally:
        _plan.reset(outer)
    plan.complete()
    return result


class _Needed(Exception):
    """Leaves the repository's lock, so that a step can be committed under the home's."""


class _Plan:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._undo: dict[Key, Step] = {}
        self.results: dict[Key, Any] = {}
        self.used: set[Key] = set()  # by the rule's latest run
        self.later: dict[Key, Step] = {}

    def prepare(self, key: Key, step: Step, undo: Step | None) -> None:
        if undo:
            self._undo[key] = undo
        self.results[key] = store_beside(self._store).write(step)

    def undo_all(self) -> None:
        for step in self._undo.values():
            with suppress(BusError):  # the rule's own error matters more
                store_beside(self._store).write(step)

    def complete(self) -> None:
        unused = [step for key, step in self._undo.items() if key not in self.used]
        for step in (*unused, *self.later.values()):
            try:
                store_beside(self._store).write(step)
            except BusError as error:
                self._store.warn(f"The change is stored, but a machine's resource may be out of date. {error}")


_plan: ContextVar[_Plan] = ContextVar("plan")
