"""Stamps that are too far from the clock to be judged by it.

One command cannot tell a wrong clock from a wrong stamp, or from a bus that lay idle for months. So it ends nothing,
and notes the time of its doubt. The stamp's age then counts from that note. A clock that was wrong for a moment is back
before that matters, and what is really dead still runs out.
"""

from __future__ import annotations

from bulma_bus.store.clock import DAY

BELIEVABLE_SECONDS = 60 * DAY


def is_far(moment: float, now: float) -> bool:
    return abs(now - moment) > BELIEVABLE_SECONDS


def counts_from(stamp: float, doubted_at: float | None, now: float) -> float:
    """The moment from which to count a stamp's age. If that is not the stamp, a writer keeps it as `doubted_at`."""
    for moment in (stamp, doubted_at):
        if moment is not None and not is_far(moment, now):
            return moment
    return now
