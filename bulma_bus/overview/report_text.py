"""What `report` prints."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.core.text import duration, joined, lines, paragraphs, quoted, some, table, titled
from bulma_bus.overview import status_text
from bulma_bus.tasks import text as task_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.overview.report import NodeTime, Report
    from bulma_bus.overview.stories import CommandTime
    from bulma_bus.overview.tokens import Counts, Tokens

UNEXITED_SHOWN = 10


def render(report: Report) -> str:
    skipped = report.skipped + (report.tokens.skipped if report.tokens else ())
    return paragraphs(
        table(("command", "runs", "total", "longest", ""), map(_command_row, report.commands)),
        table(("node", "runs", "total", "longest", ""), map(_node_row, report.nodes)),
        not (report.commands or report.nodes) and "No nodes are timed yet. Graphs note them with step.",
        _never_exited(report),
        report.tasks
        and f"Tasks: {task_text.by_state(report.tasks)}; claimed for {duration(report.task_seconds)} in all.",
        lines(*map(status_text.slot, report.claims)) or (report.uses_qa and status_text.slot(report.qa)),
        report.tokens and _tokens(report.tokens),
        lines(*(f"Skipped: {why}" for why in some(skipped, 10, "--json"))),
        report.html and f"Wrote {report.html}.",
    )


def _tokens(tokens: Tokens) -> str:
    if not tokens.responses:
        return "Tokens: no Claude Code, Codex or Grok transcript has any for this."
    groups = {"": {"all": tokens}, "host ": tokens.by_host, "workspace ": tokens.by_class, "node ": tokens.by_node}
    rows = []
    for prefix, counts in groups.items():
        for name, each in counts.items():
            rows.append((prefix + name, *amounts(each), f"{each.cached / (each.prompt or 1):.0%}"))
    return table(("tokens", "prompt", "cached", "uncached", "output", "cache share"), rows)


def amounts(counts: Counts) -> list[str]:
    """Every response has some output, so a count of none means that its host does not record it."""
    read = [f"{amount:,}" for amount in (counts.prompt, counts.cached, counts.uncached)]
    return [*read, f"{counts.output:,}" if counts.output else "not measured"]


def _command_row(each: CommandTime) -> Sequence[object]:
    name, failed = joined(" as ", each.step, each.graph and quoted(each.graph, 40)), f"{each.failed} failed"
    return name, each.runs, duration(each.total_seconds), duration(each.longest_seconds), failed if each.failed else ""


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
