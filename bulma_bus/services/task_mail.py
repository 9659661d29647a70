"""Where tasks meet mail."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from bulma_bus.agents.actor import BUS, Actor
from bulma_bus.errors import Refused
from bulma_bus.mail import sending
from bulma_bus.services import task_jobs
from bulma_bus.store.transaction import RecordedRefusal, Transaction
from bulma_bus.tasks import budgets, claims
from bulma_bus.tasks.board import TaskBoard
from bulma_bus.tasks.budgets import Overspent
from bulma_bus.text import blockquote

if TYPE_CHECKING:
    from bulma_bus.tasks.board import Notice

T = TypeVar("T")


def with_board(rule: Callable[[TaskBoard, Actor], T]) -> Callable[[Transaction, Actor], T]:
    """A rule about tasks, in the form that `Context.write` takes."""

    def on_the_bus(tx: Transaction, actor: Actor) -> T:
        with on_the_board(tx, actor) as board:
            return rule(board, actor)

    return on_the_bus


@contextmanager
def on_the_board(tx: Transaction, actor: Actor) -> Iterator[TaskBoard]:
    """Afterwards the notices go out, and jobs that lost their tasks are aborted, in the same commit.

    Overspending refuses the call, and is recorded.
    """
    board = TaskBoard(tx)
    try:
        yield board
    except Overspent as error:
        overspent = error

        def record(tx: Transaction) -> None:
            with on_the_board(tx, actor) as board:
                claims.exhaust(board, overspent)

        cause = f"{overspent.task} is now exhausted: {overspent.reason}."
        raise RecordedRefusal(
            Refused(f"{cause} Stop working on it; its creator has been told."), record, essential=True
        ) from None
    if board.dropped_jobs:
        task_jobs.abort_dropped(board, actor, None)
    for notice in board.notices:
        if notice.to != BUS:  # which holds the tasks of callers without a name
            _send(tx, actor, notice)


def _send(tx: Transaction, actor: Actor, notice: Notice) -> None:
    if not notice.is_result:
        sending.send_notice(tx, notice.to, notice.text, notice.task)
    elif actor.name:
        sending.send_result(tx, actor, notice.to, notice.text, notice.task)
    else:
        sending.send_notice(tx, notice.to, f"From the job of {notice.task}:\n{blockquote(notice.text)}", notice.task)


def take_turn(tx: Transaction, actor: Actor, given: str) -> str:
    """Charge a task for one message. Returns its id."""
    with on_the_board(tx, actor) as board:
        task = board.get(given)
        budgets.take_turn(board, task)
        return task.id
