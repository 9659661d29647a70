"""What every verb needs: the store, the caller, and transactions that know who is speaking."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from bulma_bus.agents import identity, presence
from bulma_bus.agents.actor import Actor
from bulma_bus.agents.caller import resolve
from bulma_bus.errors import DiskError
from bulma_bus.store.store import Store
from bulma_bus.store.transaction import RecordedRefusal, Transaction

if TYPE_CHECKING:
    from bulma_bus.api.desks import Desks

T = TypeVar("T")


class Context:
    def __init__(self, store: Store, caller: Actor) -> None:
        self.store = store
        self.location = store.location
        self._caller = caller

    @cached_property
    def desks(self) -> Desks:
        from bulma_bus.api.desks import Desks

        return Desks(self)

    def caller(self) -> Actor:
        """What the caller says and the environment shows, before the bus has checked it."""
        return resolve(self.location.home, self._caller)

    def leave_out_folder(self) -> None:
        """The caller's commands run in this checkout, so those that it is shown need no -C."""
        self._caller = self._caller.at("")

    def look(self, view: Callable[[Transaction], T], *, scan: bool = False) -> T:
        """Read as nobody in particular. Damaged files are warned of."""

        def reading(tx: Transaction) -> T:
            return _warning_of_damage(tx, view(tx))

        return self.store.scan(reading) if scan else self.store.read(reading)

    def read(self, view: Callable[[Transaction, Actor], T], *, scan: bool = False) -> T:
        """Read as a named agent, or as the person."""
        caller = self.caller()
        with self._recording_refusals():
            return self.look(lambda tx: view(tx, identity.identify(tx, caller)), scan=scan)

    def write(self, rule: Callable[[Transaction, Actor], T], *, named: bool = True, rehearse: bool = False) -> T:
        caller = self.caller()

        def commit(tx: Transaction) -> tuple[Actor, T]:
            actor = identity.admit(tx, caller, named=named)
            return actor, _warning_of_damage(tx, rule(tx, actor))

        with self._recording_refusals():
            actor, result = self.store.read(commit) if rehearse else self.store.write(commit)
        self.seen(actor)
        return result

    def write_unchecked(self, rule: Callable[[Transaction], T]) -> T:
        """For joining and leaving, which `require_bound` must let through."""
        with self._recording_refusals():
            return self.store.write(lambda tx: _warning_of_damage(tx, rule(tx)))

    def heartbeat(self, actor: Actor) -> Callable[[], None]:
        """A function that a long wait calls as often as it likes, to stay present."""
        noted = -float("inf")

        def beat() -> None:
            nonlocal noted
            if time.monotonic() - noted > 60:
                noted = time.monotonic()
                self.seen(actor)

        return beat

    def seen(self, actor: Actor) -> None:
        if actor.joined:
            presence.note(self.store, actor.name)

    @contextmanager
    def _recording_refusals(self) -> Iterator[None]:
        try:
            yield
        except RecordedRefusal as refusal:
            with suppress(*() if refusal.essential else (DiskError,)):
                self.store.write(refusal.record)
            raise refusal.error from None


class Verbs:
    """A group of `Bus` methods."""

    def __init__(self, context: Context) -> None:
        self._context = context


def _warning_of_damage(tx: Transaction, result: T) -> T:
    tx.warnings += map(str, tx.damage)
    return result
