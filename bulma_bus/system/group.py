"""A process group that can be stopped whole, and that does not outlive this process."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

POLL_SECONDS = 0.02
INTERRUPT_SECONDS = 1  # between a Ctrl-C and asking the group to end

# A line of its input names a further group. The input ends without an empty line only if this process was killed.
_GUARD = """
trap '' HUP TERM QUIT; echo
while read line; do [ "$line" ] || exit; others="$others -$line"; done
kill -s KILL -- $others 0
"""
# Its input is the guard's, so the guard cannot miss it, however soon we are killed. $0 is the command's own input.
_ANNOUNCE = 'echo $$ >&0 && exec "$@" <"$0"'


class Group:
    """Its leader is a guard: a shell that kills the group if this process dies.

    The terminal signals a whole group, so the guard also shows a Ctrl-C or Ctrl-Z that the other members catch.
    """

    def __init__(self, inherited: Sequence[int] = ()) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
            bufsize=0,
            process_group=0,
            pass_fds=inherited,
        )
        self.id = self._guard.pid
        self._ids = {self.id}
        self._known: set[psutil.Process] = set()  # all that were seen, since they may leave the group or their parents
        assert self._guard.stdout
        self._guard.stdout.read(1)  # its traps are set

    @property
    def interrupted(self) -> bool:
        return self._guard.returncode == -signal.SIGINT

    def stopped_by(self) -> int | None:
        """The signal that has suspended the group since the last call. It also brings `interrupted` up to date."""
        if self._guard.returncode is not None:
            return None
        try:
            pid, status = os.waitpid(self.id, os.WNOHANG | os.WUNTRACED)
        except ChildProcessError:  # the program that we are part of reaps every child
            return None
        if pid and os.WIFSTOPPED(status):
            return os.WSTOPSIG(status)
        if pid:
            self._guard.returncode = os.waitstatus_to_exitcode(status)
        return None

    def announcing(self, command: Sequence[str], stdin: int) -> tuple[list[str], int]:
        """For a command that gets a group of its own: a command that first names that to the guard, and its input.

        The descriptor `stdin`, which it has to inherit, then becomes the input of `command`.
        """
        assert self._guard.stdin
        return ["/bin/sh", "-c", _ANNOUNCE, f"/dev/fd/{stdin}", *command], self._guard.stdin.fileno()

    def adopt(self, pid: int, *, with_its_group: bool = False) -> None:
        """Count a process as a member even if it leaves the group. One in another session has a group of its own."""
        if with_its_group:
            self._ids.add(pid)
        with suppress(psutil.Error):
            self._known.add(psutil.Process(pid))

    def send(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.id, number)

    def end(self, grace: float, *, interrupt: bool = False) -> None:
        """Ask every member to end, kill those that are left after `grace` seconds, and return when all are gone.

        `interrupt` passes on a Ctrl-C that only this process got.
        """
        try:
            if interrupt or self.interrupted:
                self._ask(signal.SIGINT if interrupt else signal.SIGCONT, INTERRUPT_SECONDS)
            self._ask(signal.SIGTERM, grace)
        finally:  # a second Ctrl-C only cuts the grace short
            while members := self._members():
                _send(members, signal.SIGKILL)
                time.sleep(POLL_SECONDS)
            self.send(signal.SIGCONT)
            self._guard.communicate(b"\n")
            self.send(signal.SIGKILL)  # for any that a sandbox hides from the listing

    def _ask(self, number: int, seconds: float) -> None:
        deadline, members = time.monotonic() + seconds, self._members()
        _send(members, number)
        _send(members, signal.SIGCONT)
        while members and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            members = [each for each in members if _is_alive(each)] or self._members()

    def _members(self) -> list[psutil.Process]:
        """The living ones but the guard, with their descendants: a test runner gives its browser a group of its own."""
        found = set(filter(_is_alive, self._known))
        with suppress(psutil.Error, OSError):
            for pid in psutil.pids():
                with suppress(psutil.Error, OSError):
                    if pid != self.id and os.getpgid(pid) in self._ids:
                        found.add(psutil.Process(pid))
        below: set[psutil.Process] = set()
        for process in found:
            with suppress(psutil.Error, OSError):
                if process not in below:
                    below.update(process.children(recursive=True))
        self._known = found | below
        return list(filter(_is_alive, self._known))


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _send(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
