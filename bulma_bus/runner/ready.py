"""Which tasks a run may take now, and why it leaves the others."""

from __future__ import annotations

from collections.abc import Container
from pathlib import Path

from bulma_bus.core import disk
from bulma_bus.core.text import quoted
from bulma_bus.runner.places import agent_of
from bulma_bus.runner.records import LeftWork
from bulma_bus.tasks.files import BLOCKED, WAITING, TaskBoard, TaskFile, run_lock
from bulma_bus.tasks.paths import PathIndex, paths_of


def survey(
    board: TaskBoard, checks: bool, limit: int | None = None, without: Container[str] = ()
) -> tuple[list[TaskFile], list[LeftWork]]:
    """The tasks that can all be worked on at once, and the rest. It stops looking once `limit` are ready.

    What an earlier run began comes first, and then the oldest.
    """
    ready, left = list[TaskFile](), list[LeftWork]()
    taken = paths_of(board, board.held_by_others(""))  # with those of the tasks that are found ready
    for task in sorted(board.live, key=lambda task: not task.branch_start):
        if len(ready) == limit:
            break
        if task.id in without:
            continue
        if disk.is_locked(run_lock(board.tx.location, agent_of(task))):
            left.append(LeftWork(task.id, "a run is working on it", False))
        elif found := obstacle(board, task, taken):
            left.append(found)
        elif task.owes_check and not checks:
            left.append(LeftWork(task.id, "it was begun under --check, and this run has none", True))
        else:
            taken.add((path, task) for path in task.paths)
            ready.append(task)
    for error in board.tx.damage:
        if (path := Path(error.path)).parent == board.records.folder:
            left.append(LeftWork(path.stem, f"its file is damaged: {error.cause}", True))
    return ready, left


def obstacle(board: TaskBoard, task: TaskFile, taken: PathIndex[TaskFile] | None = None) -> LeftWork | None:
    """For a task that no run is working on. `taken` has the paths that are claimed, or are about to be."""
    agent = agent_of(task)
    if why := _for_the_user(board, task, agent):
        return LeftWork(task.id, why, True)
    if why := _for_others(board, task, agent) or _overlap(board, task, agent, taken):
        return LeftWork(task.id, why, False)
    return None


def _for_the_user(board: TaskBoard, task: TaskFile, agent: str) -> str:
    if root := board.stopped_by(task):
        return f"it cannot open until {quoted(root)} is put right"
    if task.status == BLOCKED:
        return f"it is blocked: {quoted(board.cause(task), 300)}"
    if task.waits_for_user:
        return f"its job {task.job} waits for an answer"
    if task.has_job and task.job_holder != agent and not board.is_held(task):  # taking it would abort that job
        return f"its job {task.job} stands still in another checkout; continue that, or run task retry {task.id}"
    return ""


def _for_others(board: TaskBoard, task: TaskFile, agent: str) -> str:
    if board.state(task) == WAITING:
        return f"it waits on {', '.join(map(quoted, board.waits_on(task)))}"
    if task.assignee not in ("", agent):
        return f"it is assigned to {task.assignee}"
    if task.holder != agent and board.is_held(task):
        return f"{task.holder} holds it"
    return ""


def _overlap(board: TaskBoard, task: TaskFile, agent: str, taken: PathIndex[TaskFile] | None) -> str:
    if not task.paths:
        return ""
    if taken is None or (task.holder == agent and board.is_held(task)):  # its own claim is not in its way
        taken = paths_of(board, board.held_by_others(agent))
    for path, other in filter(None, map(taken.overlapping, task.paths)):
        return f"it waits for {other.id}, which has {quoted(path, 200)}"
    return ""
