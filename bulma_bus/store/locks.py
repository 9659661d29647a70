"""File locks. They end with their process, no forked child keeps them, and their files are never deleted."""

from __future__ import annotations

import fcntl
import os
import time
from _thread import RLock  # importing threading would slow every command
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from pathlib import Path

from bulma_bus.errors import BusError, TimedOut
from bulma_bus.store import disk, lock_notes
from bulma_bus.store.waiting import raise_if_cancelled

LOCK_SECONDS = 10
POLL_SECONDS = 0.002


class _File:
    """A lock's file, open. In a forked child it is closed, or the lock would last as long as the child."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _no_fork:
            self.descriptor = disk.open_to_lock(path)
            _open.add(self)

    @property
    def is_open(self) -> bool:
        return self in _open

    def close(self) -> None:
        with _no_fork:
            if self.is_open:
                _open.remove(self)
                try:
                    fcntl.flock(self.descriptor, fcntl.LOCK_UN)  # a child that is about to exec still has a copy
                finally:
                    os.close(self.descriptor)


def _close_inherited() -> None:
    while _open:
        os.close(_open.pop().descriptor)
    _no_fork.release()


_open: set[_File] = set()
_no_fork = RLock()
os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_close_inherited)

_own: ContextVar[tuple[_File, ...]] = ContextVar("own_locks", default=())  # taken by `held`, around the running code
_commit: ContextVar[list[_File] | None] = ContextVar("commit", default=None)  # what is released as the commit ends


@contextmanager
def locked(path: Path, seconds: float | None = None, *, notes: bool = True) -> Iterator[int]:
    """For the length of a commit. Without `notes` nothing is written to the file, which may then hold data."""
    seconds = LOCK_SECONDS if seconds is None else seconds
    file = _File(path)
    files, taken = [file], False
    outer = _commit.set(files)
    try:
        if not (taken := _take(file.descriptor, seconds, notes, _try_taking)):
            holder = lock_notes.holder(file.descriptor) or "another process"
            cure = "If that process is stopped, continue or end it. Then try again."
            raise TimedOut(f"{path} stayed locked for {seconds:g} s, by {holder}. {disk.UNCHANGED} {cure}")
        if notes:
            lock_notes.note_holder(file.descriptor)
        yield file.descriptor
    finally:
        if taken and notes and file.is_open:
            lock_notes.clear_holder(file.descriptor)
        for each in reversed(files):
            each.close()
        _commit.reset(outer)


@contextmanager
def held(path: Path, seconds: float, busy: BusError, *, nests: bool = False, brief: bool = False) -> Iterator[int]:
    """For as long as the caller's own code runs. Inside that code it is had at once if it `nests`, or else `busy`.

    A `brief` one belongs to an everyday command, which filelock's import would make nearly twice as slow.
    """
    own = tuple(file for file in _own.get() if file.is_open)
    if outer := next((file for file in own if file.path == path), None):
        if not nests:
            raise busy
        yield outer.descriptor
        return
    with ExitStack() as stack:
        try:
            file = stack.enter_context(closing(_File(path)))
            taken = _take(file.descriptor, seconds, True, _try_taking if brief else _try_with_filelock)
        except OSError as error:
            raise disk.refusal(error, disk.UNCHANGED, path) from None
        if not taken:
            holder = lock_notes.holder(file.descriptor)
            raise type(busy)(f"{busy} The lock is held by {holder}.") if holder else busy
        _own.set((*own, file))  # never reset, because a block may end in another context than it began in
        with _named_as_holder(file):
            yield file.descriptor


@contextmanager
def shared(path: Path, seconds: float) -> Iterator[bool]:
    """Keep another program from taking its own lock, without excluding each other. Yields False if it has that."""
    with closing(_File(path)) as file:
        yield _share(file.descriptor, seconds)


def share_until_committed(path: Path, seconds: float = 0) -> bool:
    """`shared`, for the rest of the commit that is being prepared. Outside one, it only looks, and creates no file."""
    if files := _commit.get():
        files.append(_File(path))
        return _share(files[-1].descriptor, seconds)
    return not is_held(path)


def is_held(path: Path) -> bool:
    if (file := disk.open_to_read(path)) is None:
        return False
    with file:
        return not _try_sharing(file.fileno())


@contextmanager
def _named_as_holder(file: _File) -> Iterator[None]:
    lock_notes.note_holder(file.descriptor)
    try:
        yield
    finally:
        if file.is_open:
            lock_notes.clear_holder(file.descriptor)


def _take(descriptor: int, seconds: float, in_turn: bool, attempt: Callable[[int], bool]) -> bool:
    """By polling, since a blocking `flock` has no deadline."""
    deadline, waiter = time.monotonic() + seconds, lock_notes.Waiter(descriptor)
    try:
        while time.monotonic() < deadline:
            if (not in_turn or waiter.may_try()) and attempt(descriptor):
                return True
            raise_if_cancelled()
            time.sleep(POLL_SECONDS / 4 if waiter.is_next else POLL_SECONDS)
        return attempt(descriptor)
    finally:
        waiter.leave()


def _share(descriptor: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (taken := _try_sharing(descriptor)) and time.monotonic() < deadline:
        raise_if_cancelled()
        time.sleep(POLL_SECONDS)
    return taken


def _try_with_filelock(descriptor: int) -> bool:
    from filelock import lock_descriptor

    return lock_descriptor(descriptor, blocking=False)


def _try_taking(descriptor: int) -> bool:
    """The very call that filelock makes, so the two exclude each other."""
    return _try_flock(descriptor, fcntl.LOCK_EX)


def _try_sharing(descriptor: int) -> bool:
    return _try_flock(descriptor, fcntl.LOCK_SH)


def _try_flock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
