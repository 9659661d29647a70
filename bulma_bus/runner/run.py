"""One `run` or `land` as a whole: its limits, its progress and its summary."""

from __future__ import annotations

import os
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.core import disk, file_locks, git, keepalive, masking
from bulma_bus.core.clock import local_time, stamp
from bulma_bus.core.errors import BusError, LeaseLost, TimedOut
from bulma_bus.core.text import quoted
from bulma_bus.core.transaction import Transaction
from bulma_bus.core.waiting import cleaning_up, raise_if_cancelled
from bulma_bus.handoff.files import viewing
from bulma_bus.hosts import headless
from bulma_bus.overview import status
from bulma_bus.overview.needs import needs_of
from bulma_bus.runner import notices, records, text
from bulma_bus.runner.fallbacks import Fallbacks, MustWait
from bulma_bus.runner.options import Command, Options
from bulma_bus.runner.records import ERROR, Launch, Outcome, Plan, RunEvent, RunOver, RunSummary
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.files import TaskBoard
from bulma_bus.tasks.story import TaskStep

T = TypeVar("T")
N = TypeVar("N", int, float)

FAILURES_THAT_END = 3


class Run:
    """All its threads share it. It keeps nothing that a later run would need, since that is on the bus."""

    def __init__(
        self,
        context: Context,
        options: Options,
        dry_run: bool,
        on_event: Callable[[RunEvent], None] | None,
        stop: threading.Event | None,
    ) -> None:
        self.context, self.options = context, options
        self.checkout = Path(str(context.location.checkout))
        self.ignores_case = options.tasks and git.ignores_case(self.checkout)
        self.stop = stop or threading.Event()  # stops the launches that are running, too
        self.fallbacks = Fallbacks(options, context.store.clock)
        self.launches_left = options.max_launches
        self.launches: list[Launch] = []
        self.steps: list[TaskStep] = []
        self.outcomes: list[Outcome] = []
        self.ended: RunOver | None = None  # set to end the run early
        self.failures = 0  # jobs or tasks in a row
        self.failed_tries: dict[str, list[str]] = {}  # by checkout, how the latest launches there have failed in a row
        self.stuck: set[str] = set()  # the tasks that would come to the same end if they were taken again
        self.trials: dict[str, str] = {}  # why each commit of no task's fails the check; empty if it passes
        self.rewritten: set[str] = set()  # the tracked files that the check changes on such a commit
        self._dry_run, self._on_event, self._clock = dry_run, on_event, context.store.clock
        self._shown = status.Running(os.getpid())
        self._show: Callable[[status.Running], None] | None = None
        self._lock = threading.RLock()

    def look(self, view: Callable[[TaskBoard], T], *, scan: bool = False, warns: bool = False) -> T:
        """At the board. Only the plan `warns` of damaged files, so that each is named once."""

        def on_the_board(tx: Transaction, _: Actor) -> T:
            board = TaskBoard(tx)
            board.ignores_case = self.ignores_case
            found = view(board)
            if not warns:
                tx.damage.clear()
            return found

        return self.context.read(on_the_board, who="unchecked", scan=scan)

    # Its limits

    @property
    def over(self) -> RunOver | None:
        """Why nothing more may be launched. Unless `stop` is set, what is running may finish."""
        options, now = self.options, self._clock()
        if self.ended and (self.ended.reason == ERROR or not self.stop.is_set()):
            return self.ended
        if self.stop.is_set():
            return RunOver(records.STOPPED, "It was interrupted.")
        if self.failures >= FAILURES_THAT_END:
            return RunOver(
                records.FAILURES, f"{FAILURES_THAT_END} in a row have failed, so the cause may be a common one."
            )
        if self.launches_left <= 0:
            return RunOver(records.MAX_LAUNCHES, f"It has reached --max-launches {options.max_launches}.")
        if sum(each.tokens or 0 for each in self.launches) >= options.max_tokens:
            return RunOver(records.MAX_TOKENS, f"It has reached --max-tokens {options.max_tokens}.")
        if now >= options.until:
            return RunOver(records.UNTIL, f"It has reached --until, at {local_time(options.until, now)}.")
        return None

    def raise_if_over(self) -> None:
        if over := self.over:
            raise over

    def raise_if_stopped(self) -> None:
        """For work that needs no launch, and so goes on at a limit."""
        if self.stop.is_set():
            self.raise_if_over()

    def count_launch(self) -> None:
        """Raises RunOver if none may begin."""
        with self._lock:
            self.raise_if_over()
            self.launches_left -= 1

    def choose(self, graph: str) -> Command:
        """The command for the next launch. Raises MustWait or RunOver."""
        self.raise_if_over()
        try:
            return self.fallbacks.choose(graph)
        except RunOver as over:
            self.ended = self.ended or over
            raise
        except MustWait as wait:
            with self._lock:
                if stamp(wait.until) != self._shown.waits_until:
                    self._change_shown(waits_because=str(wait), waits_until=stamp(wait.until))
                    self.tell("", f"waits until {local_time(wait.until, self._clock())}: {wait}")
            raise

    def sit_out(self, until: float) -> None:
        """By the clock, which goes on while the machine sleeps. It returns early if the run is over."""
        while self._clock() < until and not self.over:
            raise_if_cancelled()
            self.stop.wait(keepalive.RECHECK_SECONDS)

    @contextmanager
    def turn(self, lock: Path, lost: threading.Event | None = None) -> Iterator[int]:
        """Hold a lock that others keep through their commands. Raises RunOver, or LeaseLost once `lost` is set."""
        with ExitStack() as held:
            while True:
                raise_if_cancelled()
                self.raise_if_stopped()
                if lost and lost.is_set():
                    raise LeaseLost("Its claim ended while it waited for its turn.")
                with suppress(TimedOut):
                    descriptor = held.enter_context(file_locks.held(lock, keepalive.RECHECK_SECONDS, TimedOut("Busy.")))
                    break
            yield descriptor

    # Its progress

    def emit(self, event: RunEvent) -> None:
        if self._on_event:
            with self._lock:
                self._on_event(event)

    def tell(self, subject: str, text: str) -> None:
        self.emit(RunEvent(records.NOTE, subject, text))

    def stage(self, subject: str, stage: str) -> None:
        """Have `status` say what a task or job is at. With an empty `stage`, it is no longer shown."""
        with self._lock:
            stages = {**self._shown.stages, subject: stage}
            self._change_shown(stages={name: each for name, each in stages.items() if each})

    def record(self, outcome: Outcome) -> None:
        with self._lock:
            self.stage(outcome.subject, "")
            if outcome.failed:
                self.failures += 1
            elif outcome.ending != records.INTERRUPTED and self.failures < FAILURES_THAT_END:
                self.failures = 0
            self.outcomes.append(outcome)
            self.emit(RunEvent(records.OUTCOME, outcome.subject, outcome.ending))

    def _change_shown(self, **changes: object) -> None:
        self._shown = self._shown.replace(**changes)
        if show := self._show:
            show(self._shown)

    @contextmanager
    def _shown_in_status(self) -> Iterator[None]:
        with status.showing_run(self.context.store) as show:
            show(self._shown)
            self._show = show
            try:
                yield
            finally:
                self._show = None

    # From its start to its summary

    def carry_out(self, work: Callable[[], object], plan: Callable[[], Plan]) -> RunSummary:
        """Do the `work`, unless this is a dry run. The `plan` then says what is left."""
        began, command = time.monotonic(), "" if self._dry_run else self.options.notify
        if unknown := {os.path.basename(each[0]) for each in self.options.commands if not headless.can_measure(each)}:
            programs = ", ".join(map(quoted, sorted(unknown)))
            self.tell("", f"Tokens cannot be measured for {programs}, unless that starts Claude Code or Codex.")
        notifier = notices.Notifier(self.context, command, partial(self.tell, "")) if command else None
        rest, retry = Plan(), tuple[str, ...]()
        try:
            if not self._dry_run:
                with self._noting_errors(), suppress(RunOver), self._shown_in_status():
                    work()
            with self._noting_errors():
                rest = plan()
                retry = self._retries(rest)
        except BaseException as error:
            if notifier:
                with cleaning_up():
                    notifier.end(f"The run has ended. {error}".strip(), {"reason": ERROR, "all_done": False})
            raise
        summary = self._summary(rest, retry, time.monotonic() - began)
        if notifier:
            notifier.end(text.totals(summary), {"reason": summary.reason, "all_done": summary.all_done})
        return summary

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """Once anything has been done, no error takes the summary's place."""
        try:
            yield
        except (BusError, OSError) as error:
            if not (self.steps or self.outcomes):
                raise
            if not (self.ended and self.ended.reason == ERROR):
                self.ended = RunOver(ERROR, told(error))

    def _retries(self, rest: Plan) -> tuple[str, ...]:
        """From the inbox, so that it covers the failures of earlier runs too."""
        subjects = {each.subject for each in self.outcomes} | {each.subject for each in rest.left}
        items = self.context.read(viewing(needs_of), who="unchecked").items
        failed = (each for each in items if task_text.is_failure(each.text))
        names = {name for each in failed for name in (each.task, each.job) if name and name in subjects}
        return tuple(self.context.caller().command("answer", name, task_text.RETRY) for name in sorted(names))

    def _summary(self, rest: Plan, retry: tuple[str, ...], seconds: float) -> RunSummary:
        options, outcomes = self.options, {each.subject: each for each in self.outcomes}
        at_once = min(options.parallel, options.max_launches)
        left = tuple(each for each in rest.left if each.subject not in outcomes)
        undone = any(each.ending not in (records.DONE, records.CANCELLED) for each in outcomes.values())
        all_done = not (rest.ready or undone or any(each.needs_user for each in left))
        reason, message, try_again_at = records.DRY_RUN if self._dry_run else records.FINISHED, "", None
        if (over := self.over) and (over.reason == ERROR or not all_done):
            reason, message, try_again_at, all_done = over.reason, str(over), over.try_again_at, False
        return RunSummary(
            reason=reason,
            message=message,
            all_done=all_done,
            seconds=round(seconds, 1),
            launches=tuple(self.launches),
            outcomes=tuple(outcomes.values()),
            ready=tuple(each.replace(later=number >= at_once) for number, each in enumerate(rest.ready)),
            left=left,
            inbox=self.context.caller().command("inbox"),
            retry=retry,
            steps=tuple(self.steps),
            commands={name: masking.masked(line) for name, line in _commands(options).items() if line},
            onto=options.land,
            foreign=rest.foreign,
            tokens=_total([each.tokens for each in self.launches]),
            cost=_total([each.cost for each in self.launches]),
            try_again_at=stamp(try_again_at) if try_again_at else None,
        )


def told(error: Exception) -> str:
    """For a summary, in which it would be untrue that nothing was changed."""
    return str(error).replace(f" {disk.UNCHANGED}", "")


def _commands(options: Options) -> dict[str, str]:
    agents = {f"agent {graph}": shlex.join(words) for graph, words in options.agents.items()}
    judges = {f"judge {graph}": line for graph, line in options.judges.items()}
    fallbacks = {f"fallback {number}": shlex.join(words) for number, words in enumerate(options.fallbacks, 1)}
    return {"setup": options.setup, **agents, **fallbacks, **judges, "check": options.check, "notify": options.notify}


def _total(amounts: Sequence[N | None]) -> N | None:
    """Of those that are known. None if none is."""
    known = [each for each in amounts if each is not None]
    return sum(known) if known else None
