"""Lending the controlling terminal to another process group, as a shell does for a job."""

from __future__ import annotations

import os
import signal
from contextlib import suppress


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
