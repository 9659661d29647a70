"""Sleeping until the next commit."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from bulma_bus.store.clock import check_seconds
from bulma_bus.store.location import Location

if TYPE_CHECKING:
    import threading
    from collections.abc import Generator

    from watchdog.observers.api import BaseObserver

T = TypeVar("T")

# Hand edits and expiring leases make no commit, so a waiter also looks by the clock.
RECHECK_SECONDS = 5.0
POLL_SECONDS = 0.1


def wait_for(location: Location, attempt: Callable[[], T], done: Callable[[T], bool], seconds: float) -> T:
    """Call `attempt` now and after each commit, until its result is `done` or time is up. Returns the last result."""
    deadline = time.monotonic() + check_seconds(seconds)
    result = attempt()
    if seconds and not done(result):
        with closing(commits(location, deadline)) as moments:
            for _ in moments:
                if done(result := attempt()):
                    break
    return result


def commits(location: Location, deadline: float) -> Generator[None, None, None]:
    """Yield once when subscribed, so that nothing is missed, and then whenever the bus may have changed."""
    import threading

    changed = threading.Event()
    observer = None
    try:
        while True:
            observer = observer or _watch(location, changed)
            changed.clear()
            yield
            if (left := deadline - time.monotonic()) <= 0:
                return
            changed.wait(min(left, RECHECK_SECONDS if observer else POLL_SECONDS))
    finally:
        if observer:  # stopping waits for its threads, and the caller has news to hand on
            threading.Thread(target=observer.stop, name="bulma-bus-unwatch", daemon=True).start()


def _watch(location: Location, changed: threading.Event) -> BaseObserver | None:
    """None if the folder is missing or the system has no watches left."""
    if not location.wake.is_dir():
        return None
    from watchdog.events import FileModifiedEvent, FileSystemEvent, FileSystemEventHandler
    from watchdog.observers import Observer

    class Handler(FileSystemEventHandler):
        def on_any_event(self, event: FileSystemEvent) -> None:
            changed.set()

    observer = Observer()
    try:
        observer.schedule(Handler(), str(location.wake), event_filter=[FileModifiedEvent])
        observer.start()
    except OSError:
        return None
    return observer
