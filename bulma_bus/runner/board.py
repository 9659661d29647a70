"""Working through the board: taking tasks as they become ready, and landing completed ones in their order."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.core import file_locks, git, repository
from bulma_bus.core.errors import BusError, DiskError, Refused
from bulma_bus.core.text import one_line, quoted
from bulma_bus.core.transaction import Transaction
from bulma_bus.core.waiting import raise_if_cancelled
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.runner import landing, places, start, worktree
from bulma_bus.runner.claim import CompletedClaim, HeldUp, TaskClaim
from bulma_bus.runner.fallbacks import MustWait
from bulma_bus.runner.launcher import FAILURES_THAT_END, Launcher
from bulma_bus.runner.places import Base, Place, Ready
from bulma_bus.runner.records import BLOCKED, DONE, RED_START, LeftWork, Outcome, PlannedLaunch, RunOver
from bulma_bus.runner.task import SIGNAL_SECONDS, TaskRun, outcome_of, told
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks import work
from bulma_bus.tasks.files import COMPLETED, EXHAUSTED, TaskBoard, TaskFile, run_lock
from bulma_bus.tasks.seam import with_board
from bulma_bus.tasks.story import WAIT, TaskStep

LOOK_SECONDS = 1.0  # how often a run that has room looks for tasks which others have made ready
DOUBT_SECONDS = 60.0  # within which a usage limit would fail the other launches too
_CANCEL_SECONDS = 0.2
_LOCK_SECONDS = 0.1  # another run's look at a lock takes it for an instant

Plan = tuple[list[PlannedLaunch], list[LeftWork]]


class Dispatcher:
    """Raises Refused where no branch can be made."""

    def __init__(self, context: Context, launcher: Launcher, workflow: Workflow) -> None:
        self._context, self._launcher, self._options, self._workflow = context, launcher, launcher.options, workflow
        self._checkout, self._users = Path(str(context.location.checkout)), places.usual_base(context.location)
        self._target = landing.Target(context, launcher) if self._options.land else None
        if self._target:
            landing.check_name(self._checkout, self._target.name)
        self._ignores_case = git.ignores_case(self._checkout)
        self._working: dict[Future[None], TaskClaim] = {}
        self._stuck: set[str] = set()
        self._resting: dict[
            str, tuple[MustWait, float]
        ] = {}  # for lack of a free agent, and since when; "" for new tasks
        self._tried: set[str] = set()  # to land them without a launch
        self._failed_at, self._looked_at = -DOUBT_SECONDS, 0.0

    def work_through(self) -> None:
        """Until no task is ready and none is being worked on, or the launcher says that the run is over."""
        with self._session(), ThreadPoolExecutor(self._options.parallel, "bulma-bus-task") as pool:
            has_work, base = self._next() is not None, self._start()
            name = base.name if base.commit != self._users.commit else self._users.name
            if has_work and (why := start.why_red(self._context, self._launcher, base.replace(name=name))):
                self._launcher.ended = RunOver(RED_START, why)
                return
            if self._target:
                self._target.prepare(base)
                for task in self._context.read(
                    lambda tx, _: _with_finished_needs(TaskBoard(tx)), who="unchecked", scan=True
                ):
                    self._land_those_before(task)
            try:
                while has_work:
                    raise_if_cancelled()
                    if self._has_room() and (ready := self._next()) and self._has_agent(ready.task):
                        self._begin(pool, ready)
                    elif self._working:
                        self._wait()
                    else:
                        has_work = self._sit_out()
            except BaseException:
                self._launcher.stop.set()  # each thread then ends its launch, and gives its task back
                raise

    def land(self, named: Sequence[str]) -> None:
        """Those tasks, or else all whose work has yet to land."""
        assert self._target
        with self._session():
            if due := self._to_land(named):
                self._target.prepare(self._start())
            for task in due:
                self._land(task)

    def plan_of_landing(self, named: Sequence[str]) -> Plan:
        assert self._target
        due, target = dict[str, TaskFile](), self._target

        def add(task: TaskFile) -> None:
            for each in target.before(task):
                if each.status == COMPLETED and each.id not in due:
                    add(each)
            due.setdefault(task.id, task)

        for task in self._to_land(named):
            add(task)
        tried = {each.subject for each in self._launcher.outcomes}
        ready = [
            PlannedLaunch(task.id, "", (), task.title, task.branch) for task in due.values() if task.id not in tried
        ]
        rest = self._context.read(
            lambda tx, _: [TaskBoard(tx).get(each) for each in named if each not in due], who="unchecked"
        )
        return ready, [self._unlanded(task) for task in rest]

    def _unlanded(self, task: TaskFile) -> LeftWork:
        """A task that was named, and has no work to land."""
        if task.landed and git.contains(self._checkout, f"refs/heads/{self._options.land}", task.landed):
            return LeftWork(task.id, f"it is on {quoted(self._options.land)} already", False)
        if task.landed:
            return LeftWork(
                task.id, f"it landed on {quoted(task.onto)} as {task.landed[:10]}; merge that with git", True
            )
        if task.status != COMPLETED:
            return LeftWork(task.id, f"it is {task.status}, and only completed work lands", True)
        return LeftWork(task.id, "it has no branch that run made, so merge its work with git", True)

    def plan(self) -> Plan:
        """What a run would start now, and what it would leave."""
        options, location = self._options, self._context.location
        found = self._context.read(
            lambda tx, _: places.survey(TaskBoard(tx), bool(options.check)), who="unchecked", scan=True
        )
        ready, left = [], [LeftWork(each.task, each.why, each.needs_user) for each in found.left]
        base, tips = self._start(), git.branches(self._checkout)
        overlapping = not options.land and bool(self._with_branches())
        for place, task in ((each.place, each.task) for each in found.ready):
            try:
                start = places.start_of(location, place, task.branch_start, tips)
                builds_on = () if start else places.builds_on(self._context, task, overlapping=overlapping)
            except Refused as error:
                left.append(LeftWork(task.id, str(error), True))
            else:
                where = (place.branch, start[:12] or base.name, str(place.worktree), bool(task.branch_start))
                planned = PlannedLaunch(task.id, options.graph, options.command_for(options.graph), task.title, *where)
                ready.append(planned.replace(builds_on=tuple(builds_on)))
        return ready, left

    def foreign(self) -> tuple[str, ...]:
        return self._target.foreign(self._users) if self._target else ()

    @contextmanager
    def _session(self) -> Iterator[None]:
        """Begins with what a killed run has left of landings."""
        context = self._context
        work.catch_up_with_jobs(context)
        context.store.make_folder(run_lock(context.location, landing.LOCK).parent)
        with suppress(RunOver):
            for task in self._with_branches():
                if task.landing or task.landed:
                    with self._locked(places.place_of(context.location, task), task):
                        pass
            yield
        with suppress(BusError):  # the next run does it
            context.write(with_board(places.retire_idle), who="anyone")

    def _start(self) -> Base:
        return self._target.start(self._users) if self._target else self._users

    def _with_branches(self) -> list[TaskFile]:
        tips = git.branches(self._checkout)

        def view(tx: Transaction, _: Actor) -> list[TaskFile]:
            found = places.with_branches(TaskBoard(tx), tips)
            tx.damage.clear()  # `plan` reports it, and only once
            return found

        return self._context.read(view, who="unchecked", scan=True)

    def _to_land(self, named: Sequence[str]) -> list[TaskFile]:
        """Work that is only handed in counts if it is named, or if its run was to land it on this very branch."""

        def is_due(task: TaskFile) -> bool:
            if task.handed_in:
                return bool(named) or task.onto == self._options.land
            return task.status == COMPLETED and not task.landed

        return [task for task in self._with_branches() if (task.id in named or not named) and is_due(task)]

    def _wait(self) -> None:
        """Until a task has ended, or it is time to look at the board again."""
        deadline, ended = time.monotonic() + LOOK_SECONDS, set[Future[None]]()
        while not ended and time.monotonic() < deadline:
            raise_if_cancelled()
            ended = wait(self._working, _CANCEL_SECONDS, FIRST_COMPLETED).done
        for each in ended:
            del self._working[each]
            each.result()

    def _sit_out(self) -> bool:
        """Until an agent is free for some task. False if none waits for one."""
        waits = [wait.until for wait, _ in self._resting.values() if wait.until > self._looked_at]
        if not waits or self._launcher.over:
            return False
        self._launcher.sit_out(min(waits))
        return True

    def _has_agent(self, task: TaskFile) -> bool:
        """A task is not begun without one. One that was begun may need another graph's, or none."""
        try:
            if not task.branch_start:
                self._launcher.choose(self._options.graph)
        except MustWait as wait:
            self._resting[""] = wait, self._looked_at
        except RunOver:
            pass
        else:
            return True
        return False

    def _has_room(self) -> bool:
        """A task is not touched unless it can be launched."""
        launcher, working = self._launcher, len(self._working)
        promised = sum(not claim.launches for claim in self._working.values())
        if launcher.over or working >= self._options.parallel or launcher.launches_left <= promised:
            return False
        may_be_a_limit = launcher.failures > 0 and time.monotonic() - self._failed_at < DOUBT_SECONDS
        return not (may_be_a_limit and launcher.failures + working >= FAILURES_THAT_END)

    def _next(self) -> Ready | None:
        now = self._looked_at = self._context.store.clock()
        without = self._stuck | {task for task, (wait, _) in list(self._resting.items()) if wait.until > now}

        def view(tx: Transaction, _: Actor) -> Ready | None:
            board = TaskBoard(tx)
            board.ignores_case = self._ignores_case
            ready = places.survey(board, bool(self._options.check), limit=1, without=without).ready
            tx.damage.clear()  # `plan` reports it, and only once
            return ready[0] if ready else None

        return self._context.read(view, who="unchecked", scan=True)

    def _begin(self, pool: ThreadPoolExecutor, ready: Ready) -> None:
        """Nothing happens if another run or agent is quicker."""
        if self._land_those_before(ready.task):  # one may have been sent back, so the board is looked at again
            return
        with self._costing_only(ready.task.id), ExitStack() as held:
            claim = held.enter_context(self._locked(ready.place, ready.task))
            if claim and (task_run := self._take(claim, ready.task, held)):
                if rested := self._resting.pop(ready.task.id, None):
                    claim.note(TaskStep(WAIT, seconds=round(self._looked_at - rested[1], 1), text=str(rested[0])))
                self._working[pool.submit(self._work, task_run, held.pop_all())] = claim

    def _land(self, task: TaskFile) -> None:
        if task.id in self._tried:
            return
        self._tried.add(task.id)
        self._land_those_before(task)
        self._launcher.check_not_stopped()
        with ExitStack() as held:
            claim = held.enter_context(self._locked(places.place_of(self._context.location, task), task))
            if claim and (task_run := self._take(claim, task, held)):
                self._work(task_run, held.pop_all())

    def _land_those_before(self, task: TaskFile) -> bool:
        """Returns whether there were any."""
        before = self._target.before(task) if self._target and (task.needs or task.builds_on) else []
        due = [each for each in before if each.status == COMPLETED and each.id not in self._tried]
        for each in due:
            self._land(each)
        return bool(due)

    @contextmanager
    def _locked(self, place: Place, task: TaskFile) -> Iterator[TaskClaim | None]:
        """None if another run has the task."""
        kind = CompletedClaim if task.status == COMPLETED else TaskClaim
        with ExitStack() as held:
            try:
                held.enter_context(file_locks.held(place.lock, _LOCK_SECONDS, Refused("Another run has the task.")))
            except Refused:
                yield None
                return
            claim = kind(self._context, place, self._ignores_case)
            held.callback(claim.end)
            if (task.landing or task.landed) and landing.settle(self._context, self._launcher, claim):
                found = claim.task()
                self._launcher.record(outcome_of(found, place, DONE, one_line(found.result or "", 300)))
            yield claim

    def _take(self, claim: TaskClaim, task: TaskFile, held: ExitStack) -> TaskRun | None:
        """None if there is nothing to work on."""
        start, base, hindrance = "", None, ""
        try:
            task = worktree.drop_rejected(self._context, claim) if task.builds_on else task
            if (
                self._target
                and (task.needs or task.builds_on)
                and not task.handed_in
                and (before := self._target.before(task))
            ):
                raise HeldUp(landing.waiting_for(before))
            if task.branch_start and not (task.reworks or repository.commit_of(str(self._checkout), task.branch)):
                places.take_from_remote(self._checkout, claim.place.branch)
            start = places.start_of(
                self._context.location, claim.place, task.branch_start, git.branches(self._checkout)
            )
            base = Base(self._target.name, self._target.tip()) if self._target else self._users
        except HeldUp as why:
            self._stuck.add(task.id)
            claim.note(onto=self._options.land)
            claim.hold_up(str(why))
            self._launcher.record(Outcome(task.id, BLOCKED, str(why)))
            return None
        except Refused as error:
            if self._launcher.stop.wait(SIGNAL_SECONDS):
                return None
            if isinstance(error, git.NoAnswer):  # no task is to blame
                raise
            hindrance = str(error)
        try:
            if not claim.take(task.branch_start, start, base, self._options):
                return None
        except Refused:  # its budget may have run out just as an earlier run was killed
            if (found := claim.task()).state != EXHAUSTED:
                raise
            self._launcher.record(Outcome(task.id, EXHAUSTED, found.cause or ""))
            return None
        if hindrance:
            claim.block(task_text.hindrance_notice(hindrance))
            self._launcher.record(Outcome(task.id, BLOCKED, hindrance))
            return None
        lane = held.enter_context(places.lane(self._context.location))
        return TaskRun(self._context, self._launcher, claim, self._workflow, lane)

    @contextmanager
    def _costing_only(self, task: str) -> Iterator[None]:
        """A task that has to wait for an agent is given back meanwhile, and so holds nothing."""
        try:
            yield
        except MustWait as wait:
            self._resting[task] = wait, self._context.store.clock()
            self._launcher.stage(task, "waits for an agent")
        except DiskError as error:
            self._stuck.add(task)
            if all(
                each.subject != task or not (each.ending == DONE or each.failed) for each in self._launcher.outcomes
            ):
                self._launcher.record(Outcome(task, BLOCKED, told(error), failed=True))

    def _work(self, task_run: TaskRun, held: ExitStack) -> None:
        with self._costing_only(task_run.task), held:
            outcome = task_run.work()
            if task_run.is_stuck:
                self._stuck.add(outcome.subject)
            if outcome.failed:
                self._failed_at = time.monotonic()
            self._launcher.record(outcome)


def _with_finished_needs(board: TaskBoard) -> list[TaskFile]:
    found = [task for task in board.live if len(board.waits_on(task)) < len(task.needs)]
    board.tx.damage.clear()  # the plan reports it, and only once
    return found
