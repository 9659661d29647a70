"""Evidence from process ids. Inside a sandbox every outside process looks dead, so absence alone proves nothing.

psutil is imported only where it is used, because every command loads this module.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import psutil

SHELLS = {"sh", "ash", "bash", "dash", "zsh", "ksh", "mksh", "csh", "tcsh", "fish", "nu", "pwsh", "xonsh", "elvish"}
DRIFT_SECONDS = 2  # a start time is computed from the boot time, which can drift


class Process:
    """One run of a program. A pid alone would not do, since pids are reused."""

    def __init__(self, pid: int, started: int, namespace: int) -> None:
        self.pid = pid
        self.started = started
        self.namespace = namespace  # in which `pid` is valid

    @classmethod
    def parse(cls, text: str) -> Process | None:
        parts = text.split(".")
        if len(parts) != 3 or not all(part.isdecimal() and len(part) < 20 for part in parts):
            return None
        return cls(*map(int, parts))

    def __str__(self) -> str:
        return f"{self.pid}.{self.started}.{self.namespace}"

    def is_same(self, other: Process | None) -> bool:
        if other is None or (other.pid, other.namespace) != (self.pid, self.namespace):
            return False
        return abs(other.started - self.started) <= DRIFT_SECONDS

    def is_running(self) -> bool:
        """False also if it cannot be seen from here."""
        return self.namespace == own_namespace() and is_running(str(self.pid), str(self.started))

    def has_ended(self) -> bool:
        """Whether it is surely gone."""
        if self.namespace != own_namespace():
            return False
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return True
        except (OSError, OverflowError):
            pass
        return False


def own_namespace() -> int:
    """Zero on a system that has no pid namespaces."""
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0


def start_time(pid: int) -> float | None:
    """None if no such process is visible from here."""
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except (psutil.Error, ValueError, OverflowError):
        return None


def is_running(pid: str, started: str) -> bool:
    if not (pid.isdecimal() and started.isdecimal()):
        return False
    found = start_time(int(pid))
    return found is not None and abs(found - int(started)) <= DRIFT_SECONDS


def describe(process: psutil.Process) -> Process:
    return Process(process.pid, int(process.create_time()), own_namespace())


def ancestors() -> list[psutil.Process]:
    """The nearest first."""
    import psutil

    try:
        return psutil.Process().parents()
    except psutil.Error:
        return []


def ancestor(pid: str) -> Process | None:
    """The process with this id, if this one descends from it. Any other may be a stranger that reuses the id."""
    if not pid.isdecimal():
        return None
    return next((describe(each) for each in ancestors() if each.pid == int(pid)), None)


def starter() -> Process | None:
    """The first ancestor that is no shell."""
    import psutil

    try:
        return next((describe(each) for each in ancestors() if each.name() not in SHELLS), None)
    except psutil.Error:
        return None


def command_of(process: Process) -> list[str]:
    import psutil

    try:
        return psutil.Process(process.pid).cmdline()
    except psutil.Error:
        return []
