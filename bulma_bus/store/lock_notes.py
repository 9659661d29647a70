"""Two hints inside a lock's own file: who holds it, and how long the longest waiter has waited.

The lock is `flock` alone. So a hint that is missing, torn or stale costs a name or some fairness, and nothing else.
"""

from __future__ import annotations

import os
import re
import sys
import time
from contextlib import suppress
from functools import cache

PATIENCE_SECONDS = 0.02  # a shorter wait earns no precedence, since handing a lock on in order is slower
ALIVE_SECONDS = 0.25  # a waiter that has not looked for this long loses its turn, unless its process is seen to exist
STALLED_SECONDS = 2  # in which case a busy machine may be holding it up. After this long, it counts as stopped

_WIDTH = 80  # of each line
_HOLDER, _WAITER = 0, 1


def note_holder(descriptor: int) -> None:
    _write(descriptor, _HOLDER, _own_description(os.getpid()))


def clear_holder(descriptor: int) -> None:
    _write(descriptor, _HOLDER, "")


def holder(descriptor: int) -> str:
    """Such as `process 4242 (bulma-bus task import)`, or nothing if that is not known."""
    if found := _holder_by_the_kernel(descriptor):
        return found
    noted = _read(descriptor, _HOLDER)
    return noted if re.fullmatch(r"process \d+( \([\w. -]*\))?", noted) else ""


class Waiter:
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
