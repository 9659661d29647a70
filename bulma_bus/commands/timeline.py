"""The commands for following what happens, and for being woken by it."""

from bulma_bus.commands.access import READS, READS_AS_AGENT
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
        method=lambda bus: bus.transcript,
        params=(
            Param("pending", "--pending", "only messages that are unread or not done", "switch"),
            *_FILTERS,
            SINCE,
            Param("limit", "--limit N", "the newest N (default: 50)", "integer"),
        ),
        example_args="--agent ada --since 1d",
        render=timeline.transcript,
        access=READS,
    ),
    Command(
        "watch",
        "Stream hand-offs, messages and posts as they happen",
        method=lambda bus: bus.watch,
        params=(*_FILTERS, Param("timeout", "--wait SECONDS", "stop after this long (default: never)", "number")),
        render=timeline.event,
        in_tools=False,
        access=READS,
    ),
    Command(
        "attend",
        "Keep an agent present, and ring its bell when mail comes",
        method=lambda bus: bus.attend,
        params=(BELL[0].replace(required=True), *BELL[1:]),
        example_args="--as ada --bell tmux --pane %3",
        render=lambda done: f"Stopped attending {done.agent}: {done.reason}.",
        access=READS_AS_AGENT.asking(),
    ),
)
