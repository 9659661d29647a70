"""The invariants of what all worktrees share."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from bulma_bus.agents.roster import Roster
from bulma_bus.errors import DamagedFile
from bulma_bus.mail import threads
from bulma_bus.mail.messages import OPEN, STATES, UNREAD, mailboxes
from bulma_bus.store import events, keys
from bulma_bus.store.document import Document
from bulma_bus.store.transaction import Transaction
from bulma_bus.views import timeline
from bulma_bus.views.status import FIX, Problem


def live_problems(tx: Transaction) -> list[Problem]:
    """What must be judged on one consistent state of the bus."""
    try:
        return [*_agent_problems(tx), *_mail_problems(tx)]
    except DamagedFile as error:
        return [Problem.of(error)]


def read_everything(tx: Transaction) -> tuple[list[Problem], list[Problem]]:
    """The damaged files, and the notes. Reading is the check."""
    notes = []
    try:
        Roster(tx).all()
        for folder, parse in ((threads.FOLDER, threads.parse), (keys.FOLDER, Document.parse)):
            for name in tx.names(tx.location.project.bus / folder):
                tx.glance(tx.location.project.bus / folder / name, parse)
        notes = list(_timeline_notes(tx))
    except DamagedFile as error:
        tx.complain(error)
    return list(map(Problem.of, tx.damage)), notes


def repair(tx: Transaction) -> None:
    """Nothing yet needs it."""


def _agent_problems(tx: Transaction) -> Iterator[Problem]:
    for one, other in combinations(Roster(tx).all(), 2):
        path = str(other.document.path)
        if other.is_session(one.session):
            yield Problem(
                path, other.document.line("session"), f"{one.name} has this session too", "Empty one of them."
            )
        if one.worktree and one.worktree == other.worktree:
            yield Problem(
                path, other.document.line("worktree"), f"{one.name} has this worktree too", "Empty one of them."
            )


def _mail_problems(tx: Transaction) -> Iterator[Problem]:
    for box in mailboxes(tx):
        for state in (UNREAD, OPEN):
            for each in box.ids(state):
                for later in STATES[STATES.index(state) + 1 :]:
                    if tx.exists(box.path(later, each)):
                        yield Problem(str(box.path(state, each)), 0, f"it is also in {later}/", "Delete one of them.")


def _timeline_notes(tx: Transaction) -> Iterator[Problem]:
    listed = timeline.listed(tx)  # first, since a line is written before its record
    logged = events.newest_first(tx.location)
    known = {(kind, _identity(kind, path)) for _, kind, path in logged or ()}
    if missing := sum((kind, _identity(kind, path)) not in known for _, kind, path in listed):
        yield Problem(
            str(tx.location.events), 0, f"this index of the timeline lacks {missing} of its records", FIX, True
        )


def _identity(kind: str, path: str) -> str:
    """A message is listed under whichever recipient comes first."""
    return Path(path).stem if kind == "message" else path
