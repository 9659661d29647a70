"""Saying that a wait for a resource has begun. Waiting is no fault, so this is not a warning."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("wait_listener", default=None)


@contextmanager
def told_to(listener: Callable[[str], None]) -> Iterator[None]:
    """Give `listener` the notice of the first wait that begins inside the block."""
    outer = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(outer)


def give(resource: str, position: int | None, waits_for: str | None, seconds: float | None) -> None:
    """To be called after each attempt that was queued. Only the first is told."""
    if seconds and (listener := _listener.get()):
        _listener.set(None)
        listener(
            f"Queued for {resource} at position {position or 1}. "
            f"Waiting up to {round(seconds, 1):g} s for {waits_for or 'its turn'}."
        )
