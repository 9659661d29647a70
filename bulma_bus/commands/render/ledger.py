"""Nodes and the report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bulma_bus.commands.render import parts, tasks
from bulma_bus.commands.render.layout import joined, lines, paragraphs, repeat, some, table, titled
from bulma_bus.ledger.laps import Node
from bulma_bus.text import count, duration, quoted

if TYPE_CHECKING:
    from bulma_bus.ledger.lookback import Lookback, Trend
    from bulma_bus.views.report import NodeTime, Report
    from bulma_bus.views.tokens import Tokens

UNEXITED_SHOWN = 10
KEYWORDS_SHOWN = 15


def node(node: Node) -> str:
    done = (
        f"{'Entered' if node.open else 'Exited'} {node.graph}/{quoted(node.node, 200)}, lap {node.lap}, for {node.job}."
    )
    return repeat(node.already_done, done)


def step(node: Node) -> str:
    return repeat(node.already_done, f"Began {node.graph}/{quoted(node.node, 200)}, lap {node.lap}, for {node.job}.")


def report(report: Report) -> str:
    skipped = report.skipped + (report.tokens.skipped if report.tokens else ())
    return paragraphs(
        table(("node", "runs", "total", "longest", ""), map(_node_row, report.nodes))
        or "No nodes are timed yet. Graphs note them with step.",
        _never_exited(report),
        report.tasks and f"Tasks: {tasks.by_state(report.tasks)}; claimed for {duration(report.task_seconds)} in all.",
        lines(*map(parts.slot, report.claims)) or (report.uses_qa and parts.slot(report.qa)),
        report.tokens and _tokens(report.tokens),
        lines(*(f"Skipped: {why}" for why in some(skipped, 10, "--json"))),
        report.html and f"Wrote {report.html}.",
    )


def lookback(found: Lookback) -> str:
    def rate(misses: int, per_pr: float | None) -> str:
        return f"{misses} ({per_pr:.2f} per PR)" if per_pr is not None else str(misses)

    def trends(title: str, rows: Sequence[Trend]) -> str:
        shown = rows[:KEYWORDS_SHOWN]
        cells = [(e.name, rate(e.misses, e.rate), rate(e.earlier_misses, e.earlier_rate), e.trend) for e in shown]
        more = len(rows) - len(cells)
        return lines(table((title, "misses", "before", "trend"), cells), more and f"and {more} more in --json")

    windows = [
        (f"{e.since[:10]} to {e.until[:10]}", e.prs, e.comments, rate(e.misses, e.rate), e.own_gates)
        for e in (found.window, found.earlier)
    ]
    need = " It takes 10 PRs in each window." if found.trend == "need data" else ""
    return paragraphs(
        lines(
            table(("window", "PRs", "comments", "misses", "caught by own gates"), windows),
            f"Trend: {found.trend}.{need}",
        ),
        trends("axis", found.axes),
        trends("keyword", found.keywords),
        found.skipped and f"Skipped: {count(found.skipped, 'line')} without an object and its timestamp.",
    )


def _tokens(tokens: Tokens) -> str:
    if not tokens.responses:
        return "Tokens: no Claude Code, Codex or Grok transcript has any for this."
    groups = {"": {"all": tokens}, "host ": tokens.by_host, "workspace ": tokens.by_class, "node ": tokens.by_node}
    rows = []
    for prefix, counts in groups.items():
        for name, each in counts.items():
            amounts = (f"{amount:,}" for amount in (each.prompt, each.cached, each.uncached, each.output))
            rows.append((prefix + name, *amounts, f"{each.cached / (each.prompt or 1):.0%}"))
    return table(("tokens", "prompt", "cached", "uncached", "output", "cache share"), rows)


def _node_row(node: NodeTime) -> Sequence[object]:
    repeated = node.repeated and f"repeated: up to lap {node.max_lap}"
    flags = joined("; ", repeated, node.never_exited and f"{node.never_exited} never exited")
    name = f"{quoted(node.graph, 40)}/{quoted(node.node, 80)}"
    return name, node.runs, duration(node.total_seconds), duration(node.longest_seconds), flags


def _never_exited(report: Report) -> str:
    shown = [
        joined(" ", f"{quoted(e.graph, 40)}/{quoted(e.node)}", e.job and quoted(e.job), "since", quoted(e.since, 30))
        for e in report.never_exited[:UNEXITED_SHOWN]
    ]
    more = sum(each.never_exited for each in report.nodes) - len(shown)
    return titled("Never exited:", [*shown, shown and more and f"and {more} more"])
