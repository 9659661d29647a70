"""Renewing a lease in the background while some work runs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bulma_bus.errors import BusError, LeaseLost

LONGEST_PAUSE_SECONDS = 30


@contextmanager
def renewing(renew: Callable[[], object], lease_seconds: float) -> Iterator[threading.Event]:
    """Yields an event that is set if the lease is lost."""
    stop, lost = threading.Event(), threading.Event()

    def beat() -> None:
        while not stop.wait(min(lease_seconds / 4, LONGEST_PAUSE_SECONDS)):
            try:
                renew()
            except LeaseLost:
                lost.set()
                return
            except BusError:  # a busy lock or a full disk may pass before the lease does
                continue

    thread = threading.Thread(target=beat, name="bulma-bus-renew", daemon=True)
    thread.start()
    try:
        yield lost
    finally:
        stop.set()
        thread.join()
