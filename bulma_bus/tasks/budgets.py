"""What a task has spent, against its budget."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.errors import Refused
from bulma_bus.tasks.board import EXHAUSTED, FINISHED, TaskBoard, TaskFile
from bulma_bus.text import quoted


class Overspent(Exception):
    """The call is refused, and yet the task has to be recorded as exhausted."""

    def __init__(self, task: str, reason: str, extra: Mapping[str, float]) -> None:
        self.task, self.reason, self.extra = task, reason, extra
        self.result = b""  # of a `task done` that came too late, which is kept all the same


def spend(board: TaskBoard, task: TaskFile, extra: Mapping[str, float]) -> None:
    """Charge the task, which the caller then saves."""
    for key, used in board.spent(task).items():
        if key in task.budget and (total := round(used + extra.get(key, 0), 9)) > task.budget[key]:
            raise Overspent(task.id, f"it used {total:.12g} of its budget of {task.budget[key]:.12g} {key}", extra)
    charge(task, extra)


def take_turn(board: TaskBoard, task: TaskFile) -> None:
    if task.status == EXHAUSTED:
        raise Refused(f"{task.id} is exhausted ({quoted(task.reason, 200)}). Stop, and tell the user.")
    if task.status not in FINISHED:
        spend(board, task, {"turns": 1})
        board.save(task)


def refund(task: TaskFile, seconds: float) -> None:
    """For a task that was exhausted by a clock that was `seconds` ahead, if its other budgets still hold."""
    if not task.reason.endswith(" seconds"):
        raise Refused(f"{task.id} is exhausted ({quoted(task.reason, 200)}). Spending more takes a new task.")
    task.spent["seconds"] = max(0, int(task.spent["seconds"] - seconds))
    task.document.set("spent_seconds", str(task.spent["seconds"]))
    task.finished_at = ""


def charge(task: TaskFile, extra: Mapping[str, float]) -> None:
    task.spent = {key: round(used + extra.get(key, 0), 9) for key, used in task.spent.items()}
