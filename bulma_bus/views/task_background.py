"""What a task's holder needs beyond its text: what its prerequisites gave, and what was asked and answered."""

from __future__ import annotations

from collections.abc import Iterator

from bulma_bus.agents.actor import PERSON, USER
from bulma_bus.frozen import Frozen
from bulma_bus.mail import threads
from bulma_bus.mail.messages import Mailbox, Message
from bulma_bus.store.names import is_name
from bulma_bus.tasks import answers
from bulma_bus.tasks.answers import TaskAnswer
from bulma_bus.tasks.board import BLOCKED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bulma_bus.tasks.board import TaskBoard, TaskFile


class Prerequisite(Frozen):
    """A task that another needs."""

    id: str
    title: str  # empty if its file is missing or damaged
    result: str | None  # what it was completed with
    branch: str | None  # where its work is
    state: str  # as `Task.state`, or missing


def fields_of(board: TaskBoard, task: TaskFile) -> dict[str, Any]:
    """The fields of `Task` that take other files than its own."""
    given = list(answers.of(board, task))
    asked = answers.earlier_reasons(board, task)
    for question, replies in _mail_for_user(board, task):
        recorded = {(each.at, each.text.strip()) for each in given}
        given += [_answer(question, each) for each in replies if (each.created_at, each.body.strip()) not in recorded]
        if not replies:
            asked.append(question.body)
    answered = {each.question for each in given}
    questions = [each for each in map(answers.as_kept, asked) if each not in answered]
    questions += filter(None, (task.question, task.reason if task.status == BLOCKED else ""))
    return {
        "prerequisites": tuple(_prerequisite(board, need) for need in task.needs),
        "answers": tuple(sorted(given, key=lambda each: each.at)),
        "questions": tuple(dict.fromkeys(questions)),
    }


def _prerequisite(board: TaskBoard, task_id: str) -> Prerequisite:
    task = board.find(task_id)
    if task is None:
        return Prerequisite(task_id, "", None, None, "missing")
    return Prerequisite(task.id, task.title, board.result(task), task.branch or None, board.state(task))


def _mail_for_user(board: TaskBoard, task: TaskFile) -> Iterator[tuple[Message, list[Message]]]:
    """The questions about the task that went to the user, each with the user's replies."""
    ids = answers.noted_mail(task)
    if is_name(task.id):  # a file that was named by hand may have no thread
        ids += [row.id for row in threads.Thread(board.tx, task.id).rows()]
    for question in filter(None, map(Mailbox(board.tx, USER).find, dict.fromkeys(ids))):
        if question.kind == "question":
            thread = threads.Thread(board.tx, question.thread)
            replies = filter(None, map(Mailbox(board.tx, question.sender).find, thread.replies_to(question.id)))
            yield question, [reply for reply in replies if reply.sender == USER]


def _answer(question: Message, reply: Message) -> TaskAnswer:
    return TaskAnswer(reply.created_at, answers.as_kept(question.body), reply.body, reply.trust != PERSON, question.id)
