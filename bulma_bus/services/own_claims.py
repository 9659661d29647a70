"""A session's activity renews its own leases, and no others."""

from __future__ import annotations

from contextlib import suppress

from bulma_bus.agents.actor import BOUND, Actor
from bulma_bus.context import Context
from bulma_bus.errors import DamagedFile, LeaseLost
from bulma_bus.handoff import runs
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.hosts.session import same_session
from bulma_bus.leases import machine, resources
from bulma_bus.services import transitions
from bulma_bus.store.transaction import RecordedRefusal, Transaction
from bulma_bus.tasks import budgets, claims
from bulma_bus.tasks.board import TaskBoard


def renew_own_leases(context: Context) -> None:
    if context.location.machinery.is_dir():
        context.write(_renew, who="anyone")
    if machine.is_in_use(context.location.home):
        session = context.caller().session
        machine.store_beside(context.store).write(lambda tx: _renew_resources(tx, session))


def _renew(tx: Transaction, actor: Actor) -> None:
    board = TaskBoard(tx)
    for task in board.held_by(actor.name) if actor.trust == BOUND else ():
        # Overspending is left for the agent's own next call to find, where it is told.
        with suppress(LeaseLost, budgets.Overspent):
            if task.session:  # or it was claimed from outside any session, with --as
                claims.renew(board, actor, task, None)
    _renew_resources(tx, actor.session)
    for checkout in tx.location.worktrees():
        try:
            if tx.exists(checkout.bus / "JOBS.md"):
                _renew_slot(HandOff(tx, actor, checkout))
        except DamagedFile as error:  # the other leases do not depend on that file
            tx.warnings.append(str(error))


def _renew_resources(tx: Transaction, session: str) -> None:
    for pool in resources.pools(tx):
        for entry in pool.holders:
            if same_session(session, entry.session):
                pool.renew(entry)


def _renew_slot(handoff: HandOff) -> None:
    if (lease := handoff.slot.lease()) and same_session(handoff.actor.session, lease.session):
        with suppress(LeaseLost, RecordedRefusal):
            runs.renew(handoff, lease.holder, None)
            transitions.save(handoff, lease.holder)
