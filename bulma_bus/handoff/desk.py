"""One checkout's hand-off, loaded into one transaction. The rules change a desk, and `settle.close` writes it back."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from bulma_bus.agents.actor import Actor
from bulma_bus.errors import BadInput, DamagedFile
from bulma_bus.handoff.envelopes import Envelope, Trail
from bulma_bus.handoff.job_table import FOREGROUND, Job, JobTable
from bulma_bus.handoff.jobfile import JobFile
from bulma_bus.handoff.owners import identify_frames
from bulma_bus.handoff.protocol import GRAPHS, QA, graph_of_job
from bulma_bus.handoff.stack import Frame, Stack
from bulma_bus.handoff.state import States
from bulma_bus.ledger.laps import Laps
from bulma_bus.ledger.rows import append_row
from bulma_bus.store.clock import stamp
from bulma_bus.store.location import Checkout
from bulma_bus.store.names import check_name
from bulma_bus.store.transaction import Transaction
from bulma_bus.text import did_you_mean, one_line

RUNNING = "running"


class Desk:
    def __init__(self, tx: Transaction, actor: Actor, checkout: Checkout | None = None) -> None:
        self.tx = tx
        self.actor = actor
        self.checkout = checkout or tx.location.checkout
        self.bus = self.checkout.bus
        self.trail = Trail(tx, self.bus)
        self.states = States(tx, self.checkout)
        try:
            self.board = JobTable(tx, self.bus, tx.read(self.bus / "JOBS.md"))
        except DamagedFile as error:
            tx.complain(error)
            self.board = JobTable(tx, self.bus, None)
        # Judged once, because a rule may create the missing folder or reopen the row before the claim is looked at.
        self.abandoned = self.looks_abandoned()
        self.files: dict[str, JobFile] = {}
        self.touched: dict[str, None] = {}  # jobs whose row may need a new status
        self.unstacked: set[str] = set()  # jobs that lost a frame
        self.moved = False
        self.visited: list[Desk] = []

    @cached_property
    def stack(self) -> Stack:
        return Stack(self.tx, self.bus)

    @cached_property
    def frames(self) -> list[Frame]:
        return identify_frames(self.stack, self.board, self.trail, self.states)

    @property
    def active(self) -> Frame | None:
        return self.frames[-1] if self.frames else None

    @property
    def elsewhere(self) -> str:
        """This desk's checkout, if it is not the caller's."""
        return "" if self.checkout.root == self.tx.location.checkout.root else str(self.checkout)

    def neighbours(self) -> list[Desk]:
        """The desks of the repository's other worktrees."""
        if not self.visited:
            others = (each for each in self.tx.location.worktrees() if each.root != self.checkout.root)
            self.visited = [Desk(self.tx, self.actor, each) for each in others if self.tx.exists(each.bus / "JOBS.md")]
        return self.visited

    def frame_of(self, graph: str) -> Frame | None:
        return next((frame for frame in self.frames if frame.graph == graph), None)

    def has_frame(self, job: str) -> bool:
        return any(frame.job == job for frame in self.frames)

    def request_of(self, frame: Frame) -> Envelope | None:
        for path in (
            self.bus / frame.request if frame.request else None,
            self.file(frame.job).request_path(frame.graph),
        ):
            request = self.trail.read(path) if path else None
            if request and not request.is_result and request.to in (frame.graph, ""):
                return request
        return None

    def file(self, job: str) -> JobFile:
        if job not in self.files:
            self.files[job] = JobFile(self.tx, self.bus, job)
        return self.files[job]

    def laps(self, job: str, graph: str) -> Laps:
        return Laps(self.tx, self.bus, self.file(job).folder, graph)

    def looks_abandoned(self) -> bool:
        if not (holder := self.board.holder):
            return False
        row = self.board.get(holder)
        return bool(row and row.finished) or not self.tx.is_folder(self.bus / "jobs" / holder)

    def job_ids(self) -> list[str]:
        ids = [*(job.id for job in self.board.jobs()), self.board.holder, *self.board.waiting]
        return [job for job in dict.fromkeys([*ids, *(frame.job for frame in self.frames)]) if job]

    def spelling(self, job: str) -> str:
        """A caller's job id as this bus spells it. Case is ignored, as it is by some file systems."""
        check_name(job, "job id")
        return next((known for known in self.job_ids() if known.lower() == job.lower()), job)

    def known(self, job: str) -> str:
        if (job := self.spelling(job)) not in self.job_ids():
            raise BadInput(f"There is no job {job}. {did_you_mean(job, self.job_ids())}")
        return job

    def command(self, *words: str) -> str:
        """A command line that acts on this desk."""
        return (self.actor.at(self.elsewhere) if self.elsewhere else self.actor).command(*words)

    def row(self, job: str, kind: str) -> Job:
        """The job's row, added if it has none. Its status is brought up to date when the desk is closed."""
        self.touched[job] = None
        return self.board.get(job) or self.board.put(
            job, kind=graph_of_job(job) or kind, lane=FOREGROUND, status=RUNNING
        )

    def reopen(self, job: str) -> None:
        """Make a finished row unfinished for as long as the job has something pending."""
        self.touched[job] = None
        if (row := self.board.get(job)) and row.finished:
            self.file(job).outcome = row.status
            self.board.put(job, status=RUNNING)

    def push(self, frame: Frame, facts: Mapping[str, str], *, was_working: bool = False) -> None:
        row, file = self.row(frame.job, frame.graph), self.file(frame.job)
        self.reopen(frame.job)
        if frame.graph != QA.name:
            file.outcome = ""
            self.board.put(frame.job, lane=FOREGROUND)
        self.tx.make_folder(file.folder)
        self.states.bring_in(frame.graph, frame.job, facts, was_working=was_working, was_worker=row.kind == frame.graph)
        self.frames.append(frame.replace(session=self.actor.session))
        self.moved = True

    def drop(self, frames: list[Frame], *, paused: bool = False) -> None:
        """Take frames off the stack. Unless they are only paused, their runs are over."""
        for frame in reversed(frames):
            self.frames.remove(frame)
            self.row(frame.job, frame.graph)
            self.states.sign(frame.graph, frame.job)
            self.unstacked.add(frame.job)
            if paused or not GRAPHS[frame.graph].in_slot:
                file = self.file(frame.job)
                file.frame, file.frame_request = frame.graph, frame.request
            if not paused:
                self.laps(frame.job, frame.graph).close_run()
            self.moved = True

    def relative(self, path: Path) -> str:
        return path.relative_to(self.bus).as_posix()

    def publish(self, envelope: Envelope) -> None:
        """Make `envelope` the latest, and log the hop."""
        frames = self.frames
        if by_hand := self.trail.by_hand:
            kept = self.trail.records.path(self.trail.records.new_id())
            self.trail.copy(by_hand, kept)
            self.trail.by_hand = None
            latest = self.trail.latest_path.name
            frames[:] = [
                each.replace(request=self.relative(kept)) if each.request == latest else each for each in frames
            ]
        self.trail.copy(envelope, self.trail.latest_path)
        state = None if envelope.is_result or not envelope.get("sha") else self.states.read(envelope.sender)
        if state and state.job == envelope.job and state.get("sha"):  # or it would name the commit that work began on
            self.states.update(state.graph, state.job, {"sha": envelope.get("sha")})
        self.log(f"{envelope.sender}→{envelope.to} {envelope.type} {envelope.pr_url or envelope.get('branch')}")
        hop = f"{envelope.sender}>{envelope.to} {envelope.type}"
        append_row(self.tx, self.bus, envelope.sender, "switch", hop, sha=envelope.get("sha"), result=envelope.status)

    def log(self, line: str) -> None:
        self.tx.append(self.bus / "log.md", f"{stamp(self.tx.now)} {one_line(line)}")
