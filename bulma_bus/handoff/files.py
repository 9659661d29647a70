"""One checkout's hand-off files in one transaction. Rules change a `HandOff`, and `save` writes it back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from bulma_bus.agents.identity import Actor
from bulma_bus.core import repository
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import BadInput, DamagedFile
from bulma_bus.core.location import Checkout
from bulma_bus.core.names import check_name, is_name
from bulma_bus.core.text import did_you_mean, one_line, undecorated
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import job_table, ledger, slot
from bulma_bus.handoff.envelopes import Envelope, Envelopes, Work
from bulma_bus.handoff.graph import QA_SLOT, Graph
from bulma_bus.handoff.job_file import JobFile
from bulma_bus.handoff.job_table import FOREGROUND, PAUSED, RESTING, RUNNING, WORKER, Job, JobTable
from bulma_bus.handoff.slot import DEAD, QaSlot
from bulma_bus.handoff.stack import Frame, Owners, Stack, new_frame_token
from bulma_bus.handoff.state import States
from bulma_bus.handoff.workflow import Workflow, Workflows, built_in, job_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    from bulma_bus.agents.identity import Actor
    from bulma_bus.core.transaction import Transaction
    from bulma_bus.handoff.state import State

    T = TypeVar("T")


class GitNeeded(Exception):
    """Git may not run inside a transaction. The caller runs `args`, notes the answer, and runs the rule again."""


class HandOff:
    def __init__(self, tx: Transaction, actor: Actor, checkout: Checkout | None = None) -> None:
        self.tx = tx
        self.actor = actor
        self.checkout = checkout or tx.location.checkout
        self.bus = self.checkout.bus
        self.workflows = Workflows(tx, self.checkout)
        self.envelopes = Envelopes(tx, self.bus, self.workflows.for_spelling)
        self.states = States(tx, self.checkout)
        self._files: dict[str, JobFile] = {}
        try:
            self.jobs = JobTable(tx, self.bus, self._read_job_table())
        except DamagedFile as error:
            tx.complain(error)
            self.jobs = JobTable(tx, self.bus, None)
        self.slot = QaSlot(self.jobs, str(self.checkout), self.file, self.command)
        self._touched: dict[str, None] = {}  # jobs whose row may need a new status
        self._unstacked: set[str] = set()  # jobs that lost a frame
        self._moved = False
        self._neighbours: list[HandOff] | None = None
        self._unreadable: list[DamagedFile] = []  # why neighbours were left out
        self.from_git: dict[tuple[Any, ...], Any] = {}  # the answers so far, by function and arguments
        self.may_ask_git = False  # whether the rule is run again on GitNeeded
        self.notices: list[tuple[str, str]] = []  # for agents, which are mailed in the same commit

    def _read_job_table(self) -> bytes | None:
        """A bus needs no JOBS.md, but one that was deleted under a claim counts as emptied."""
        if (data := self.tx.read(self.bus / "JOBS.md")) is not None:
            return data
        jobs = filter(is_name, self.tx.names(self.bus / "jobs"))
        files = (JobFile(self.tx, job_folder(self.bus, job), built_in) for job in jobs)
        return b"" if any(file.claim_kind for file in files) else None

    def ask_git(self, question: Callable[..., T], *args: object) -> T:
        if (question, *args) not in self.from_git:
            raise GitNeeded(question, *args)
        answer: T = self.from_git[question, *args]
        return answer

    @property
    def workflow(self) -> Workflow:
        """That of the active job; else the one in force; else, if its file is faulty, the built-in one."""
        try:
            return self.workflow_of(self.active.job) if self.active else self.workflows.default
        except DamagedFile:  # which stops whoever needs the stack itself
            return self.workflows.default

    def workflow_of(self, job: str) -> Workflow:
        """The workflow that a job started with. For a new job it is the one in force, which may raise."""
        return self._started_with(job) or self.workflows.for_new_job()

    def graph_of(self, frame: Frame) -> Graph:
        """A frame that was pushed by hand may be of another workflow than its job."""
        return self._followed_by(frame.job).graphs.get(frame.graph) or self.stack.workflow[frame.graph]

    def _followed_by(self, job: str) -> Workflow:
        return self._started_with(job) or self.workflows.built_in

    def _started_with(self, job: str) -> Workflow | None:
        if pinned := self.workflows.pinned(job):
            return pinned
        if row := self.jobs.get(job):
            written_by_hand = row.kind not in built_in() and row.kind in self.workflows.default
            return self.workflows.default if written_by_hand else self.workflows.built_in
        if self.slot.lists(job):
            return self.workflows.built_in
        return self.stack.workflow if self.has_frame(job) else None

    @cached_property
    def stack(self) -> Stack:
        return Stack(self.tx, self.bus, self.workflows.for_stack)

    @cached_property
    def frames(self) -> list[Frame]:
        return Owners(self.stack.workflow, self.jobs, self.envelopes, self.states).frames(self.stack)

    @property
    def active(self) -> Frame | None:
        return self.frames[-1] if self.frames else None

    @property
    def frames_if_read(self) -> list[Frame]:
        """None if no rule has needed the stack, which may be damaged."""
        return self.frames if "frames" in vars(self) else []

    @property
    def run(self) -> Frame | None:
        """The frame of the graph that holds the QA slot. It and all above it are one QA run."""
        return next((frame for frame in self.frames if self.graph_of(frame).is_qa), None)

    @property
    def resume(self) -> str:
        """The command that a refusal points to."""
        return self.command("resume")

    @property
    def elsewhere(self) -> str:
        """Its checkout, if it is not the caller's."""
        return "" if self.checkout.root == self.tx.location.checkout.root else str(self.checkout)

    def neighbours(self) -> list[HandOff]:
        """The hand-offs of the repository's other worktrees. A writer is warned of a damaged one, and goes on."""
        if self._neighbours is None:
            self._neighbours = []
            for checkout in self.tx.location.worktrees():
                try:
                    has_jobs = self.tx.exists(checkout.bus / "JOBS.md") or self.tx.is_folder(checkout.bus / "jobs")
                    if checkout.root != self.checkout.root and has_jobs:
                        self._neighbours.append(HandOff(self.tx, self.actor, checkout))
                        self._neighbours[-1].from_git = self.from_git
                except DamagedFile as error:
                    self._unreadable.append(error)
                    self.tx.warnings.append(str(error))
        return self._neighbours

    def all_neighbours(self) -> list[HandOff]:
        """For a rule that must know who holds the slot. A damaged neighbour might, so it stops a writer."""
        neighbours = self.neighbours()
        for error in self._unreadable:
            self.tx.complain(error)
        return neighbours

    def whole_queue(self) -> slot.SlotQueue:
        """The waiters of all worktrees."""
        return slot.SlotQueue([each.slot for each in (self, *self.neighbours())])

    def opened(self) -> list[HandOff]:
        """The neighbours that have been read through this one, and then itself."""
        return [*(each for other in self._neighbours or () for each in other.opened()), self]

    def is_damaged(self, path: Path) -> bool:
        return any(error.path == str(path) for error in self.tx.damage)

    def frame_of(self, graph: str) -> Frame | None:
        return next((frame for frame in self.frames if frame.graph == graph), None)

    def has_frame(self, job: str) -> bool:
        return any(frame.job == job for frame in self.frames)

    def no_room(self, graph: Graph, sender: str) -> str | None:
        """Why `graph` cannot be pushed, if it cannot."""
        graphs = [frame.graph for frame in self.frames] or [sender]
        if graph.name in graphs:
            if not self.frames:
                return f"{graph.name} cannot switch to itself. Use start {graph.name}."
            cure = "Finish it first" if graphs[-1] == graph.name else f"Finish {graphs[-1]} to get back to it"
            return f"{graph.name} is already on the stack ({' → '.join(graphs)}). {cure}."
        if graph.capped and len(graphs) >= self.workflow.max_depth:
            return f"The stack is full ({' → '.join(graphs)}). Finish {graphs[-1]} first, then switch to {graph.name}."
        return None

    def request_of(self, frame: Frame) -> Envelope | None:
        """What opened a frame. That is a result, if a verdict led to it."""
        paths = [self.bus / frame.request] if frame.request else []
        for envelope in map(self.envelopes.read, (*paths, self.file(frame.job).request_path(frame.graph))):
            if envelope and envelope.is_result and envelope.to == frame.graph:
                return envelope
            if envelope and not envelope.is_result and envelope.to in (frame.graph, ""):
                return envelope
        return None

    def file(self, job: str) -> JobFile:
        if job not in self._files:
            self._files[job] = JobFile(self.tx, job_folder(self.bus, job), lambda: self._followed_by(job))
        return self._files[job]

    def nodes(self, job: str, graph: str) -> ledger.NodeTable:
        return ledger.NodeTable(self.tx, self.bus, self.file(job).folder, graph)

    def own_state_path(self, frame: Frame) -> Path:
        """Where the caller keeps the STATE of the frame that it works in."""
        return self.states.worker_path(frame.job) if self.actor.worker else self.states.path(frame.graph)

    def parked_request(self, job: str) -> Envelope | None:
        """The job's latest request for QA."""
        return self.envelopes.read(self.qa_request_path(job))

    def qa_request_path(self, job: str) -> Path:
        return self.file(job).request_path(self._qa_name(job))

    def _qa_name(self, job: str) -> str:
        graph = self._followed_by(job).qa_graph
        return graph.name if graph else QA_SLOT

    def first_frame(self, graph: str, job: str) -> Frame:
        """A frame with no sender, whose request is the one that is kept under its job."""
        return Frame(graph, job, request=self.relative(self.file(job).request_path(graph)))

    def job_ids(self) -> list[str]:
        ids = [*(job.id for job in self.jobs.all()), self.slot.holder, *self.slot.waiting]
        return [job for job in dict.fromkeys([*ids, *(frame.job for frame in self.frames)]) if job]

    def spelling(self, job: str) -> str:
        """A caller's job id as this bus spells it. Case is ignored, as it is by some file systems."""
        if not undecorated(check_name(job, "job id")):
            raise BadInput(f"In the bus's files, '{job}' means no job. Choose another id.")
        return next((known for known in self.job_ids() if known.lower() == job.lower()), job)

    def known(self, job: str) -> str:
        job = self.spelling(job)
        if job not in self.job_ids():
            raise BadInput(f"There is no job {job}. {did_you_mean(job, self.job_ids())}")
        return job

    def command(self, *words: str) -> str:
        """A command line that acts on this checkout."""
        return (self.actor.at(self.elsewhere) if self.elsewhere else self.actor).command(*words)

    def row(self, job: str, kind: str) -> Job:
        """The job's row, added if it has none. Its status is brought up to date by `save`."""
        self._touched[job] = None
        return self.jobs.get(job) or self.jobs.put(
            job, kind=self._followed_by(job).graph_of_job(job) or kind, lane=FOREGROUND, status=RUNNING
        )

    def reopen(self, job: str) -> None:
        """Make a finished row unfinished for as long as the job has something pending."""
        self._touched[job] = None
        if (row := self.jobs.get(job)) and row.finished:
            file = self.file(job)
            file.marked = "yes" if file.outcome != row.status else file.marked
            file.outcome = row.status
            self.jobs.put(job, status=RUNNING)

    def push(self, frame: Frame, facts: Mapping[str, str], *, was_working: bool = False) -> None:
        row, file = self.row(frame.job, frame.graph), self.file(frame.job)
        self.reopen(frame.job)
        graph = self.graph_of(frame)
        if not graph.is_qa:
            file.outcome = ""
            self.jobs.put(frame.job, lane=FOREGROUND)
            frame = frame.replace(token="" if self.run else new_frame_token())
        if graph.delivers and row.pr and not (self.frames or file.sha or file.taken_up_at) and self.checkout.path:
            file.taken_up_at = repository.commit_of(str(self.checkout.path))
        self.tx.make_folder(file.folder)
        fresh = graph.fresh_state and not was_working
        self.states.bring_in(
            frame.graph, frame.job, facts, fresh=fresh, was_working=was_working, was_worker=row.kind == frame.graph
        )
        self.frames.append(frame.replace(session=self.actor.session))
        self._moved = True

    def renew_frame(self, request: Envelope) -> None:
        """Give the active frame another request, and so a new turn."""
        frame = self.frames[-1]
        token = frame.token and new_frame_token()
        self.frames[-1], self._moved = frame.replace(request=self.relative(request.path), token=token), True

    def drop(self, frames: list[Frame], *, paused: bool = False) -> None:
        """Take frames off the stack. Unless they are only paused, their runs are over."""
        for frame in reversed(frames):
            self.frames.remove(frame)
            self.row(frame.job, frame.graph)
            self.states.sign(frame.graph, frame.job)
            self._unstacked.add(frame.job)
            if paused or not (self.graph_of(frame).is_qa or self.graph_of(frame).inside):
                file = self.file(frame.job)
                file.frame, file.frame_request = frame.graph, frame.request
            if not paused:
                self.nodes(frame.job, frame.graph).close_run()
            self._moved = True

    def relative(self, path: Path) -> str:
        return path.relative_to(self.bus).as_posix()

    def publish(self, envelope: Envelope) -> None:
        """Make `envelope` the latest, and log the hop."""
        frames = self.frames
        if by_hand := self.envelopes.by_hand:
            kept = self.envelopes.records.path(self.envelopes.records.new_id())
            self.envelopes.copy(by_hand, kept)
            if written := self.verdict_by_hand():  # which still counts once ENVELOPE.md has been replaced
                file = self.file(self.spelling(written.job))
                self.envelopes.copy(written, file.result_path(written.sender))
                file.add_verdict(written.replace(fields={**written.fields, "id": kept.stem}), self.judged_in(written))
            self.envelopes.by_hand = None
            latest = self.envelopes.latest_path.name
            frames[:] = [
                each.replace(request=self.relative(kept)) if each.request == latest else each for each in frames
            ]
        self.envelopes.copy(envelope, self.envelopes.latest_path)
        state = None if envelope.is_result or not envelope.get("sha") else self.states.read(envelope.sender)
        if state and state.job == envelope.job and state.get("sha"):  # or it would name the commit that work began on
            self.states.update(state.graph, state.job, {"sha": envelope.get("sha")})
        self.log_hop(envelope)
        hop = f"{envelope.sender}>{envelope.to} {envelope.type}"
        ledger.append_row(
            self.tx, self.bus, envelope.sender, "switch", hop, sha=envelope.get("sha"), result=envelope.status
        )

    def verdict_by_hand(self) -> Envelope | None:
        """ENVELOPE.md, if it is a judge's result that the bus did not write, and no later one is known."""
        written = self.envelopes.by_hand
        if not (written and written.is_result and written.job and self.spelling(written.job) in self.job_ids()):
            return None
        job, at = self.spelling(written.job), written.get("created_at")
        is_old = at and any(each.graph == written.sender and each.at > at for each in self.file(job).verdicts())
        return written if self.workflow_of(job).is_judging(written.sender) and not is_old else None

    def judged_in(self, result: Envelope) -> Work:
        """What a result that was written by hand is about. It may leave that to its request."""
        file = self.file(self.spelling(result.job))
        request = self.envelopes.read(file.request_path(result.sender))
        return Work(result.get("sha") or Work.named_in(request).sha or file.sha)

    def log_hop(self, envelope: Envelope) -> None:
        """The first four words are those of the skill pack's log, so none of them is ever left out."""
        subject = envelope.pr_url or envelope.get("branch") or "-"
        verdict = (envelope.get("verdict") or envelope.status) if envelope.is_result else ""
        way = f"{envelope.sender or '-'}→{envelope.to or 'end'}"
        self.log(f"{way} {envelope.type} {subject} {envelope.job} {verdict}")

    def log(self, line: str) -> None:
        self.tx.append(self.bus / "log.md", f"{stamp(self.tx.now)} {one_line(line)}")

    def enqueue(self, job: str) -> None:
        self.whole_queue().join(job)
        self.reopen(job)

    def dequeue(self, job: str) -> None:
        if job in self.slot.waiting:
            self._touched[job] = None
        self.slot.leave(job)

    def drop_lapsed_places(self) -> None:
        for job in sorted(set(self.slot.waiting) - set(self.slot.queue())):
            self.dequeue(job)

    def changes_jobs(self) -> bool:
        return bool(self._touched) or self.jobs.slot_changed()

    def vacate(self, reason: str) -> None:
        """Free the slot, and note in the ledger whether its holder gave it up."""
        job, graph = self.slot.holder, self._qa_name(self.slot.holder)
        if reason in DEAD:
            self.log(f"reclaim qa_active={job} reason={reason}")
            ledger.append_row(self.tx, self.bus, graph, "reclaim", f"{job} {reason}")
        else:
            ledger.append_row(self.tx, self.bus, graph, "release", job)
        self.slot.release(reason)
        self._touched[job] = None

    def save(self, may_wait: Callable[[str], bool] = lambda job: True) -> None:
        """Write back this checkout's files, with each changed job's status. One that `may_wait` is not archived."""
        self.save_job_files()
        for row in filter(None, map(self.jobs.get, self._touched)):
            if not row.finished:
                self.jobs.put(row.id, status=self._status(row))
        if self._moved:
            self.stack.move(self.frames, self.actor.session)
        elif self._touched and self.frames and self.frames != self.stack.recorded:
            self.stack.record(self.frames)  # or the rows just written could change whose they seem to be
        self.jobs.save(may_wait)

    def save_job_files(self) -> None:
        for file in self._files.values():
            file.save()

    def _status(self, row: Job) -> str:
        """What the job still has pending decides its status. A word of the user's own stays while it is in hand."""
        file = self.file(row.id)
        if self.has_frame(row.id):
            return RUNNING if row.status in RESTING else row.status
        if file.unapplied:
            return job_table.UNAPPLIED
        if row.status == PAUSED and not file.outcome:
            return PAUSED
        if file.queued and not file.queued.sender:
            return job_table.QUEUED
        if file.parked:
            return job_table.PARKED
        return self._status_by_slot(row, file.outcome)

    def _status_by_slot(self, row: Job, outcome: str) -> str:
        in_hand = not (row.status in RESTING or row.id in self._unstacked or outcome)
        if row.id == self.slot.holder:
            return row.status if in_hand else job_table.TESTING
        if row.id in self.slot.waiting:
            return row.status if in_hand and self.file(row.id).asked_at else job_table.QUEUED
        return row.status if in_hand else outcome or PAUSED


def viewing(view: Callable[[HandOff], T], *, worker: bool = False) -> Callable[[Transaction, Actor], T]:
    """A view of the hand-off, for `Context.read`. It shows damaged files itself, so they are not warned of too."""

    def look(tx: Transaction, actor: Actor) -> T:
        result = view(HandOff(tx, actor.replace(worker=worker)))
        tx.damage.clear()
        return result

    return look


def is_in_hand(handoff: HandOff, job: Job) -> bool:
    """Whether its row says that someone is working on it."""
    return not (job.finished or job.status in RESTING or job.id in handoff.slot.waiting)


def parked(handoff: HandOff, job: str) -> list[Envelope]:
    """Requests that a worker left for the main thread to send. A QA request waits in the queue instead."""
    file = handoff.file(job)
    return list(filter(None, (handoff.envelopes.read(file.request_path(graph)) for graph in sorted(file.parked))))


def unapplied(handoff: HandOff, job: str) -> list[Envelope]:
    file = handoff.file(job)
    return list(filter(None, (handoff.envelopes.read(file.result_path(graph)) for graph in sorted(file.unapplied))))


def can_swap(handoff: HandOff) -> bool:
    return len(handoff.frames) <= 1 and not handoff.run


def state_off_the_stack(handoff: HandOff, job: Job) -> State | None:
    """The STATE of a job that has no frame: its worker's, or that of the graph that it left."""
    if handoff.has_frame(job.id):
        return None
    if job.lane == WORKER:
        return handoff.states.read(job.kind, handoff.states.worker_path(job.id))
    graph = handoff.file(job.id).frame
    return handoff.states.of_job(graph, job.id) if graph in handoff.workflow_of(job.id) else None


def states_of(handoff: HandOff, job: str) -> list[State]:
    """The STATEs of the graphs that are at work on a job or were paused in it, innermost first."""
    found = [handoff.states.read(frame.graph) for frame in reversed(handoff.frames) if frame.job == job]
    if (row := handoff.jobs.get(job)) and not row.finished:
        found.append(state_off_the_stack(handoff, row))
    return list(filter(None, found))


def worker_graph(handoff: HandOff, row: Job) -> str:
    workflow = handoff.workflow_of(row.id)
    return row.kind if row.kind in workflow else workflow.default_sender
