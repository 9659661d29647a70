"""`report`: where the time and the tokens went, gathered from the ledgers, the stories and the transcripts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bulma_bus.agents.context import Context
from bulma_bus.core import disk
from bulma_bus.core.bus_file import location_of
from bulma_bus.core.clock import check_time, stamp
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Location, Origin
from bulma_bus.core.logs import Log
from bulma_bus.core.text import count
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import ledger
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.handoff.ledger import LedgerRows, Span, Spans
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.overview.repositories import Repository, each_bus, each_repository
from bulma_bus.overview.status import Slot, slot_of
from bulma_bus.overview.stories import CommandTime, command_times, stories_of
from bulma_bus.overview.tokens import NodeTimes, Progress, Tokens, tokens_of
from bulma_bus.tasks.files import STATES, TaskBoard
from bulma_bus.tasks.records import tally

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
    commands: tuple[CommandTime, ...] = ()  # the launches and checks, the most time first; nodes lie inside launches

    def to_json(self) -> dict[str, Any]:
        """The record as `--json` prints it."""
        return {key: value for key, value in super().to_json().items() if key != "uses_qa"}


class Ledger(NamedTuple):
    folder: str
    log: Log
    slot: Slot
    workflows: tuple[Workflow, ...]  # those of its jobs, or else the one in force


def report(
    context: Context,
    everywhere: bool,
    since: str | None,
    with_tokens: bool,
    html: Path | None,
    progress: Progress | None,
) -> Report:
    start = check_time(since, context.store.clock()) if since else None
    if html and (html.is_dir() or not html.absolute().parent.is_dir()):
        raise BadInput(f"Cannot write the page to {html}. Give a file's name, in a folder that exists.")
    skipped: list[str] = []
    here = context.read(viewing(_ledger), who="unchecked")
    if everywhere:
        ledgers = list(each_bus(context, _ledger, skipped))
    else:
        ledgers = [here, *each_bus(context, _ledger, skipped, context.store.scan(_buses_of_run_tasks))]
    times = {each.folder: NodeTimes() for each in ledgers} if with_tokens else {}
    try:
        stories = [one for some in each_repository(context, everywhere, stories_of, skipped) for one in some]
        tasks = list(each_repository(context, everywhere, lambda each: _tally_tasks(each, start), skipped))
        counts = sum((states for states, _ in tasks), Counter[str]())
        found = _of_ledgers(here.slot, ledgers, skipped, start or 0, times).replace(
            tasks={state: counts[state] for state in STATES if counts[state]},
            task_seconds=round(sum(seconds for _, seconds in tasks)),
            commands=command_times(stories, start or 0),
            tokens=tokens_of(context, times, everywhere, start, progress) if with_tokens else None,
            html=html and html.absolute(),
            uses_qa=any(each.qa_graph for each in here.workflows),
        )
        if html:
            from bulma_bus.overview import page

            page.write(html, context, found, ledgers, stories, everywhere, start)
    except OSError as error:
        raise disk.refusal(error, "It could not be read.", here.log.path) from None
    return found


def _ledger(handoff: HandOff) -> Ledger:
    workflows = tuple(map(handoff.workflow_of, handoff.job_ids())) or (handoff.workflow,)
    found = Ledger(str(handoff.checkout), handoff.tx.log(handoff.bus / ledger.FILE), slot_of(handoff), workflows)
    handoff.tx.warnings += map(str, handoff.tx.damage)
    return found


def _buses_of_run_tasks(tx: Transaction) -> list[Location]:
    """Those of the worktrees that `run --tasks` made. They outlast those worktrees, in which nobody sits."""
    home, tasks = tx.location.home, TaskBoard(tx).everything()
    tx.damage.clear()  # `_tally_tasks` reports it
    names = {task.job_checkout for task in tasks if task.job and task.branch_start} - {tx.location.checkout.root.name}
    return [location_of(home, Origin(home / name)) for name in tx.names(home) if name in names] if names else []


def _tally_tasks(repository: Repository, since: float | None) -> tuple[Counter[str], float]:
    return repository.context.read(lambda tx, _: tally(TaskBoard(tx), since), who="unchecked", scan=True)


def _of_ledgers(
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
    return Report(tuple(paths), tuple(nodes), open_nodes, tuple(dict.fromkeys(skipped)), qa, tuple(claims))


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
