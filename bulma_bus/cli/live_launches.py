"""A `run` on a terminal: a line for each event, and below them a row for each agent that is at work."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from bulma_bus.services.unattended import outputs
from bulma_bus.services.unattended.records import BLOCKED, DONE, ENDED, FAILED, OUTCOME, STARTED, WAITING, RunEvent
from bulma_bus.text import duration

_STYLES = {DONE: "green", WAITING: "yellow", BLOCKED: "red", FAILED: "red"}


@contextmanager
def shown(line: Callable[[RunEvent], str]) -> Iterator[Callable[[RunEvent], None]]:
    at_work: dict[str, tuple[RunEvent, float]] = {}
    console, spinner = Console(highlight=False), Spinner("dots", style="green")

    def rows() -> RenderableType:
        table = Table.grid(padding=(0, 1), expand=True)
        for ratio in (None, None, None, 1):
            table.add_column(no_wrap=True, ratio=ratio)
        for event, began in list(at_work.values()):
            name, last = f"{event.subject} {event.graph}", outputs.last_line(event.output) if event.output else ""
            table.add_row(spinner, Text(name, "bold"), duration(time.monotonic() - began), Text(last, "dim"))
        return Padding(table, (0, 4, 0, 0))  # or the echo of a Ctrl-C would wrap the line, which then stays

    def on_event(event: RunEvent) -> None:
        if event.kind == STARTED:
            at_work[event.subject] = (event, time.monotonic())
        elif event.kind == ENDED:
            at_work.pop(event.subject, None)
        style = _STYLES.get(event.text, "") if event.kind == OUTCOME else ""
        with suppress(OSError):  # a terminal that is gone must not keep the run from giving up its claims
            console.print(Text(line(event), style), soft_wrap=True)

    with Live(console=console, get_renderable=rows, transient=True, redirect_stdout=False, redirect_stderr=False):
        yield on_event
