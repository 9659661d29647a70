"""Evidence from a process id. It can only show life: inside a sandbox, every outside process looks dead."""

from __future__ import annotations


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
    return found is not None and abs(found - int(started)) <= 2  # the boot time that it is computed from can drift
