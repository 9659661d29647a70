"""Nodes and the report."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bulma_bus.commands.render import parts
from bulma_bus.commands.render.layout import lines, paragraphs, repeat, table
from bulma_bus.ledger.laps import Node
from bulma_bus.text import duration, one_line

if TYPE_CHECKING:
    from bulma_bus.views.report import NodeTime, Report

UNEXITED_SHOWN = 10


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
        lines(*(f"Skipped: {why}" for why in report.skipped)),
    )


def _flags(node: NodeTime) -> str:
    flags = [f"repeated: up to lap {node.max_lap}"] * node.repeated
    return "; ".join(flags + [f"{node.never_exited} never exited"] * bool(node.never_exited))
