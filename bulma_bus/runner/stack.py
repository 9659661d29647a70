"""Driving one checkout's stack with a fresh agent for each frame."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

from bulma_bus.agents import identity
from bulma_bus.core import repository, worktrees
from bulma_bus.core.errors import BusError, LeaseLost, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.text import one_line, paragraphs, quoted
from bulma_bus.core.waiting import raise_if_cancelled
from bulma_bus.handoff import claims, jobs, results, waits
from bulma_bus.handoff import verdicts as handoff_verdicts
from bulma_bus.handoff.graph import DONE_STATUSES
from bulma_bus.handoff.hops import awaiting_resources, waiting_hop
from bulma_bus.handoff.job_table import PAUSED, WORKER
from bulma_bus.overview.needs import needs_of
from bulma_bus.runner import outputs, prompts
from bulma_bus.runner.engine import QUEUED, Engine, Held, Stop, resting
from bulma_bus.runner.fallbacks import MustWait
from bulma_bus.runner.launcher import SLOT_VARIABLE, TRIES, AnyOf, Launcher, both_failures
from bulma_bus.runner.records import (
    BLOCKED,
    DONE,
    INTERRUPTED,
    WAITING,
    LeftWork,
    Outcome,
    Plan,
    PlannedLaunch,
    RunOver,
)
from bulma_bus.tasks import records, story
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.files import TaskBoard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.files import HandOff
    from bulma_bus.overview.resume import Briefing
    from bulma_bus.runner.options import Command, Options
    from bulma_bus.runner.records import RunSummary
    from bulma_bus.runner.run import Run
    from bulma_bus.runner.worktree import Worktree


RESOURCE_SECONDS = 12 * 3600  # the longest wait for a resource whose holder keeps renewing it
JOB_LAUNCHES = 20  # in one run, so that a job that goes in circles does not use up the night
CANNOT_RUN = (126, 127)  # a shell's exit codes for a command that it cannot find or start
POLL_SECONDS = 0.5
RENEW_SECONDS = 15


def run_jobs(run: Run) -> RunSummary:
    """`run` without --tasks."""
    return run.carry_out(Driver(run).drive, lambda: Engine(run.context).look(_plan, run.options))


class _Ousted(threading.Event):
    """Counts as set once a launch has lost a claim, unless that is because it has given its own verdict."""

    def __init__(self, engine: Engine, job: str, held: Held) -> None:
        super().__init__()
        self._engine, self._job, self._lost = engine, job, AnyOf(*held.lost)
        self._result = engine.look(results.latest_result, job)

    def is_set(self) -> bool:
        return self._lost.is_set() and not self._has_finished

    @cached_property
    def _has_finished(self) -> bool:
        result = self._engine.look(results.latest_result, self._job)
        return result is not None and result != self._result and result.get("origin") != "bus"


class _Failure(Frozen):
    """What is said of a launch if the stack has not moved."""

    how: str  # empty if it ended well
    output: str  # a sentence on where that is


class Driver:
    """For the stack in a task's worktree, `tree`, or else for that in the user's own checkout."""

    def __init__(self, run: Run, tree: Worktree | None = None) -> None:
        self._run, self._tree = run, tree
        self._context = tree.launcher.context if tree else run.context
        self._engine = Engine(self._context, leaves_waiting=True)
        self._outcomes: list[Outcome] = []
        self._in_hand: dict[str, None] = {}  # the jobs that have been active, and have no outcome yet
        self._failed = run.failed_tries.setdefault(str(self._context.location.checkout), [])
        self._turns: Counter[str] = Counter()  # the launches that have moved each job on
        self._queued_since: float | None = None
        self._renewed_at = time.monotonic()

    def drive(self) -> list[Outcome]:
        """Launch agents until no job can go on, and return where each job was left.

        Raises RunOver if the run ends first, and in a task's worktree MustWait, so that other tasks go on meanwhile.
        """
        with self._engine.driving():
            Launcher(self._run, self._context, self._engine.look(_active_job), {}).await_earlier()
            try:
                while not (self._tree and self._tree.claim.has_ended()) and self._step():
                    raise_if_cancelled()
                self._note_finished()
            except (RunOver, KeyboardInterrupt, SystemExit) as end:
                # At a limit of the run's, the user's own stack stays as it is. A task's would hold up the others.
                at_a_limit = isinstance(end, RunOver) and not (self._run.stop.is_set() or self._run.ended)
                if self._tree or not at_a_limit:
                    self._engine.give_up_claims()
                self._note_finished()
                for job in list(self._in_hand):
                    self._end(job, INTERRUPTED)
                raise
        return self._outcomes

    def _step(self) -> bool:
        """Make one move. False if there is none."""
        self._note_finished()
        job = self._engine.look(_active_job)
        if question := self._question(job):
            return self._leave_waiting(job, question)
        if job:
            self._in_hand[job] = None
        if self._run.over and self._engine.look(_others_can_go_on, ""):
            self._run.raise_if_over()
        try:
            if now := self._engine.clear_the_way():
                self._queued_since = None
                return self._launch(now)
        except Stop as stop:
            return stop.args[0] == QUEUED and self._wait_in_queue(job)
        except MustWait as wait:
            self._engine.give_up_claims()
            if self._tree:
                raise
            self._run.sit_out(wait.until)
        except Refused:
            if not self._question(job):  # as at a lap cap
                raise
        return True

    def _question(self, job: str) -> str:
        return self._engine.look(_question, job) if job else ""

    def _leave_waiting(self, job: str, question: str) -> bool:
        """A job that waits for the user stays on the stack only while it is in nobody's way."""
        if job in self._in_hand or all(each.subject != job for each in self._outcomes):
            self._end(job, WAITING, question)

        def rule(here: HandOff) -> bool:
            if _active_job(here) != job or not _question(here, job):
                return True
            in_the_way = jobs.has_claims(here, job) or _others_can_go_on(here, job)
            if in_the_way:
                jobs.put_aside(here)
            return in_the_way

        return self._engine.change(rule)

    def _wait_in_queue(self, job: str) -> bool:
        awaited = f"waits for {self._engine.look(_awaited)}"
        if self._queued_since is None:
            self._queued_since = time.monotonic()
            self._run.tell(job, awaited)
            self._run.stage(self._tree.claim.place.task if self._tree else job, awaited)
        if time.monotonic() - self._queued_since > RESOURCE_SECONDS:
            self._engine.give_up_claims()
            if job:
                self._end(job, INTERRUPTED, awaited)
            return False
        if job and time.monotonic() - self._renewed_at > RENEW_SECONDS:
            self._renewed_at = time.monotonic()
            self._engine.change(lambda _: None, job)
        self._run.stop.wait(POLL_SECONDS)
        return True

    # One frame's launch

    def _launch(self, now: Briefing) -> bool:
        job, graph, tree, options = now.frames[-1].job, now.frames[-1].graph, self._tree, self._run.options
        self._in_hand[job] = None
        if not (options.command_for(graph) or graph in options.judges):
            self._end(job, INTERRUPTED, f"{graph} is active, and no command was given for it")
            return False
        if self._turns[job] >= JOB_LAUNCHES:
            del self._turns[job]
            self._give_up(job, graph, task_text.circling_notice(JOB_LAUNCHES))
            return True
        before = self._engine.look(_position)
        command = () if graph in options.judges else self._run.choose(graph)

        def has_moved() -> bool:
            return self._engine.look(_position) != before or bool(self._question(job))

        self._engine.change(_forget_mover)
        try:
            with tree.launching() if tree else nullcontext(), self._engine.holding(now) as held:
                launcher = self._launcher_for(now, held)
                if graph in options.judges:
                    failure: _Failure | None = self._judge(launcher, job, graph)
                else:
                    failure = self._agent(launcher, command, now, has_moved)
        except LeaseLost:
            if self._engine.look(_position) == before:
                raise
            return True
        self._engine.change(_forget_mover)
        if has_moved():
            self._turns[job] += 1
            self._failed.clear()
        elif failure:
            self._count_failure(job, graph, failure)
        return True

    def _launcher_for(self, now: Briefing, held: Held) -> Launcher:
        frame, tree = now.frames[-1], self._tree
        env = {identity.JOB_VARIABLE: frame.job, identity.GRAPH_VARIABLE: frame.graph, **self._engine.look(_slot)}
        lost: threading.Event = _Ousted(self._engine, frame.job, held)
        if tree:
            env, lost = {**tree.launcher.env, **env}, AnyOf(tree.claim.lost, lost)
        folder = now.worktree if now.worktree and os.path.isdir(now.worktree) else ""
        return Launcher(self._run, self._context, frame.job, env, lost, task=now.task or "", folder=folder)

    def _agent(
        self, launcher: Launcher, command: Command, now: Briefing, has_moved: Callable[[], bool]
    ) -> _Failure | None:
        """None if its host has failed, which costs the job no try."""
        job, graph, folder = now.frames[-1].job, now.frames[-1].graph, launcher.folder
        briefing = launcher.printed("resume")
        # The job's request was written when it began, so it has neither an edit of its task nor the state of the work.
        about = paragraphs(
            now.task_edited and self._engine.look(_as_edited, now.task), self._tree and self._tree.notes()
        )
        prompt = prompts.for_frame(graph, job, briefing, "".join(self._failed[-1:]), about)
        launch = launcher.agent(command, prompt, has_moved, graph)
        is_its_own = folder == now.worktree and folder != str(self._context.location.project)
        if launch.exit_status > 128 and is_its_own:  # it was killed, and its git may have been too
            worktrees.clear_locks(Path(folder), repository.branch_of(folder))
        output = outputs.where(launch.output, launch.last_words)
        return None if launch.host_failure else _Failure(launch.failure, output)

    def _judge(self, launcher: Launcher, job: str, graph: str) -> _Failure:
        """Its exit code is the verdict."""
        commit, command = repository.commit_of(launcher.folder), self._run.options.judges[graph]
        with self._tree.judging() if self._tree else nullcontext():
            step = launcher.shell(story.TaskStep(story.JUDGE, graph=graph, commit=commit, command=command))
        output, judge = outputs.where(Path(step.output)), self._engine.look(lambda here: here.workflow_of(job)[graph])
        if launcher.lost.is_set() or step.exit_status in CANNOT_RUN:
            return _Failure(step.text, output)
        verdict = (judge.passes if step.passed else judge.fails)[0]
        try:
            launcher.printed("finish", graph, verdict, "--job", job, "--body-file", "-", given=outputs.account(step))
        except BusError as error:
            return _Failure(f"could not give its verdict ({str(error).removesuffix('.')})", output)
        return _Failure("", output)

    def _count_failure(self, job: str, graph: str, failure: _Failure) -> None:
        how = failure.how or "ended without a switch or finish"
        if refusal := self._engine.look(handoff_verdicts.ending_refusal, job):
            how = f"had its ending refused ({one_line(refusal, 600).removesuffix('.')})"
        self._failed.append(how)
        if len(self._failed) < TRIES:
            self._run.tell(job, f"{graph} {how}, and is tried once more")
        else:
            cause = f"{both_failures(graph, *self._failed)} {failure.output}"
            self._give_up(job, graph, task_text.failure_notice(cause))

    # A job's outcome

    def _give_up(self, job: str, graph: str, notice: str) -> None:
        self._failed.clear()
        self._engine.change(lambda here: here.states.update(graph, job, {"waiting_user": notice}))
        self._end(job, BLOCKED, notice, failed=True)

    def _note_finished(self) -> None:
        for job in list(self._in_hand):
            if ending := self._engine.look(_ending, job):
                self._end(job, *ending)

    def _end(self, job: str, ending: str, detail: str = "", *, failed: bool = False) -> None:
        self._in_hand.pop(job, None)
        branch, caveat = self._engine.look(lambda here: (here.file(job).branch, handoff_verdicts.caveat(here, job)))
        outcome = Outcome(job, ending, detail, branch, caveat=caveat, failed=failed)
        self._outcomes.append(outcome)
        if not self._tree:  # whose task has an outcome of its own
            self._run.record(outcome)


# Questions about the stack


def _active_job(here: HandOff) -> str:
    return here.active.job if here.active else ""


def _question(here: HandOff, job: str) -> str:
    """What the job waits for the user to decide."""
    row = here.jobs.get(job)
    return (handoff_verdicts.doubt(here, row) if row else "") or jobs.question(here, job)


def _as_edited(here: HandOff, task_id: str | None) -> str:
    board = TaskBoard(here.tx)
    task = board.find(task_id) if task_id else None
    return task_text.as_edited(records.task_of(board, task)) if task else ""


def _slot(here: HandOff) -> dict[str, str]:
    """The variable that says which slot of a resource the active graph has, or is running in."""
    for frame in reversed(here.frames):
        if frame.job == _active_job(here) and here.graph_of(frame).holds:
            held = claims.of_graph(here, frame.job, frame.graph).state()
            return {SLOT_VARIABLE: str(held.slot)} if held and held.slot else {}
    return {}


def _awaited(here: HandOff) -> str:
    hops = filter(None, (waiting_hop(here, frame.job) for frame in awaiting_resources(here)))
    return waits.next_waits_for(here) or next((hop.waits_for for hop in hops), None) or "its turn"


def _position(here: HandOff) -> object:
    """Changes with every hop of the active job, even one that only queues."""
    job = _active_job(here)
    frames = [(frame.job, frame.graph, frame.request, frame.token) for frame in here.frames]
    return frames, job and (job in here.slot.waiting, here.file(job).queued, len(here.file(job).verdicts()))


def _is_due(here: HandOff, job: str) -> bool:
    """Whether the engine would get to the job by itself, once it has no question."""
    file = here.file(job)
    is_pending = job in here.slot.waiting or file.queued or file.parked or file.unapplied
    return bool(here.has_frame(job) or is_pending or job in resting(here))


def _others_can_go_on(here: HandOff, job: str) -> bool:
    others = [row.id for row in here.jobs.all() if row.id != job and not row.finished]
    return any(_is_due(here, other) and not jobs.question(here, other) for other in others)


def _forget_mover(here: HandOff) -> None:
    """The session that last moved the stack has had its turn, and nobody should be warned to leave the work to it."""
    if here.stack.moved_by:
        here.stack.moved_by = ""
        here.stack.record(here.frames)


def _ending(here: HandOff, job: str) -> tuple[str, str] | None:
    """With the last verdict of each graph, or the last words of a job that was not done."""
    row = here.jobs.get(job)
    if not (row and row.finished):
        return None
    if doubt := handoff_verdicts.doubt(here, row):
        return WAITING, doubt
    if row.status in DONE_STATUSES:
        verdicts = {each.graph: each.status for each in here.file(job).verdicts()}
        return DONE, ", ".join(f"{graph} {status}" for graph, status in verdicts.items())
    result = results.latest_result(here, job)
    return BLOCKED, one_line(here.file(job).aborted or (result.body if result else ""), 300)


def _plan(here: HandOff, options: Options) -> Plan:
    ready, left = list[PlannedLaunch](), list[LeftWork]()
    waiting = [each for each in needs_of(here).items if each.path and each.checkout == here.checkout.path]
    for job in here.job_ids():
        row = here.jobs.get(job)
        if question := next((each for each in waiting if each.job == job and each.is_question), None):
            left.append(LeftWork(job, f"it waits for an answer to {quoted(question.text, 300)}", True))
        elif here.active and here.active.job == job:
            ready.insert(0, PlannedLaunch(job, here.active.graph, options.command_for(here.active.graph)))
        elif _is_due(here, job):
            ready.append(PlannedLaunch(job, "", options.command))
        elif need := next((each for each in waiting if each.job == job), None):
            left.append(LeftWork(job, f"it is blocked: {quoted(need.text, 300)}", True))
        elif row and not row.finished and job != here.slot.holder:
            cure = f"a worker has it, and {here.command('job', 'pause', job)} takes it back"
            if row.lane != WORKER or row.status == PAUSED:
                cure = f"it is {quoted(row.status)}, and {here.command('job', 'continue', job)} takes it up"
            left.append(LeftWork(job, cure, True))
    return Plan(ready, left)
