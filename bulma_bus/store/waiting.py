"""Sleeping until the next commit, and ending that sleep from another thread."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar

from bulma_bus.errors import BusError
from bulma_bus.store import watcher
from bulma_bus.store.clock import check_seconds
from bulma_bus.store.location import Location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import TypeVar

    T = TypeVar("T")


# Hand edits and expiring leases make no commit, so a waiter also looks by the clock.
RECHECK_SECONDS = 5.0
POLL_SECONDS = 0.1


class Cancelled(Exception):
    """Whoever asked for this call no longer wants it. It is no `BusError`, so that no rule handles it."""


class Cancellation:
    """Lets any thread end the waits of a call that runs inside `with cancellation.applied():`."""

    def __init__(self, on_wait: Callable[[], None] = lambda: None) -> None:
        self.requested = False
        self.wakers: set[Callable[[], None]] = set()
        self.on_wait = on_wait  # called whenever the call goes to sleep until a commit
        self.has_written = False
        self.undoings: list[Callable[[], object]] = []  # see `undo_if_cancelled`

    def cancel(self) -> None:
        self.requested = True
        for wake in self.wakers.copy():
            wake()

    def undo(self) -> None:
        """Give back what the call has taken. To be called after its end, if its result reaches nobody."""
        while self.undoings:
            with suppress(BusError):  # what cannot be given back expires
                self.undoings.pop()()

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _cancellation.set(self)
        try:
            yield
        finally:
            _cancellation.reset(token)


_cancellation: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


def raise_if_cancelled() -> None:
    cancellation = _cancellation.get()
    if cancellation and cancellation.requested:
        raise Cancelled


def begin_commit() -> None:
    """The last moment at which a write can be cancelled."""
    raise_if_cancelled()
    if cancellation := _cancellation.get():
        cancellation.has_written = True


@contextmanager
def cleaning_up() -> Iterator[None]:
    """Around giving something up. That goes through in a cancelled call, unless the call has taken nothing."""
    cancellation = _cancellation.get()
    if cancellation and cancellation.has_written:
        cancellation = Cancellation()
    token = _cancellation.set(cancellation)
    try:
        yield
    finally:
        _cancellation.reset(token)


def undo_if_cancelled(undo: Callable[[], object]) -> None:
    """Say how to give back what was just taken, in case the call is cancelled before its caller learns of it."""
    if cancellation := _cancellation.get():
        cancellation.undoings.append(undo)


def wait_for(
    location: Location,
    attempt: Callable[[], T],
    done: Callable[[T], bool],
    seconds: float,
    *,
    recheck: float | None = None,
) -> T:
    """Call `attempt` now and after each commit, until its result is `done` or time is up. Returns the last result."""
    deadline = time.monotonic() + check_seconds(seconds)
    raise_if_cancelled()
    result = attempt()
    if seconds and not done(result):
        with closing(commits(location, deadline, recheck)) as moments:
            for _ in moments:
                if done(result := attempt()):
                    break
    return result


def commits(location: Location, deadline: float, recheck: float | None = None) -> Generator[None, None, None]:
    """Yield once when subscribed, so that nothing is missed, and then whenever the bus may have changed.

    Raises `Cancelled` as soon as the call is cancelled.
    """
    import threading

    changed = threading.Event()
    watching = watcher.subscribe(location.wake, changed.set)
    cancellation = _cancellation.get() or Cancellation()
    cancellation.wakers.add(changed.set)
    try:
        while True:
            watching.start_if_due()
            changed.clear()
            if cancellation.requested:
                raise Cancelled
            yield
            if (left := deadline - time.monotonic()) <= 0:
                return
            cancellation.on_wait()
            changed.wait(min(left, (recheck or RECHECK_SECONDS) if watching.is_working() else POLL_SECONDS))
    finally:
        cancellation.wakers.discard(changed.set)
        watching.unsubscribe(changed.set)
