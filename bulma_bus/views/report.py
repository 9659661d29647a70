"""Where the time went."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bulma_bus.frozen import Frozen
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.ledger.rows import LedgerRows
from bulma_bus.ledger.spans import Span, Spans
from bulma_bus.store.clock import stamp
from bulma_bus.store.logs import Log
from bulma_bus.text import count
from bulma_bus.views.status import Slot
from bulma_bus.views.tokens import NodeTimes, Tokens

UNEXITED_KEPT = 100


class NodeTime(Frozen):
    """The time that all visits to one node of a graph took."""

    graph: str
    node: str
    runs: int  # visits that exited
    total_seconds: int
    longest_seconds: int
    max_lap: int  # the most visits by one job
    repeated: bool  # whether some job came through here more than once
    never_exited: int  # visits that have no exit, and so add no time


class Unexited(Frozen):
    """A visit to a node that was entered at `since`, and has no exit."""

    graph: str
    node: str
    job: str
    since: str


class Report(Frozen):
    """Where the time and the tokens went."""

    ledgers: tuple[str, ...]  # the paths of the run logs that were read
    nodes: tuple[NodeTime, ...]  # the most time first
    never_exited: tuple[Unexited, ...]  # the newest; `nodes` counts them all
    skipped: tuple[str, ...]  # what could not be counted, and why
    qa: Slot  # of this checkout
    claims: tuple[Slot, ...]  # the slots that are taken, in every checkout covered
    tokens: Tokens | None = None  # None if the transcripts were not read
    html: Path | None = None  # the page, if one was written
    uses_qa: bool = True  # whether a workflow here has a QA graph; not in the JSON
    tasks: Mapping[str, int] = {}  # how many are in each state; with `since`, none that finished before it
    task_seconds: int = 0  # how long those tasks have been claimed, in all

    def to_json(self) -> dict[str, Any]:
        """The record as `--json` prints it."""
        return {key: value for key, value in super().to_json().items() if key != "uses_qa"}


class Ledger(NamedTuple):
    folder: str
    log: Log
    slot: Slot
    workflows: tuple[Workflow, ...]  # those of its jobs, or else the one in force


class _Tally:
    def __init__(self) -> None:
        self.runs = self.max_lap = self.never_exited = 0
        self.total = self.longest = 0.0

    def add(self, span: Span) -> None:
        self.max_lap = max(self.max_lap, span.lap)
        if span.end is None:
            self.never_exited += 1
        else:
            self.runs += 1
            self.total += span.end - span.start
            self.longest = max(self.longest, span.end - span.start)


def report_of(
    qa: Slot, ledgers: Iterable[Ledger], skipped: list[str], since: float, times: Mapping[str, NodeTimes]
) -> Report:
    """Fills `times` in passing, so that each ledger is read once."""
    tallies = defaultdict[tuple[str, str], _Tally](_Tally)
    unexited: list[Span] = []
    paths, claims = [], []
    for folder, log, slot, _ in ledgers:
        if log.size or log.pending:
            paths.append(str(log.path))
        if slot.active:
            claims.append(slot)
        events = LedgerRows(log)
        spans = Spans(events)
        for span in spans:
            if folder in times:
                times[folder].add(span)
            if span.start < since:
                continue
            tallies[span.graph, span.node].add(span)
            if span.end is None:
                unexited.append(span)
                if len(unexited) > 10 * UNEXITED_KEPT:
                    unexited = _newest(unexited)
        skipped += _skipped(log, events, spans)
    nodes = [
        NodeTime(graph, node, t.runs, round(t.total), round(t.longest), t.max_lap, t.max_lap > 1, t.never_exited)
        for (graph, node), t in sorted(tallies.items(), key=lambda item: (-item[1].total, item[0]))
    ]
    open_nodes = tuple(Unexited(span.graph, span.node, span.job, stamp(span.start)) for span in _newest(unexited))
    return Report(tuple(paths), tuple(nodes), open_nodes, tuple(skipped), qa, tuple(claims))


def _newest(spans: list[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: -span.start)[:UNEXITED_KEPT]


def _skipped(log: Log, events: LedgerRows, spans: Spans) -> list[str]:
    found = []
    if events.unreadable:
        what = f"{count(events.unreadable, 'row')} without a readable time and event"
        found.append(f"{log.path}:{events.first_unreadable}: {what}")
    if spans.unpaired:
        found.append(f"{log.path}: {count(spans.unpaired, 'exit')} with no enter")
    if spans.backwards:
        found.append(f"{log.path}: {count(spans.backwards, 'exit')} earlier than the enter")
    return found
