"""The page around the timeline."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bulma_bus.text import duration
from bulma_bus.views.chart import Chart
from bulma_bus.views.page.timeline import IDLE_SECONDS, ZOOMS, svg, text
from bulma_bus.views.report import Report
from bulma_bus.views.tokens import Counts, Tokens

ROWS_SHOWN = 40
WAITS_SHOWN = 10
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(title: str, subtitle: str, report: Report, chart: Chart) -> str:
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    left = _section("Nodes", _nodes(report)) + _section("Waiting for QA", _waits(chart) if chart.has_qa else "")
    tasks = _table(("state", "tasks"), [(state, number, (number,)) for state, number in report.tasks.items()])
    right = (
        _section("Tasks", tasks) + _section("Tokens", _tokens(report.tokens)) + _section("Skipped", _skipped(report))
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{text(title)}: Bulma Bus report</title><style>\n{style}</style></head>\n"
        f"<body><h1>{text(title)}</h1><p>{text(subtitle, 500)}</p>\n{_figures(report, chart)}\n"
        f"{_section('Timeline', _timeline(chart))}\n"
        f'<div class="columns"><div>{left}</div><div>{right}</div></div></body></html>\n'
    )


def _figures(report: Report, chart: Chart) -> str:
    figures = {
        "in nodes": duration(sum(node.total_seconds for node in report.nodes)),
        "hand-offs": f"{chart.hand_offs:,}",
        "waiting for QA": duration(sum((wait.end or 0) - wait.start for wait in chart.waits)),
        "most laps of one node": max((node.max_lap for node in report.nodes), default=0),
    }
    if not chart.has_qa:
        del figures["waiting for QA"]
    if (tokens := report.tokens) and tokens.prompt:
        figures[f"prompt tokens, {tokens.cached / tokens.prompt:.0%} cached"] = f"{tokens.prompt:,}"
    return (
        f'<div class="figures">{"".join(f"<div><b>{value}</b>{label}</div>" for label, value in figures.items())}</div>'
    )


def _timeline(chart: Chart) -> str:
    if not (drawn := len(chart.bars) + len(chart.arrows)):
        return "<p>The ledger has nothing to draw yet. Hand-offs and steps fill it.</p>"
    zoom = "".join(
        f'<input type="radio" name="zoom" id="z{at}"{" checked" * (at == 0)}><label for="z{at}"> {times}×</label>'
        for at, times in enumerate(ZOOMS)
    )
    cut = f" The oldest {chart.marks - drawn:,} marks are left out." if chart.marks > drawn else ""
    key = (
        "Times are UTC. A dot is a hand-off, a dashed bar a repeated lap, and a red stroke something that never ended. "
        f"Idle time over {IDLE_SECONDS // 60} minutes is a narrow grey band. Point at anything for its details.{cut}"
    )
    return f"<p>{key}</p>{zoom}{svg(chart)}"


def _nodes(report: Report) -> str:
    rows = [
        (
            f"{e.graph}/{e.node}",
            e.total_seconds,
            (e.runs, duration(e.total_seconds), duration(e.longest_seconds), e.max_lap, e.never_exited or ""),
        )
        for e in report.nodes
    ]
    return (
        _table(("node", "runs", "total", "longest", "most laps", "unexited"), rows) or "<p>No nodes are timed yet.</p>"
    )


def _waits(chart: Chart) -> str:
    seconds = sorted((((wait.end or 0) - wait.start, wait.job) for wait in chart.waits), reverse=True)
    rows = [(job, waited, (duration(waited),)) for waited, job in seconds]
    return _table(("job", "waited"), rows, WAITS_SHOWN) or "<p>No request had to wait.</p>"


def _tokens(tokens: Tokens | None) -> str:
    if not (tokens and tokens.responses):
        return "<p>No transcripts were found for this.</p>" if tokens else ""

    def group(title: str, counts: Mapping[str, Counts]) -> str:
        rows = [
            (name, e.prompt, [f"{n:,}" for n in (e.prompt, e.cached, e.uncached, e.output)])
            for name, e in counts.items()
        ]
        return _table((title, "prompt", "cached", "uncached", "output"), rows)

    return group("host", tokens.by_host) + group("workspace", tokens.by_class) + group("node", tokens.by_node)


def _skipped(report: Report) -> str:
    found = (*report.skipped, *(report.tokens.skipped if report.tokens else ()))
    more = f"<p>and {len(found) - ROWS_SHOWN} more</p>" if len(found) > ROWS_SHOWN else ""
    return "".join(f"<p>{text(why, 500)}</p>" for why in found[:ROWS_SHOWN]) + more


def _section(title: str, content: str) -> str:
    return f"<section><h2>{title}</h2>{content}</section>" if content else ""


def _table(titles: Sequence[str], rows: Sequence[tuple[str, float, Iterable[object]]], limit: int = ROWS_SHOWN) -> str:
    """Each row is a name, the size of the bar under it, and the other cells."""
    if not rows:
        return ""
    widest = max(size for _, size, _ in rows) or 1
    body = "".join(
        f'<tr><td>{text(name)}<i style="width:{100 * size / widest:.1f}%"></i></td>'
        f"{''.join(f'<td>{text(cell)}</td>' for cell in cells)}</tr>"
        for name, size, cells in rows[:limit]
    )
    more = f"<p>and {len(rows) - limit:,} more</p>" if len(rows) > limit else ""
    return f"<table><tr>{''.join(f'<th>{title}</th>' for title in titles)}</tr>{body}</table>{more}"
