"""Evidence from a process id. It can only show life: inside a sandbox, every outside process looks dead."""

from __future__ import annotations

SHELLS = {"sh", "ash", "bash", "dash", "zsh", "ksh", "mksh", "csh", "tcsh", "fish", "nu", "pwsh", "xonsh", "elvish"}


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


def host_process(pid: str) -> tuple[str, str] | None:
    """The pid and start of the host that runs this hook: as it says, or else the first ancestor that is no shell."""
    import psutil

    try:
        ancestors = (each.pid for each in psutil.Process().parents() if each.name() not in SHELLS)
        found = int(pid) if pid.isdecimal() and start_time(int(pid)) else next(ancestors, 0)
    except psutil.Error:
        return None
    return (str(found), str(int(started))) if found and (started := start_time(found)) else None
