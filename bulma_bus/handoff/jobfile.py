"""jobs/<id>/: a job's requests and results, and job.md, which holds what JOBS.md has no column for."""

from __future__ import annotations

from pathlib import Path

from bulma_bus.frozen import Frozen
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.store.formats.document import Document, Key
from bulma_bus.store.formats.table import Table
from bulma_bus.store.names import check_name
from bulma_bus.store.transaction import Transaction

_RESULT_COLUMNS = ("at", "graph", "status", "envelope")


class Verdict(Frozen):
    """One of a job's results."""

    at: str  # when, in UTC
    graph: str  # the one that gave it
    status: str  # what it said
    envelope: str  # the result's id


class JobFile:
    branch = Key()  # stands in for a PR
    feature = Key()
    sha = Key()
    worker = Key()  # set if it was admitted as a worker
    outcome = Key()  # the row's status once nothing else is pending
    frame = Key()  # the graph that it was in when it left the stack
    frame_request = Key()

    def __init__(self, tx: Transaction, bus: Path, job: str, workflow: Workflow) -> None:
        self.tx = tx
        self._workflow = workflow
        self.folder = bus / "jobs" / check_name(job, "job id")
        path = self.folder / "job.md"
        self.document, self._results = tx.read_or_set_aside(path, _parse) or (
            Document(path),
            Table(path, "", _RESULT_COLUMNS),
        )
        self.parked = self._graphs("parked")  # requests that a worker left for the main thread to send
        self.unapplied = self._graphs("unapplied")  # results that no frame of this job has received
        self._as_found = self._render()

    def request_path(self, graph: str) -> Path:
        return self.folder / f"{graph}-request.md"

    def result_path(self, graph: str) -> Path:
        return self.folder / f"{graph}-result.md"

    def verdicts(self) -> list[Verdict]:
        return [
            Verdict(*(row[key] for key in _RESULT_COLUMNS))
            for row in self._results.rows
            if row["graph"] in self._workflow
        ]

    def add_verdict(self, result: Envelope) -> None:
        cells = (result.get("created_at"), result.sender, result.status, result.id)
        self._results.add(dict(zip(_RESULT_COLUMNS, cells, strict=True)))

    def save(self) -> None:
        if (data := self._render()) != self._as_found:
            self.tx.write(self.document.path, data)

    def _graphs(self, key: str) -> set[str]:
        return set(self.document.names(key)) & self._workflow.graphs.keys()

    def _render(self) -> bytes:
        for key, graphs in (("parked", self.parked), ("unapplied", self.unapplied)):
            if graphs != self._graphs(key):
                self.document.set(key, ",".join(sorted(graphs)))
        if self._results.rows:
            self.document.body = self._results.render()
        return self.document.to_bytes()


def _parse(path: Path, data: bytes) -> tuple[Document, Table]:
    document = Document.parse(path, data)
    return document, Table(path, document.body, _RESULT_COLUMNS, first=document.body_line)
