"""The one place where a lower feature reaches a higher one.

A job or a message may have a task, and one commit then changes both: a job's ending completes its task, and a message
costs its task a turn. Tasks are built on jobs and mail, so those cannot import them. They call `tasks()` instead.
Likewise the store, which lies under every feature, calls `migrate` when it meets a bus of an earlier format.
"""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Protocol

    from bulma_bus.agents.context import Context
    from bulma_bus.agents.identity import Actor
    from bulma_bus.core.location import Checkout
    from bulma_bus.core.transaction import Transaction
    from bulma_bus.handoff.files import HandOff
    from bulma_bus.handoff.records import Hop
    from bulma_bus.handoff.requests import Request

    class Tasks(Protocol):
        """All that jobs and mail ask of the board. tasks/seam.py answers, and mypy holds it to this."""

        def start_job(self, context: Context, request: Request, task: str) -> Hop:
            """Claim a task and start its job."""

        def job_of(self, here: HandOff, task: str) -> tuple[str, str, Checkout] | None:
            """A task's id, its latest job or "", and the checkout that has that job. None if there is no such task."""

        def follow_jobs(self, here: HandOff, jobs: Sequence[tuple[HandOff, str]], named: str | None) -> str:
            """Bring the tasks of these saved jobs up to date, and return what became of them."""

        def catch_up(self, tx: Transaction, actor: Actor) -> None:
            """Bring every task up to date with its job."""

        def take_turn(self, tx: Transaction, actor: Actor, task: str) -> str:
            """Charge a task for one message, and return its id."""

        def note_held_tasks(self, tx: Transaction, actor: Actor, message_id: str) -> None:
            """Tie a message for the user to the tasks that its sender holds."""


def tasks() -> Tasks:
    """Loads the board's code, so call it only where a task is at stake."""
    return import_module("bulma_bus.tasks.seam")


def migrate(tx: Transaction) -> None:
    """Lay over `tx` the changes that bring its bus to the present format."""
    import_module("bulma_bus.setup.migration").migrate(tx)
