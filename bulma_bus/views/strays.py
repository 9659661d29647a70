"""What `doctor` says about things that the bus did not put there, and about work that no command leads to."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from bulma_bus.agents.actor import Actor
from bulma_bus.errors import DamagedFile
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.store import copies, journal, moved, origins
from bulma_bus.store.formats import markers
from bulma_bus.store.formats.document import Document
from bulma_bus.store.formats.encoding import decode
from bulma_bus.store.location import Checkout
from bulma_bus.store.repository import BUS_FILE, MACHINERY
from bulma_bus.store.transaction import SET_ASIDE, Transaction
from bulma_bus.text import one_line
from bulma_bus.views.moved import stranded, stranded_buses
from bulma_bus.views.status import Problem

# A merge can only conflict in a file that changes, and those that never do are the likeliest to quote one.
_EDITED = ("tasks", "done", "decisions", "resolved", "memory", "archive", "agents")


def copy_problem(path: Path) -> Problem:
    cause = "this is a copy of another file, such as a sync tool makes, and the bus ignores it"
    return Problem(str(path), 0, cause, "Take from it what you need, then delete it.")


def find(tx: Transaction, actor: Actor) -> tuple[list[Problem], list[Problem]]:
    """The problems, and the notes."""
    problems, notes = _buses(tx, actor)
    for path in journal.strays(tx.location):
        problems.append(Problem(str(path), 0, "the bus did not put this into its staging folder", "Move it away."))
    for folder, names in _folders(tx):
        found = copies.among(names)
        problems += [copy_problem(folder / name) for name in sorted(found)]
        for name in sorted(set(names) - found):
            if name == "STATE.md":
                problems += _conflict(tx, folder / name)
            elif folder.name in _EDITED and name.endswith(".md"):
                notes += _conflict(tx, folder / name)
    return problems, notes


def _buses(tx: Transaction, actor: Actor) -> tuple[list[Problem], list[Problem]]:
    location = tx.location
    former = (stranded(each, actor) for each in moved.former_projects(location, location.worktrees()))
    problems = {
        each.bus: Problem(
            str(each.bus),
            0,
            f"this bus of {one_line(str(each.old_path), 300)} holds work that seems to belong here",
            f"Run {each.command}",
        )
        for each in (*stranded_buses(tx, actor), *former)
        if tx.exists(each.bus / BUS_FILE)
    }
    notes = []
    for origin in origins.every_origin(location.home):
        if origin.bus in problems or not origin.is_abandoned() or not tx.exists(origin.bus / BUS_FILE):
            continue
        old = Checkout(origin.root, Path(origin.checkout))
        where, cure = one_line(str(old), 300), f"Move it out of the home, or run {stranded(old, actor).command}"
        if heir := moved.heir(location, origin):
            cause = f"this bus of {where} seems to belong to {one_line(str(heir), 300)}"
            notes.append(Problem(str(old.bus), 0, cause, cure))
        elif origin.project == str(location.project) and (work := _unfinished(tx, actor, old)):
            cause = f"the worktree {where} is gone, and has left unfinished work: {work}"
            problems[old.bus] = Problem(str(old.bus), 0, cause, cure)
    return list(problems.values()), notes


def _unfinished(tx: Transaction, actor: Actor, checkout: Checkout) -> str:
    handoff = HandOff(tx, actor, checkout)
    jobs = [job for job in handoff.job_ids() if not handoff.jobs.is_finished(job)]
    return one_line(", ".join(jobs or handoff.stack.graphs), 200)


def _folders(tx: Transaction) -> Iterator[tuple[Path, list[str]]]:
    """Each folder of this checkout's and the project's part of the home, with the names in it."""
    for root in dict.fromkeys((tx.location.checkout.root, tx.location.project.root)):
        for top, below, names in os.walk(root):
            yield Path(top), [name for name in (*below, *names) if not name.startswith(".")]
            skipped = {MACHINERY, SET_ASIDE, journal.CONFLICTS, *copies.among(below)}
            below[:] = sorted(name for name in below if name not in skipped)


def _conflict(tx: Transaction, path: Path) -> list[Problem]:
    """One in the front matter is damage, which reading finds. This finds one in the body."""
    try:
        data = tx.read(path) or b""
        line = markers.first_marker(decode(path, data).split("\n"))
        if line:
            Document.parse(path, data)
    except DamagedFile:
        return []
    return [Problem(str(path), line, markers.CAUSE, markers.CURE)] if line else []
