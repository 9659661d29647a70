"""The commands for following what happens, and for being woken by it."""

from __future__ import annotations

from bulma_bus.commands.declare import BELL, SINCE, Command, Param
from bulma_bus.commands.render import timeline

_FILTERS = (
    Param("thread", "--thread ID", "only this thread: its first message's id, or a task's"),
    Param("agent", "--agent NAME", "only from or to this agent or graph"),
    Param("grep", "--grep TEXT", "only with this text, in any case"),
)

COMMANDS = (
    Command(
        "transcript",
        "Show who sent what, and whether it was read and done",
        "transcript",
        (
            Param("pending", "--pending", "only messages that are unread or not done", "switch"),
            *_FILTERS,
            SINCE,
            Param("limit", "--limit N", "the newest N (default: 50)", "integer"),
        ),
        "transcript --agent ada --since 1d",
        timeline.transcript,
        permission="allowed",
    ),
    Command(
        "watch",
        "Stream hand-offs, messages and posts as they happen",
        "watch",
        (*_FILTERS, Param("timeout", "--timeout SECONDS", "then stop (default: when interrupted)", "number")),
        "watch",
        timeline.event,
        permission="allowed",
    ),
    Command(
        "attend",
        "Keep an agent present, and ring its bell when mail comes",
        "attend",
        (BELL[0].replace(required=True), *BELL[1:]),
        "attend --as ada --bell tmux --pane %3",
        lambda done: f"Stopped attending {done.agent}: {done.reason}.",
        main_thread=True,
    ),
)
