"""Tasks as callers see them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from bulma_bus.agents.actor import Actor
from bulma_bus.agents.step import Step
from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.store.transaction import Transaction
from bulma_bus.tasks.board import BLOCKED, CLAIMED, FINISHED, OPEN, STATES, SYNONYMS, TaskBoard, TaskFile
from bulma_bus.text import did_you_mean, one_line

SHOWN = 8


class Task(Frozen):
    """A piece of work on the board."""

    id: str
    title: str
    state: str  # waiting, open, claimed, completed, blocked, cancelled or exhausted
    holder: str | None  # the last one, if it has ended
    needs: tuple[str, ...]  # the tasks that have to be completed first
    waits_on: tuple[str, ...]  # those of them that are not completed yet
    cause: str | None  # why it is stopped
    creator: str
    assignee: str | None
    paths: tuple[str, ...]  # the files and folders that it may touch
    claim: str | None  # the token of the current claim
    expired: bool  # its claim is free to take over
    budget: Mapping[str, float]  # its limits on seconds, turns, tokens and cost
    spent: Mapping[str, float]
    artifacts: tuple[str, ...]  # the ids that it was completed with
    created_at: str
    finished_at: str | None
    body: str
    result: str | None  # what its holder gave to `done`; None in a list
    next: tuple[Step, ...] = ()  # what the caller, as its holder, does next
    opened: tuple[str, ...] = ()  # the tasks that this very call opened
    already_done: bool = False


class TaskSummary(Frozen):
    """The unfinished tasks in brief."""

    counts: Mapping[str, int]  # by state
    first: tuple[Task, ...]  # a few of them: the claimed, then the blocked, then the open


def check_state(given: str | None) -> str:
    """The state that a caller wants listed; empty for any."""
    state = (given or "").lower()
    state = SYNONYMS.get(state, state)
    if state and state not in STATES:
        raise BadInput(f"'{one_line(state, 40)}' is not a state. {did_you_mean(state, STATES)}")
    return state


def tasks_of(tx: Transaction, state: str, with_finished: bool) -> tuple[Task, ...]:
    board = TaskBoard(tx)
    tasks = board.everything() if with_finished else board.live
    return tuple(task_of(board, task, whole=False) for task in tasks if not state or board.state(task) == state)


def task_of(board: TaskBoard, task: TaskFile, viewer: Actor | None = None, *, whole: bool = True) -> Task:
    result = board.tx.read(board.result_path(task.id)) if whole and task.status in FINISHED else None
    return Task(
        task.id,
        task.title,
        board.state(task),
        task.holder or None,
        task.needs,
        board.waits_on(task),
        board.cause(task) or None,
        task.creator,
        task.assignee or None,
        task.paths,
        (task.claim or None) if task.status == CLAIMED else None,
        task.status == CLAIMED and not board.is_held(task),
        task.budget,
        board.spent(task),
        tuple(task.document.names("artifacts")),
        task.created_at,
        task.finished_at or None,
        task.document.body,
        None if result is None else result.decode(errors="replace"),
        _steps(task, viewer) if viewer else (),
    )


def task_summary(board: TaskBoard) -> TaskSummary:
    states = [(board.state(task), task) for task in board.live]
    counts = Counter(state for state, _ in states)
    first = [task for wanted in (CLAIMED, BLOCKED, OPEN) for state, task in states if state == wanted == task.status]
    return TaskSummary(
        {state: counts[state] for state in STATES if counts[state]},
        tuple(task_of(board, task) for task in first[:SHOWN]),
    )


def _steps(task: TaskFile, viewer: Actor) -> tuple[Step, ...]:
    if task.status != CLAIMED or task.holder != viewer.name:
        return ()
    own = (task.id, "--claim", task.claim) if task.claim else (task.id,)
    return (
        Step(f"When {task.id} is complete (--body-file PATH adds the result)", (viewer.command("task", "done", *own),)),
        Step(f"If it cannot be, run task block {task.id} with the reason", ()),
    )
