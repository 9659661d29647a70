"""`report`: where the time and the tokens went, gathered from the ledgers, the stories and the transcripts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bulma_bus.agents.context import Context
from bulma_bus.core import disk
from bulma_bus.core.bus_file import every_location, location_of
from bulma_bus.core.clock import check_time, stamp
from bulma_bus.core.errors import BadInput, BusError
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Origin
from bulma_bus.core.logs import Log
from bulma_bus.core.store import Store
from bulma_bus.core.text import count
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import ledger
from bulma_bus.handoff.envelopes import Envelope, Envelopes
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.handoff.ledger import LedgerRows, Span, Spans
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.overview import timeline
from bulma_bus.overview.night import Night, night_of
from bulma_bus.overview.repositories import context_at, each_bus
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
    _check_page_path(html)
    skipped: list[str] = []
    here = context.read(viewing(_ledger), who="unchecked")
    ledgers = list(each_bus(context, _ledger, skipped)) if everywhere else [here, *_of_run_tasks(context, skipped)]
    times = {each.folder: NodeTimes() for each in ledgers} if with_tokens else {}
    try:
        stories = stories_of(context, everywhere, skipped)
        found = _of_ledgers(here.slot, ledgers, skipped, start or 0, times)
        found = _with_tasks(context, found, everywhere, start).replace(commands=command_times(stories, start or 0))
        if with_tokens:
            times |= _other_worktrees(context, times)
            found = found.replace(tokens=_counted_tokens(context, times, everywhere, start, progress))
        chart = _chart(context, ledgers, start) if html else None
    except OSError as error:
        raise disk.refusal(error, "It could not be read.", here.log.path) from None
    if html and chart:
        _write_page(context, html, found, night_of(context, stories, everywhere, start), chart, everywhere, start)
    return found.replace(html=html and html.absolute(), uses_qa=any(each.qa_graph for each in here.workflows))


def _check_page_path(html: Path | None) -> None:
    if html and (html.is_dir() or not html.absolute().parent.is_dir()):
        raise BadInput(f"Cannot write the page to {html}. Give a file's name, in a folder that exists.")


def _ledger(handoff: HandOff) -> Ledger:
    workflows = tuple(map(handoff.workflow_of, handoff.job_ids())) or (handoff.workflow,)
    found = Ledger(str(handoff.checkout), handoff.tx.log(handoff.bus / ledger.FILE), slot_of(handoff), workflows)
    handoff.tx.warnings += map(str, handoff.tx.damage)
    return found


def _of_run_tasks(context: Context, skipped: list[str]) -> list[Ledger]:
    """The ledgers of the worktrees that `run --tasks` made. They outlast those worktrees, in which nobody sits."""
    home = context.location.home

    def checkouts(tx: Transaction) -> list[str]:
        tasks = TaskBoard(tx).everything()
        tx.damage.clear()  # `_with_tasks` reports it
        names = {task.job_checkout for task in tasks if task.job and task.branch_start}
        return sorted(names.intersection(tx.names(home)) - {tx.location.checkout.root.name}) if names else []

    found = []
    for name in context.store.scan(checkouts):
        try:
            there = context_at(context, location_of(home, Origin(home / name)))
            found.append(there.read(viewing(_ledger), who="unchecked"))
        except BusError as error:
            skipped.append(str(error))
    return found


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


def _with_tasks(context: Context, found: Report, everywhere: bool, since: float | None) -> Report:
    """Each repository's once, however many worktrees it has."""
    locations = every_location(context.location.home) if everywhere else [context.location]
    counts, seconds = Counter[str](), 0.0
    for location in {each.project.root: each for each in locations}.values():
        there = Context(Store(location, context.store.clock, context.store.warn), context.caller())
        try:
            states, spent = there.read(lambda tx, _: tally(TaskBoard(tx), since), who="unchecked", scan=True)
        except BusError as error:
            found = found.replace(skipped=tuple(dict.fromkeys((*found.skipped, str(error)))))
            continue
        counts, seconds = counts + states, seconds + spent
    return found.replace(tasks={state: counts[state] for state in STATES if counts[state]}, task_seconds=round(seconds))


def _other_worktrees(context: Context, known: dict[str, NodeTimes]) -> dict[str, NodeTimes]:
    """Their tokens are the project's too, so their nodes are needed even where their times are not shown."""
    others = {}
    for checkout in context.location.worktrees():
        if str(checkout) not in known:
            others[str(checkout)] = times = NodeTimes()
            for span in Spans(LedgerRows(Log.as_it_stands(checkout.bus / ledger.FILE))):
                times.add(span)
    return others


def _counted_tokens(
    context: Context, times: dict[str, NodeTimes], everywhere: bool, since: float | None, progress: Progress | None
) -> Tokens:
    if context.reach is None or (not everywhere and context.may_read_transcripts(context.location.start)):
        return tokens_of(times, everywhere, since, progress)
    own = {folder: each for folder, each in times.items() if context.may_read_transcripts(folder)}
    found = tokens_of(own, False, since, progress)
    return found.replace(skipped=(*found.skipped, "other repositories' transcripts, which an agent may not read"))


def _chart(context: Context, ledgers: list[Ledger], since: float | None) -> timeline.Chart:
    chart = timeline.Chart()
    for _, log, _, workflows in ledgers:
        for workflow in workflows:
            chart.add_workflow(workflow)
        chart.add_ledger(LedgerRows(log), _envelopes(context, log.path.parent, workflows[0]), since or 0)
    return chart


def _envelopes(context: Context, bus: Path, workflow: Workflow) -> list[Envelope]:
    return context.store.scan(lambda tx: Envelopes(tx, bus, lambda job: workflow).all())


def _write_page(
    context: Context,
    path: Path,
    found: Report,
    night: Night | None,
    chart: timeline.Chart,
    everywhere: bool,
    since: float | None,
) -> None:
    title = "Every checkout" if everywhere else Path(str(context.location.checkout)).name
    subtitle = f"Where the time went{f' since {stamp(since)}' if since else ''}, as of {stamp(context.store.clock())}."
    try:
        from bulma_bus.overview import page

        path.write_text(page.render(title, subtitle, found, night, chart), encoding="utf-8", errors="replace")
    except OSError as error:
        raise BadInput(f"Cannot write the page to {path}: {error.strerror}. Give another path.") from None
