"""Time: seconds since the epoch in code, `2026-01-31T09:00:00Z` on disk."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime

from bulma_bus.core.errors import BadInput
from bulma_bus.core.text import one_line

DAY = 86400
UNITS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}

Clock = Callable[[], float]


def stamp(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def stamp_or_blank(moment: float | None) -> str:
    return "" if moment is None else stamp(moment)


def parse_time(text: str) -> float | None:
    """Any ISO 8601 time, or None. One without an offset is UTC."""
    if not text:
        return None
    text = text.strip().upper().removesuffix("UTC").removesuffix("GMT").strip()
    try:
        found = datetime.fromisoformat(text)
        seconds = (found if found.tzinfo else found.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None
    return seconds if seconds >= 0 else None


def parse_span(text: str) -> float | None:
    """The seconds in `12h`, `90 minutes` or a bare number of days."""
    found = re.fullmatch(
        r"(\d{1,9}(?:\.\d+)?) *(?:([smhdw])(?:ec|econd|in|inute|our|ay|eek)?s?)?", text.strip().lower()
    )
    return float(found[1]) * UNITS[found[2] or "d"] if found else None


def check_time(text: str, now: float) -> float:
    """A caller's date or time, or an age such as `2d`."""
    if (moment := parse_time(text)) is not None:
        return moment
    if (age := parse_span(text)) is None:
        raise BadInput(f"'{one_line(text, 40)}' is not a time. Give one like 2026-01-31, 2026-01-31T09:00:00Z or 2d.")
    return max(0.0, now - age)


def check_seconds(seconds: float) -> float:
    if not 0 <= seconds < float("inf"):
        raise BadInput(f"Cannot wait {seconds} seconds. Give a number, zero or more.")
    return seconds


def local_time(moment: float, now: float) -> str:
    """As the user's own clock shows it, with the day unless that is today."""
    is_today = time.localtime(moment)[:3] == time.localtime(now)[:3]
    return time.strftime("%H:%M:%S %Z" if is_today else "%H:%M:%S %Z on %Y-%m-%d", time.localtime(moment))


def check_end(text: str, now: float) -> float:
    """The next time that the user's clock shows `07:00`, or the end of a length such as `8h` or `1h30m`."""
    given = text.strip().lower()
    if (found := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", given)) is not None:
        year, month, day, *_ = time.localtime(now)
        days = (time.mktime((year, month, day + more, int(found[1]), int(found[2]), 0, 0, 0, -1)) for more in (0, 1))
        return next(moment for moment in days if moment > now)
    spans = [parse_span(part) for part in re.split(r"(?<=[a-z]) *(?=\d)", given)]
    if not (given[-1:].isalpha() and None not in spans and any(spans)):
        raise BadInput(
            f"'{one_line(text, 40)}' is not a time. Give a time of day such as 07:00, or a length such as 8h."
        )
    return now + sum(filter(None, spans))
