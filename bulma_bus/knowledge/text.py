"""What the commands for decisions, memory and insights print."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.core.text import blockquote, count, excerpt, joined, lines, one_line, paragraphs, repeat, table
from bulma_bus.knowledge.decisions import Decision, Decisions
from bulma_bus.knowledge.insights import Lookback
from bulma_bus.knowledge.memory import Change, Memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.knowledge.insights import Trend


KEYWORDS_SHOWN = 15


def lookback_text(found: Lookback) -> str:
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


MATCHES_SHOWN = 10


def decided(found: Decision) -> str:
    resolved = f" by {found.resolved_by} at {found.resolved_at}" if found.resolved_by else ""
    return repeat(found.already_done, one_line(f"{found.id} is {found.status}{resolved}: {found.path}"))


def decision(found: Decision) -> str:
    return lines(decided(found), _attributed(found, paragraphs(found.title, found.body)))


def decisions(found: Decisions) -> str:
    rows = [
        (each.id, each.status, each.author, each.created_at, f'"{one_line(each.title, 90)}"')
        for each in found.decisions
    ]
    more = found.more and f"and {found.more} more; raise --limit"
    return lines(table(("decision", "status", "by", "at", "title"), rows), more) or "No decisions to list."


def remembered(found: Memory) -> str:
    return lines(
        repeat(found.already_done, one_line(f"{found.id} is {found.status}, at revision {found.rev}: {found.path}")),
        found.similar
        and f"It is much like {one_line(', '.join(found.similar))}. If so, edit that one and forget this.",
    )


def memory(found: Memory) -> str:
    tags = found.tags and f"tags: {', '.join(found.tags)}"
    return lines(remembered(found), _attributed(found, paragraphs(lines(found.title, tags), found.body)))


def memories(found: Sequence[Memory]) -> str:
    rows = [
        (each.id, f'"{one_line(each.title, 90)}"', ",".join(each.tags), each.status.replace("active", ""))
        for each in found
    ]
    return table(("memory", "title", "tags", "status"), rows) or "No memories to list."


def matches(found: Sequence[Memory]) -> str:
    blocks = [
        lines(f"{one_line(each.id)}:", excerpt(lines(each.title, each.body), 500, each.path))
        for each in found[:MATCHES_SHOWN]
    ]
    more = len(found) > MATCHES_SHOWN and f"and {len(found) - MATCHES_SHOWN} weaker matches; --json has them all"
    return lines(*blocks, more) or "No memory matches."


def audit(changes: Sequence[Change]) -> str:
    rows = [(each.at, each.action, each.by, each.trust, each.rev, each.earlier or "") for each in changes]
    return table(("at", "action", "by", "trust", "revision", "earlier text"), rows, width=300)


def _attributed(record: Decision | Memory, text: str) -> str:
    origin = joined(", ", record.author or "an unnamed caller", record.created_at)
    return lines(one_line(f"From {origin}:"), blockquote(text))
