"""tasks/answers/<id>/: what was asked about a task and what the user said, for whoever holds it next."""

from __future__ import annotations

from bulma_bus.frozen import Frozen
from bulma_bus.store.clock import stamp
from bulma_bus.store.records import Records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.tasks.board import TaskBoard, TaskFile

QUESTION_KEPT = 8000


class TaskAnswer(Frozen):
    """What the user said about a task."""

    at: str  # when, in UTC
    question: str  # what an agent or its job asked, or why the task was blocked
    text: str
    relayed: bool  # it did not come from a person's terminal
    item: str  # what was answered: an id in the inbox, a message's id, or a job's


def add(board: TaskBoard, task: TaskFile, *, question: str, text: str, relayed: bool, item: str, at: str = "") -> None:
    fields = {"created_at": at or stamp(board.tx.now), "question": as_kept(question), "item": item}
    _records(board, task).create(fields | {"by": "relayed" if relayed else "user"}, text)


def keep_reason(board: TaskBoard, task: TaskFile) -> None:
    """A blocked task is reopened. Its next holder should know what stopped the last, even if nobody answered."""
    if task.reason and as_kept(task.reason) not in (each.question for each in _all(board, task)):
        _records(board, task).create({"created_at": stamp(board.tx.now), "question": as_kept(task.reason)}, "")


def note_mail(board: TaskBoard, task: TaskFile, message_id: str) -> None:
    """Its holder has asked the user something without naming a task, so the message is not on the task's thread."""
    task.document.set("asked", ",".join([*noted_mail(task), message_id]))
    board.save(task)


def noted_mail(task: TaskFile) -> list[str]:
    return task.document.names("asked")


def of(board: TaskBoard, task: TaskFile) -> tuple[TaskAnswer, ...]:
    """Oldest first."""
    return tuple(each for each in _all(board, task) if each.text.strip())


def earlier_reasons(board: TaskBoard, task: TaskFile) -> list[str]:
    """Why it was blocked before, each time that it was reopened without an answer."""
    return [each.question for each in _all(board, task) if not each.text.strip()]


def as_kept(question: str) -> str:
    return question.strip()[:QUESTION_KEPT]


def _all(board: TaskBoard, task: TaskFile) -> list[TaskAnswer]:
    return [
        TaskAnswer(each.get("created_at"), each.get("question"), each.body, each.name("by") != "user", each.get("item"))
        for each in _records(board, task).documents()
    ]


def _records(board: TaskBoard, task: TaskFile) -> Records:
    return Records(board.tx, board.answers_folder(task.id), "answer")
