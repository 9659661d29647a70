"""The one way to read the bus and the one way to write to it, each in a transaction that knows who is calling."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress

from bulma_bus.agents import identity, roster
from bulma_bus.agents.identity import Actor, resolve
from bulma_bus.core.clock import Clock
from bulma_bus.core.errors import BusError, DiskError
from bulma_bus.core.location import Location
from bulma_bus.core.program import shortest_program
from bulma_bus.core.repository import default_home
from bulma_bus.core.store import Store
from bulma_bus.core.transaction import RecordedRefusal, Transaction

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, TypeVar

    from bulma_bus.agents.reach import Reach

    T = TypeVar("T")
    # named: the caller must be an agent that has joined, or the person.
    # named or script: or else it is in no agent's session, and gives no name.
    # anyone: it needs no name, but one that it gives must be its own.
    # unchecked: it is taken as it presents itself, for listings, and for joining and leaving.
    Who = Literal["named", "named or script", "anyone", "unchecked"]


class Context:
    def __init__(self, store: Store, caller: Actor) -> None:
        self.store = store
        self.location = store.location
        self._caller = caller
        self.reach: Reach | None = None  # the command line and MCP set it when an agent calls

    @classmethod
    def open(
        cls,
        checkout: os.PathLike[str] | str | None,
        home: os.PathLike[str] | str | None,
        agent: str | None,
        session: str | None,
        clock: Clock,
        warn: Callable[[str], None],
    ) -> Context:
        """From `Bus`'s arguments. The commands that the caller is shown repeat the ones that it gave."""
        location, program = Location.find(checkout, home), shortest_program()
        if str(location.home) != default_home():
            program = ("env", f"BULMA_HOME={location.home}", *program)
        folder = str(location.checkout.path) if checkout else ""
        name = agent or os.environ.get("BULMA_AGENT", "")
        return cls(Store(location, clock, warn), Actor(name, session or "", program, folder, agent or ""))

    def caller(self) -> Actor:
        """What the caller says and the environment shows, before the bus has checked it."""
        return resolve(self.location.home, self._caller)

    def may_read_transcripts(self, folder: str) -> bool:
        """Of the sessions that worked in `folder`."""
        return self.reach is None or self.reach.owns(folder)

    def with_folder(self, folder: str) -> Context:
        """The same, for a caller who must give `folder` as -C; or no -C, if it is empty."""
        return Context(self.store, self._caller.at(folder))

    def read(
        self, view: Callable[[Transaction, Actor], T], *, who: Who = "named", scan: bool = False, hurried: bool = False
    ) -> T:
        """What `view` makes of one state of the bus. Damaged files that it leaves in `tx.damage` are warned of.

        With `scan` it may read more files than fit between two commits. Each is whole, but their ages may differ.
        `hurried` is for a caller who may write, and holds a lock that others wait for.
        """
        caller = self.caller()

        def look(tx: Transaction) -> T:
            actor = caller if who == "unchecked" else identity.identify(tx, caller, named=_needs_name(who, caller))
            return _warning_of_damage(tx, view(tx, actor))

        try:
            return self.store.scan(look) if scan else self.store.read(look, hurried=hurried)
        except RecordedRefusal as refusal:
            raise self._recorded(refusal) from None

    def write(self, rule: Callable[[Transaction, Actor], T], *, who: Who = "named", rehearse: bool = False) -> T:
        """Run `rule` under the lock, and commit what it did. A rehearsal is refused alike, and commits nothing."""
        from bulma_bus.core import machine

        caller = self.caller()

        def commit(tx: Transaction) -> tuple[Actor, T]:
            actor = caller if who == "unchecked" else identity.admit(tx, caller, named=_needs_name(who, caller))
            result = _warning_of_damage(tx, rule(tx, actor))
            if rehearse:  # the real run gives those that still hold
                tx.warnings.clear()
            return actor, result

        try:
            actor, result = self.store.read(commit) if rehearse else machine.write(self.store, commit)
        except RecordedRefusal as refusal:
            raise self._recorded(refusal) from None
        if not rehearse:
            self.seen(actor)
        return result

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
            roster.mark_seen(self.store, actor.name)

    def _recorded(self, refusal: RecordedRefusal) -> BusError:
        from bulma_bus.core import machine

        with suppress(*() if refusal.essential else (DiskError,)):
            machine.write(self.store, refusal.record)
        return refusal.error


def _needs_name(who: Who, caller: Actor) -> bool:
    return who == "named" or (who == "named or script" and not identity.is_script(caller))


def _warning_of_damage(tx: Transaction, result: T) -> T:
    tx.warnings += map(str, tx.damage)
    return result
