"""The one way to run a user's command: in a process group of its own, of which nothing outlives this process."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import IO, Any

import psutil

from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.text import one_line
from bulma_bus.core.waiting import raise_if_cancelled

GRACE_SECONDS = 10
POLL_SECONDS = 0.05
GROUP_POLL_SECONDS = 0.02
INTERRUPT_SECONDS = 1  # between a Ctrl-C and asking the group to end

# A line of its input names a further group. The input ends without an empty line only if this process was killed.
_GUARD = """
trap '' HUP TERM QUIT; echo
while read line; do [ "$line" ] || exit; others="$others -$line"; done
kill -s KILL -- $others 0
"""
# Its input is the guard's, so the guard cannot miss it, however soon we are killed. $0 is the command's own input.
_ANNOUNCE = 'echo $$ >&0 && exec "$@" <"$0"'


class Ended(Frozen):
    """How a command ended."""

    status: int  # as a shell gives it: 128 plus the signal's number if one killed it
    cut_short: bool  # by `stop` or `timeout`


def run(
    command: Sequence[str],
    *,
    stop: threading.Event | None = None,
    timeout: float = float("inf"),
    grace: float = GRACE_SECONDS,
    on_resume: Callable[[], object] | None = None,
    given: bytes | None = None,
    stdout: IO[Any] | int | None = None,
    stderr: IO[Any] | int | None = None,
    env: Mapping[str, str] | None = None,
    cwd: os.PathLike[str] | str | None = None,
    inherited: Sequence[int] = (),
    detached: bool = False,
    strays: Callable[[], Iterable[int]] = tuple,
) -> Ended:
    """Run a command until it exits, `stop` is set or `timeout` is over. However this ends, its processes are gone.

    They have `grace` seconds between SIGTERM and SIGKILL. With `given`, that is the command's input. Without it, the
    command shares our input and terminal: Ctrl-C interrupts both it and us, and Ctrl-Z suspends both. `on_resume` is
    called before a suspended command goes on, and may raise to prevent that. The files in `inherited` stay open in
    the command, and in the guard that kills it if we die. A command that is `detached` needs `given`, and cannot reach
    our terminal at all. `strays` finds those of its processes that have left both its group and their parents.

    Raises BadInput if the command cannot be started.
    """
    raise_if_cancelled()
    deadline, stop = time.monotonic() + timeout, stop or threading.Event()
    with (
        ExitStack() as reaping,
        closing(Terminal()) as terminal,
        _group(terminal, grace, inherited, strays) as group,
        _input(given) as stdin,
    ):
        job = _Job(group, terminal, on_resume)
        if given is None:
            job.begin(wants_terminal=stdout is None)
        words = command
        if detached and stdin is not None:
            inherited = (*inherited, stdin)
            words, stdin = group.announcing(command, stdin)
        try:
            process = subprocess.Popen(
                words,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=env,
                cwd=cwd,
                process_group=None if detached else group.id,
                start_new_session=detached,
                pass_fds=inherited,
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise BadInput(f"Cannot run {one_line(command[0], 80)}: {cause}. Check its name and path.") from None
        reaping.callback(process.poll)  # also if an exception ends this
        group.adopt(process.pid, with_its_group=detached)
        with job.passing_on_ctrl_z():
            while process.poll() is None and not (stop.is_set() or group.interrupted or time.monotonic() > deadline):
                raise_if_cancelled()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
                if number := group.stopped_by():
                    job.follow(number)
        cut_short = process.returncode is None and not group.interrupted
    status = process.wait()
    return Ended(128 - status if status < 0 else status, cut_short)


@contextmanager
def _input(given: bytes | None) -> Iterator[int | None]:
    """A file, since writing to a pipe would wait for a command that reads nothing."""
    if given is None:
        yield None
        return
    import tempfile

    with tempfile.TemporaryFile() as file:
        file.write(given)
        file.seek(0)
        yield file.fileno()


# The group of a command's processes


@contextmanager
def _group(
    terminal: Terminal, grace: float, inherited: Sequence[int], strays: Callable[[], Iterable[int]]
) -> Iterator[Group]:
    group, interrupted = Group(inherited), False
    try:
        yield group
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        had_terminal = terminal.lent
        try:
            for pid in strays():
                group.adopt(pid)
            group.end(grace, interrupt=interrupted)
        finally:
            terminal.take_back()
    if had_terminal and group.interrupted:
        os.killpg(os.getpgrp(), signal.SIGINT)  # that Ctrl-C was also meant for us, and for a script that runs us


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
                time.sleep(GROUP_POLL_SECONDS)
            self.send(signal.SIGCONT)
            self._guard.communicate(b"\n")
            self.send(signal.SIGKILL)  # for any that a sandbox hides from the listing

    def _ask(self, number: int, seconds: float) -> None:
        deadline, members = time.monotonic() + seconds, self._members()
        _send(members, number)
        _send(members, signal.SIGCONT)
        while members and time.monotonic() < deadline:
            time.sleep(GROUP_POLL_SECONDS)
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
    for process in sorted(processes, key=lambda each: each.pid):  # parents first, or a shell goes on to its next line
        with suppress(psutil.Error):
            process.send_signal(number)


# Sharing our terminal with the group


class Terminal:
    """Without a controlling terminal, every method does nothing."""

    def __init__(self) -> None:
        self.lent = False
        try:
            self._descriptor = os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        except OSError:
            self._descriptor = -1

    def is_ours(self) -> bool:
        """Whether this process is in the foreground."""
        return _is_foreground(self._descriptor)

    def is_input_and_output(self) -> bool:
        """If not, another program of the same pipeline may need it."""
        return _is_foreground(0) and _is_foreground(1)

    def lend(self, group: int) -> None:
        if self.is_ours():
            self.lent = True
            self._give(group)

    def take_back(self) -> None:
        if self.lent:
            self._give(os.getpgrp())
            self.lent = False

    def close(self) -> None:
        self.take_back()
        with suppress(OSError):
            os.close(self._descriptor)

    def _give(self, group: int) -> None:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTOU})  # or asking from the background stops us
        try:
            with suppress(OSError):  # it was hung up, or the group is gone
                os.tcsetpgrp(self._descriptor, group)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _is_foreground(descriptor: int) -> bool:
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except (OSError, ValueError):
        return False


class _Job:
    """Makes the group and this process look like one job to the terminal and the shell."""

    def __init__(self, group: Group, terminal: Terminal, on_resume: Callable[[], object] | None) -> None:
        self._group, self._terminal, self._on_resume = group, terminal, on_resume
        self._wants_terminal = False
        self._shares = False  # our input and terminal
        self._passes_on = False

    def begin(self, *, wants_terminal: bool) -> None:
        """In a pipeline, the group gets the terminal only once it tries to use it."""
        self._shares = True
        self._wants_terminal = wants_terminal and self._terminal.is_input_and_output()
        if self._wants_terminal:
            self._terminal.lend(self._group.id)

    @contextmanager
    def passing_on_ctrl_z(self) -> Iterator[None]:
        """For the times when the terminal is ours. Only the main thread can catch a signal."""
        in_main = threading.current_thread() is threading.main_thread()
        self._passes_on = self._shares and in_main and signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL
        self._catch_ctrl_z(True)
        try:
            yield
        finally:
            self._catch_ctrl_z(False)

    def follow(self, number: int) -> None:
        """The group was suspended by that signal. Give it the terminal if that helps, or else be suspended too."""
        if not self._shares or number == signal.SIGSTOP:  # whoever sent that can also continue it
            return
        needs_terminal = number != signal.SIGTSTP
        self._wants_terminal |= needs_terminal
        if not (needs_terminal and self._terminal.is_ours()):
            self._terminal.take_back()
            self._catch_ctrl_z(False)
            os.killpg(os.getpgrp(), number)  # returns once we are continued
            self._catch_ctrl_z(True)
            if self._on_resume:
                self._on_resume()
        if self._wants_terminal:
            self._terminal.lend(self._group.id)
        self._group.send(signal.SIGCONT)

    def _catch_ctrl_z(self, catch: bool) -> None:
        if self._passes_on and catch:
            signal.signal(signal.SIGTSTP, lambda number, _: self._group.send(number))
        elif self._passes_on:
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
