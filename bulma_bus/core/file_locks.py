"""File locks. They end with their process, no forked child keeps them, and their files are never deleted.

The lock is `flock` alone. So a hint that is missing, torn or stale costs a name or some fairness, and nothing else.
"""

from __future__ import annotations

import fcntl
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from bulma_bus.core import disk
from bulma_bus.core.disk import is_locked, try_flock
from bulma_bus.core.errors import BusError, TimedOut
from bulma_bus.core.waiting import raise_if_cancelled

PATIENCE_SECONDS = 0.02  # a shorter wait earns no precedence, since handing a lock on in order is slower
ALIVE_SECONDS = 0.25  # a waiter that has not looked for this long loses its turn, unless its process is seen to exist
STALLED_SECONDS = 2  # in which case a busy machine may be holding it up. After this long, it counts as stopped

_WIDTH = 80  # of each line
_HOLDER, _WAITER = 0, 1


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
_no_fork = threading.RLock()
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
            holder = _holder_of(file.descriptor) or "another process"
            cure = "If that process is stopped, continue or end it. Then try again."
            raise TimedOut(f"{path} stayed locked for {seconds:g} s, by {holder}. {disk.UNCHANGED} {cure}")
        if notes:
            _note_holder(file.descriptor)
        yield file.descriptor
    finally:
        if taken and notes and file.is_open:
            _clear_holder(file.descriptor)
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
            holder = _holder_of(file.descriptor)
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
    return not is_locked(path)


@contextmanager
def _named_as_holder(file: _File) -> Iterator[None]:
    _note_holder(file.descriptor)
    try:
        yield
    finally:
        if file.is_open:
            _clear_holder(file.descriptor)


def _take(descriptor: int, seconds: float, in_turn: bool, attempt: Callable[[int], bool]) -> bool:
    """By polling, since a blocking `flock` has no deadline."""
    deadline, waiter = time.monotonic() + seconds, _Waiter(descriptor)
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
    return try_flock(descriptor, fcntl.LOCK_EX)


def _try_sharing(descriptor: int) -> bool:
    return try_flock(descriptor, fcntl.LOCK_SH)


def _note_holder(descriptor: int) -> None:
    _write(descriptor, _HOLDER, _own_description(os.getpid()))


def _clear_holder(descriptor: int) -> None:
    _write(descriptor, _HOLDER, "")


def _holder_of(descriptor: int) -> str:
    """Such as `process 4242 (bulma-bus task import)`, or nothing if that is not known."""
    if found := _holder_by_the_kernel(descriptor):
        return found
    noted = _read(descriptor, _HOLDER)
    return noted if re.fullmatch(r"process \d+( \([\w. -]*\))?", noted) else ""


class _Waiter:
    """Gives way to whoever has waited longest. All processes share the monotonic clock."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._since = round(time.monotonic(), 6)
        self.is_next = False

    def may_try(self) -> bool:
        now = time.monotonic()
        if self._is_behind(_read(self._descriptor, _WAITER), now):
            self.is_next = False
            return False
        if now - self._since > PATIENCE_SECONDS:
            self.is_next = True
            _write(self._descriptor, _WAITER, f"{self._since} {now:.3f} {os.getpid()}")
        return True

    def leave(self) -> None:
        if self.is_next:
            _write(self._descriptor, _WAITER, "")

    def _is_behind(self, note: str, now: float) -> bool:
        if not note:
            return False
        try:
            since, seen, pid = note.split()
            is_earlier, silence = float(since) < self._since, abs(now - float(seen))
            return is_earlier and (silence < ALIVE_SECONDS or (silence < STALLED_SECONDS and _exists(int(pid))))
        except (ValueError, OverflowError):
            return False


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _holder_by_the_kernel(descriptor: int) -> str:
    """Linux knows also the holders that leave no note, unless they are outside this sandbox."""
    with suppress(OSError):
        file = os.fstat(descriptor)
        name = f"{os.major(file.st_dev):02x}:{os.minor(file.st_dev):02x}:{file.st_ino}"
        with open("/proc/locks") as locks:
            found = re.search(rf"(?m)^\d+: FLOCK +\w+ +WRITE +([1-9]\d*) {name} ", locks.read())
        if found:
            with open(f"/proc/{found[1]}/cmdline", errors="replace") as arguments:
                return _described(int(found[1]), arguments.read(4096).split("\0"))
    return ""


@cache
def _own_description(pid: int) -> str:
    """By pid, since a forked child has another."""
    return _described(pid, sys.orig_argv)


def _described(pid: int, arguments: list[str]) -> str:
    """Only the first plain words of its command, since later ones may be a message or a secret."""
    words = []
    for word in map(os.path.basename, arguments[:5]):
        if not (word.isascii() and word.replace("-", "").replace("_", "").replace(".", "").isalnum()):
            break
        words.append(word)
        if word.startswith("--"):
            break
    return f"process {pid} ({' '.join(words)[:56]})" if words else f"process {pid}"


def _read(descriptor: int, line: int) -> str:
    try:
        return os.pread(descriptor, _WIDTH, line * _WIDTH).decode(errors="replace").strip("\0 \n")
    except OSError:
        return ""


def _write(descriptor: int, line: int, text: str) -> None:
    with suppress(OSError):
        os.pwrite(descriptor, text.encode().ljust(_WIDTH - 1) + b"\n", line * _WIDTH)
