"""What agents say of a task between its claim and its end: what it has spent, its progress, and why it stops."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.agents.actor import Actor
from bulma_bus.errors import BadInput, LeaseLost
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.store.keys import once
from bulma_bus.tasks import adding, budgets, claims
from bulma_bus.tasks.board import CLAIMED, TaskBoard, TaskFile

MAX_REASON = 2000


def check_usage(tokens: float | str | None, cost: float | str | None) -> dict[str, float]:
    if tokens is None and cost is None:
        raise BadInput("Nothing to report. Give --tokens N or --cost N.")
    return adding.check_amounts({name: amount for name, amount in (("tokens", tokens), ("cost", cost)) if amount})


def add_usage(
    board: TaskBoard, actor: Actor, task: TaskFile, token: str | None, amounts: Mapping[str, float], key: str | None
) -> bool:
    """Returns whether this key has reported it before."""

    def charge() -> str:
        claims.check_holder(board, actor, task, token)
        budgets.spend(board, task, amounts)
        claims.renew(board, actor, task, token)
        return task.id

    return once(board.tx, f"task usage {actor.name}", key, (task.id, amounts), charge)[1]


def renew_for_progress(board: TaskBoard, actor: Actor, task_id: str | None, is_last: bool) -> None:
    """Renew that task, or else all the caller's. A holder may have its last word on a task that it has just ended."""
    if task_id:
        task = board.get(task_id)
        if task.status == CLAIMED or task.holder != actor.name or not is_last:
            claims.renew(board, actor, task, None)
        return
    for task in board.held_by(actor.name):
        try:
            claims.renew(board, actor, task, None)
        except LeaseLost as error:
            board.tx.warnings.append(str(error))


def check_reason(reason: str) -> str:
    refuse_approval_codes(reason)
    if len(reason) > MAX_REASON:
        raise BadInput(f"A reason has up to {MAX_REASON:,} characters. Send the details as mail.")
    return reason.strip()


def check_block_reason(given: str) -> str:
    reason = check_reason(given)
    if not reason:
        raise BadInput("Say why the task is blocked, so that its creator can act on it.")
    return reason
