"""Time: seconds since the epoch in code, `2026-01-31T09:00:00Z` on disk."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import UTC, datetime

Clock = Callable[[], float]


def stamp(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def parse_time(text: str) -> float | None:
    """Any ISO 8601 time, or None. One without an offset is UTC."""
    text = text.strip().upper().removesuffix("UTC").removesuffix("GMT").strip()
    try:
        moment = datetime.fromisoformat(text)
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None
    return seconds if seconds >= 0 else None
