"""The person's one screen, for this checkout or for all."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from bulma_bus.agents.actor import USER
from bulma_bus.errors import DamagedFile
from bulma_bus.frozen import Frozen
from bulma_bus.handoff import jobs, slot
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.job_table import WORKER, Job
from bulma_bus.handoff.moves import summary_of
from bulma_bus.handoff.protocol import GRAPHS
from bulma_bus.handoff.qa import next_waits_for
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.state import State
from bulma_bus.store.clock import parse_time
from bulma_bus.store.names import is_name
from bulma_bus.tasks.board import TaskBoard
from bulma_bus.views.agents import Agent, agents_of, open_count, unread_count
from bulma_bus.views.step import Step
from bulma_bus.views.steps import next_steps
from bulma_bus.views.tasks import TaskSummary, task_summary

FIX = "doctor --fix puts it right."
STALLED_SECONDS = 24 * 3600


class Slot(Frozen):
    """The QA slot. Its age counts from the claim or its last renewal."""

    active: str | None
    state: str  # free, held, expired or abandoned
    age_minutes: int | None
    waiting: tuple[str, ...]
    lease_minutes: float
    claim: str | None
    waits_for: str | None  # what keeps the first waiter from starting
    elsewhere: str | None  # a live claim in another worktree


class Question(Frozen):
    graph: str
    job: str
    text: str
    path: Path


class Problem(Frozen):
    path: str
    line: int
    cause: str
    cure: str
    fixable: bool = False

    @classmethod
    def of(cls, error: DamagedFile) -> Problem:
        return cls(error.path, error.line, error.cause, error.cure)

    def __str__(self) -> str:
        return str(DamagedFile(self.path, self.line, self.cause, self.cure))


class Status(Frozen):
    bus: Path
    checkout: Path | None
    exists: bool
    summary: str | None  # what follows `S: bus`
    active: str | None
    job: str | None
    stack: tuple[str, ...]
    frames: tuple[Frame, ...]
    envelope: Envelope | None
    qa: Slot
    jobs: tuple[Job, ...]
    questions: tuple[Question, ...]
    parked: tuple[Envelope, ...]
    unapplied: tuple[Envelope, ...]
    agents: tuple[Agent, ...]
    unread_for_user: int | None
    open_for_user: int
    board: TaskSummary
    needs_person: bool
    stalled: bool
    folder_lost: bool
    problems: tuple[Problem, ...]
    next: tuple[Step, ...]


def slot_of(desk: Desk) -> Slot:
    lease, other = slot.lease(desk), slot.live_elsewhere(desk)
    return Slot(
        lease.holder if lease else None,
        slot.condition(desk),
        int(lease.age(desk.tx.now) // 60) if lease else None,
        tuple(slot.queue(desk)),
        desk.board.lease_minutes,
        (lease.token or None) if lease else None,
        next_waits_for(desk),
        f"{other.board.holder} in {other.checkout}" if other else None,
    )


def status_of(desk: Desk) -> Status:
    fields = status_fields(desk)
    return Status(**fields, problems=problems_of(desk))


def status_fields(desk: Desk, board: TaskBoard | None = None) -> dict[str, Any]:
    """All but `problems`, which is only complete once everything has been read."""
    active, latest, qa = desk.active, desk.trail.latest(), slot_of(desk)
    states = [(frame, state) for frame in desk.frames if (state := desk.states.read(frame.graph))]
    unfinished = [job for job in desk.board.jobs() if not job.finished]
    askers = [(frame.job, state) for frame, state in states]
    askers += [(job.id, state) for job in unfinished if (state := _state_off_the_stack(desk, job))]
    questions = tuple(Question(state.graph, job, state.question, state.path) for job, state in askers if state.question)
    at_work = bool(active or qa.active or qa.waiting or any(job.status != "paused" for job in unfinished))
    stamps = [parse_time(state.get("updated_at")) for _, state in states]
    steps, agents, for_user = next_steps(desk), agents_of(desk.tx), unread_count(desk.tx, USER)
    to_answer = open_count(desk.tx, USER)
    crashed = qa.state in (slot.EXPIRED, slot.ABANDONED)
    unwoken = any(agent.needs_person for agent in agents)
    return {
        "bus": desk.bus,
        "checkout": desk.checkout.path,
        "exists": bool(desk.tx.names(desk.bus)),
        "summary": _summary(desk, latest),
        "active": active.graph if active else None,
        "job": active.job if active else None,
        "stack": tuple(frame.graph for frame in desk.frames),
        "frames": tuple(desk.frames),
        "envelope": latest,
        "qa": qa,
        "jobs": tuple(desk.board.jobs()),
        "questions": questions,
        "parked": tuple(each for job in unfinished for each in jobs.parked(desk, job.id)),
        "unapplied": tuple(each for job in unfinished for each in jobs.unapplied(desk, job.id)),
        "agents": agents,
        "unread_for_user": for_user,
        "open_for_user": to_answer,
        "board": task_summary(board or TaskBoard(desk.tx)),
        "needs_person": bool(questions or for_user or to_answer or desk.tx.damage or crashed or unwoken),
        "stalled": at_work and desk.tx.now - _last_activity(desk, stamps) > STALLED_SECONDS,
        "folder_lost": desk.checkout.path is not None and not desk.checkout.path.is_dir(),
        "next": steps,
    }


def problems_of(desk: Desk) -> tuple[Problem, ...]:
    return tuple(map(Problem.of, desk.tx.damage))


def _state_off_the_stack(desk: Desk, job: Job) -> State | None:
    if desk.has_frame(job.id):
        return None
    if job.lane == WORKER:
        return desk.states.read(job.kind, desk.states.worker_path(job.id))
    graph = desk.file(job.id).frame
    return desk.states.of_job(graph, job.id) if graph in GRAPHS else None


def _summary(desk: Desk, latest: Envelope | None) -> str | None:
    """The last hop, if it led to the active frame; else how that frame began."""
    if (active := desk.active) is None:
        ended = desk.file(job).verdicts() if is_name(job := desk.stack.finished) and not desk.trail.by_hand else []
        if ended and ended[-1].envelope == f"{job}-result":
            return f"{ended[-1].graph} finished"
        return summary_of(latest, latest.sender) if latest else None
    if latest and latest.to == active.graph and latest.job in ("", active.job):
        return summary_of(latest, active.graph)
    if request := desk.request_of(active):
        return summary_of(request, active.graph)
    return (
        f"{active.sender}→{active.graph} {GRAPHS[active.graph].request}" if active.sender else f"{active.graph} started"
    )


def _last_activity(desk: Desk, stamps: list[float | None]) -> float:
    """By the times written in the files, and by the files' own if those are older or missing."""
    paths = [
        desk.board.path,
        desk.stack.path,
        desk.bus / "RUN_LOG.tsv",
        *(desk.states.path(f.graph) for f in desk.frames),
    ]
    touched = max((desk.tx.modified(path) or 0 for path in paths), default=0)
    nodes = [desk.laps(frame.job, frame.graph).last_entered() for frame in desk.frames]
    written = [at for at in (*stamps, *nodes, desk.board.updated_at, parse_time(desk.stack.moved_at)) if at]
    return min(touched or desk.tx.now, max(written, default=desk.tx.now))
