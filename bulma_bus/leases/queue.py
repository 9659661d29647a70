"""Waiting for a claim: first come, first served."""

from __future__ import annotations

from collections.abc import Callable

PLACE_SECONDS = 60


class Queue:
    """Changes `places` in place. A waiter for which `asked_at` has a time keeps its place only by asking again."""

    def __init__(self, places: list[str], asked_at: Callable[[str], float | None], now: float) -> None:
        self._places, self._asked_at, self._now = places, asked_at, now

    def waiters(self) -> list[str]:
        """First in first, without those whose places have lapsed."""
        return [waiter for waiter in self._places if not self.has_lapsed(waiter)]

    def has_lapsed(self, waiter: str) -> bool:
        asked_at = self._asked_at(waiter)
        return asked_at is not None and abs(self._now - asked_at) > PLACE_SECONDS

    def join(self, waiter: str) -> None:
        """One that is waiting already keeps its place."""
        self._places[:] = dict.fromkeys([*self.waiters(), waiter])

    def leave(self, waiter: str) -> None:
        self._places[:] = [other for other in self._places if other != waiter]
