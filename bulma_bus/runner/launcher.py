"""Starting agents and the user's commands within a run's limits. One `Launcher` serves a whole run."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from bulma_bus.agents import identity
from bulma_bus.core import child, file_locks, git, keepalive, masking
from bulma_bus.core.clock import local_time, parse_time, stamp
from bulma_bus.core.errors import BusError, LeaseLost, Refused, TimedOut
from bulma_bus.core.program import LAUNCH_MARK, absolute_program
from bulma_bus.core.text import count, duration, joined, one_line, paragraphs, quoted
from bulma_bus.core.waiting import raise_if_cancelled
from bulma_bus.hosts import headless
from bulma_bus.hosts.session import without_identity
from bulma_bus.overview import last_session, status
from bulma_bus.runner import outputs, records
from bulma_bus.runner.fallbacks import Command, Fallbacks, MustWait
from bulma_bus.runner.records import (
    ENDED,
    INTERRUPTED,
    NOTE,
    OUTCOME,
    STARTED,
    Launch,
    Options,
    Outcome,
    RunEvent,
    RunOver,
)
from bulma_bus.tasks import claims, story
from bulma_bus.tasks.files import TaskBoard
from bulma_bus.tasks.story import TaskStep

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.agents.context import Context
    from bulma_bus.core.transaction import Transaction


N = TypeVar("N", int, float)

TRIES = 2  # launches in a row that may fail, before their job or task waits for the user
FAILURES_THAT_END = 3
LANE_VARIABLE, SLOT_VARIABLE = "BULMA_LANE", "BULMA_SLOT"
GRACE_SECONDS = 30  # for an agent to exit once it has ended its part
LOOK_SECONDS = 1
_KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
_STARTS = 4  # of a command that something else keeps killing


class AnyOf(threading.Event):
    """Counts as set once one of several events is. It can only be polled."""

    def __init__(self, *events: threading.Event | None) -> None:
        super().__init__()
        self._events = [event for event in events if event]

    def is_set(self) -> bool:
        return any(event.is_set() for event in self._events)


class _Lingering(threading.Event):
    """Counts as set once an agent has had its grace after ending its part. It can only be polled."""

    def __init__(self, has_ended: Callable[[], bool]) -> None:
        super().__init__()
        self._has_ended, self._looked_at, self._deadline = has_ended, time.monotonic(), float("inf")

    def is_set(self) -> bool:
        now = time.monotonic()
        if now - self._looked_at > LOOK_SECONDS:
            self._looked_at = now
            with suppress(BusError):  # a busy lock or a hand edit may pass
                self._deadline = min(self._deadline, now + GRACE_SECONDS) if self._has_ended() else float("inf")
        return now >= self._deadline


class Launcher:
    def __init__(
        self,
        context: Context,
        options: Options,
        on_event: Callable[[RunEvent], None] | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        self.options = options
        self.stop = stop or threading.Event()  # stops the launches that are running, too
        self.launches: list[Launch] = []
        self.steps: list[TaskStep] = []
        self.outcomes: list[Outcome] = []
        self.ended: RunOver | None = None  # set to end the run early
        self.failures = 0  # jobs or tasks in a row
        self.failed_tries: dict[str, list[str]] = {}  # by checkout, how the latest launches there have failed in a row
        self.tried: dict[str, str] = {}  # why each commit of no task's fails the check; empty if it passes
        self.rewritten: set[str] = set()  # the tracked files that the check changes on such a commit
        self._store, self._fallbacks = context.store, Fallbacks(options, context.store.clock)
        self._now, self._show = status.Running(os.getpid()), list[Callable[[status.Running], None]]()
        self._begun = 0
        self._on_event = on_event
        self._lock = threading.RLock()

    @property
    def launches_left(self) -> int:
        return self.options.max_launches - self._begun

    @property
    def tokens(self) -> int | None:
        return total([each.tokens for each in self.launches])

    @property
    def over(self) -> RunOver | None:
        """Why nothing more may be launched. Unless `stop` is set, what is running may finish."""
        options, now = self.options, self._store.clock()
        if self.ended and (self.ended.reason == records.ERROR or not self.stop.is_set()):
            return self.ended
        if self.stop.is_set():
            return RunOver(records.STOPPED, "It was interrupted.")
        if self.failures >= FAILURES_THAT_END:
            return RunOver(
                records.FAILURES, f"{FAILURES_THAT_END} in a row have failed, so the cause may be a common one."
            )
        if self.launches_left <= 0:
            return RunOver(records.MAX_LAUNCHES, f"It has reached --max-launches {options.max_launches}.")
        if (self.tokens or 0) >= options.max_tokens:
            return RunOver(records.MAX_TOKENS, f"It has reached --max-tokens {options.max_tokens}.")
        if now >= options.until:
            return RunOver(records.UNTIL, f"It has reached --until, at {local_time(options.until, now)}.")
        return None

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Have `status` show this run while the block runs."""
        with status.showing_run(self._store) as show:
            self._show.append(show)
            self.stage("", "")
            try:
                yield
            finally:
                self._show.clear()

    def stage(self, subject: str, stage: str, **more: str) -> None:
        """Say what a task or job is at. With an empty `stage`, it is no longer shown."""
        with self._lock:
            stages = {name: each for name, each in {**self._now.stages, subject: stage}.items() if each}
            self._now = self._now.replace(stages=stages, **more)
            for show in self._show:
                show(self._now)

    def choose(self, graph: str) -> Command:
        """The command for the next launch. Raises MustWait or RunOver."""
        self.check()
        try:
            return self._fallbacks.choose(graph)
        except RunOver as over:
            self.ended = self.ended or over
            raise
        except MustWait as wait:
            with self._lock:
                if stamp(wait.until) != self._now.waits_until:
                    self.stage("", "", waits_because=str(wait), waits_until=stamp(wait.until))
                    self.tell("", f"waits until {local_time(wait.until, self._store.clock())}: {wait}")
            raise

    def sit_out(self, until: float) -> None:
        """By the clock, which goes on while the machine sleeps. It returns early if the run is over."""
        while self._store.clock() < until and not self.over:
            raise_if_cancelled()
            self.stop.wait(keepalive.RECHECK_SECONDS)

    def check(self) -> None:
        if over := self.over:
            raise over

    def check_not_stopped(self) -> None:
        """For work that needs no launch, and so goes on at a limit."""
        if self.stop.is_set():
            self.check()

    @contextmanager
    def turn(self, lock: Path, stop: threading.Event | None = None) -> Iterator[int]:
        """Hold a lock that others keep through their commands. Raises RunOver, or LeaseLost once `stop` is set."""
        with ExitStack() as held:
            while True:
                raise_if_cancelled()
                self.check_not_stopped()
                if stop and stop.is_set():
                    raise LeaseLost("Its claim ended while it waited for its turn.")
                with suppress(TimedOut):
                    descriptor = held.enter_context(file_locks.held(lock, keepalive.RECHECK_SECONDS, TimedOut("Busy.")))
                    break
            yield descriptor

    def tell(self, subject: str, text: str) -> None:
        """A line of progress."""
        self._emit(RunEvent(NOTE, subject, text))

    def record(self, outcome: Outcome) -> None:
        with self._lock:
            self.stage(outcome.subject, "")
            if outcome.failed:
                self.failures += 1
            elif outcome.ending != INTERRUPTED and self.failures < FAILURES_THAT_END:
                self.failures = 0
            self.outcomes.append(outcome)
            self._emit(RunEvent(OUTCOME, outcome.subject, outcome.ending))

    def launch(
        self,
        context: Context,
        command: Command,
        prompt: str,
        *,
        graph: str,
        subject: str,
        env: Mapping[str, str],
        has_ended: Callable[[], bool],
        stop: threading.Event | None = None,
        folder: str | None = None,
        task: str = "",
    ) -> Launch:
        """Run an agent's command in the context's checkout, with `prompt` as its input, until all of it has ended.

        `stop` ends this launch alone, and so does lingering once its part `has_ended`. `folder` is a job's own
        worktree, where it then runs instead. `task` is charged. Raises RunOver if it may not begin, or is interrupted.
        """
        with self._lock:
            self.check()
            self._begun += 1
        where, task = Path(folder or str(context.location.checkout)), env.get(identity.TASK_VARIABLE, task)
        mark = "" if prompt.startswith(LAUNCH_MARK) else LAUNCH_MARK
        prompt = paragraphs(mark, prompt.rstrip(), self._last_launch(context, subject, env, task, where)) + "\n"
        began = time.time()
        with ExitStack() as files:
            # A task's worktree is checked for a real file that this would hide, and in a sandbox none can be made.
            if identity.TASK_VARIABLE in env or headless.is_bare(command):
                env = {**env, **files.enter_context(git.ignoring_placeholders(where))}
            step = TaskStep(story.LAUNCH, graph=graph, command=shlex.join(command))
            words, stop = headless.sandboxed(command, where, context.location.home), AnyOf(stop, _Lingering(has_ended))
            step, ended = self._run(context, step, words, prompt, subject, env, stop, str(where))
        record = headless.record_of(command, where, began, Path(step.output))
        excuse = self._fallbacks.note(command, record, ended.status, self._store.clock() - (time.time() - began))
        has_error, output = record.error and (step.text or excuse), Path(step.output)
        failure = f"failed with {quoted(record.error, 300)}" if has_error else step.text
        said = "" if has_error else one_line(record.last_words, 200) or outputs.last_line(output)
        step = step.replace(text=failure, tokens=record.tokens, cost=record.cost)
        launch = Launch(subject, graph, ended.status, step.seconds, output, failure, ended.cut_short, excuse, said)
        self.launches.append(launch := launch.replace(tokens=record.tokens, cost=record.cost))
        self._note(context, step, subject, task, failure or "ended")
        if failure:
            self.check_not_stopped()
        return launch

    def _last_launch(self, context: Context, job: str, env: Mapping[str, str], task: str, folder: Path) -> str:
        """What the work's last launch did. Outside a task's own worktree, those for other work are left out."""
        since = 0.0
        if identity.TASK_VARIABLE not in env:
            steps = context.read(lambda tx, _: story.read(tx, _story_of(tx, job, task)), who="unchecked")
            if not (first := next((each for each in steps if each.step == story.LAUNCH), None)):
                return ""
            since = (parse_time(first.at) or 0) - first.seconds - 1
        hosts = {host.name for host in map(headless.named, self.options.commands) if host}
        return last_session.of_last_launch(context, hosts, folder, since)

    def shell(
        self,
        context: Context,
        step: TaskStep,
        *,
        subject: str,
        env: Mapping[str, str],
        stop: threading.Event | None = None,
        folder: str | None = None,
        task: str = "",
    ) -> TaskStep:
        """Run the step's command, which is the user's. Returns the step with what came of it.

        One that is killed from outside, as for lack of memory, has said nothing about the work, and is started again.
        """
        words, folder = ("/bin/sh", "-c", step.command), folder or str(context.location.checkout)
        for _ in range(_STARTS):
            self.check_not_stopped()
            done, ended = self._run(context, step, words, "", subject, env, stop, folder)
            self._note(
                context,
                done,
                subject,
                env.get(identity.TASK_VARIABLE, task),
                f"the {step.step} {done.text or 'passed'}",
            )
            if ended.cut_short or ended.status not in _KILLED:
                break
        if not done.passed:
            self.check_not_stopped()
        return done

    def _run(
        self,
        context: Context,
        step: TaskStep,
        words: Sequence[str],
        given: str,
        subject: str,
        env: Mapping[str, str],
        stop: threading.Event | None,
        folder: str,
    ) -> tuple[TaskStep, child.Ended]:
        is_launch, limit, began = step.step == story.LAUNCH, self.options.launch_seconds, time.monotonic()
        token = keepalive.launch_token(context.location.checkout)
        if not os.path.isdir(folder):
            raise Refused(f"The folder {folder} is gone.")
        masking.learn_secrets(context.location.worktrees())
        with (
            keepalive.marked(context.store, token) as mark,
            outputs.created(context, subject, step.graph or ("" if is_launch else step.step)) as (path, output),
        ):
            what = os.path.basename(words[0]) if is_launch else f"the {step.step}"
            stage = f"{what} is at work" if is_launch else f"{what} is running"
            self.stage(env.get(identity.TASK_VARIABLE, subject), joined(" as ", stage, step.graph))
            self._emit(RunEvent(STARTED, subject, f"started {what}", step.graph, path))
            ended = child.run(
                words,
                stop=AnyOf(self.stop, stop),
                timeout=limit,
                given=given.encode(errors="replace"),
                stdout=output,
                stderr=output,
                env=_environment(context, env) | keepalive.environment(token) | {"PWD": folder},
                cwd=folder,
                inherited=(mark,),
                detached=True,
                strays=lambda: keepalive.processes(token),
            )
        took = time.monotonic() - began
        step = step.replace(at=stamp(context.store.clock()), seconds=round(took, 1), exit_status=ended.status)
        step = step.replace(command=masking.masked(step.command), output=str(path), text=_failure(ended, took, limit))
        return step, ended

    def _note(self, context: Context, step: TaskStep, subject: str, task: str, ending: str) -> None:
        def rule(tx: Transaction, _: identity.Actor) -> None:
            board = TaskBoard(tx)
            story.append(tx, _story_of(tx, subject, task), step)
            if (step.tokens or step.cost) and task and board.find(task):
                claims.charge(board, board.get(task), {"tokens": step.tokens or 0, "cost": step.cost or 0})

        self.steps.append(step)
        is_tasks = task in self._now.stages
        self.stage(task if is_tasks else subject, "between two steps" if is_tasks else "")
        used = f", and {step.tokens:,} tokens" if step.tokens else ""
        self._emit(
            RunEvent(ENDED, subject, f"{ending} after {duration(step.seconds)}{used}", step.graph, Path(step.output))
        )
        context.write(rule, who="anyone")

    def await_earlier(self, context: Context, subject: str) -> None:
        """Wait while anything is alive of a launch that a killed run left in this checkout."""
        token = keepalive.launch_token(context.location.checkout)
        if not keepalive.is_alive(context.location, token):
            return
        pids = keepalive.processes(token)
        which = f"{count(len(pids), 'pid')}: {', '.join(map(str, pids))}" if pids else "its processes cannot be seen"
        self.tell(subject, f"waits for an earlier launch that is still alive ({which})")
        deadline = time.monotonic() + self.options.launch_seconds
        while keepalive.is_alive(context.location, token):
            raise_if_cancelled()
            if self.stop.wait(keepalive.RECHECK_SECONDS):
                self.check()
            if time.monotonic() > deadline:
                where = context.location.checkout
                raise TimedOut(f"An earlier launch is still alive in {where} ({which}). End it, and run this again.")

    def printed(self, context: Context, env: Mapping[str, str], *words: str, given: str = "") -> str:
        """What a command of ours prints when a launch runs it, so that it has a launch's rules and commands."""
        with tempfile.TemporaryFile() as output:
            ended = child.run(
                [*absolute_program(), *words],
                given=given.encode(errors="replace"),
                stdout=output,
                stderr=subprocess.STDOUT,
                env=_environment(context, env),
                cwd=context.location.checkout.path,
            )
            output.seek(0)
            text = output.read().decode(errors="replace").strip()
        if ended.status:
            raise BusError(f"{words[0]} failed for a launch: {one_line(text, 500)}")
        return text

    def _emit(self, event: RunEvent) -> None:
        if self._on_event:
            with self._lock:
                self._on_event(event)


def _environment(context: Context, own: Mapping[str, str]) -> dict[str, str]:
    inherited = {
        name: value for name, value in without_identity(os.environ).items() if name not in identity.NOT_INHERITED
    }
    inherited.pop(SLOT_VARIABLE, None)
    return {
        **inherited,
        "BULMA_HOME": str(context.location.home),
        identity.LAUNCH_VARIABLE: "1",
        LANE_VARIABLE: "1",
        **own,
    }


def _story_of(tx: Transaction, job: str, task: str) -> Path:
    return story.path_of(TaskBoard(tx), task) if task else story.path_of_job(tx.location.checkout, job)


def total(amounts: Sequence[N | None]) -> N | None:
    """Of those that are known. None if none is."""
    known = [each for each in amounts if each is not None]
    return sum(known) if known else None


def both_failures(who: str, first: str, second: str) -> str:
    if first == second:
        return f"Both times, {who} {first}."
    return f"First {who} {first}, and then it {second}."


def _failure(ended: child.Ended, took: float, limit: float) -> str:
    if ended.cut_short:
        return "was stopped at its time limit" if took >= limit else "was stopped"
    return f"exited with {ended.status}" if ended.status else ""
