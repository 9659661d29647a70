"""Pairing each exit with its own enter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from bulma_bus.ledger.rows import LedgerRow


class Span:
    """One visit to a node. `end` is None if it never exited."""

    __slots__ = ("end", "graph", "job", "lap", "node", "start")

    def __init__(self, graph: str, node: str, job: str, lap: int, start: float) -> None:
        self.graph = graph
        self.node = node
        self.job = job
        self.lap = lap
        self.start = start
        self.end: float | None = None


class Spans:
    """The spans of one ledger, streamed. Afterwards the counters say which exits were of no use."""

    def __init__(self, rows: Iterable[LedgerRow]) -> None:
        self._rows = rows
        self.unpaired = 0
        self.backwards = 0

    def __iter__(self) -> Iterator[Span]:
        entered: dict[tuple[str, str], dict[str, Span]] = {}
        for moment, graph, node, event, lap, _, job in self._rows:
            if event == "enter":
                by_job = entered.setdefault((graph, node), {})
                if earlier := by_job.get(job):
                    if job and lap and earlier.lap == lap:
                        continue
                    yield earlier
                by_job[job] = Span(graph, node, job, lap, moment)
            elif event == "exit":
                span = _take(entered.get((graph, node), {}), job)
                if span is None:
                    self.unpaired += 1
                elif moment < span.start:
                    self.backwards += 1
                else:
                    span.end = moment
                    yield span
        for by_job in entered.values():
            yield from by_job.values()


def _take(by_job: dict[str, Span], job: str) -> Span | None:
    """Hand-written rows often name no job on one side; they pair only where that leaves no doubt."""
    if span := by_job.pop(job, None) or by_job.pop("", None):
        return span
    return by_job.popitem()[1] if not job and len(by_job) == 1 else None
