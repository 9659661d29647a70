"""What `run` and `land` are told. It is checked at once, since a mistake would otherwise show only in the night."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import is_launched, refuse_subagent
from bulma_bus.core import git
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.text import one_line, quoted
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.hosts import headless
from bulma_bus.runner import places
from bulma_bus.runner.engine import Engine, graph_in, workflows_of

Command = tuple[str, ...]


class Options(Frozen):
    command: Command = ()  # may be empty if `agents` covers every graph that is reached
    agents: Mapping[str, Command] = {}  # commands by graph
    max_launches: int = 100
    launch_seconds: float = 7200
    tasks: bool = False
    parallel: int = 1
    graph: str = ""  # in which each task's job starts
    setup: str = ""
    check: str = ""
    judges: Mapping[str, str] = {}  # commands by graph
    land: str = ""  # a branch
    from_red: bool = False
    fallbacks: tuple[Command, ...] = ()
    until: float = float("inf")  # by the clock
    max_tokens: float = float("inf")
    notify: str = ""

    @property
    def commands(self) -> list[Command]:
        """Those of all its agents."""
        return list(dict.fromkeys(filter(None, (self.command, *self.agents.values(), *self.fallbacks))))

    def command_for(self, graph: str) -> Command:
        return self.agents.get(graph, self.command)


def line(flag: str, given: object) -> str:
    """A text that was given for a flag. An empty one, as from a variable that is not set, must not skip a check."""
    if given is not None and not (isinstance(given, str) and given.strip() and "\0" not in given):
        raise BadInput(f"{flag} is empty, or is no plain text. Give it a value, or leave it out.")
    return str(given or "")


def agent(given: str | Sequence[str]) -> Command:
    """An agent's command. A relative path is made absolute, since a launch may run in another folder."""
    try:
        words = shlex.split(given) if isinstance(given, str) else list(map(str, given))
    except ValueError as error:
        raise BadInput(f"Cannot read the command {quoted(str(given))}: {error}. Quote it as for a shell.") from None
    if not words:
        raise BadInput("An agent's command is empty. Give one, as in: --agent qa='codex exec -'")
    if not shutil.which(words[0]) and os.sep in words[0] and os.path.isfile(words[0]):
        raise BadInput(f"Cannot run {one_line(words[0], 80)}: it is not executable. Make it so with chmod +x.")
    if not shutil.which(words[0]):
        raise BadInput(f"Cannot run {one_line(words[0], 80)}: there is no such program. Check its name and path.")
    return (os.path.abspath(words[0]) if os.sep in words[0] else words[0], *words[1:])


def for_run(context: Context, given: Options) -> Options:
    """With each graph's name as its workflow spells it."""
    _check(context, given)
    has_graphs = bool(given.agents or given.judges)
    if not (given.command or has_graphs):
        raise BadInput("run needs the agent's command, as in: run -- claude")
    if not given.tasks and (given.graph or given.parallel > 1):
        raise BadInput("--graph and --parallel are for --tasks. Without that, run goes on with this checkout's stack.")
    if not given.tasks and (given.setup or given.check or given.land):
        raise BadInput("--setup, --check and --land are for --tasks, which gives each task a worktree and a branch.")
    if given.tasks and has_graphs and not given.graph:
        raise BadInput("--agent and --judge need --graph here, since without it a task goes through no graph.")
    if given.tasks and not given.command:
        raise BadInput("run --tasks needs the agent's command, as in: run --tasks -- claude")
    if given.from_red and not (given.setup or given.check):
        raise BadInput("--from-red is for a run with --setup or --check. Leave it out.")
    workflows = Engine(context).look(workflows_of) if has_graphs else []
    agents = {graph_in(workflows, graph).name: words for graph, words in given.agents.items()}
    judges = {_judge(workflows, graph, agents): line for graph, line in given.judges.items()}
    for lack in filter(None, map(headless.lacks, given.commands)):
        raise BadInput(lack)
    return given.replace(agents=agents, judges=judges)


def for_land(context: Context, given: Options) -> Options:
    places.usual_base(context.location)  # which says why, if git has no branches here
    given = given.replace(land=given.land or git.head(Path(str(context.location.checkout)))[0])
    if not given.land:
        raise BadInput("No branch is checked out here. Name the one to land on with --onto.")
    _check(context, given)
    return given


def _check(context: Context, given: Options) -> None:
    refuse_subagent(context.caller())
    if is_launched():
        raise Refused("run started this session, and a launch may not start another run, or land. Ask the user to.")
    if given.max_launches < 1:
        raise BadInput(f"--max-launches is {given.max_launches}. Give 1 or more.")
    if not given.launch_seconds > 0:
        raise BadInput(f"--launch-seconds is {given.launch_seconds:g}. Give more than 0.")
    if given.max_tokens < 1:
        raise BadInput(f"--max-tokens is {given.max_tokens}. Give 1 or more.")
    if given.parallel < 1:
        raise BadInput(f"--parallel is {given.parallel}. Give 1 or more.")
    if given.land and not given.check:
        raise BadInput("Only checked work lands. Give --check with your tests' command, or --check true to have none.")


def _judge(workflows: list[Workflow], name: str, agents: Mapping[str, object]) -> str:
    graph = graph_in(workflows, name)
    if not (graph.passes and graph.fails):
        judges = ", ".join(each.name for each in workflows[0].graphs.values() if each.passes and each.fails)
        raise BadInput(
            f"{graph.name} lacks a verdict that passes, or one that does not. --judge takes: {judges or 'none'}."
        )
    if graph.name in agents:
        raise BadInput(f"{graph.name} has both an --agent and a --judge. Leave one of them out.")
    return graph.name
