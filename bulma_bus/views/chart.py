"""What the report's timeline draws: bars in lanes, and the hand-offs between them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.workflow import QA_SLOT, Workflow
from bulma_bus.ledger.rows import LedgerRow
from bulma_bus.ledger.spans import Spans
from bulma_bus.store.clock import parse_time

KEPT = 20_000  # of each kind, the newest; a browser slows down beyond that
SLOT, QUEUE = "QA slot", "QA queue"


class Bar(NamedTuple):
    lane: str
    label: str
    job: str
    start: float
    end: float | None  # None if it never ended
    lap: int = 0


class Arrow(NamedTuple):
    at: float
    sender: str
    to: str
    label: str


class Chart:
    def __init__(self) -> None:
        self.bars: deque[Bar] = deque(maxlen=KEPT)
        self.arrows: deque[Arrow] = deque(maxlen=KEPT)
        self.waits: list[Bar] = []
        self.marks = self.hand_offs = 0
        self.graphs: list[str] = []  # those that a workflow declares, in the order of their lanes
        self.has_qa = False

    def add_workflow(self, workflow: Workflow) -> None:
        self.has_qa |= workflow.qa_graph is not None
        self.graphs += [name for name in workflow.graphs if name not in self.graphs]

    def add_ledger(self, events: Iterable[LedgerRow], trail: Sequence[Envelope], since: float) -> None:
        for span in Spans(self._passing(events, _qa_requests(trail), since)):
            if span.start >= since:
                self._add(Bar(span.graph, span.node, span.job, span.start, span.end, span.lap))

    def _passing(
        self, events: Iterable[LedgerRow], asked: dict[str, deque[float]], since: float
    ) -> Iterator[LedgerRow]:
        claim: Bar | None = None
        for event in events:
            moment, _, _, kind, _, result, detail = event
            if kind == "switch" and moment >= since:
                self._add_arrow(moment, detail, result)
            elif kind in ("claim", "release", "reclaim"):
                if claim and claim.start >= since:
                    label = "taken over" if kind == "reclaim" else "held"
                    self._add(claim._replace(end=max(moment, claim.start), label=label))
                claim = None
                if kind == "claim":
                    claim = Bar(SLOT, "held", detail, moment, None)
                    self._add_wait(claim, asked.get(detail, deque()), since)
            yield event
        if claim and claim.start >= since:
            self._add(claim)

    def _add_arrow(self, moment: float, detail: str, result: str) -> None:
        route, _, label = detail.partition(" ")
        sender, _, to = route.lower().replace("→", ">").replace("->", ">").partition(">")
        if sender and to:
            self.arrows.append(Arrow(moment, sender, to, f"{label} {result}".strip()))
            self.marks, self.hand_offs = self.marks + 1, self.hand_offs + 1

    def _add_wait(self, claim: Bar, requested_at: deque[float], since: float) -> None:
        """The ledger has no row for joining the queue, but the request has its time."""
        first = claim.start
        while requested_at and requested_at[0] <= claim.start:
            first = min(first, requested_at.popleft())
        if since <= first < claim.start:
            self.waits.append(Bar(QUEUE, "waiting", claim.job, first, claim.start))
            self._add(self.waits[-1])
            self.has_qa = True

    def _add(self, bar: Bar) -> None:
        self.bars.append(bar)
        self.marks += 1


def _qa_requests(trail: Sequence[Envelope]) -> dict[str, deque[float]]:
    asked: dict[str, deque[float]] = {}
    for envelope in trail:
        if envelope.type.lower() == f"{QA_SLOT}_request" and (at := parse_time(envelope.get("created_at"))):
            asked.setdefault(envelope.job, deque()).append(at)
    return asked
