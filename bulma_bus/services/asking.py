"""Knowing which tasks a message to the user is about, so that the answer can be kept with them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bulma_bus.agents.actor import USER
from bulma_bus.mail.messages import UNREAD, Mailbox
from bulma_bus.tasks import answers
from bulma_bus.tasks.board import TaskBoard

if TYPE_CHECKING:
    from bulma_bus.agents.actor import Actor
    from bulma_bus.mail.messages import Message
    from bulma_bus.store.transaction import Transaction
    from bulma_bus.tasks.board import TaskFile

HOLDING = "holding"


def note_held_tasks(tx: Transaction, actor: Actor, message_id: str) -> None:
    """In the commit that sends a message to the user. By the time of the answer, the tasks may have changed hands."""
    board, document = TaskBoard(tx), tx.document(Mailbox(tx, USER).path(UNREAD, message_id))
    if document is None or document.name("task") or not (held := board.held_by(actor.name)):
        return
    document.set(HOLDING, ",".join(task.id for task in held))
    tx.save(document)
    if document.name("kind") == "question":
        for task in held:
            answers.note_mail(board, task, message_id)


def tasks_of(board: TaskBoard, message: Message) -> list[TaskFile]:
    """The task that it names, or else those that its sender held."""
    if named := board.find(message.task or message.thread):
        return [board.get(named.id)]
    document = board.tx.document(message.path)
    held = document.names(HOLDING) if document else []
    held = held or [task.id for task in board.live if task.holder == message.sender]
    return [board.get(task) for task in held if board.find(task)]
