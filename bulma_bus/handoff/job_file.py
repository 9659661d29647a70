"""jobs/<id>/: a job's requests and results, and job.md, which holds what JOBS.md has no column for."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from bulma_bus.core.document import Document, Key
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.table import Table
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff.envelopes import Envelope, Work
from bulma_bus.handoff.stack import Frame, is_bus_path
from bulma_bus.handoff.workflow import Workflow

_RESULT_COLUMNS = ("at", "graph", "status", "envelope")
_ENDING_COLUMNS = ("sha", "token", "caller", "request", "uncommitted", "other_pr")
_QUEUED_KEYS = ("queued", "queued_sender", "queued_request", "queued_for_verdict")


class Verdict(Frozen):
    """One of a job's results."""

    at: str  # when, in UTC
    graph: str  # the one that gave it
    status: str  # what it said
    envelope: str  # the result's id


class Ending(Frozen):
    """A verdict, with what the rules need to know of the frame that gave it."""

    graph: str
    status: str
    envelope: str  # the result's id
    sha: str  # the commit that it was given for
    token: str  # the frame's
    caller: str  # the token of the frame that had called it
    request: str  # a path under the bus
    uncommitted: str  # a checksum of the changes on top of that commit
    other_pr: str  # the PR that it was about, if that was not the job's own


class JobFile:
    branch = Key()  # stands in for a PR
    feature = Key()
    sha = Key()
    worker = Key()  # set if it was admitted as a worker
    outcome = Key()  # the row's status once nothing else is pending
    frame = Key()  # the graph that it was in when it left the stack
    frame_request = Key()
    capped = Key()  # the graph whose lap cap it waits on
    capped_in = Key()  # the graph that met that cap, if one was at work
    capped_at = Key()
    cap_token = Key()  # tells that time from an earlier one
    extra_lap = Key()  # the graphs that an answer lets it enter once more
    refused = Key()  # what a person's --allow is for: the graph at whose cap it was last refused, or `done`
    refused_work = Key()  # for `done`, the work that was refused
    refused_why = Key()
    refused_at = Key()  # while that refusal is in the inbox
    waived = Key()  # the work that a person has let end as done against its verdicts
    marked = Key()  # set if `outcome` is only what a hand edit said
    own_status = Key()  # the word that `job set` last gave it
    taken_up_at = Key()  # what was checked out when a job about a PR from elsewhere got a frame here
    agent = Key()  # whose job it is
    task = Key()  # the one that it is done for
    unattended = Key()  # set if `run` started it, so that nobody sees its work before that counts
    task_since = Key()  # when it was started for that task
    aborted = Key()  # the reason, if it ended so
    reopened = Key()  # set if it is paused only because the stack was busy when it was answered
    set_aside = Key()  # the frames that `run` took off the stack, each as `graph,sender,request`
    # The rest are what JOBS.md cannot say of its claim on the QA slot, or of its place in that queue.
    claim = Key()  # the token
    claim_session = Key()
    claim_kind = Key()  # `frame` or `frameless` while it holds the slot
    claim_for = Key()  # the graph of a team's own that holds the slot or waits for it
    claim_end = Key()  # how its last claim ended
    asked_at = Key()  # set while it waits for the slot without a frame
    ticket = Key()  # its place among the waiters of all worktrees
    turn_at = Key()  # since when it could have taken the free slot
    claim_near = Key()  # what the clock showed, to within a day, when the claim was last stamped
    doubted_at = Key()  # when its claim's or place's stamp was found too far from the clock

    def __init__(self, tx: Transaction, folder: Path, workflow: Callable[[], Workflow]) -> None:
        self.tx = tx
        self._workflow = workflow
        self.folder = folder
        path = self.folder / "job.md"
        self._data, self.document, self._results = tx.read_or_set_aside(path, _parse) or _blank(path)
        self.parked = self._graphs("parked")  # requests that a worker left for the main thread to send
        self.unapplied = self._graphs("unapplied")  # results that no frame of this job has received

    @property
    def worker_result(self) -> Path:
        return self.folder / "RESULT.md"

    def request_path(self, graph: str) -> Path:
        return self.folder / f"{graph}-request.md"

    def result_path(self, graph: str) -> Path:
        return self.folder / f"{graph}-result.md"

    def verdicts(self) -> list[Verdict]:
        return [
            Verdict(*(row[key] for key in _RESULT_COLUMNS))
            for row in self._results.rows
            if row["graph"] in self._workflow()
        ]

    def endings(self) -> list[Ending]:
        return [Ending(*(row[key] for key in (*_RESULT_COLUMNS[1:], *_ENDING_COLUMNS))) for row in self._results.rows]

    def add_verdict(self, result: Envelope, judged: Work, **cells: str) -> None:
        """`cells` are further fields of its `Ending`."""
        given = (result.get("created_at"), result.sender, result.status, result.id)
        cells |= {"sha": judged.sha, "uncommitted": judged.uncommitted or ""}
        self._results.widen([column for column in _ENDING_COLUMNS if cells.get(column)])
        self._results.add(dict(zip(_RESULT_COLUMNS, given, strict=True)) | {k: v for k, v in cells.items() if v})
        if result.to:
            self.begun_on = []
            if self._workflow().is_judging(result.sender):  # the user has not seen this one
                self.waived = ""

    @property
    def begun_on(self) -> list[str] | None:
        """The results that its graph has begun to work on. None if this file has never kept track of that."""
        return list(self.document.names("begun_on")) if "begun_on" in self.document else None

    @begun_on.setter
    def begun_on(self, results: list[str]) -> None:
        self.document.set("begun_on", ",".join(results))

    @property
    def laps(self) -> dict[str, int]:
        """How often it has entered each graph."""
        pairs = re.findall(r"([\w.-]+)\s*=\s*(\d{1,9})", self.document.get("laps"))
        return {graph: int(count) for graph, count in pairs}

    @laps.setter
    def laps(self, laps: Mapping[str, int]) -> None:
        self.document.set("laps", ",".join(f"{graph}={count}" for graph, count in laps.items()))

    @property
    def queued(self) -> Frame | None:
        """The frame that it gets once that graph's resource is to be had."""
        graph, sender, request, for_verdict = map(self.document.name, _QUEUED_KEYS)
        if not graph or graph not in self._workflow():
            return None
        request = request if is_bus_path(request) else ""
        return Frame(graph, self.folder.name, sender, request, for_verdict=bool(for_verdict))

    @queued.setter
    def queued(self, frame: Frame | None) -> None:
        values = ["", "", "", ""]
        if frame:
            values = [frame.graph, frame.sender, frame.request, "yes" if frame.for_verdict else ""]
        for key, value in zip(_QUEUED_KEYS, values, strict=True):
            if value or key in self.document:
                self.document.set(key, value)

    def save(self) -> None:
        for key, graphs in (("parked", self.parked), ("unapplied", self.unapplied)):
            if graphs != self._graphs(key):
                self.document.set(key, ",".join(sorted(graphs)))
        data = _render(self.document, self._results)
        if data != self._data and data != self._as_found():
            self.tx.write(self.document.path, data)

    def _as_found(self) -> bytes:
        """What `save` would write if nothing had changed. A file that differs only in its form is left alone."""
        path = self.document.path
        _, document, results = _blank(path) if self._data is None else _parse(path, self._data)
        return _render(document, results)

    def _graphs(self, key: str) -> set[str]:
        return {name for name in self.document.names(key) if name in self._workflow()}


def _blank(path: Path) -> tuple[bytes | None, Document, Table]:
    return None, Document(path), Table(path, "", _RESULT_COLUMNS)


def _parse(path: Path, data: bytes) -> tuple[bytes | None, Document, Table]:
    document = Document.parse(path, data)
    return data, document, Table(path, document.body, _RESULT_COLUMNS, first=document.body_line)


def _render(document: Document, results: Table) -> bytes:
    if results.rows:
        document.body = results.render()
    return document.to_bytes()
