"""Where one checkout's work stands, with the news of its workers and of the runs that are under way."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bulma_bus.agents.identity import USER, Actor
from bulma_bus.core import bus_file, disk
from bulma_bus.core.clock import parse_time, stamp
from bulma_bus.core.errors import BusError, DamagedFile, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout
from bulma_bus.core.names import is_name
from bulma_bus.core.program import shortest_program
from bulma_bus.core.repository import BUS_FILE, MACHINE_FOLDER, RESOURCES
from bulma_bus.core.text import PATH_SHOWN, Step, duration, folded, quoted
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import files, slot, verdicts, waits
from bulma_bus.handoff.envelopes import Envelope, summary_of
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.handoff.job_table import EMPTIED, PAUSED, STOPPED, WORKER, Job
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.state import State
from bulma_bus.handoff.workflow import BUILT_IN
from bulma_bus.mail.agents import Agent, agents_of, open_count, unread_count
from bulma_bus.overview.needs import InboxItem, Needs, needs_of
from bulma_bus.tasks.files import TaskBoard
from bulma_bus.tasks.records import TaskSummary, task_summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bulma_bus.agents.context import Context
    from bulma_bus.core.lease import Holding
    from bulma_bus.core.location import Location
    from bulma_bus.core.pool import ResourceStatus
    from bulma_bus.core.store import Store


STALLED_SECONDS = 24 * 3600
NEWS_SECONDS = 24 * 3600  # how long a worker that left nothing pending is mentioned
_RUNS, _HINT = "runs", ".json"


class Slot(Frozen):
    """The QA slot. Its age counts from the claim or its last renewal."""

    active: str | None  # the job that holds it
    state: str  # free, held, expired or abandoned, as far as this checkout goes; see `elsewhere`
    age_minutes: int | None  # None while it is free
    waiting: tuple[str, ...]  # the queue, first in first
    lease_minutes: float  # how long a claim lasts without renewal
    claim: str | None  # the holder's token
    waits_for: str | None  # what keeps the first waiter from starting
    elsewhere: str | None  # a live claim in another worktree


class Question(Frozen):
    """What a graph waits for the user to answer."""

    graph: str  # the one that asks
    job: str  # its job; "" if it has none yet
    text: str  # the question
    path: Path  # the file that holds it


class Escalation(Frozen):
    """Work that has stopped until a person decides."""

    graph: str  # the one that stopped
    job: str  # its job; "" if its STATE names none
    status: str  # escalated or blocked, or what its row was marked by hand
    path: Path  # the file that says so


class LapCount(Frozen):
    """How often a job has entered a graph that has a cap."""

    graph: str  # its name
    used: int  # so far; an answer lets it pass the cap
    max_laps: int  # the cap


class Stranded(Frozen):
    """A bus that seems to belong to this checkout, and that `relink` would adopt."""

    old_path: Path  # where the checkout was
    bus: Path  # the folder that holds its work
    command: str  # the `relink` command that adopts it


class Problem(Frozen):
    """Something that is wrong with a file."""

    path: str  # the file
    line: int  # 0 if it is no single line
    cause: str  # what is wrong
    cure: str  # what to do about it
    fixable: bool = False  # whether `doctor(fix=True)` repairs it

    @classmethod
    def of(cls, error: DamagedFile) -> Problem:
        return cls(error.path, error.line, error.cause, error.cure, error.cause == EMPTIED)

    def __str__(self) -> str:
        return str(DamagedFile(self.path, self.line, self.cause, self.cure))


class Running(Frozen):
    """A `run` or `land` that is under way in the repository."""

    pid: int
    stages: Mapping[str, str] = {}  # what each of its tasks or jobs is at, such as `check`
    waits_because: str | None = None  # why no agent can be started, such as a usage limit
    waits_until: str | None = None  # in UTC


class Status(Frozen):
    """Where one checkout's work stands."""

    bus: Path  # its `.bulma-bus` folder
    checkout: Path | None  # its own folder, if that is known
    exists: bool  # whether anything has been written there
    summary: str | None  # what follows `S: bus`
    active: str | None  # the top graph
    job: str | None  # that graph's job
    stack: tuple[str, ...]  # the graphs, bottom first
    frames: tuple[Frame, ...]  # the same with their jobs
    envelope: Envelope | None  # the latest
    qa: Slot  # the QA slot
    jobs: tuple[Job, ...]  # the rows of JOBS.md
    questions: tuple[Question, ...]  # this checkout's, from the inbox
    parked: tuple[Envelope, ...]  # requests that workers left for the main thread
    unapplied: tuple[Envelope, ...]  # results that no frame has received
    agents: tuple[Agent, ...]  # those that have joined
    unread_for_user: int | None  # the person's unread messages
    open_for_user: int  # those that the person has yet to answer
    board: TaskSummary  # the tasks
    needs_person: bool  # the inbox has an item, or a file cannot be read
    stalled: bool  # there is work, and nothing has moved for a day
    folder_lost: bool  # the checkout has been deleted or moved
    problems: tuple[Problem, ...]  # the damaged files that were left out
    next: tuple[Step, ...]  # the commands that can come next
    stuck: bool  # no graph can go on until one of `next` is run; not in the JSON
    escalations: tuple[Escalation, ...] = ()  # this checkout's jobs and graphs that have stopped, from the inbox
    stranded: tuple[Stranded, ...] = ()  # buses that belong here, but lie under a path that the checkout had before
    project: Path | None = None  # the bus that its repository's worktrees share; not in the JSON
    workflow: str | None = None  # where the active job's came from, or else the one in force; None for the built-in
    workflow_fault: str | None = None  # the mistake in the workflow file, which stops new jobs only
    laps: tuple[LapCount, ...] = ()  # the active job's, in the graphs that have a cap
    holds: tuple[Holding, ...] = ()  # the slots that the active job's frames have
    resources: tuple[ResourceStatus, ...] = ()  # those that are held or awaited, in this repository or on the machine
    uses_qa: bool = True  # whether the QA slot is of any interest here; not in the JSON
    worker_news: tuple[Step, ...] = ()  # the workers that have finished or are stuck, with the commands for each
    runs: tuple[Running, ...] = ()  # those that are under way in the repository
    needs_you: tuple[InboxItem, ...] = ()  # the inbox's items; not in the JSON
    unreadable: tuple[str, ...] = ()  # what else the inbox could not read; not in the JSON

    def to_json(self) -> dict[str, Any]:
        """The record as `--json` prints it."""
        hidden = ("stuck", "project", "uses_qa", "needs_you", "unreadable")
        return {key: value for key, value in super().to_json().items() if key not in hidden}


def status(context: Context, *, always_advise: bool = True) -> Status:
    """Without `always_advise`, `next` is worked out only where the text shows it."""
    return context.read(viewing(lambda here: status_of(here, always_advise=always_advise)), who="unchecked")


def status_of(
    handoff: HandOff,
    board: TaskBoard | None = None,
    *,
    job: str | None = None,
    items: Sequence[InboxItem] | None = None,
    always_advise: bool = True,
) -> Status:
    """`job` is the one whose workflow, laps and resources are shown, which by default is the active one.

    `items` are the needs that count for it, if the caller has them. Otherwise its repository's are read.
    """
    tx, board, active = handoff.tx, board or TaskBoard(handoff.tx), handoff.active
    job = job or (active.job if active else None)
    workflow = handoff.workflow_of(job) if job else handoff.workflow
    unfinished = [row for row in handoff.jobs.all() if not row.finished]
    qa, latest, agents, resources = slot_of(handoff), handoff.envelopes.latest(), agents_of(tx), _resources(tx)
    exists, stranded, stuck = bool(tx.names(handoff.bus)), stranded_buses(tx, handoff.actor), _is_stuck(handoff, qa)
    at_work = any((active, qa.active, qa.waiting, *(row.status != PAUSED for row in unfinished)))
    found = Status(
        bus=handoff.bus,
        checkout=handoff.checkout.path,
        project=tx.location.project.bus,
        exists=exists,
        folder_lost=handoff.checkout.path is not None and not handoff.checkout.path.is_dir(),
        stranded=stranded,
        summary=_summary(handoff, latest),
        active=active.graph if active else None,
        job=job,
        workflow=None if workflow.source == BUILT_IN else workflow.source,
        laps=_laps(handoff, job) if job else (),
        holds=_holds(handoff, job) if job and resources else (),
        stack=tuple(frame.graph for frame in handoff.frames),
        frames=tuple(handoff.frames),
        envelope=latest,
        qa=qa,
        uses_qa=any((handoff.workflow.qa_graph, qa.active, qa.waiting, qa.elsewhere)),
        resources=resources,
        jobs=verdicts.with_caveats(handoff, handoff.jobs.all()),
        parked=tuple(each for row in unfinished for each in files.parked(handoff, row.id)),
        unapplied=tuple(each for row in unfinished for each in files.unapplied(handoff, row.id)),
        worker_news=() if handoff.actor.worker else _worker_news(handoff),
        agents=agents,
        unread_for_user=unread_count(tx, USER),
        open_for_user=open_count(tx, USER),
        board=task_summary(board),
        runs=running(tx),
        workflow_fault=handoff.workflows.fault or None,
        stalled=at_work and _has_stalled(handoff),
        stuck=stuck,
        next=_next(handoff, stranded, exists) if stuck or always_advise else (),
        questions=(),
        needs_person=False,
        problems=(),
    )
    needs = needs_of(handoff, board, agents) if items is None else Needs(tuple(items))
    return _with_needs(found, needs, problems_of(handoff))


def _resources(tx: Transaction) -> tuple[ResourceStatus, ...]:
    with suppress(DamagedFile):  # which the listing reports
        if not (tx.names(tx.location.project.bus / RESOURCES) or os.path.lexists(tx.location.home / MACHINE_FOLDER)):
            return ()
    from bulma_bus.core import pool

    return pool.listing(tx)


def _laps(handoff: HandOff, job: str) -> tuple[LapCount, ...]:
    used, graphs = handoff.file(job).laps, handoff.workflow_of(job).graphs.values()
    return tuple(LapCount(each.name, used.get(each.name, 0), each.max_laps) for each in graphs if each.max_laps)


def _holds(handoff: HandOff, job: str) -> tuple[Holding, ...]:
    from bulma_bus.handoff import active_frame

    return active_frame.held_by(handoff, job)


def _with_needs(found: Status, needs: Needs, problems: tuple[Problem, ...]) -> Status:
    own = [(each, each.path) for each in needs.items if each.path and each.checkout == found.checkout]
    shown = {found.workflow_fault, *map(str, problems)}
    return found.replace(
        needs_person=any((needs.items, needs.unreadable, problems, found.workflow_fault)),
        needs_you=needs.items,
        problems=problems,
        unreadable=tuple(each for each in needs.unreadable if each not in shown),
        questions=tuple(
            Question(each.graph or "", each.job or "", each.text, path) for each, path in own if each.is_question
        ),
        escalations=tuple(
            Escalation(each.graph or "", each.job or "", each.status, path) for each, path in own if each.status
        ),
    )


def _is_stuck(handoff: HandOff, qa: Slot) -> bool:
    active, run = handoff.active, handoff.run
    if not active or qa.state in slot.DEAD or (run and run.job != qa.active):
        return True
    file, graph = handoff.file(active.job), handoff.graph_of(active)
    depends_on_others = file.capped or file.queued or (graph.holds and not graph.is_qa)
    if not depends_on_others:
        return False
    from bulma_bus.handoff import advice

    return bool(advice.interruption(handoff, active))


def _next(handoff: HandOff, stranded: tuple[Stranded, ...], exists: bool) -> tuple[Step, ...]:
    if stranded and not exists:  # starting afresh is no advice while the work lies elsewhere
        return (Step("To adopt it, with all that it holds", tuple(each.command for each in stranded)),)
    from bulma_bus.handoff import advice

    return advice.next_steps(handoff)


def _summary(handoff: HandOff, latest: Envelope | None) -> str | None:
    """The last hop, if it led to the active frame; else how that frame began."""
    if (active := handoff.active) is None:
        job = handoff.stack.finished
        ended = handoff.file(job).verdicts() if is_name(job) and not handoff.envelopes.by_hand else []
        if ended and ended[-1].envelope == f"{job}-result":
            return f"{ended[-1].graph} finished"
        return summary_of(latest, latest.sender) if latest else None
    if latest and latest.to == active.graph and latest.job in ("", active.job):
        return summary_of(latest, active.graph)
    if opening := handoff.request_of(active):
        return summary_of(opening, active.graph)
    if active.sender:
        return f"{active.sender}→{active.graph} {handoff.graph_of(active).request}"
    return f"{active.graph} started"


def _has_stalled(handoff: HandOff) -> bool:
    """By the files' own times, or else by the times written in them."""
    tx, frames, limit = handoff.tx, handoff.frames, handoff.tx.now - STALLED_SECONDS
    paths = [handoff.jobs.path, handoff.stack.path, handoff.bus / "RUN_LOG.tsv"]
    paths += [handoff.states.path(frame.graph) for frame in frames]
    if max(filter(None, map(tx.modified, paths)), default=tx.now) < limit:
        return True
    states = filter(None, (handoff.states.read(frame.graph) for frame in frames))
    written = [handoff.jobs.updated_at, parse_time(handoff.stack.moved_at)]
    written += [parse_time(state.get("updated_at")) for state in states]
    written += [handoff.nodes(frame.job, frame.graph).last_entered() for frame in frames]
    return max(filter(None, written), default=tx.now) < limit


def problems_of(handoff: HandOff) -> tuple[Problem, ...]:
    return tuple(map(Problem.of, handoff.tx.damage))


def slot_of(handoff: HandOff) -> Slot:
    lease, other = handoff.slot.lease(), waits.live_elsewhere(handoff)
    return Slot(
        handoff.slot.holder or None,
        handoff.slot.condition(),
        int(lease.age(handoff.tx.now) // 60) if lease else None,
        tuple(handoff.slot.queue()),
        handoff.jobs.lease_minutes,
        handoff.slot.token_of(handoff.slot.holder),
        waits.next_waits_for(handoff),
        held_in(other.slot.holder, other.checkout) if other else None,
    )


def held_in(job: str | None, checkout: object) -> str:
    return f"{job} in {quoted(str(checkout), PATH_SHOWN)}"


def stranded_buses(tx: Transaction, actor: Actor | None = None) -> tuple[Stranded, ...]:
    """With `actor`, the command repeats the -C and the home that the caller gave."""
    actor = actor or Actor("", "", shortest_program(), "", "")
    location = tx.location
    found = [Checkout(each.root, Path(each.checkout)) for each in bus_file.known(location)]
    found += bus_file.former_projects(location, [location.checkout])
    return tuple({each.root: stranded(each, actor) for each in found if tx.exists(each.bus / BUS_FILE)}.values())


def stranded(old: Checkout, actor: Actor) -> Stranded:
    return Stranded(Path(str(old)), old.bus, actor.command("relink", str(old)))


# The workers that have finished or are stuck, with the commands for each


def _worker_news(handoff: HandOff) -> tuple[Step, ...]:
    """The unfinished jobs come first, and then the newest."""
    rows = [row for row in reversed(handoff.jobs.all()) if row.lane == WORKER and not handoff.has_frame(row.id)]
    rows.sort(key=lambda row: row.finished)
    found = (_ended(handoff, row) if row.finished else _unfinished(handoff, row) for row in rows)
    return tuple(filter(None, found))


def _ended(handoff: HandOff, row: Job) -> Step | None:
    file = handoff.file(row.id)
    path = file.worker_result
    if handoff.tx.now - (handoff.tx.modified(path) or 0) > NEWS_SECONDS or file.aborted:
        return None
    result = handoff.envelopes.read(path)
    if result is None or (row.status in STOPPED) != (folded(result.status) != "done"):  # someone has dealt with it
        return None
    graph, show = files.worker_graph(handoff, row), handoff.command("job", "show", row.id)
    finished = f"The worker of {row.id} has finished as {quoted(result.get('verdict') or result.status, 40)}"
    if row.status in STOPPED:
        why = f"{finished}. To see why, and then to try again"
        return Step(why, (show, handoff.command("job", "add", row.id, graph)))
    from bulma_bus.handoff import claims, requests

    workflow = handoff.workflow_of(row.id)
    is_untested = workflow.calls_slot_graph(graph) and verdicts.caveat(handoff, row.id) == verdicts.NOT_TESTED
    if is_untested and requests.has_subject(handoff, row.id):
        why = f"{finished}, with no QA. To see its result, and then to queue it"
        return Step(why, (show, claims.again(handoff, row.id, graph)))
    return Step(f"{finished}. To see its result", (show,))


def _unfinished(handoff: HandOff, row: Job) -> Step | None:
    file, worker = handoff.file(row.id), f"The worker of {row.id}"
    state = handoff.states.read(files.worker_graph(handoff, row), handoff.states.worker_path(row.id))
    if file.capped:
        why = f"{worker} is at a lap cap. Only the user can lift it, at their own terminal"
        return Step(why, (handoff.command("answer", row.id, "TEXT", "--allow"),))
    if state and state.question:
        why = f"{worker} waits on the user. Once they have answered, with their words as TEXT"
        return Step(why, (handoff.command("answer", row.id, "TEXT"),))
    has_finished = handoff.tx.exists(file.worker_result)
    if file.unapplied or file.parked:
        what = "has finished" if has_finished else "has handed over"
        return Step(
            f"{worker} {what}. To take the job on{_when(handoff)}", (handoff.command("job", "continue", row.id),)
        )
    if has_finished and row.id in handoff.slot.waiting:
        # The next steps offer qa next at the right time. Offered here, it could end a run that should go on.
        why = f"{worker} has finished, and its QA is queued; qa next starts it in its turn. To see its result"
        return Step(why, (handoff.command("job", "show", row.id),))
    if has_finished or row.status == PAUSED or not files.is_in_hand(handoff, row):
        return None
    return _stuck(handoff, row, state)


def _stuck(handoff: HandOff, row: Job, state: State | None) -> Step | None:
    if state and folded(state.get("status")) in STOPPED:
        return _take_over(handoff, row, f"has stopped as {folded(state.get('status'))}. To take the job over")
    now, limit = handoff.tx.now, handoff.jobs.lease_minutes * 60
    noted = parse_time(state.get("updated_at") if state else "")
    if not noted or now - noted > limit:
        noted = max(filter(None, (noted, handoff.nodes(row.id, row.kind).last_entered())), default=now)
    if now - noted <= limit:
        return None
    return _take_over(handoff, row, f"has noted nothing for {duration(now - noted)}. If it has died, take the job over")


def _take_over(handoff: HandOff, row: Job, why: str) -> Step:
    commands = (handoff.command("job", "pause", row.id), handoff.command("job", "continue", row.id))
    return Step(f"The worker of {row.id} {why}{_when(handoff)}", commands)


def _when(handoff: HandOff) -> str:
    return "" if files.can_swap(handoff) else " when this hand-off is over"


# What the runs that are alive are doing. Each keeps a hint for as long as it holds a lock of the same name


def running(tx: Transaction) -> tuple[Running, ...]:
    found = []
    for hint in _hints(tx.location):
        with suppress(OSError, ValueError, TypeError, AttributeError):  # it may be changing as it is read
            if disk.is_locked(hint.with_suffix("")):
                run = Running(**json.loads((disk.read(hint) or b"").partition(b"\n")[0]))
                run = run.replace(stages={name: str(stage) for name, stage in run.stages.items()})
                is_waiting = (run.waits_until or "") >= stamp(tx.now)
                found.append(run if is_waiting else run.replace(waits_because=None, waits_until=None))
    return tuple(found)


@contextmanager
def showing_run(store: Store) -> Iterator[Callable[[Running], None]]:
    """Yields the function with which a run says what it is doing."""
    from bulma_bus.core import file_locks

    for hint in _hints(store.location):
        with suppress(OSError, BusError):
            if not disk.is_locked(hint.with_suffix("")):  # its run was killed
                _drop_hint(store, hint)
    hint = store.location.machinery / _RUNS / f"{disk.unique()}{_HINT}"
    store.make_folder(hint.parent)
    try:
        with file_locks.held(hint.with_suffix(""), 1, Refused("Another run has taken this one's name. Try again.")):
            yield lambda now: store.write_hint(hint, json.dumps(now.to_json()))
    finally:
        _drop_hint(store, hint)


def _drop_hint(store: Store, hint: Path) -> None:
    store.drop_hint(hint.with_suffix(""))
    store.drop_hint(hint)


def _hints(location: Location) -> list[Path]:
    folder = location.machinery / _RUNS
    with suppress(OSError):
        return [folder / name for name in sorted(os.listdir(folder)) if name.endswith(_HINT)]
    return []
