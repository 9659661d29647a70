"""Where tasks meet mail and agents."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from bulma_bus.agents.actor import Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.errors import Refused
from bulma_bus.mail import sending
from bulma_bus.store.transaction import RecordedRefusal, Transaction
from bulma_bus.tasks import claims
from bulma_bus.tasks.board import TaskBoard
from bulma_bus.tasks.claims import Overspent


@contextmanager
def on_the_board(tx: Transaction, actor: Actor) -> Iterator[TaskBoard]:
    """Afterwards the notices go out in the same commit. Overspending refuses the call, and is recorded."""
    try:
        yield (board := TaskBoard(tx))
    except Overspent as error:
        overspent = error

        def record(tx: Transaction) -> None:
            with on_the_board(tx, actor) as board:
                claims.exhaust(board, overspent)

        cause = f"{overspent.task} is now exhausted: {overspent.reason}."
        raise RecordedRefusal(
            Refused(f"{cause} Stop working on it; its creator has been told."), record, essential=True
        ) from None
    for notice in board.notices:
        if notice.is_result:
            sending.report(tx, actor, notice.to, notice.text, notice.task)
        else:
            sending.notify(tx, notice.to, notice.text, notice.task)


def take_turn(tx: Transaction, actor: Actor, given: str) -> str:
    """Charge a task for one message. Returns its id."""
    with on_the_board(tx, actor) as board:
        claims.take_turn(board, task := board.get(given))
        return task.id


def worktree_of(tx: Transaction, actor: Actor) -> str:
    """The one that it has bound, or else the checkout that it calls from."""
    member = Roster(tx).get(actor.name) if actor.joined else None
    if member and member.worktree and not os.path.isdir(member.worktree):
        raise Refused(f"Your worktree, {member.worktree}, is gone. Take another with worktree bind.")
    return member.worktree if member and member.worktree else str(tx.location.checkout)
