"""Starting an agent or a command of the user's, and recording what came of it."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from bulma_bus.agents import identity
from bulma_bus.agents.context import Context
from bulma_bus.core import child, git, keepalive, masking
from bulma_bus.core.clock import parse_time, stamp
from bulma_bus.core.errors import BusError, Refused, TimedOut
from bulma_bus.core.program import LAUNCH_MARK, absolute_program
from bulma_bus.core.text import count, duration, joined, one_line, paragraphs, quoted
from bulma_bus.core.transaction import Transaction
from bulma_bus.core.waiting import raise_if_cancelled
from bulma_bus.hosts import headless
from bulma_bus.hosts.session import without_identity
from bulma_bus.overview import last_session
from bulma_bus.runner import outputs
from bulma_bus.runner.options import Command
from bulma_bus.runner.records import ENDED, STARTED, Launch, RunEvent
from bulma_bus.runner.run import Run
from bulma_bus.tasks import claims, story
from bulma_bus.tasks.files import TaskBoard
from bulma_bus.tasks.story import TaskStep

TRIES = 2  # launches in a row that may fail, before their job or task waits for the user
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
    """For one job or task, its `subject`. What it starts runs in the context's checkout, or in a job's own `folder`.

    That gets the variables `env`, is ended once `lost` is set, and goes into the story and the budget of `task`.
    """

    def __init__(
        self,
        run: Run,
        context: Context,
        subject: str,
        env: Mapping[str, str],
        lost: threading.Event | None = None,
        *,
        task: str = "",
        folder: str = "",
    ) -> None:
        self._run, self.context, self._subject, self.env, self.lost = run, context, subject, env, AnyOf(lost)
        self.folder = folder or str(context.location.checkout)
        self._task, self._is_tasks_worktree = env.get(identity.TASK_VARIABLE, task), identity.TASK_VARIABLE in env
        self._token = keepalive.launch_token(context.location.checkout)

    def agent(self, command: Command, prompt: str, has_ended: Callable[[], bool], graph: str = "") -> Launch:
        """Run an agent's command, with `prompt` as its input, until all of it has ended.

        It is stopped if it lingers once its part `has_ended`. Raises RunOver if it may not begin, or is interrupted.
        """
        run, folder = self._run, Path(self.folder)
        run.count_launch()
        prompt, began = paragraphs(LAUNCH_MARK, prompt.rstrip(), self._last_launch()) + "\n", time.time()
        with ExitStack() as files:
            env = self._environment()
            # A task's worktree is checked for a real file that this would hide, and in a sandbox none can be made.
            if self._is_tasks_worktree or headless.is_bare(command):
                env |= files.enter_context(git.ignoring_placeholders(folder))
            step = TaskStep(story.LAUNCH, graph=graph, command=shlex.join(command))
            words = headless.sandboxed(command, folder, self.context.location.home)
            step, ended = self._start(step, words, env, prompt, _Lingering(has_ended))
        record = headless.record_of(command, folder, began, output := Path(step.output))
        excuse = run.fallbacks.note(command, record, ended.status, self.context.store.clock() - (time.time() - began))
        if record.error and (step.text or excuse):
            failure, said = f"failed with {quoted(record.error, 300)}", ""
        else:
            failure, said = step.text, one_line(record.last_words, 200) or outputs.last_line(output)
        launch = Launch(
            self._subject, graph, ended.status, step.seconds, output, failure, ended.cut_short, excuse, said
        )
        run.launches.append(launch := launch.replace(tokens=record.tokens, cost=record.cost))
        self._note(step.replace(text=failure, tokens=record.tokens, cost=record.cost), failure or "ended")
        if failure:
            run.raise_if_stopped()
        return launch

    def shell(self, step: TaskStep) -> TaskStep:
        """Run the step's command, which is the user's. Returns the step with what came of it.

        One that is killed from outside, as for lack of memory, has said nothing about the work, and is started again.
        """
        for _ in range(_STARTS):
            self._run.raise_if_stopped()
            done, ended = self._start(step, ("/bin/sh", "-c", step.command), self._environment())
            self._note(done, f"the {step.step} {done.text or 'passed'}")
            if ended.cut_short or ended.status not in _KILLED:
                break
        if not done.passed:
            self._run.raise_if_stopped()
        return done

    def printed(self, *words: str, given: str = "") -> str:
        """What a command of ours prints when a launch runs it, so that it has a launch's rules and commands."""
        with tempfile.TemporaryFile() as output:
            ended = child.run(
                [*absolute_program(), *words],
                given=given.encode(errors="replace"),
                stdout=output,
                stderr=subprocess.STDOUT,
                env=self._environment(),
                cwd=self.context.location.checkout.path,
            )
            output.seek(0)
            text = output.read().decode(errors="replace").strip()
        if ended.status:
            raise BusError(f"{words[0]} failed for a launch: {one_line(text, 500)}")
        return text

    def await_earlier(self) -> None:
        """Wait while anything is alive of a launch that a killed run left in this checkout."""
        run, location = self._run, self.context.location
        if not keepalive.is_alive(location, self._token):
            return
        pids = keepalive.processes(self._token)
        which = f"{count(len(pids), 'pid')}: {', '.join(map(str, pids))}" if pids else "its processes cannot be seen"
        run.tell(self._subject, f"waits for an earlier launch that is still alive ({which})")
        deadline = time.monotonic() + run.options.launch_seconds
        while keepalive.is_alive(location, self._token):
            raise_if_cancelled()
            if run.stop.wait(keepalive.RECHECK_SECONDS):
                run.raise_if_over()
            if time.monotonic() > deadline:
                where = location.checkout
                raise TimedOut(f"An earlier launch is still alive in {where} ({which}). End it, and run this again.")

    def _start(
        self,
        step: TaskStep,
        words: Sequence[str],
        env: dict[str, str],
        given: str = "",
        stop: threading.Event | None = None,
    ) -> tuple[TaskStep, child.Ended]:
        run, context, is_launch = self._run, self.context, step.step == story.LAUNCH
        limit, began = run.options.launch_seconds, time.monotonic()
        if not os.path.isdir(self.folder):
            raise Refused(f"The folder {self.folder} is gone.")
        masking.learn_secrets(context.location.worktrees())
        with (
            keepalive.marked(context.store, self._token) as mark,
            outputs.created(context, self._subject, step.graph or ("" if is_launch else step.step)) as (path, output),
        ):
            what = os.path.basename(words[0]) if is_launch else f"the {step.step}"
            self._stage(joined(" as ", f"{what} is at work" if is_launch else f"{what} is running", step.graph))
            run.emit(RunEvent(STARTED, self._subject, f"started {what}", step.graph, path))
            ended = child.run(
                words,
                stop=AnyOf(run.stop, self.lost, stop),
                timeout=limit,
                given=given.encode(errors="replace"),
                stdout=output,
                stderr=output,
                env=env | keepalive.environment(self._token) | {"PWD": self.folder},
                cwd=self.folder,
                inherited=(mark,),
                detached=True,
                strays=lambda: keepalive.processes(self._token),
            )
        took = time.monotonic() - began
        step = step.replace(at=stamp(context.store.clock()), seconds=round(took, 1), exit_status=ended.status)
        step = step.replace(command=masking.masked(step.command), output=str(path), text=_failure(ended, took, limit))
        return step, ended

    def _note(self, step: TaskStep, ending: str) -> None:
        def rule(tx: Transaction, _: identity.Actor) -> None:
            board = TaskBoard(tx)
            story.append(tx, self._story(tx), step)
            if (step.tokens or step.cost) and self._task and board.find(self._task):
                claims.charge(board, board.get(self._task), {"tokens": step.tokens or 0, "cost": step.cost or 0})

        self._run.steps.append(step)
        self._stage("between two steps" if self._is_tasks_worktree else "")
        text = f"{ending} after {duration(step.seconds)}" + (f", and {step.tokens:,} tokens" if step.tokens else "")
        self._run.emit(RunEvent(ENDED, self._subject, text, step.graph, Path(step.output)))
        self.context.write(rule, who="anyone")

    def _last_launch(self) -> str:
        """What the work's last launch did. Outside a task's own worktree, those for other work are left out."""
        since = 0.0
        if not self._is_tasks_worktree:
            steps = self.context.read(lambda tx, _: story.read(tx, self._story(tx)), who="unchecked")
            if not (first := next((each for each in steps if each.step == story.LAUNCH), None)):
                return ""
            since = (parse_time(first.at) or 0) - first.seconds - 1
        hosts = {host.name for host in map(headless.named, self._run.options.commands) if host}
        return last_session.of_last_launch(self.context, hosts, Path(self.folder), since)

    def _environment(self) -> dict[str, str]:
        left_out = (*identity.NOT_INHERITED, SLOT_VARIABLE)
        inherited = {name: value for name, value in without_identity(os.environ).items() if name not in left_out}
        home = str(self.context.location.home)
        return {**inherited, "BULMA_HOME": home, identity.LAUNCH_VARIABLE: "1", LANE_VARIABLE: "1", **self.env}

    def _story(self, tx: Transaction) -> Path:
        if self._task:
            return story.path_of(TaskBoard(tx), self._task)
        return story.path_of_job(tx.location.checkout, self._subject)

    def _stage(self, stage: str) -> None:
        self._run.stage(self._task if self._is_tasks_worktree else self._subject, stage)


def both_failures(who: str, first: str, second: str) -> str:
    if first == second:
        return f"Both times, {who} {first}."
    return f"First {who} {first}, and then it {second}."


def _failure(ended: child.Ended, took: float, limit: float) -> str:
    if ended.cut_short:
        return "was stopped at its time limit" if took >= limit else "was stopped"
    return f"exited with {ended.status}" if ended.status else ""
