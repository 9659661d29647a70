"""Renewing a lease in the background while some work runs."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bulma_bus.errors import LeaseLost

LONGEST_PAUSE_SECONDS = 30


@contextmanager
def renewing(renew: Callable[[], object], lease_seconds: float) -> Iterator[threading.Event]:
    """Yields an event that is set if the lease is lost, or is about to end because renewals fail or hang."""
    stop, lost = threading.Event(), threading.Event()
    pause = min(lease_seconds / 4, LONGEST_PAUSE_SECONDS)

    def start_alarm(renewed_at: float) -> threading.Timer:
        left = renewed_at + lease_seconds - pause / 2 - time.monotonic()
        # A process that was suspended beyond its lease has time for one try, since nobody may have taken over.
        alarm = threading.Timer(min(max(left, pause), threading.TIMEOUT_MAX), lost.set)
        alarm.daemon = True
        alarm.start()
        return alarm

    def beat() -> None:
        renewed_at, alarm = time.monotonic(), None
        while not stop.wait(pause):
            alarm, began = alarm or start_alarm(renewed_at), time.monotonic()
            try:
                renew()
            except LeaseLost:
                lost.set()
                break
            except Exception:  # a busy lock or a full disk may pass before the lease does
                continue
            alarm.cancel()
            renewed_at, alarm = began, None
        if alarm:
            alarm.cancel()

    thread = threading.Thread(target=beat, name="bulma-bus-renew", daemon=True)
    thread.start()
    try:
        yield lost
    finally:
        stop.set()
        thread.join()
