"""The ways to run a hand-off rule."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeVar

from bulma_bus.agents.actor import Actor
from bulma_bus.agents.identity import refuse_subagent
from bulma_bus.context import Context
from bulma_bus.handoff import settle, workers
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.moves import Move
from bulma_bus.handoff.requests import Ask, HeadNeeded
from bulma_bus.store.transaction import Transaction
from bulma_bus.views.hop import Hop, hop_of

T = TypeVar("T")


class Rule(Protocol):
    def __call__(self, desk: Desk, ask: Ask) -> Move: ...


class Desks:
    """The hand-off needs no name, so none of these asks for one."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def look(self, view: Callable[[Desk], T], *, worker: bool = False) -> T:
        actor = self._context.caller().replace(worker=worker)
        return self._context.store.read(lambda tx: view(Desk(tx, actor)))

    def change(self, rule: Callable[[Desk], T], *, worker: bool = False, frameless: bool = False) -> T:
        def commit(tx: Transaction, actor: Actor) -> T:
            result = rule(desk := _desk_for_writing(tx, actor, worker, frameless))
            settle.close(desk)
            return result

        return self._context.write(commit, who="anyone")

    def move(
        self, rule: Callable[[Desk], Move], *, worker: bool = False, frameless: bool = False, rehearse: bool = False
    ) -> Hop:
        """Run a transition. A rehearsal is refused like the real thing, and commits nothing."""

        def commit(tx: Transaction, actor: Actor) -> Hop:
            move = rule(desk := _desk_for_writing(tx, actor, worker, frameless))
            move = move.replace(evicted=move.evicted + settle.close(desk))
            tx.seal()
            return hop_of(workers.find(desk, move.job)[0] if worker else desk, move)

        return self._context.write(commit, who="anyone", rehearse=rehearse)

    def send(self, rule: Rule, ask: Ask, *, worker: bool = False, rehearse: bool = False) -> Hop:
        """Run a transition that writes a request, asking git outside the transaction whatever it needs to know."""
        from bulma_bus.system import git

        location = self._context.location
        here = location.checkout.path
        needed = (here, ask.branch) if here else None
        while True:
            if needed:
                known = git.head(*needed) if location.git or needed[0] != here else (needed[1], "")
                ask = ask.replace(heads={**ask.heads, needed: known})
            try:
                return self.move(partial(rule, ask=ask), worker=worker, rehearse=rehearse)
            except HeadNeeded as need:
                needed = need.args


def _desk_for_writing(tx: Transaction, actor: Actor, worker: bool, frameless: bool) -> Desk:
    if not (worker or frameless):
        refuse_subagent(actor)
    return Desk(tx, actor.replace(worker=worker))
