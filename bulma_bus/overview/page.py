"""`report --html`: one self-contained page, filled in from templates/."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from bulma_bus.agents.context import Context
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import BadInput
from bulma_bus.core.text import count, duration, joined, one_line
from bulma_bus.handoff.envelopes import Envelope, Envelopes
from bulma_bus.handoff.ledger import LedgerRows
from bulma_bus.overview import report_text, timeline
from bulma_bus.overview.night import night_of
from bulma_bus.overview.stories import CommandTime, Story, Timed
from bulma_bus.overview.timeline import Chart
from bulma_bus.overview.tokens import Counts, Tokens
from bulma_bus.tasks.text import usage

if TYPE_CHECKING:
    from bulma_bus.overview.report import Ledger, NodeTime, Report


class Row(NamedTuple):
    name: str
    size: float  # of the bar under the name
    cells: Sequence[object]


def write(
    path: Path,
    context: Context,
    report: Report,
    ledgers: Sequence[Ledger],
    stories: Sequence[Story],
    everywhere: bool,
    since: float | None,
) -> None:
    chart = Chart()
    for each in ledgers:
        chart.add_ledger(LedgerRows(each.log), each.workflows, _envelopes(context, each), since or 0)
    waits = sorted((((wait.end or 0) - wait.start, wait.job) for wait in chart.waits), reverse=True)
    template = _templates().get_template("page.html")
    text = template.render(
        title="Every checkout" if everywhere else Path(str(context.location.checkout)).name,
        since=since,
        now=context.store.clock(),
        night=night_of(context, stories, everywhere, since),
        commands=list(map(_command_row, report.commands)),
        figures=_figures(report, chart, sum(seconds for seconds, _ in waits)),
        drawing=timeline.draw(chart),
        nodes=list(map(_node_row, report.nodes)),
        has_qa=chart.has_qa,
        waits=[Row(job, seconds, [duration(seconds)]) for seconds, job in waits],
        tasks=[Row(state, number, [number]) for state, number in report.tasks.items()],
        tokens=report.tokens and _token_tables(report.tokens),
        skipped=(*report.skipped, *(report.tokens.skipped if report.tokens else ())),
    )
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise BadInput(f"Cannot write the page to {path}: {error.strerror}. Give another path.") from None


def _envelopes(context: Context, ledger: Ledger) -> list[Envelope]:
    return context.store.scan(lambda tx: Envelopes(tx, ledger.log.path.parent, lambda job: ledger.workflows[0]).all())


def _templates() -> Environment:
    """Escaping is on, so stored text stays text."""
    found = Environment(
        loader=PackageLoader("bulma_bus.overview"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.globals.update(AXIS=timeline.AXIS, ROW=timeline.ROW, ZOOMS=timeline.ZOOMS, IDLE_SECONDS=timeline.IDLE_SECONDS)
    found.filters.update(
        line=lambda text, limit=200: one_line(text, limit),
        number="{:,}".format,
        percent="{:.5f}%".format,
        duration=duration,
        stamp=stamp,
        local=lambda moment, form="%H:%M:%S": time.strftime(form, time.localtime(moment)),
        counted=count,
        total=_total,
        dollars=lambda cost: usage(cost=cost),
    )
    return found


def _total(steps: Iterable[Timed], key: str) -> float:
    return sum(getattr(each.step, key) or 0 for each in steps if each.is_command)


def _figures(report: Report, chart: Chart, waited: float) -> dict[str, object]:
    figures = {
        "in nodes": duration(sum(node.total_seconds for node in report.nodes)),
        "hand-offs": f"{chart.hand_offs:,}",
        **({"waiting for QA": duration(waited)} if chart.has_qa else {}),
        "most laps of one node": max((node.max_lap for node in report.nodes), default=0),
    }
    if not report.nodes:
        del figures["in nodes"], figures["most laps of one node"]
    if (tokens := report.tokens) and tokens.prompt:
        figures[f"prompt tokens in all transcripts, {tokens.cached / tokens.prompt:.0%} cached"] = f"{tokens.prompt:,}"
    return figures


def _command_row(each: CommandTime) -> Row:
    times = map(duration, (each.total_seconds, each.longest_seconds))
    return Row(joined(" as ", each.step, each.graph), each.total_seconds, [each.runs, *times, each.failed or ""])


def _node_row(node: NodeTime) -> Row:
    times = map(duration, (node.total_seconds, node.longest_seconds))
    return Row(
        f"{node.graph}/{node.node}", node.total_seconds, [node.runs, *times, node.max_lap, node.never_exited or ""]
    )


def _token_tables(tokens: Tokens) -> dict[str, list[Row]]:
    def rows(group: Mapping[str, Counts]) -> list[Row]:
        return [Row(name, each.prompt, report_text.amounts(each)) for name, each in group.items()]

    return {"host": rows(tokens.by_host), "workspace": rows(tokens.by_class), "node": rows(tokens.by_node)}
