"""Bringing a bus of format 1 or 2 up to date.

This runs at the start of every transaction on such a bus. A reader thus sees the bus as it will be, and writes nothing.
A writer commits the result together with its own change, so it is there whole or not at all. Each step may be repeated.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bulma_bus.agents.identity import BUS, USER, Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.core import bus_file
from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.location import Checkout
from bulma_bus.core.processes import Process, own_namespace
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import waits
from bulma_bus.handoff.files import HandOff
from bulma_bus.mail.files import UNREAD, Mailbox
from bulma_bus.tasks.files import BLOCKED, COMPLETED, EXHAUSTED, TaskBoard


def migrate(tx: Transaction) -> None:
    """The buses of all the repository's worktrees at once, since each reads the others'."""
    with _passing_over_damage(tx):
        earlier = {each.root: each for each in _checkouts(tx) if bus_file.has_earlier_format(tx, each)}
        if tx.location.project.root in earlier:
            for step in (_list_exhausted_tasks, _close_notices, _identify_processes):
                with suppress(DamagedFile):
                    step(tx)
        for checkout in earlier.values():
            with suppress(DamagedFile):
                _list_waiting_jobs(tx, checkout)
                bus_file.keep_in_sight(tx, checkout)
            bus_file.set_format(tx, checkout, bus_file.FORMAT)


@contextmanager
def _passing_over_damage(tx: Transaction) -> Iterator[None]:
    """A damaged file is left for the command that needs it, and for `doctor`."""
    before = tx.writing, list(tx.damage), list(tx.warnings)
    tx.seal()
    yield
    tx.writing, tx.damage, tx.warnings = before
    vars(tx).pop("settings", None)  # so that they are read again, and stop a writer if they are damaged


def _checkouts(tx: Transaction) -> list[Checkout]:
    """The home is searched, because a removed worktree used to drop out of its project's list."""
    location = tx.location
    others = (each for each in bus_file.every_location(location.home) if each.project.root == location.project.root)
    return [*(each.checkout for each in others), *location.checkouts]


def _list_exhausted_tasks(tx: Transaction) -> None:
    """They wait for a person, but were filed in done/."""
    board = TaskBoard(tx)
    for task in map(board.read, board.records.paths(finished=True)):
        if task and task.status == EXHAUSTED and not tx.exists(target := board.records.folder / f"{task.id}.md"):
            tx.move(task.document.path, target)


def _close_notices(tx: Transaction) -> None:
    """The user was mailed how each task ended. The inbox shows that now, and would list it twice."""
    box = Mailbox(tx, USER)
    for message in box.messages(UNREAD):
        openings = tuple(f"{message.task} is {ending}:" for ending in (COMPLETED, BLOCKED, EXHAUSTED))
        if (message.kind == "result" or message.sender == BUS) and message.body.startswith(openings):
            box.finish(message)


def _identify_processes(tx: Transaction) -> None:
    """Format 1 noted only when an agent's process began. That identifies one which can still be seen."""
    roster = Roster(tx)
    for agent in roster.all():
        process = Process.parse(f"{agent.pid}.{agent.document.get('pid_started')}.{own_namespace()}")
        if process and not agent.process and process.is_running():
            agent.pid_process = str(process)
            roster.save(agent)


def _list_waiting_jobs(tx: Transaction, checkout: Checkout) -> None:
    """A job that waits for a person was archived like any other that had ended."""
    handoff = HandOff(tx, Actor(BUS, "", (), "", ""), checkout)
    if not handoff.is_damaged(handoff.jobs.path) and (rows := waits.archived(handoff)):
        for row in rows:
            waits.put_back(handoff, row)
        tx.write(handoff.jobs.path, handoff.jobs.normalised(), urgent=True)
