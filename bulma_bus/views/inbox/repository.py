"""The inbox of one repository, with each matter told once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bulma_bus.errors import BusError
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.job_table import KEEP_FINISHED
from bulma_bus.store.clock import stamp
from bulma_bus.tasks.board import EXHAUSTED, TaskBoard
from bulma_bus.views.inbox import jobs, mail, tasks
from bulma_bus.views.inbox.records import DEAD_AGENT, FinishedWork, InboxItem, UserInbox

if TYPE_CHECKING:
    from bulma_bus.agents.actor import Actor
    from bulma_bus.store.location import Checkout
    from bulma_bus.store.transaction import Transaction


def inbox_of(
    tx: Transaction, actor: Actor, checkouts: Sequence[Checkout], since: float, *, all_mail: bool
) -> UserInbox:
    reading = _Reading(tx, actor, since)
    for checkout in checkouts:
        with reading.part():
            reading.add_jobs(HandOff(tx, actor, checkout))
    with reading.part():
        reading.add_tasks()
    with reading.part():
        reading.add_mail(all_mail)
    unreadable = tuple(dict.fromkeys((*reading.unreadable, *map(str, tx.damage))))
    tx.damage.clear()  # it is shown, and so not warned of too
    items = (each.replace(command=each.next[0].commands[0]) for each in reading.items)
    return UserInbox(
        tuple(sorted(items, key=lambda each: each.at or "")),
        tuple(sorted(reading.finished, key=lambda each: each.at)),
        stamp(since),
        stamp(tx.now),
        tx.location.checkout.path,
        left_out=tuple(reading.left_out),
        unreadable=unreadable,
    )


class _Reading:
    def __init__(self, tx: Transaction, actor: Actor, since: float) -> None:
        self.tx, self.actor, self.since = tx, actor, since
        self.items: list[InboxItem] = []
        self.finished: list[FinishedWork] = []
        self.left_out: list[str] = []
        self.unreadable: list[str] = []
        self._jobs_of_tasks: dict[tuple[str, str], FinishedWork] = {}  # by task and job

    @contextmanager
    def part(self) -> Iterator[None]:
        """One part that cannot be read does not hide the others."""
        try:
            yield
        except BusError as error:
            self.unreadable.append(str(error))

    def add_jobs(self, handoff: HandOff) -> None:
        self.items += jobs.items(handoff)
        if fault := handoff.workflows.fault:
            self.unreadable.append(fault)
        ended, start = jobs.finished(handoff), stamp(self.since)
        for job in ended:
            if task := handoff.file(job.id).task:
                self._jobs_of_tasks[task, job.id] = job
            elif job.at >= start:
                self.finished.append(job)
        if all(job.at >= start for job in ended) and self.tx.exists(handoff.jobs.archive):
            command = handoff.command("job", "list", "--all")
            self.left_out.append(f"the jobs that ended before a checkout's latest {KEEP_FINISHED}. See {command}")

    def add_tasks(self) -> None:
        """After the jobs. What a task's job waits for is the task's matter too."""
        board = TaskBoard(self.tx)
        ended = tasks.ended_since(board, self.since)
        stopped = list(tasks.stopped(board, self.actor, ended))
        told = {each.task for each in stopped}
        self.items = [each for each in self.items if not (each.kind == DEAD_AGENT and each.task in told)] + stopped
        told = {each.task for each in self.items}
        self.items += [each for each in tasks.abandoned(board, self.actor) if each.task not in told]
        for task in ended:
            if task.status != EXHAUSTED:
                self.finished.append(tasks.finished(board, task, self._jobs_of_tasks.get((task.id, task.job))))

    def add_mail(self, all_mail: bool) -> None:
        self.items += mail.unheard(self.tx, self.actor)
        found, left_out = mail.items(self.tx, self.actor, self.since, all_mail=all_mail)
        self.items += found
        self.left_out += left_out
