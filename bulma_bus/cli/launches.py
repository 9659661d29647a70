"""Following a `run`: its progress, and the signals that end it."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bulma_bus.cli import live_launches
from bulma_bus.commands.render import unattended

if TYPE_CHECKING:
    from bulma_bus.services.unattended.records import RunEvent


class Stop(threading.Event):
    """Set by a signal, so that the run ends between its commits and still has a summary."""

    signal_number = 0

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
        for number, handler in before.items():
            if handler != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._handle)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _handle(self, number: int, _: object) -> None:
        if self.signal_number and number == signal.SIGINT:  # a second Ctrl-C cuts the agents' grace short
            raise KeyboardInterrupt
        self.signal_number = number
        threading.Thread(target=self.set).start()  # the interrupted code may hold this event's lock


@contextmanager
def progress(write: Callable[[str], None], *, live: bool) -> Iterator[Callable[[RunEvent], None]]:
    if not live:
        yield lambda event: write(_line(event))
        return
    with live_launches.shown(_line) as on_event:
        yield on_event


def _line(event: RunEvent) -> str:
    return f"{time.strftime('%H:%M:%S')} {unattended.event(event)}"
