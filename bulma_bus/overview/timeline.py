"""The timeline of `report --html`: what the ledgers have to draw, and where each mark goes."""

from __future__ import annotations

import time
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from bulma_bus.core.clock import parse_time
from bulma_bus.core.text import one_line
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.graph import QA_SLOT
from bulma_bus.handoff.ledger import LedgerRow, Spans
from bulma_bus.handoff.workflow import Workflow

KEPT = 20_000  # of each kind, the newest; a browser slows down beyond that
SLOT, QUEUE, OTHER = "QA slot", "QA queue", "other"  # the lanes that are no graph's
IDLE_SECONDS = 1800
ZOOMS, COLOURS = (1, 6, 36, 216), 5  # as in style.css, where the colour after the graphs' is grey
ROW, PAD, AXIS, WIDTH = 20, 6, 22, 1000  # in pixels
MAX_ROWS, MAX_LANES = 4, 12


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
    """The bars and arrows that the ledgers hold."""

    def __init__(self) -> None:
        self.bars: deque[Bar] = deque(maxlen=KEPT)
        self.arrows: deque[Arrow] = deque(maxlen=KEPT)
        self.waits: list[Bar] = []
        self.marks = self.hand_offs = 0
        self.graphs: list[str] = []  # those that a workflow declares, in the order of their lanes
        self.has_qa = False

    def add_ledger(
        self, events: Iterable[LedgerRow], workflows: Sequence[Workflow], trail: Sequence[Envelope], since: float
    ) -> None:
        for workflow in workflows:
            self.has_qa |= workflow.qa_graph is not None
            self.graphs += [name for name in workflow.graphs if name not in self.graphs]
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


# Where the marks go. An x or a width is a percentage, and a y is in pixels.


class Box(NamedTuple):
    bar: Bar
    x: float
    y: int
    width: float
    name: str
    fits: list[int]  # the levels of zoom at which there is room for the name


class Lane(NamedTuple):
    name: str
    colour: str
    top: int
    middle: int
    boxes: list[Box]


class Band(NamedTuple):
    x: float
    width: float
    seconds: float


class Drawing(NamedTuple):
    height: int
    lanes: list[Lane]
    hops: list[tuple[Arrow, float, int, int]]  # each with its x, and the y of its two ends
    idle: list[Band]
    ticks: list[list[tuple[float, str]]]  # for each level of zoom, each x with its label
    left_out: int


def draw(chart: Chart) -> Drawing | None:
    """None if there is nothing to draw."""
    bars, arrows = sorted(chart.bars, key=lambda bar: (bar.start, -(bar.end or 0))), chart.arrows
    if not (bars or arrows):
        return None
    scale = Scale([*((bar.start, bar.end or bar.start) for bar in bars), *((each.at, each.at) for each in arrows)])
    names, lanes, top = _lane_names(bars, arrows, chart.graphs), dict[str, Lane](), AXIS
    for name in names:
        own = [bar for bar in bars if bar.lane == name or (name == OTHER and bar.lane not in names)]
        rows = list(_rows(own))
        boxes = [_box(bar, scale, top + PAD + row * ROW) for bar, row in zip(own, rows, strict=True)]
        lanes[name] = Lane(name, _colour(name, chart.graphs), top, top + PAD + ROW // 2 - 1, boxes)
        top += 2 * PAD + ROW * (max(rows, default=0) + 1)

    def middle(name: str) -> int:
        return (lanes.get(name) or lanes[OTHER]).middle

    return Drawing(
        height=top,
        lanes=list(lanes.values()),
        hops=[(each, scale(each.at), middle(each.sender), middle(each.to)) for each in arrows],
        idle=scale.idle(),
        ticks=[list(_ticks(scale, zoom)) for zoom in ZOOMS],
        left_out=chart.marks - len(bars) - len(arrows),
    )


class Scale:
    """From a time to a percentage, with the long idle stretches shortened."""

    def __init__(self, intervals: Iterable[tuple[float, float]]) -> None:
        busy: list[list[float]] = []
        for start, end in sorted(intervals):
            if busy and start - busy[-1][1] <= IDLE_SECONDS:
                busy[-1][1] = max(busy[-1][1], end)
            else:
                busy.append([start, end])
        seconds = sum(end - start for start, end in busy) or 60
        self._gap = seconds * min(0.02, 0.15 / len(busy))
        self._busy, self._starts, self._offsets = busy, [start for start, _ in busy], [0.0]
        for start, end in busy:
            self._offsets.append(self._offsets[-1] + end - start + self._gap)
        self._total = max(1.0, self._offsets.pop() - self._gap)

    def __call__(self, moment: float) -> float:
        at = max(0, bisect_right(self._starts, moment) - 1)
        return 100 * (self._offsets[at] + moment - self._starts[at]) / self._total

    def time_at(self, percent: float) -> float:
        offset = percent * self._total / 100
        at = max(0, bisect_right(self._offsets, offset) - 1)
        return max(self._starts[at], min(self._starts[at] + offset - self._offsets[at], self._busy[at][1]))

    def gaps(self) -> Iterator[tuple[float, float]]:
        return ((end, start) for (_, end), (start, _) in zip(self._busy, self._busy[1:], strict=False))

    def idle(self) -> list[Band]:
        return [Band(self(start), self(end) - self(start), end - start) for start, end in self.gaps()]


def _lane_names(bars: Sequence[Bar], arrows: Iterable[Arrow], graphs: Sequence[str]) -> list[str]:
    used = Counter([*(bar.lane for bar in bars), *(lane for each in arrows for lane in (each.sender, each.to))])
    own = [lane for lane, _ in used.most_common() if lane not in (*graphs, SLOT, QUEUE, OTHER)]
    rest = [OTHER] if len(own) > MAX_LANES or OTHER in used else []
    declared = [lane for lane in graphs if lane != OTHER]
    return [*filter(used.get, declared), *own[:MAX_LANES], *rest, *filter(used.get, (SLOT, QUEUE))]


def _colour(lane: str, graphs: Sequence[str]) -> str:
    if lane == QUEUE:
        return "wait"
    return f"c{graphs.index(lane) % COLOURS}" if lane in graphs else f"c{COLOURS}"


def _rows(bars: Iterable[Bar]) -> Iterator[int]:
    """Bars that overlap go below each other."""
    ends = [0.0] * MAX_ROWS
    for bar in bars:
        row = next((at for at, end in enumerate(ends) if end <= bar.start), MAX_ROWS - 1)
        ends[row] = max(ends[row], bar.end or bar.start)
        yield row


def _box(bar: Bar, scale: Scale, y: int) -> Box:
    x = scale(bar.start)
    width = max(scale(bar.end or bar.start) - x, 0.0002)
    label = f"{bar.label} ×{bar.lap}" if bar.lap > 1 else bar.label
    name = one_line(bar.job if bar.lane in (SLOT, QUEUE) else label, 30)
    fits = [level for level, zoom in enumerate(ZOOMS) if width * zoom * WIDTH / 100 > 6.5 * len(name) + 10]
    return Box(bar, x, y, width, name, fits)


def _ticks(scale: Scale, zoom: int) -> Iterator[tuple[float, str]]:
    form = "%b %d %H:%M:%S" if scale.time_at(100) - scale.time_at(0) < 600 * zoom else "%b %d %H:%M"
    for step in range(7 * zoom):
        x = 100 * step / 7 / zoom
        if abs(scale(scale.time_at(x)) - x) <= 1e-6:  # or else it is inside an idle band
            yield x, time.strftime(form, time.gmtime(scale.time_at(x)))
