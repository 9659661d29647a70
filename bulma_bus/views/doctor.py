"""Checking every invariant of a checkout's hand-off, and repairing what can be repaired without loss."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from bulma_bus.agents.actor import Actor
from bulma_bus.errors import DamagedFile
from bulma_bus.frozen import Frozen
from bulma_bus.handoff import slot
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.protocol import GRAPHS, MAX_DEPTH, QA
from bulma_bus.ledger import rows
from bulma_bus.store.journal import CONFLICTS
from bulma_bus.store.transaction import SET_ASIDE, Transaction
from bulma_bus.text import count, one_line
from bulma_bus.views.status import FIX, Problem


class Diagnosis(Frozen):
    bus: Path
    ok: bool
    problems: tuple[Problem, ...]  # broken invariants
    notes: tuple[Problem, ...]  # legal, but worth knowing
    fixed: tuple[Problem, ...] = ()


def diagnose(desk: Desk) -> Diagnosis:
    problems = [*_stack_problems(desk), *_board_problems(desk)]
    problems += _leftovers(desk.tx, CONFLICTS, "the bus's version of a file that was edited during a commit")
    notes = [*_notes(desk), *_leftovers(desk.tx, SET_ASIDE, "a damaged file that was set aside")]
    _read_everything(desk)
    problems[:0] = map(Problem.of, desk.tx.damage)
    return Diagnosis(desk.bus, not problems, tuple(problems), tuple(notes))


def repair(tx: Transaction, actor: Actor) -> None:
    """Rewrite the stack and the board as they are already read. A pending journal is finished by any write."""
    tx.seal()  # damaged files stay where they are
    desk = Desk(tx, actor)
    if (desk.frames != desk.stack.recorded or _stack_is_untidy(desk)) and not tx.damage:
        desk.stack.rewrite(desk.frames)
    if _board_is_untidy(desk):
        desk.tx.write(desk.board.path, desk.board.normalised(), urgent=True)


def _stack_problems(desk: Desk) -> Iterator[Problem]:
    path, graphs = str(desk.stack.path), desk.stack.graphs
    for at, graph in enumerate(graphs):
        # Aborting a job can leave any graph above any other, but never one of these without its sender.
        needs = GRAPHS[graph].senders if GRAPHS[graph].in_slot and graph != QA.name else ()
        if graph in graphs[:at]:
            yield Problem(path, at + 1, f"{graph} is on the stack twice", "Delete the wrong line.")
        elif at and (not GRAPHS[graph].senders or (needs and graphs[at - 1] not in needs)):
            yield Problem(
                path, at + 1, f"{graph} cannot be above {graphs[at - 1]}", f"Finish {graph}, or delete the line."
            )
        elif at >= MAX_DEPTH and GRAPHS[graph].capped:
            yield Problem(path, at + 1, f"the stack is deeper than {MAX_DEPTH}", f"Finish {graph}.")
    if (run := desk.frame_of(QA.name)) and run.job != desk.board.holder and not desk.tx.damage:
        cure = f"Run {desk.command('qa', 'next')}"
        yield Problem(path, graphs.index(QA.name) + 1, f"the qa frame of {run.job} does not hold the slot", cure)


def _board_problems(desk: Desk) -> Iterator[Problem]:
    path = str(desk.board.path)
    for row in desk.board.strays:
        yield Problem(path, row.number, f"'{one_line(row['id'], 40)}' is not a job id", "Correct or delete the row.")
    if desk.board.repeats:
        yield Problem(path, 0, f"{', '.join(desk.board.repeats)} is in the slot or the queue twice", FIX, True)
    if slot.condition(desk) == slot.HELD and (other := slot.live_elsewhere(desk)):
        cause = f"two QA claims are live: {desk.board.holder} here, and {other.board.holder} in {other.checkout}"
        yield Problem(path, 0, cause, "Release one of them.")
    if slot.condition(desk) == slot.ABANDONED:
        cause = f"the claim of {desk.board.holder} is abandoned: its row is finished, or its folder is missing"
        yield Problem(path, 0, cause, f"Run {desk.command('qa', 'next')}")


def _notes(desk: Desk) -> Iterator[Problem]:
    tx, board = desk.tx, str(desk.board.path)
    if os.path.lexists(tx.location.journal):
        yield Problem(str(tx.location.journal), 0, "a commit is stored but not yet applied", FIX, True)
    if slot.condition(desk) == slot.EXPIRED:
        yield Problem(board, 0, f"the claim of {desk.board.holder} has expired", "resume shows the choices.")
    for job in slot.queue(desk):
        if not desk.file(job).asked_at and not tx.exists(desk.file(job).request_path(QA.name)):
            yield Problem(board, 0, f"{job} waits with no parked request", "It will start with a stub.")
    if _board_is_untidy(desk) and not desk.board.repeats:
        yield Problem(board, 0, "it is not in the form that line-by-line readers need", FIX, True)
    if _stack_is_untidy(desk):
        yield Problem(str(desk.stack.path), 0, "it holds more than one plain name per line", FIX, True)
    elif desk.frames != desk.stack.recorded and not tx.damage:
        yield Problem(str(desk.stack.document.path), 0, "it does not match STACK.md, which wins", FIX, True)
    try:
        events = rows.LedgerRows(tx.log(desk.bus / rows.FILE))
        sum(1 for _ in events)
    except DamagedFile as error:
        tx.complain(error)
        return
    if events.unreadable:
        cause = f"{count(events.unreadable, 'row')} cannot be read"
        yield Problem(str(events.log.path), events.first_unreadable, cause, "report leaves them out.")


def _stack_is_untidy(desk: Desk) -> bool:
    return _is_sound(desk, desk.stack.path) and desk.tx.read(desk.stack.path) not in (
        None,
        desk.stack.plain(desk.frames),
    )


def _board_is_untidy(desk: Desk) -> bool:
    return _is_sound(desk, desk.board.path) and desk.tx.read(desk.board.path) not in (None, desk.board.normalised())


def _is_sound(desk: Desk, path: Path) -> bool:
    return all(error.path != str(path) for error in desk.tx.damage)


def _leftovers(tx: Transaction, folder: str, what: str) -> list[Problem]:
    files = sorted(Path(top, name) for top, _, names in os.walk(tx.location.project.bus / folder) for name in names)
    return [Problem(str(path), 0, f"this is {what}", "Take from it what you need, then delete it.") for path in files]


def _read_everything(desk: Desk) -> None:
    """Reading is the check: whatever is damaged ends up in `tx.damage`."""
    _ = desk.tx.settings
    desk.trail.all()
    for graph in GRAPHS:
        desk.states.read(graph)
    for job in desk.job_ids():
        desk.laps(job, QA.name)
        desk.states.read(QA.name, desk.states.worker_path(job))
        for graph in GRAPHS:
            desk.trail.read(desk.file(job).request_path(graph))
            desk.trail.read(desk.file(job).result_path(graph))
