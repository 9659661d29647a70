"""A log that other programs append to as well, under `flock` on the file itself."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bulma_bus.errors import TimedOut
from bulma_bus.store import disk
from bulma_bus.store.journal import UNCHANGED
from bulma_bus.store.logs import Log
from bulma_bus.store.store import LOCK_SECONDS


def lines(path: Path) -> Iterator[str]:
    try:
        yield from Log.as_it_stands(path).lines()
    except OSError as error:
        raise disk.refusal(error, "It could not be read.", path) from None


def append_unless(path: Path, line: str, is_there: Callable[[Iterator[str]], bool]) -> bool:
    """Whether the line was added. Not filelock, which takes its file for its own, and may empty it."""
    try:
        disk.make_folder(path.parent)
        disk.append(path, b"", sync=False)
        file = disk.open_to_read(path)
        assert file
        with file:
            _lock(path, file.fileno())
            if is_there(lines(path)):
                return False
            size = os.fstat(file.fileno()).st_size
            try:
                disk.append(path, Log.after_append(path, size, f"{line}\n".encode()).pending)
                disk.sync_folder(path.parent)
            except OSError:
                os.truncate(path, size)
                raise
        return True
    except OSError as error:
        raise disk.refusal(error, UNCHANGED, path) from None


def _lock(path: Path, descriptor: int) -> None:
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise TimedOut(f"{path} stayed locked for {LOCK_SECONDS} s. {UNCHANGED} Try again.") from None
            time.sleep(0.002)
