"""Admitting, pausing, continuing and aborting jobs."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.errors import BadInput, Refused
from bulma_bus.handoff import qa, slot, switching, workers
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.envelopes import Envelope, pull_facts
from bulma_bus.handoff.job_table import ALIASES, FINISHED, FOREGROUND, WORKER, Job
from bulma_bus.handoff.moves import Eviction, Move
from bulma_bus.handoff.protocol import DEVELOPER, GRAPHS, QA, graph_named
from bulma_bus.handoff.pulls import check_pull
from bulma_bus.handoff.requests import Ask, is_repeat, pull_of
from bulma_bus.handoff.settle import PAUSED, RESTING
from bulma_bus.handoff.stack import Frame
from bulma_bus.text import did_you_mean, folded, one_line


def add(desk: Desk, ask: Ask, worktree: str) -> Move:
    graph, job = ask.graph, desk.spelling(ask.job or "")
    if (row := desk.board.get(job)) and not row.finished:
        request = desk.trail.read(desk.file(job).request_path(graph.name))
        if row.kind != graph.name or worktree not in ("", row.worktree) or not is_repeat(desk, ask, request):
            raise Refused(f"The job {job} exists, with another request. Choose a new id, or abort that job first.")
        brief = workers.brief(desk, row) if row.lane == WORKER else None
        return Move(f"{graph.name} {'worker admitted' if brief else 'started'}", job, request, True, brief=brief)
    if not busy(desk):
        move = switching.start(desk, ask)
    elif graph.in_slot:
        cure = "Queue it with switch qa --pr URL" if graph == QA else "It follows from a QA run"
        raise Refused(f"The main thread is busy, and {graph.name} never runs as a worker. {cure}.")
    else:
        move = Move(f"{graph.name} worker admitted", job, workers.admit(desk, ask, job))
    row = desk.board.put(job, kind=graph.name, **({"worktree": worktree} if worktree else {}))
    return move.replace(brief=workers.brief(desk, row)) if row.lane == WORKER else move


def busy(desk: Desk) -> bool:
    return bool(desk.frames) or any(is_in_hand(desk, job) and job.lane != WORKER for job in desk.board.jobs())


def is_in_hand(desk: Desk, job: Job) -> bool:
    """Whether its row says that someone is working on it."""
    return not (job.finished or job.status in RESTING or job.id in desk.board.waiting)


def parked(desk: Desk, job: str) -> list[Envelope]:
    """Requests that a worker left for the main thread to send. A QA request waits in the queue instead."""
    file = desk.file(job)
    return list(filter(None, (desk.trail.read(file.request_path(graph)) for graph in sorted(file.parked))))


def unapplied(desk: Desk, job: str) -> list[Envelope]:
    file = desk.file(job)
    return list(filter(None, (desk.trail.read(file.result_path(graph)) for graph in sorted(file.unapplied))))


def can_swap(desk: Desk) -> bool:
    return len(desk.frames) <= 1 and not desk.frame_of(QA.name)


def carry_on(desk: Desk, job: str) -> Move:
    job = desk.known(job)
    _check_swappable(desk, "continue")
    active, file, row = desk.active, desk.file(job), desk.board.get(job)
    pending = next(iter(unapplied(desk, job) or parked(desk, job)), None)
    if active and active.job == job:
        done, file.unapplied = not file.unapplied, set()
        return Move(f"{active.graph} continued", job, pending, already_done=done, taken_up=True)
    if row and row.finished and job not in desk.board.waiting:
        raise Refused(f"{job} is finished ({row.status}). To take it up again, use start with --job {job}.")
    if row and row.lane == WORKER and is_in_hand(desk, row):
        raise Refused(f"A worker is doing {job}. If it has died, first run:\n  {desk.command('job', 'pause', job)}")
    graph = home_graph(desk, job)
    if graph is None:
        raise Refused(
            f"{job} is only a QA run, and has no frame to continue. Start it with:\n  {desk.command('qa', 'next')}"
        )
    if active:
        _pause(desk, active.job)
    request = (
        file.frame_request if file.frame == graph and file.frame_request else desk.relative(file.request_path(graph))
    )
    desk.push(Frame(graph, job, request=request), pull_facts(pull_of(desk, job)), was_working=file.frame == graph)
    file.unapplied = set()
    desk.log(f"continue {job} {graph}")
    return Move(f"{graph} continued", job, pending, taken_up=True, paused=active.job if active else None)


def home_graph(desk: Desk, job: str) -> str | None:
    """The frame that a job continues in: its sender's, or else the one that it left. None for a bare QA run."""
    file, row = desk.file(job), desk.board.get(job)
    request = qa.parked_request(desk, job) if job in desk.board.waiting else None
    senders = [*(each.to for each in unapplied(desk, job)), *(each.sender for each in parked(desk, job))]
    senders = [
        each for each in (*senders, request.sender if request else "") if each in GRAPHS and not GRAPHS[each].in_slot
    ]
    for graph in (*senders, file.frame, row.kind if row else ""):
        if graph in GRAPHS and graph != QA.name:
            return graph
    return None if (request and not request.sender) or (file.asked_at and not row) else DEVELOPER.name


def pause(desk: Desk, job: str) -> Move:
    job = desk.known(job)
    _check_swappable(desk, "pause")
    row = desk.board.get(job)
    if not desk.has_frame(job):
        if row and row.finished:
            raise Refused(f"{job} is finished ({row.status}), so there is nothing to pause.")
        if row and (row.status == PAUSED or desk.file(job).unapplied):
            return Move(f"{job} paused", job, already_done=True)
    _pause(desk, job)
    return Move(f"{job} paused", job)


def abort(desk: Desk, job: str, reason: str) -> Move:
    job = desk.known(job)
    row, file = desk.board.get(job), desk.file(job)
    if row and row.finished and not (desk.has_frame(job) or job in (desk.board.holder, *desk.board.waiting)):
        return Move(f"{job} aborted", job, already_done=True)
    desk.row(job, DEVELOPER.name)
    evicted: list[Eviction] = []
    if desk.board.holder == job:
        evicted.append(slot.evict(desk, slot.ABORTED))
    elif (run := desk.frame_of(QA.name)) and run.job == job:
        evicted.append(slot.drop_slotless(desk, run, slot.ABORTED))
    desk.drop([frame for frame in desk.frames if frame.job == job])
    slot.dequeue(desk, job)
    file.parked, file.unapplied, file.outcome = set(), set(), "blocked"
    file.document.set("aborted", reason or "no reason given")
    desk.log(f"abort {job} {one_line(reason, 500)}")
    return Move(f"{job} aborted", job, evicted=tuple(evicted))


def set_cells(desk: Desk, job: str, given: Mapping[str, object]) -> Job:
    job = desk.known(job)
    cells = {}
    for key, value in given.items():
        column = folded(key) if folded(key) in desk.board.columns else ALIASES.get(folded(key), "")
        if column in ("", "id"):
            raise BadInput(f"'{one_line(key, 40)}' is not a column to set. {did_you_mean(key, desk.board.columns[1:])}")
        cells[column] = _checked(column, str(value))
    if not cells:
        raise BadInput("Nothing to set. Give KEY=VALUE, such as status=waiting_ci.")
    if cells.get("status") in FINISHED and job in (desk.board.holder, *slot.queue(desk)):
        cure = desk.command("job", "abort", job)
        raise Refused(f"{job} holds or awaits the QA slot, so its row stays unfinished. To give the job up:\n  {cure}")
    if not desk.board.get(job):
        desk.row(job, DEVELOPER.name)
    return desk.board.put(job, **cells)


def _checked(column: str, value: str) -> str:
    if column == "kind":
        return graph_named(value).name
    if column == "pr" and value:
        return check_pull(value).url
    if column == "lane" and folded(value) not in (FOREGROUND, WORKER):
        raise BadInput(f"'{one_line(value, 40)}' is not a lane. Give {FOREGROUND} or {WORKER}.")
    return folded(value) if column in ("lane", "status") else value


def _pause(desk: Desk, job: str) -> None:
    desk.drop([frame for frame in desk.frames if frame.job == job], paused=True)
    desk.row(job, DEVELOPER.name)
    desk.board.put(job, status=PAUSED)
    desk.file(job).outcome = ""
    desk.log(f"pause {job}")


def _check_swappable(desk: Desk, verb: str) -> None:
    if not can_swap(desk):
        graphs = " → ".join(frame.graph for frame in desk.frames)
        raise Refused(
            f"Cannot {verb} a job in the middle of a hand-off ({graphs}). "
            f"Finish {desk.frames[-1].graph} first; see:\n  {desk.command('resume')}"
        )
