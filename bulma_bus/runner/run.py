"""One whole `run` or `land`: checking what it was given, and summing it up."""

from __future__ import annotations

import os
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import is_launched, refuse_subagent
from bulma_bus.core import git, masking
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import BadInput, BusError, Refused
from bulma_bus.core.text import PATH_SHOWN, one_line, quoted
from bulma_bus.core.waiting import cleaning_up
from bulma_bus.handoff import outline
from bulma_bus.handoff import workflow as handoff_workflow
from bulma_bus.handoff.files import viewing
from bulma_bus.handoff.job_table import PAUSED, WORKER
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.hosts import headless
from bulma_bus.overview.needs import needs_of
from bulma_bus.runner import notices, places, stack, text
from bulma_bus.runner.board import Dispatcher, Plan
from bulma_bus.runner.engine import Engine, graph_in, workflows_of
from bulma_bus.runner.launcher import Launcher, total
from bulma_bus.runner.records import (
    CANCELLED,
    DONE,
    DRY_RUN,
    ERROR,
    FINISHED,
    LeftWork,
    Options,
    PlannedLaunch,
    RunOver,
    RunSummary,
)
from bulma_bus.runner.task import told
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.files import TaskBoard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.files import HandOff


def run_options(
    context: Context,
    given: Options,
    command: Sequence[str],
    agents: Mapping[str, str | Sequence[str]],
    fallbacks: Sequence[str],
) -> Options:
    """Checked before anything is launched, since a mistake would otherwise show only in the night."""
    _check(context, given)
    if not (command or agents or given.judges):
        raise BadInput("run needs the agent's command, as in: run -- claude")
    if not given.tasks and (given.graph or given.parallel > 1):
        raise BadInput("--graph and --parallel are for --tasks. Without that, run goes on with this checkout's stack.")
    if not given.tasks and (given.setup or given.check or given.land):
        raise BadInput("--setup, --check and --land are for --tasks, which gives each task a worktree and a branch.")
    if given.tasks and (agents or given.judges) and not given.graph:
        raise BadInput("--agent and --judge need --graph here, since without it a task goes through no graph.")
    if given.tasks and not command:
        raise BadInput("run --tasks needs the agent's command, as in: run --tasks -- claude")
    if given.from_red and not (given.setup or given.check):
        raise BadInput("--from-red is for a run with --setup or --check. Leave it out.")
    workflows = Engine(context, 0).look(workflows_of) if agents or given.judges else []
    by_graph = {graph_in(workflows, graph).name: _words(words) for graph, words in agents.items()}
    judges = {_judge(workflows, graph, by_graph): str(line) for graph, line in given.judges.items()}
    given = given.replace(command=_words(command) if command else (), agents=by_graph, judges=judges)
    given = given.replace(fallbacks=tuple(map(_words, [fallbacks] if isinstance(fallbacks, str) else fallbacks)))
    for lack in filter(None, map(headless.lacks, given.commands)):
        raise BadInput(lack)
    return given


def land_options(context: Context, given: Options) -> Options:
    places.usual_base(context.location)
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


def line(flag: str, given: object) -> str:
    """A text that was given for a flag. An empty one, as from a variable that is not set, must not skip a check."""
    if given is not None and not (isinstance(given, str) and given.strip() and "\0" not in given):
        raise BadInput(f"{flag} is empty, or is no plain text. Give it a value, or leave it out.")
    return str(given or "")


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


def _words(given: str | Sequence[str]) -> tuple[str, ...]:
    """A program's relative path is made absolute, since a launch may run in another folder."""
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


def run(context: Context, launcher: Launcher, dry_run: bool) -> RunSummary:
    if unknown := {os.path.basename(each[0]) for each in launcher.options.commands if not headless.can_measure(each)}:
        programs = ", ".join(map(quoted, sorted(unknown)))
        launcher.tell("", f"Tokens cannot be measured for {programs}, unless that starts Claude Code or Codex.")
    if launcher.options.tasks:
        dispatcher = Dispatcher(context, launcher, _workflow(context, launcher))
        return _summed_up(context, launcher, dry_run, dispatcher.work_through, dispatcher.plan, dispatcher.foreign)
    drive = partial(stack.drive, context, launcher, stack.Setting(), launcher.record)
    plan = partial(Engine(context, 0).look, partial(_plan_of_stack, given=launcher.options))
    return _summed_up(context, launcher, dry_run, drive, plan, tuple)


def land(context: Context, launcher: Launcher, tasks: Sequence[str], dry_run: bool) -> RunSummary:
    dispatcher = Dispatcher(context, launcher, _in_force(context))
    named = context.read(lambda tx, _: [TaskBoard(tx).get(each).id for each in tasks], who="unchecked")
    work, plan = partial(dispatcher.land, named), partial(dispatcher.plan_of_landing, named)
    return _summed_up(context, launcher, dry_run, work, plan, dispatcher.foreign)


def _summed_up(
    context: Context,
    launcher: Launcher,
    dry_run: bool,
    work: Callable[[], object],
    plan: Callable[[], Plan],
    foreign: Callable[[], tuple[str, ...]],
) -> RunSummary:
    """Once anything has been done, no error takes the summary's place."""
    began, command = time.monotonic(), "" if dry_run else launcher.options.notify
    notifier = notices.Notifier(context, command, partial(launcher.tell, "")) if command else None
    rest: Plan = ([], [])
    commits, retry = tuple[str, ...](), tuple[str, ...]()

    @contextmanager
    def noting_errors() -> Iterator[None]:
        try:
            yield
        except (BusError, OSError) as error:
            if not (launcher.steps or launcher.outcomes):
                raise
            if not (launcher.ended and launcher.ended.reason == ERROR):
                launcher.ended = RunOver(ERROR, told(error))

    try:
        if not dry_run:
            with noting_errors(), suppress(RunOver), launcher.shown():
                work()
        with noting_errors():
            rest, commits = plan(), foreign()
            retry = _retries(context, {each.subject for each in launcher.outcomes} | {each.subject for each in rest[1]})
    except BaseException as error:
        if notifier:
            with cleaning_up():
                notifier.end(f"The run has ended. {error}".strip(), {"reason": ERROR, "all_done": False})
        raise
    summary = _summary(context, launcher, rest, dry_run, began).replace(foreign=commits, retry=retry)
    if notifier:
        notifier.end(text.totals(summary), {"reason": summary.reason, "all_done": summary.all_done})
    return summary


def _workflow(context: Context, launcher: Launcher) -> Workflow:
    """The tasks' jobs follow this checkout's workflow, which their worktrees may lack."""
    shown = outline.outline(context, False, False)  # which raises for all that `workflow` does
    workflow = _in_force(context)
    if graph := launcher.options.graph:
        launcher.options = launcher.options.replace(graph=workflow.named(graph).name)
    elif not shown.built_in:
        source = quoted(workflow.source, PATH_SHOWN)
        launcher.tell("", f"This run does not use the workflow in {source}. To have its tasks follow it, add --graph.")
    return workflow


def _in_force(context: Context) -> Workflow:
    return context.read(lambda tx, _: handoff_workflow.in_force(tx, tx.location.checkout), who="unchecked")


def _plan_of_stack(here: HandOff, given: Options) -> Plan:
    ready, left = list[PlannedLaunch](), list[LeftWork]()
    waiting = [each for each in needs_of(here).items if each.path and each.checkout == here.checkout.path]
    for job in here.job_ids():
        row = here.jobs.get(job)
        if question := next((each for each in waiting if each.job == job and each.is_question), None):
            left.append(LeftWork(job, f"it waits for an answer to {quoted(question.text, 300)}", True))
        elif here.active and here.active.job == job:
            ready.insert(0, PlannedLaunch(job, here.active.graph, given.command_for(here.active.graph)))
        elif stack.is_due(here, job):
            ready.append(PlannedLaunch(job, "", given.command))
        elif need := next((each for each in waiting if each.job == job), None):
            left.append(LeftWork(job, f"it is blocked: {quoted(need.text, 300)}", True))
        elif row and not row.finished and job != here.slot.holder:
            cure = f"a worker has it, and {here.command('job', 'pause', job)} takes it back"
            if row.lane != WORKER or row.status == PAUSED:
                cure = f"it is {quoted(row.status)}, and {here.command('job', 'continue', job)} takes it up"
            left.append(LeftWork(job, cure, True))
    return ready, left


def _summary(context: Context, launcher: Launcher, plan: Plan, dry_run: bool, began: float) -> RunSummary:
    (ready, left), reason, options = plan, DRY_RUN if dry_run else FINISHED, launcher.options
    outcomes = {each.subject: each for each in launcher.outcomes}
    at_once = min(options.parallel, options.max_launches)
    ready = [each.replace(later=number >= at_once) for number, each in enumerate(ready)]
    left = [each for each in left if each.subject not in outcomes]
    undone = any(each.ending not in (DONE, CANCELLED) for each in outcomes.values())
    all_done = not (ready or undone or any(each.needs_user for each in left))
    message, try_again_at = "", None
    if (over := launcher.over) and (over.reason == ERROR or not all_done):
        reason, message, try_again_at, all_done = over.reason, str(over), over.try_again_at, False
    return RunSummary(
        reason=reason,
        message=message,
        all_done=all_done,
        seconds=round(time.monotonic() - began, 1),
        launches=tuple(launcher.launches),
        outcomes=tuple(outcomes.values()),
        ready=tuple(ready),
        left=tuple(left),
        inbox=context.caller().command("inbox"),
        steps=tuple(launcher.steps),
        commands={name: masking.masked(line) for name, line in _commands(options).items() if line},
        onto=options.land,
        tokens=launcher.tokens,
        cost=total([each.cost for each in launcher.launches]),
        try_again_at=stamp(try_again_at) if try_again_at else None,
    )


def _commands(options: Options) -> dict[str, str]:
    agents = {f"agent {graph}": shlex.join(words) for graph, words in options.agents.items()}
    judges = {f"judge {graph}": line for graph, line in options.judges.items()}
    fallbacks = {f"fallback {number}": shlex.join(words) for number, words in enumerate(options.fallbacks, 1)}
    return {"setup": options.setup, **agents, **fallbacks, **judges, "check": options.check, "notify": options.notify}


def _retries(context: Context, subjects: set[str]) -> tuple[str, ...]:
    """From the inbox, so that it covers the failures of earlier runs too."""
    items = context.read(viewing(needs_of), who="unchecked").items
    failed = (each for each in items if task_text.is_failure(each.text))
    names = {name for each in failed for name in (each.task, each.job) if name and name in subjects}
    return tuple(context.caller().command("answer", name, task_text.RETRY) for name in sorted(names))
