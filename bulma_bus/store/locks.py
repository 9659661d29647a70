"""File locks. They end with their process, and their files are never deleted."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bulma_bus.errors import BusError, TimedOut
from bulma_bus.store import disk

LOCK_SECONDS = 10
POLL_SECONDS = 0.002  # at filelock's default, one of many writers starves


@contextmanager
def locked(path: Path, seconds: float | None = None) -> Iterator[int]:
    """For the length of a commit. A `FileLock` would cost a fifth of a send, and may empty its file."""
    from filelock import unlock_descriptor

    seconds = LOCK_SECONDS if seconds is None else seconds
    descriptor = disk.open_to_lock(path)
    try:
        if not _take(descriptor, seconds):
            cure = "A stopped process may hold it: continue or end that process, then try again."
            raise TimedOut(f"{path} stayed locked for {seconds:g} s. {disk.UNCHANGED} {cure}")
        try:
            yield descriptor
        finally:
            unlock_descriptor(descriptor)  # closing is not enough if another thread has forked meanwhile
    finally:
        os.close(descriptor)


@contextmanager
def held(path: Path, seconds: float, busy: BusError) -> Iterator[None]:
    """For as long as the caller's own code runs. That may fork, and `FileLock` keeps the child from holding on."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, timeout=seconds, poll_interval=POLL_SECONDS, fallback_to_soft=False, preserve_lock_file=True)
    try:
        lock.acquire()
    except Timeout:  # an OSError too, so it comes first
        raise busy from None
    except OSError as error:
        raise disk.refusal(error, disk.UNCHANGED, path) from None
    try:
        yield
    finally:
        lock.release()


def _take(descriptor: int, seconds: float) -> bool:
    from filelock import lock_descriptor

    deadline = time.monotonic() + seconds
    while not (taken := lock_descriptor(descriptor, blocking=False)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return taken
