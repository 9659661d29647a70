"""The command that starts agents while nobody watches."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bulma_bus.commands.access import WRITES_AS_AGENT
from bulma_bus.commands.declare import DRY_RUN, Command, Param
from bulma_bus.commands.render import unattended
from bulma_bus.errors import Refused

if TYPE_CHECKING:
    from bulma_bus.services.unattended.summary import RunSummary


def _exit_status(summary: RunSummary) -> int:
    return 0 if summary.all_done or summary.reason == "dry_run" else Refused.exit_status


COMMANDS = (
    Command(
        "run",
        "Start a fresh agent for each graph or task, until all is done or waits for you",
        method=lambda bus: bus.run_agents,
        params=(
            Param("tasks", "--tasks", "work through the board, each task in a worktree of its own", "switch"),
            Param("parallel", "--parallel N", "with --tasks: how many at a time (default: 1)", "integer"),
            Param("graph", "--graph GRAPH", "with --tasks: run each task as a job that starts in this graph"),
            Param("agents", "--agent GRAPH=COMMAND", "a command of its own for one graph; repeatable", "pairs"),
            Param("max_launches", "--max-launches N", "start at most so many agents (default: 100)", "integer"),
            Param("launch_seconds", "--launch-seconds N", "stop an agent after so long (default: 7200)", "number"),
            DRY_RUN.replace(help="only say what it would start"),
            Param("command", "-- COMMAND...", "the agent's command, which gets its briefing on stdin", "rest"),
        ),
        example_args="--tasks --parallel 3 -- claude -p",
        render=lambda summary: unattended.summary(summary),
        exit_status=_exit_status,
        in_tools=False,
        reports_launches=True,
        access=WRITES_AS_AGENT.asking(),  # it runs any program, and spends the user's money
    ),
)
