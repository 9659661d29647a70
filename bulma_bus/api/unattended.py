"""`Bus`'s method for unattended work."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from bulma_bus.api.group import Group
from bulma_bus.services.unattended import launcher, whole_run

TYPE_CHECKING = False
if TYPE_CHECKING:
    import threading

    from bulma_bus.services.unattended.records import RunEvent
    from bulma_bus.services.unattended.summary import RunSummary


class UnattendedVerbs(Group):
    """The method of `Bus` behind the command `run`."""

    def run_agents(
        self,
        command: Sequence[str] = (),
        *,
        agents: Mapping[str, str | Sequence[str]] | None = None,
        tasks: bool = False,
        parallel: int = 1,
        graph: str | None = None,
        max_launches: int = 100,
        launch_seconds: float = 7200,
        dry_run: bool = False,
        on_event: Callable[[RunEvent], None] | None = None,
        stop: threading.Event | None = None,
    ) -> RunSummary:
        """Start a fresh agent for each frame of this checkout's stack until no job can go on, and return a summary.

            summary = bus.run_agents(["claude", "-p"], agents={"qa": "codex exec -"})

        `command` gets its briefing on stdin, and `agents` gives a graph a command of its own. With `tasks` it works
        through the board instead, `parallel` at a time, each task in its own worktree, and as a job from `graph` if
        that is given. It makes at most `max_launches`, each of at most `launch_seconds`. `dry_run` starts nothing.
        `on_event` is told of its progress, from any thread. Setting `stop` ends the agents and gives up their claims.

        Raises `BadInput` for an unknown program or graph, and `Refused` if another runner drives the stack.
        """
        options = whole_run.options(self._context, command, agents or {}, max_launches, launch_seconds)
        starter = launcher.Launcher(options, on_event, stop)
        return whole_run.run(self._context, starter, tasks=tasks, parallel=parallel, graph=graph, dry_run=dry_run)
