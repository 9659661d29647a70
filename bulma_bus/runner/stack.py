"""Driving one checkout's stack with a fresh agent for each frame."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from pathlib import Path

from bulma_bus.agents import identity
from bulma_bus.core import repository, worktrees
from bulma_bus.core.errors import BusError, LeaseLost, Refused
from bulma_bus.core.text import one_line, paragraphs
from bulma_bus.core.waiting import raise_if_cancelled
from bulma_bus.handoff import claims, jobs, results, waits
from bulma_bus.handoff import verdicts as handoff_verdicts
from bulma_bus.handoff.graph import DONE_STATUSES
from bulma_bus.handoff.hops import awaiting_resources, waiting_hop
from bulma_bus.runner import outputs, prompts
from bulma_bus.runner.engine import QUEUED, Engine, Held, Stop, resting
from bulma_bus.runner.fallbacks import MustWait
from bulma_bus.runner.launcher import SLOT_VARIABLE, TRIES, AnyOf, Launcher, both_failures
from bulma_bus.runner.records import BLOCKED, DONE, INTERRUPTED, WAITING, Outcome, RunOver
from bulma_bus.tasks import records, story
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.files import TaskBoard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.agents.context import Context
    from bulma_bus.handoff.files import HandOff
    from bulma_bus.overview.resume import Briefing
    from bulma_bus.tasks.records import Task


RESOURCE_SECONDS = 12 * 3600  # the longest wait for a resource whose holder keeps renewing it
JOB_LAUNCHES = 20  # in one run, so that a job that goes in circles does not use up the night
CANNOT_RUN = (126, 127)  # a shell's exit codes for a command that it cannot find or start
POLL_SECONDS = 0.5
RENEW_SECONDS = 15


class Setting:
    """What surrounds the launches of a stack. This is the user's own checkout; a task's worktree has more."""

    env: Mapping[str, str] = {}
    lost: threading.Event | None = None  # stops a launch

    def launching(self) -> AbstractContextManager[object]:
        return nullcontext()

    def judging(self) -> AbstractContextManager[object]:
        return nullcontext()

    def notes(self) -> str:
        """For each prompt."""
        return ""

    def has_ended(self) -> bool:
        """Whether nothing more is to be launched."""
        return False


def drive(
    context: Context, launcher: Launcher, setting: Setting, on_outcome: Callable[[Outcome], None] | None = None
) -> list[Outcome]:
    """Launch agents until no job of this checkout can go on, and return where each job was left.

    Raises RunOver if the run ends first, and in a task's worktree MustWait, so that other tasks can go on meanwhile.
    """
    return _Driver(context, launcher, setting, on_outcome).run()


class _Ousted(threading.Event):
    """Counts as set once a launch has lost a claim, unless that is because it has given its own verdict."""

    def __init__(self, engine: Engine, job: str, held: Held) -> None:
        super().__init__()
        self._engine, self._job, self._lost = engine, job, AnyOf(*held.lost)
        self._result = engine.look(partial(results.latest_result, job=job))

    def is_set(self) -> bool:
        return self._lost.is_set() and not self._has_finished

    @cached_property
    def _has_finished(self) -> bool:
        result = self._engine.look(partial(results.latest_result, job=self._job))
        return result is not None and result != self._result and result.get("origin") != "bus"


class _Driver:
    def __init__(
        self, context: Context, launcher: Launcher, setting: Setting, on_outcome: Callable[[Outcome], None] | None
    ) -> None:
        self._context, self._launcher, self._setting = context, launcher, setting
        self._on_outcome = on_outcome
        self._engine = Engine(context, 0, leaves_waiting=True)
        self._outcomes: list[Outcome] = []
        self._in_hand: dict[str, None] = {}  # the jobs that have been active, and have no outcome yet
        self._failed = launcher.failed_tries.setdefault(str(context.location.checkout), [])
        self._turns: Counter[str] = Counter()  # the launches that have moved each job on
        self._queued_since: float | None = None
        self._renewed_at = time.monotonic()

    def run(self) -> list[Outcome]:
        with self._engine.driving():
            self._launcher.await_earlier(self._context, self._engine.look(_active_job))
            try:
                while not self._setting.has_ended() and self._step():
                    raise_if_cancelled()
                self._note_finished()
            except (RunOver, KeyboardInterrupt, SystemExit) as end:
                # At a limit of the run's, the user's own stack stays as it is. A task's would hold up the others.
                at_a_limit = isinstance(end, RunOver) and not (self._launcher.stop.is_set() or self._launcher.ended)
                if identity.TASK_VARIABLE in self._setting.env or not at_a_limit:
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
        if self._launcher.over and self._engine.look(partial(_others_can_go_on, job="")):
            self._launcher.check()
        try:
            if now := self._engine.clear_the_way():
                self._queued_since = None
                return self._launch(now)
        except Stop as stop:
            return stop.args[0] == QUEUED and self._wait_in_queue(job)
        except MustWait as wait:
            self._engine.give_up_claims()
            if identity.TASK_VARIABLE in self._setting.env:
                raise
            self._launcher.sit_out(wait.until)
        except Refused:
            if not self._question(job):  # as at a lap cap
                raise
        return True

    def _question(self, job: str) -> str:
        return self._engine.look(partial(_question, job=job)) if job else ""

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
            self._launcher.tell(job, awaited)
            self._launcher.stage(self._setting.env.get(identity.TASK_VARIABLE, job), awaited)
        if time.monotonic() - self._queued_since > RESOURCE_SECONDS:
            self._engine.give_up_claims()
            if job:
                self._end(job, INTERRUPTED, awaited)
            return False
        if job and time.monotonic() - self._renewed_at > RENEW_SECONDS:
            self._renewed_at = time.monotonic()
            self._engine.change(lambda _: None, job)
        self._launcher.stop.wait(POLL_SECONDS)
        return True

    def _launch(self, now: Briefing) -> bool:
        job, graph = now.frames[-1].job, now.frames[-1].graph
        self._in_hand[job] = None
        options = self._launcher.options
        if not (options.command_for(graph) or graph in options.judges):
            self._end(job, INTERRUPTED, f"{graph} is active, and no command was given for it")
            return False
        folder = now.worktree if now.worktree and os.path.isdir(now.worktree) else None
        if self._turns[job] >= JOB_LAUNCHES:
            del self._turns[job]
            self._give_up(job, graph, task_text.circling_notice(JOB_LAUNCHES))
            return True
        before, is_excused = self._engine.look(_position), False
        command = () if graph in options.judges else self._launcher.choose(graph)

        def has_moved() -> bool:
            return self._engine.look(_position) != before or bool(self._question(job))

        self._engine.change(_forget_mover)
        try:
            with self._setting.launching(), self._engine.holding(now) as held:
                env = {**self._setting.env, identity.JOB_VARIABLE: job, identity.GRAPH_VARIABLE: graph}
                env |= self._engine.look(_slot)
                stop = AnyOf(self._setting.lost, _Ousted(self._engine, job, held))
                if graph in options.judges:
                    failure, output = self._judge(now, env, stop, folder)
                else:
                    briefing = self._launcher.printed(self._context, env, "resume")
                    prompt = prompts.for_frame(graph, job, briefing, "".join(self._failed[-1:]), self._about_task(now))
                    launch = self._launcher.launch(
                        self._context,
                        command,
                        prompt,
                        graph=graph,
                        subject=job,
                        env=env,
                        stop=stop,
                        folder=folder,
                        has_ended=has_moved,
                        task=now.task or "",
                    )
                    failure, output, is_excused = (
                        launch.failure,
                        outputs.where(launch.output, launch.last_words),
                        bool(launch.host_failure),
                    )
                    if folder and launch.exit_status > 128 and folder != str(self._context.location.project):
                        worktrees.clear_locks(Path(folder), repository.branch_of(folder))
        except LeaseLost:
            if self._engine.look(_position) == before:
                raise
            return True
        self._engine.change(_forget_mover)
        if has_moved():
            self._turns[job] += 1
            self._failed.clear()
        elif not is_excused:
            self._count_failure(job, graph, failure, output)
        return True

    def _judge(
        self, now: Briefing, env: Mapping[str, str], stop: threading.Event, folder: str | None
    ) -> tuple[str, str]:
        """Its exit code is the verdict. Returns why none was given, if so, and where its output is."""
        job, graph = now.frames[-1].job, now.frames[-1].graph
        commit = repository.commit_of(folder or str(self._context.location.checkout))
        step = story.TaskStep(story.JUDGE, graph=graph, commit=commit, command=self._launcher.options.judges[graph])
        with self._setting.judging():
            step = self._launcher.shell(
                self._context, step, subject=job, env=env, stop=stop, folder=folder, task=now.task or ""
            )
        output, judge = outputs.where(Path(step.output)), self._engine.look(lambda here: here.workflow_of(job)[graph])
        if stop.is_set() or step.exit_status in CANNOT_RUN:
            return step.text, output
        words = ("finish", graph, (judge.passes if step.passed else judge.fails)[0], "--job", job, "--body-file", "-")
        try:
            self._launcher.printed(self._context, env, *words, given=outputs.account(step))
        except BusError as error:
            return f"could not give its verdict ({str(error).removesuffix('.')})", output
        return "", output

    def _about_task(self, now: Briefing) -> str:
        """What the job's request, which was written when it began, cannot say."""
        task = self._engine.look(partial(_task, task_id=now.task or ""))
        return paragraphs(task and now.task_edited and task_text.as_edited(task), self._setting.notes())

    def _count_failure(self, job: str, graph: str, failure: str, output: str) -> None:
        if refusal := self._engine.look(partial(handoff_verdicts.ending_refusal, job=job)):
            failure = f"had its ending refused ({one_line(refusal, 600).removesuffix('.')})"
        self._failed.append(failure or "ended without a switch or finish")
        if len(self._failed) < TRIES:
            self._launcher.tell(job, f"{graph} {self._failed[-1]}, and is tried once more")
            return
        self._give_up(job, graph, task_text.failure_notice(f"{both_failures(graph, *self._failed)} {output}"))

    def _give_up(self, job: str, graph: str, notice: str) -> None:
        self._failed.clear()
        self._engine.change(lambda here: here.states.update(graph, job, {"waiting_user": notice}))
        self._end(job, BLOCKED, notice, failed=True)

    def _note_finished(self) -> None:
        for job in list(self._in_hand):
            if ending := self._engine.look(partial(_ending, job=job)):
                self._end(job, *ending)

    def _end(self, job: str, ending: str, detail: str = "", *, failed: bool = False) -> None:
        self._in_hand.pop(job, None)
        branch, caveat = self._engine.look(lambda here: (here.file(job).branch, handoff_verdicts.caveat(here, job)))
        outcome = Outcome(job, ending, detail, branch, caveat=caveat, failed=failed)
        self._outcomes.append(outcome)
        if self._on_outcome:
            self._on_outcome(outcome)


def _active_job(here: HandOff) -> str:
    return here.active.job if here.active else ""


def _question(here: HandOff, job: str) -> str:
    """What the job waits for the user to decide."""
    row = here.jobs.get(job)
    return (handoff_verdicts.doubt(here, row) if row else "") or jobs.question(here, job)


def _task(here: HandOff, task_id: str) -> Task | None:
    board = TaskBoard(here.tx)
    task = board.find(task_id) if task_id else None
    return records.task_of(board, task) if task else None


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


def is_due(here: HandOff, job: str) -> bool:
    """Whether the engine would get to the job by itself, once it has no question."""
    file = here.file(job)
    is_pending = job in here.slot.waiting or file.queued or file.parked or file.unapplied
    return bool(here.has_frame(job) or is_pending or job in resting(here))


def _others_can_go_on(here: HandOff, job: str) -> bool:
    others = [row.id for row in here.jobs.all() if row.id != job and not row.finished]
    return any(is_due(here, other) and not jobs.question(here, other) for other in others)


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
    return BLOCKED, one_line(here.file(job).document.get("aborted") or (result.body if result else ""), 300)
