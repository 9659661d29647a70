"""Questions to git that run side by side, share one allowance of time, and neither write nor run another program.

`resume` asks them, so they are started without `subprocess`, whose import takes longer than git does.
"""

from __future__ import annotations

import os
import select
import time
from collections.abc import Iterable
from contextlib import suppress

from bulma_bus.core.repository import REDIRECTING

_ENVIRONMENT = {
    b"GIT_OPTIONAL_LOCKS": b"0",  # or status would refresh the index
    b"GIT_NO_LAZY_FETCH": b"1",
    b"GIT_ALLOW_PROTOCOL": b"",  # which stops that fetch in a git that does not know the line above
    b"GIT_TERMINAL_PROMPT": b"0",
}
_SIGKILL = 9  # the signal module is slow to import
_DYING_SECONDS = 0.05  # a process that hangs on a dead disk does not end when it is killed


def is_commit_id(text: str) -> bool:
    """A `sha` may have been typed by hand, and must not reach git as an option or a range."""
    return 4 <= len(text) <= 64 and not text.lower().strip("0123456789abcdef")


class Query:
    """One run of git."""

    def __init__(self) -> None:
        self.pid = 0  # 0 once it has ended
        self.code: int | None = None  # None if it never started, or has not ended
        self.output = bytearray()
        self.complaint = bytearray()
        self.pipes: dict[int, bytearray] = {}

    def has_ended(self) -> bool:
        if self.pid:
            try:
                ended, status = os.waitpid(self.pid, os.WNOHANG)
            except ChildProcessError:  # this process ignores SIGCHLD, so the exit code is lost
                self.pid, self.code = 0, int(bool(self.complaint))
            else:
                if ended:
                    self.pid, self.code = 0, os.waitstatus_to_exitcode(status)
        return not self.pid

    def wait(self, deadline: float) -> None:
        """Read until it has ended. What it has already said is taken even after the deadline."""
        poll = select.poll()
        for pipe in self.pipes:
            poll.register(pipe, select.POLLIN)
        while self.pipes:
            ready = poll.poll(max(0.0, deadline - time.monotonic()) * 1000)
            if not ready or time.monotonic() > deadline + _DYING_SECONDS:
                return
            for pipe, _ in ready:
                if data := os.read(pipe, 1 << 16):
                    self.pipes[pipe] += data
                else:
                    poll.unregister(pipe)
                    del self.pipes[pipe]
                    os.close(pipe)
        self._collect(deadline)

    def close(self) -> None:
        while self.pipes:
            os.close(self.pipes.popitem()[0])
        if not self.has_ended():
            with suppress(OSError):
                os.killpg(self.pid, _SIGKILL)
            self._collect(time.monotonic() + _DYING_SECONDS)

    def _collect(self, deadline: float) -> None:
        pause = 0.00005
        while not self.has_ended() and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(2 * pause, 0.01)


class Queries:
    """The questions about one checkout. Only the time spent waiting for them counts against `seconds`."""

    def __init__(self, folder: str, seconds: float) -> None:
        self.timed_out = False
        self._seconds = seconds
        self._command = ["git", "-C", folder, "-c", "core.fsmonitor="]
        self._started: list[Query] = []
        self._environment = dict(os.environb) | _ENVIRONMENT
        for name in REDIRECTING:
            self._environment.pop(name.encode(), None)

    def ask(self, *arguments: str) -> Query:
        """Start git, and do not wait for it."""
        query, ends = Query(), []
        self._started.append(query)
        actions: list[tuple[int | str, ...]] = []
        try:
            for number, collected in ((1, query.output), (2, query.complaint)):
                pipe, end = os.pipe()
                query.pipes[pipe] = collected
                ends.append(end)
                actions.append((os.POSIX_SPAWN_DUP2, end, number))
            actions.append((os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0))
            command = [*self._command, *arguments]
            query.pid = os.posix_spawnp("git", command, self._environment, file_actions=actions, setpgroup=0)
        except FileNotFoundError:
            query.complaint += b"git is not installed, or is not on the PATH"
        except (OSError, ValueError) as error:
            query.complaint += str(error).encode(errors="replace")
        finally:
            for end in ends:
                os.close(end)
        return query

    def answer(self, query: Query) -> str | None:
        """What it printed; None if it failed or the time ran out."""
        deadline = time.monotonic() + self._seconds
        query.wait(deadline)
        self._seconds = max(0.0, deadline - time.monotonic())
        if query.pid:
            self.timed_out = True
        return query.output.decode(errors="backslashreplace") if query.code == 0 else None

    def blank(self, keys: Iterable[str]) -> None:
        """Give these settings an empty value in all later questions."""
        self._environment[b"BULMA_BLANK"] = b""
        for key in keys:
            if "=" in key:  # which -c would take for the end of the key
                self._command.append(f"--config-env={key}=BULMA_BLANK")
            else:
                self._command += ("-c", f"{key}=")

    def close(self) -> None:
        """End whatever still runs."""
        while self._started:
            self._started.pop().close()
