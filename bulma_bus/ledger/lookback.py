"""Misses per PR, window against window. INSIGHTS.md has the rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from bulma_bus.frozen import Frozen
from bulma_bus.ledger.observations import OWN_GATES
from bulma_bus.store.clock import parse_time, stamp
from bulma_bus.text import folded

ENOUGH_PRS = 10
DOWN, UP = Fraction(3, 4), Fraction(5, 4)


class Window(Frozen):
    since: str
    until: str
    prs: int
    comments: int
    misses: int
    rate: float | None
    own_gates: int  # the fd rows, which are counted apart


class Trend(Frozen):
    name: str
    misses: int
    rate: float | None
    earlier_misses: int
    earlier_rate: float | None
    trend: str  # up, down, flat, new or need data


class Lookback(Frozen):
    window: Window
    earlier: Window
    trend: str
    axes: tuple[Trend, ...]
    keywords: tuple[Trend, ...]
    skipped: int  # lines that cannot be read


class _Tally:
    def __init__(self, since: float, until: float) -> None:
        self.since, self.until = since, until
        self.prs: set[str] = set()
        self.comments = self.misses = self.own_gates = 0
        self.axes, self.keywords = Counter[str](), Counter[str]()

    def add(self, row: dict[str, Any]) -> None:
        if _word(row, "source") == OWN_GATES:
            self.own_gates += 1
            return
        self.comments += 1
        self.prs |= {str(row.get("pr_ref") or "").lower()} - {""}
        caught = _word(row, "caught_by_ours") or _word(row, "would_existing_agent_catch_it")
        if _word(row, "claim_true") not in ("no", "false") and caught not in ("yes", "true"):
            self.misses += 1
            self.axes[_word(row, "axis") or "other"] += 1
            words = (
                found
                if isinstance(found := row.get("context_keywords") or [], list)
                else str(found).replace(",", " ").split()
            )
            self.keywords.update({str(word).lower() for word in words})

    def rate(self, misses: int) -> float | None:
        return round(misses / len(self.prs), 3) if self.prs else None

    def window(self) -> Window:
        since, until = stamp(max(0, self.since)), stamp(self.until)
        return Window(since, until, len(self.prs), self.comments, self.misses, self.rate(self.misses), self.own_gates)


def lookback(rows: Iterable[dict[str, Any] | None], since: float, now: float) -> Lookback:
    late, early, seen, skipped = _Tally(since, now), _Tally(2 * since - now, since), set[str](), 0
    for row in rows:
        if row is None or (at := parse_time(str(row.get("timestamp")))) is None:
            skipped += 1
        elif not row.get("id") or str(row["id"]) not in seen:
            seen.add(str(row.get("id")))
            if early.since <= at <= now:
                (late if at >= since else early).add(row)

    def trends(now: Counter[str], before: Counter[str]) -> tuple[Trend, ...]:
        names = sorted({*now, *before}, key=lambda name: (-now[name], -before[name], name))
        return tuple(
            Trend(
                name,
                now[name],
                late.rate(now[name]),
                before[name],
                early.rate(before[name]),
                trend(now[name], before[name]),
            )
            for name in names
        )

    def trend(misses: int, earlier: int) -> str:
        if min(len(late.prs), len(early.prs)) < ENOUGH_PRS:
            return "need data"
        if not earlier:
            return "new" if misses else "flat"
        ratio = Fraction(misses, len(late.prs)) / Fraction(earlier, len(early.prs))
        return "down" if ratio <= DOWN else "up" if ratio >= UP else "flat"

    axes, keywords = trends(late.axes, early.axes), trends(late.keywords, early.keywords)
    return Lookback(late.window(), early.window(), trend(late.misses, early.misses), axes, keywords, skipped)


def _word(row: dict[str, Any], key: str) -> str:
    return folded(str(row.get(key, "")))
