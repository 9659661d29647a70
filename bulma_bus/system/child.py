"""The one way to run a user's command: in a process group of its own, of which nothing is left afterwards."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import IO, Any

from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.store.waiting import raise_if_cancelled
from bulma_bus.system.group import Group
from bulma_bus.system.terminal import Terminal
from bulma_bus.text import one_line

GRACE_SECONDS = 10
POLL_SECONDS = 0.05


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
    return Ended(_as_a_shell_gives_it(status), cut_short)


def _as_a_shell_gives_it(status: int) -> int:
    return 128 - status if status < 0 else status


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
