"""What every verb needs: the store, the caller, and the ways to run a hand-off rule."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeVar

from bulma_bus.agents.actor import Actor
from bulma_bus.handoff import settle, workers
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.moves import Move
from bulma_bus.handoff.requests import Ask, HeadNeeded
from bulma_bus.hosts.session import current_session
from bulma_bus.store.store import Store
from bulma_bus.store.transaction import Transaction
from bulma_bus.views.briefing import Hop, hop_of

T = TypeVar("T")


class Rule(Protocol):
    def __call__(self, desk: Desk, ask: Ask) -> Move: ...


class Context:
    def __init__(self, store: Store, caller: Actor) -> None:
        self.store = store
        self.location = store.location
        self._caller = caller

    def actor(self, worker: bool = False) -> Actor:
        return self._caller.replace(session=current_session(), worker=worker)

    def look(self, view: Callable[[Desk], T], *, worker: bool = False) -> T:
        actor = self.actor(worker)
        return self.store.read(lambda tx: view(Desk(tx, actor)))

    def change(self, rule: Callable[[Desk], T], *, worker: bool = False) -> T:
        actor = self.actor(worker)

        def commit(tx: Transaction) -> T:
            result = rule(desk := Desk(tx, actor))
            settle.close(desk)
            return result

        return self.store.write(commit)

    def move(self, rule: Callable[[Desk], Move], *, worker: bool = False, rehearse: bool = False) -> Hop:
        """Run a transition. A rehearsal is refused like the real thing, and commits nothing."""
        actor = self.actor(worker)

        def commit(tx: Transaction) -> Hop:
            move = rule(desk := Desk(tx, actor))
            move = move.replace(evicted=move.evicted + settle.close(desk))
            tx.seal()
            return hop_of(workers.find(desk, move.job)[0] if worker else desk, move)

        return self.store.read(commit) if rehearse else self.store.write(commit)

    def send(self, rule: Rule, ask: Ask, *, worker: bool = False, rehearse: bool = False) -> Hop:
        """Run a transition that writes a request, asking git outside the transaction whatever it needs to know."""
        from bulma_bus.hosts import git

        here = self.location.checkout.path
        needed = (here, ask.branch) if here else None
        while True:
            if needed:
                known = git.head(*needed) if self.location.git or needed[0] != here else (needed[1], "")
                ask = ask.replace(heads={**ask.heads, needed: known})
            try:
                return self.move(partial(rule, ask=ask), worker=worker, rehearse=rehearse)
            except HeadNeeded as need:
                needed = need.args
