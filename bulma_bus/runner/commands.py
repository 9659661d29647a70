"""The commands that drive the work while nobody watches."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from bulma_bus.core.clock import check_end
from bulma_bus.core.errors import BusError, Refused
from bulma_bus.core.text import as_tuple
from bulma_bus.runner import text
from bulma_bus.runner.records import ERROR
from bulma_bus.verbs import DRY_RUN, WRITES_AS_AGENT, Group, Param, command

TYPE_CHECKING = False
if TYPE_CHECKING:
    import threading

    from bulma_bus.runner.engine import GraphFunction, Stopped
    from bulma_bus.runner.records import RunEvent, RunSummary


def _exit_status(summary: RunSummary) -> int:
    if summary.reason == ERROR:
        return BusError.exit_status
    return 0 if summary.all_done or summary.reason == "dry_run" else Refused.exit_status


_SETUP = Param("setup", "--setup COMMAND", "run in each new worktree, and again once others' changes are merged in")
_CHECK = Param("check", "--check COMMAND", "must exit with 0 on a task's work, or that is sent back")
_FROM_RED = Param("from_red", "--from-red", "go on even if --setup or --check fails without any task's work")


class RunnerVerbs(Group):
    """The methods of `Bus` that drive the work: with agents that they start, or with Python functions."""

    @command(
        "run",
        WRITES_AS_AGENT.asking(),  # it runs any program, and spends the user's money
        "Start a fresh agent for each graph or task, until all is done or waits for you",
        Param("tasks", "--tasks", "work through the board, each task in a worktree of its own"),
        Param("parallel", "--parallel N", "with --tasks: how many at a time (default: 1)"),
        Param("graph", "--graph GRAPH", "with --tasks: run each task as a job that starts in this graph"),
        Param("agents", "--agent GRAPH=COMMAND", "a command of its own for one graph; repeatable"),
        _SETUP,
        _CHECK,
        Param("judges", "--judge GRAPH=COMMAND", "a command whose exit code is that graph's verdict; repeatable"),
        Param("land", "--land BRANCH", "merge each task into this branch, once the merged tree has passed --check"),
        _FROM_RED,
        Param("fallbacks", "--fallback COMMAND", "an agent to use while the others are at a limit; repeatable"),
        Param("notify", "--notify COMMAND", "gets a line of JSON for each new item in the inbox, and at the end"),
        Param("until", "--until TIME", "start no agent after this time of day or length, such as 07:00 or 8h"),
        Param("max_tokens", "--max-tokens N", "start no agent once so many tokens are spent"),
        Param("max_launches", "--max-launches N", "start at most so many agents (default: 100)"),
        Param("launch_seconds", "--launch-seconds N", "stop an agent or a command after so long (default: 7200)"),
        DRY_RUN.replace(help="only say what it would start"),
        Param(
            "command", "-- COMMAND...", "claude or codex, in its sandbox; or any command that reads a prompt on stdin"
        ),
        example="--tasks --parallel 3 --check 'make test' --land night -- claude",
        text=text.summary_text,
        exit_status=_exit_status,
        in_tools=False,
    )
    def run_agents(
        self,
        command: Sequence[str] = (),
        *,
        agents: Mapping[str, str | Sequence[str]] | None = None,
        tasks: bool = False,
        parallel: int = 1,
        graph: str | None = None,
        setup: str | None = None,
        check: str | None = None,
        judges: Mapping[str, str] | None = None,
        land: str | None = None,
        from_red: bool = False,
        fallbacks: Sequence[str] = (),
        notify: str | None = None,
        until: str | None = None,
        max_tokens: int | None = None,
        max_launches: int = 100,
        launch_seconds: float = 7200,
        dry_run: bool = False,
        on_event: Callable[[RunEvent], None] | None = None,
        stop: threading.Event | None = None,
    ) -> RunSummary:
        """Start a fresh agent for each frame of this checkout's stack until no job can go on, and return a summary.

            summary = bus.run_agents(["claude"], agents={"qa": "codex"})

        `command` gets its briefing on stdin, and `agents` gives a graph a command of its own. With `tasks` it works
        through the board instead, `parallel` at a time, each task in its own worktree, and as a job from `graph` if
        that is given. `setup`, `check` and each of `judges` are shell commands. A task is completed only once `check`
        has passed on it, and it has landed on the branch `land`, if those are given. Unless `from_red` is set, nothing
        starts if `setup` or `check` fails on the starting commit.

        A command that is only a host's name runs in that host's sandbox. At a usage limit, the first free one of
        `fallbacks` is used, or the run waits. `notify` is a shell command that is told of each new item in the inbox.
        No agent is started after `until`, such as "07:00" or "8h", or once `max_tokens` are spent.

        It makes at most `max_launches`, each of at most `launch_seconds`. `dry_run` starts nothing.
        `on_event` is told of its progress, from any thread. Setting `stop` ends the agents and gives up their claims.

        Raises `BadInput` for an unknown program or graph, and `Refused` if another runner drives the stack.
        """
        from bulma_bus.runner import board, options, stack
        from bulma_bus.runner.run import Run

        given = options.Options(
            command=options.agent(command) if command else (),
            agents={name: options.agent(each) for name, each in (agents or {}).items()},
            fallbacks=tuple(map(options.agent, [fallbacks] if isinstance(fallbacks, str) else fallbacks)),
            tasks=tasks,
            parallel=parallel,
            graph=graph or "",
            setup=options.line("--setup", setup),
            check=options.line("--check", check),
            judges={name: options.line("--judge", each) for name, each in (judges or {}).items()},
            land=options.line("--land", land),
            from_red=from_red,
            notify=options.line("--notify", notify),
            until=float("inf") if until is None else check_end(until, self._context.store.clock()),
            max_tokens=float("inf") if max_tokens is None else max_tokens,
            max_launches=max_launches,
            launch_seconds=launch_seconds,
        )
        run = Run(self._context, options.for_run(self._context, given), dry_run, on_event, stop)
        return board.run_tasks(run) if tasks else stack.run_jobs(run)

    @command(
        "land",
        WRITES_AS_AGENT.asking(),  # it runs any program, and moves the user's branch
        "Check completed tasks, and merge them into a branch in the order of their prerequisites",
        Param("tasks", "[TASK...]", "the tasks' ids (default: all that have not landed)"),
        Param("onto", "--onto BRANCH", "where they land (default: the branch that is checked out)"),
        _SETUP,
        _CHECK,
        _FROM_RED,
        DRY_RUN.replace(help="only say what it would land"),
        example="--check 'make test'",
        text=text.landed_text,
        exit_status=_exit_status,
        in_tools=False,
    )
    def land(
        self,
        tasks: Sequence[str | int] = (),
        *,
        check: str,
        onto: str | None = None,
        setup: str | None = None,
        from_red: bool = False,
        dry_run: bool = False,
        on_event: Callable[[RunEvent], None] | None = None,
        stop: threading.Event | None = None,
    ) -> RunSummary:
        """Land the tasks that `run` has completed, each as one merge commit whose tree has passed `check`.

            summary = bus.land(check="make test", onto="night")

        `tasks` names some of them; their prerequisites land first. It starts no agent, so a task that conflicts or
        fails is open again for the next run. `setup`, `from_red`, `on_event` and `stop` are as for `run_agents`.

        Raises `BadInput` for an unknown task or a branch that cannot be landed on.
        """
        from bulma_bus.runner import board, options
        from bulma_bus.runner.run import Run

        given = options.Options(
            tasks=True,
            setup=options.line("--setup", setup),
            check=options.line("--check", check),
            land=options.line("--onto", onto),
            from_red=from_red,
        )
        run = Run(self._context, options.for_land(self._context, given), dry_run, on_event, stop)
        return board.land_tasks(run, as_tuple(tasks))

    def run(self, graphs: Mapping[str, GraphFunction], *, wait: float = 0, max_steps: int = 1000) -> Stopped:
        """Call the active graph's function and apply what it returns, until nothing more can be done.

        `graphs` has a function for each graph's name, which returns a `Switch`, a `Finish` or a `Wait`. `wait` is how
        many seconds to wait for a resource that someone else holds. Returns why it stopped, at the latest after
        `max_steps` calls; a lap cap stops it as `waiting_user`.

        What a function raises is passed on, and so is `Refused` for a move that is not allowed.
        """
        from bulma_bus.runner import engine

        return engine.Runner(self._context, graphs, wait).run(max_steps)
