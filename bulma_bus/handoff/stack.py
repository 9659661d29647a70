"""STACK.md, and FRAMES.md beside it, which says whose each frame is. STACK.md wins when they disagree.

An agent that edits by hand knows nothing of FRAMES.md. It may pop a frame and push the same graph for another job,
which leaves STACK.md as it was. So ENVELOPE.md, JOBS.md and STATE outrank what FRAMES.md has recorded.
"""

from __future__ import annotations

import os
import re
from binascii import crc32
from collections.abc import Callable, Iterable
from pathlib import Path

from bulma_bus.core.clock import stamp
from bulma_bus.core.document import Document, Key
from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.names import is_name
from bulma_bus.core.table import Row, Table
from bulma_bus.core.text import decode, did_you_mean, encode, one_line, with_lf
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff.envelopes import Envelope, Envelopes
from bulma_bus.handoff.graph import graph_name
from bulma_bus.handoff.job_table import RESTING, WORKER, JobTable
from bulma_bus.handoff.state import States
from bulma_bus.handoff.workflow import Workflow, built_in
from bulma_bus.hosts.session import same_session

_COLUMNS = ("graph", "job", "sender", "request", "session")
_OWN_COLUMNS = ("token", "for_verdict")
_REMARK = r"(?:^|\s)(?:#|//|<!--|\(|<-|←|```|[-=]{3,}\s*$).*"


class Frame(Frozen):
    """A graph at work on a job."""

    graph: str  # its name
    job: str  # the job's id
    sender: str = ""  # empty if nobody waits for its result, which then ends the job
    request: str = ""  # a path under the bus
    session: str = ""  # the agent session that pushed it
    token: str = ""  # printed as --claim, to tell it from its graph's other frames; a QA run has the slot's
    for_verdict: bool = False  # it was called only because its verdict is required, so it returns with any


class Stack:
    moved_at = Key()
    moved_by = Key()
    agent = Key()  # the name of the agent that runs the stack
    agent_job = Key()  # the bottom frame's job at that time; the name says nothing about a later one
    seen = Key()  # a checksum of ENVELOPE.md at that hop
    finished = Key()  # the job of the last frame that finished, so that a retry is recognised
    evicted = Key()  # the session whose QA run was last cut short

    def __init__(self, tx: Transaction, bus: Path, workflows: Callable[[str], Iterable[Workflow]]) -> None:
        """`workflows` gives those that the stack may follow, best first, for the job that it was last seen with."""
        self.tx = tx
        self.path = bus / "STACK.md"
        self.graphs: list[str] = []
        self.remarks: list[str] = []
        side = bus / "FRAMES.md"
        self.document, self._table = tx.read_or_set_aside(side, _parse_side) or _parse_side(side, b"---\n---\n\n")
        self.recorded = [_frame_in(row) for row in self._table.rows]
        errors = []
        for workflow in workflows(self.recorded[-1].job if self.recorded else ""):
            try:
                self.graphs, self.remarks = _read_stack(self.path, tx.read(self.path) or b"", workflow)
            except DamagedFile as error:
                errors.append(error)
            else:
                self.workflow = workflow  # the one whose graphs STACK.md names
                return
        self.workflow = built_in()
        tx.complain(errors[0])

    def move(self, frames: list[Frame], session: str) -> None:
        self.moved_at, self.moved_by, self.seen = stamp(self.tx.now), session, self._envelope_sum()
        self.rewrite(frames)

    def adopt(self, frames: list[Frame], session: str) -> None:
        """A session that works on the stack runs it from then on, as after a crash."""
        if session and self.moved_by and not same_session(session, self.moved_by):
            self.moved_at, self.moved_by = stamp(self.tx.now), session
            self.record(frames)

    def rewrite(self, frames: list[Frame]) -> None:
        # Other readers take every line of STACK.md for a graph, so remarks move to the side file.
        self.record(frames, "".join(f"\n{line.replace('|', '¦')}\n" for line in self.remarks))
        self.tx.write(self.path, self.plain(frames))

    @staticmethod
    def plain(frames: list[Frame]) -> bytes:
        return encode("".join(f"{frame.graph}\n" for frame in frames))

    def record(self, frames: list[Frame], remarks: str = "") -> None:
        if frames != self.recorded:
            self._table.rows.clear()
            for frame in frames:
                if frame.token:
                    self._table.widen(_OWN_COLUMNS)
                self._table.add(frame.to_json() | {"for_verdict": "yes" if frame.for_verdict else ""})
        self.document.body = self._table.render() + remarks
        self.tx.save(self.document)

    def is_news(self, envelope: Envelope | None) -> bool:
        """Whether ENVELOPE.md was written by hand after the stack's last move through the bus."""
        return envelope is not None and self.seen != self._envelope_sum()

    def _envelope_sum(self) -> str:
        return f"{crc32(self.tx.read(self.path.with_name('ENVELOPE.md')) or b''):08x}"


def new_frame_token() -> str:
    return "f" + os.urandom(4).hex()


def is_frame_token(token: str) -> bool:
    """A lease's token begins with another letter."""
    return re.fullmatch("f[0-9a-f]{8}", token) is not None


def is_bus_path(text: str) -> bool:
    return all(is_name(part.removesuffix(".md")) for part in text.split("/"))


def _frame_in(row: Row) -> Frame:
    return Frame(
        row["graph"], row["job"], row["sender"], row["request"], row["session"], row["token"], bool(row["for_verdict"])
    )


def _read_stack(path: Path, data: bytes, workflow: Workflow) -> tuple[list[str], list[str]]:
    graphs, remarks = [], []
    in_comment = False
    for number, line in enumerate(with_lf(decode(path, data)).split("\n"), 1):
        if line in workflow and not in_comment:
            graphs.append(line)
            continue
        if not line.strip():
            continue
        remark = re.search(".*" if in_comment else _REMARK, line)
        in_comment = (in_comment or "<!--" in line) and "-->" not in line
        if remark:
            remarks.append(line.strip())
        name = graph_name(line[: remark.start()] if remark else line).rstrip(".,;")
        if name in workflow:
            graphs.append(name)
        elif name:
            cure = f"Write one graph per line, and begin a remark with #. {did_you_mean(name, workflow.graphs)}"
            raise DamagedFile(path, number, f"'{one_line(line, 40)}' is not a graph", cure)
    return graphs, remarks


def _parse_side(path: Path, data: bytes) -> tuple[Document, Table]:
    document = Document.parse(path, data)
    table = Table(path, document.body, _COLUMNS, first=document.body_line)
    for row in table.rows:
        if not is_name(row["job"]) or (row["request"] and not is_bus_path(row["request"])):
            raise DamagedFile(
                path, row.number, "this frame's job or request is not valid", "Correct or delete the row."
            )
    return document, table


class Owners(Frozen):
    workflow: Workflow
    jobs: JobTable
    envelopes: Envelopes
    states: States

    def frames(self, stack: Stack) -> list[Frame]:
        frames: list[Frame] = []
        news = self.envelopes.latest() if stack.graphs and stack.is_news(self.envelopes.latest()) else None
        rebuilt = False  # a frame below has gone to another job, so all above it were pushed anew
        for graph in stack.graphs:
            below = frames[-1] if frames else None
            recorded = next((each for each in stack.recorded if each.graph == graph), None)
            frame = self._checked(recorded, below, rebuilt) if recorded else self._guessed(graph, below)
            if news and self._opens(news, frame):
                frame = self._requested_by_hand(news, frame, below)
            rebuilt |= recorded is not None and not _same(frame.job, recorded.job)
            frames.append(self._respelled(frame))
        return frames

    def _checked(self, recorded: Frame, below: Frame | None, rebuilt: bool) -> Frame:
        frame = self._guessed(recorded.graph, below) if rebuilt else self._unless_replaced(recorded, below)
        return recorded if _same(frame.job, recorded.job) else frame

    def _opens(self, envelope: Envelope, frame: Frame) -> bool:
        """Whether an ENVELOPE.md that was put there by hand is the request of the frame that stands in this place."""
        if envelope.is_result or envelope.to != frame.graph:
            return False
        if not envelope.job or _same(envelope.job, frame.job):
            return True
        if self.workflow[frame.graph].is_qa:  # a request for another job may only be waiting its turn
            return not _same(frame.job, self.jobs.holder)
        return not (self.jobs.is_finished(envelope.job) and self._is_running(frame.job))

    def _requested_by_hand(self, envelope: Envelope, frame: Frame, below: Frame | None) -> Frame:
        job, path = envelope.job or frame.job, self.envelopes.latest_path
        if not envelope.job and self.workflow[frame.graph].is_qa:
            job = self._likely_job(frame.graph, below)
        if self.envelopes.is_kept(envelope):  # a parked request, copied into place
            path = self.envelopes.records.path(envelope.id)
        request = path.relative_to(self.envelopes.bus).as_posix()
        if _same(job, frame.job) and request == frame.request:
            return frame
        return Frame(frame.graph, job, self._sender(envelope, job, below), request)

    def _sender(self, request: Envelope | None, job: str, below: Frame | None) -> str:
        if request and request.get("origin") == "start":
            return ""
        if request and request.sender in self.workflow and not (below and _same(below.job, job)):
            return request.sender
        return below.graph if below else ""

    def _unless_replaced(self, recorded: Frame, below: Frame | None) -> Frame:
        """The bus puts a frame's job into its STATE. Another job there is believed if JOBS.md bears it out."""
        graph, state = self.workflow[recorded.graph], self.states.in_place(recorded.graph)
        noted = state.job if state else ""
        if _same(noted, recorded.job) or not (noted or self.workflow.shares_stack):
            return recorded
        if graph.is_qa:
            job = "" if _same(recorded.job, self.jobs.holder) else noted
        elif not self._is_unfinished(recorded.job):
            job = noted or self._listed_job(graph.name)
        else:
            job = noted if not below and self._is_running(noted) else ""
        return self._frame_for(graph.name, job, below) if job else recorded

    def _is_unfinished(self, job: str) -> bool:
        row = self.jobs.get(job)
        return row is not None and not row.finished

    def _is_running(self, job: str) -> bool:
        row = self.jobs.get(job)
        return row is not None and not (row.finished or row.status in RESTING or row.lane == WORKER)

    def _guessed(self, graph: str, below: Frame | None) -> Frame:
        return self._frame_for(graph, self._likely_job(graph, below), below)

    def _frame_for(self, graph: str, job: str, below: Frame | None) -> Frame:
        path = f"jobs/{job}/{graph}-request.md"
        parked = self.envelopes.read(self.envelopes.bus / path) if self.workflow[graph].is_qa else None
        return Frame(graph, job, self._sender(parked, job, below), path)

    def _respelled(self, frame: Frame) -> Frame:
        spellings = (*(job.id for job in self.jobs.all()), self.jobs.holder)
        return frame.replace(job=next((job for job in spellings if job.lower() == frame.job.lower()), frame.job))

    def _likely_job(self, name: str, below: Frame | None) -> str:
        graph, state, latest = self.workflow[name], self.states.read(name), self.envelopes.latest()
        noted = state.job if state else ""
        addressed = latest.job if latest and name in (latest.sender, latest.to) else ""
        if graph.is_qa:
            guesses = [self.jobs.holder, addressed, noted, below.job if below else ""]
        elif below and graph.inside:
            guesses = [below.job]
        elif below:
            guesses = [self._listed_job(name), below.job]
        else:
            guesses = [noted, self._listed_job(name), addressed]
        return next(filter(None, guesses), f"{graph.prefix}-main")

    def _listed_job(self, graph: str) -> str:
        return next(
            (job.id for job in self.jobs.all() if job.kind == graph and job.lane != WORKER and not job.finished), ""
        )


def _same(job: str, other: str) -> bool:
    return job.lower() == other.lower()
