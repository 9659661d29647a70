"""Nodes and the report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bulma_bus.commands.render import parts
from bulma_bus.commands.render.layout import lines, paragraphs, repeat, some, table
from bulma_bus.ledger.laps import Node
from bulma_bus.text import count, duration, one_line

if TYPE_CHECKING:
    from bulma_bus.ledger.lookback import Lookback, Trend
    from bulma_bus.views.report import NodeTime, Report
    from bulma_bus.views.tokens import Tokens

UNEXITED_SHOWN = 10
KEYWORDS_SHOWN = 15


def node(node: Node) -> str:
    done = f"{'Entered' if node.open else 'Exited'} {node.graph}/{node.node}, lap {node.lap}, for {node.job}."
    return repeat(node.already_done, done)


def report(report: Report) -> str:
    rows = [
        (
            f"{each.graph}/{each.node}",
            each.runs,
            duration(each.total_seconds),
            duration(each.longest_seconds),
            _flags(each),
        )
        for each in report.nodes
    ]
    unexited = [
        one_line(f"{e.graph}/{e.node} {e.job} since {e.since}", 200) for e in report.never_exited[:UNEXITED_SHOWN]
    ]
    more = sum(each.never_exited for each in report.nodes) - len(unexited)
    return paragraphs(
        table(("node", "runs", "total", "longest", ""), rows)
        or "No nodes are timed yet. Graphs note them with node enter and node exit.",
        lines("Never exited:", *(f"  {each}" for each in unexited), f"  and {more} more" if more else None)
        if unexited
        else None,
        lines(*map(parts.slot, report.claims or (report.qa,))),
        report.tokens and _tokens(report.tokens),
        lines(
            *(
                f"Skipped: {why}"
                for why in some([*report.skipped, *(report.tokens.skipped if report.tokens else ())], 10, "--json")
            )
        ),
        report.html and f"Wrote {report.html}.",
    )


def lookback(found: Lookback) -> str:
    def rate(misses: int, per_pr: float | None) -> str:
        return f"{misses} ({per_pr:.2f} per PR)" if per_pr is not None else str(misses)

    def trends(title: str, rows: Sequence[Trend]) -> str:
        cells = [
            (e.name, rate(e.misses, e.rate), rate(e.earlier_misses, e.earlier_rate), e.trend)
            for e in rows[:KEYWORDS_SHOWN]
        ]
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
    groups = (
        ("", {"all": tokens}),
        ("host ", tokens.by_host),
        ("workspace ", tokens.by_class),
        ("node ", tokens.by_node),
    )
    rows = [
        (
            prefix + name,
            *(f"{n:,}" for n in (e.prompt, e.cached, e.uncached, e.output)),
            f"{e.cached / (e.prompt or 1):.0%}",
        )
        for prefix, counts in groups
        for name, e in counts.items()
    ]
    return table(("tokens", "prompt", "cached", "uncached", "output", "cache share"), rows)


def _flags(node: NodeTime) -> str:
    flags = [f"repeated: up to lap {node.max_lap}"] * node.repeated
    return "; ".join(flags + [f"{node.never_exited} never exited"] * bool(node.never_exited))
