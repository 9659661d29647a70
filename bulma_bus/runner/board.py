"""Working through the board: taking tasks as they become ready, and landing completed ones in their order."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress

from bulma_bus.core import git
from bulma_bus.core.errors import BusError, DiskError, Refused
from bulma_bus.core.text import PATH_SHOWN, quoted
from bulma_bus.core.waiting import raise_if_cancelled
from bulma_bus.handoff import outline
from bulma_bus.handoff.workflow import in_force
from bulma_bus.runner import landing, places, ready, worktree
from bulma_bus.runner.claim import TaskClaim, retire_idle
from bulma_bus.runner.fallbacks import MustWait
from bulma_bus.runner.places import Base
from bulma_bus.runner.records import BLOCKED, DONE, LeftWork, Outcome, Plan, PlannedLaunch, RunOver, RunSummary
from bulma_bus.runner.run import FAILURES_THAT_END, Run, told
from bulma_bus.runner.task import TaskRun, locked, take
from bulma_bus.runner.worktree import Worktree
from bulma_bus.tasks.acceptance import WAIVED
from bulma_bus.tasks.files import COMPLETED, TaskBoard, TaskFile, run_lock
from bulma_bus.tasks.seam import catch_up_with_jobs, with_board
from bulma_bus.tasks.story import WAIT, TaskStep

LOOK_SECONDS = 1.0  # how often a run that has room looks for tasks which others have made ready
DOUBT_SECONDS = 60.0  # within which a usage limit would fail the other launches too
_CANCEL_SECONDS = 0.2


def run_tasks(run: Run) -> RunSummary:
    """`run --tasks`."""
    is_built_in = outline.outline(run.context, False, False).built_in  # which raises for all that `workflow` does
    board = _Board(run)
    if graph := run.options.graph:
        run.options = run.options.replace(graph=board.workflow.named(graph).name)
    elif not is_built_in:
        source = quoted(board.workflow.source, PATH_SHOWN)
        run.tell("", f"This run does not use the workflow in {source}. To have its tasks follow it, add --graph.")
    return run.carry_out(board.work_through, board.plan)


def land_tasks(run: Run, given: Sequence[str]) -> RunSummary:
    """`land`, for the given tasks, or else for all whose work has yet to land."""
    board, named = _Board(run), run.look(lambda board: [board.get(each).id for each in given])
    return run.carry_out(lambda: board.land(named), lambda: board.plan_of_landing(named))


class _Board:
    """Raises Refused where no branch can be made."""

    def __init__(self, run: Run) -> None:
        self._run, self._location = run, run.context.location
        # The tasks' jobs follow this checkout's workflow, which their worktrees may lack.
        self.workflow = run.context.read(lambda tx, _: in_force(tx, tx.location.checkout), who="unchecked")
        self._users = places.usual_base(self._location)
        self._target = landing.Target(run) if run.options.land else None
        if self._target:
            self._target.check_name()
        self._working: dict[Future[None], TaskClaim] = {}
        # The tasks that wait for a free agent, and since when. All new ones stand under "".
        self._resting: dict[str, tuple[MustWait, float]] = {}
        self._tried: set[str] = set()  # to land them without a launch
        self._failed_at, self._looked_at = -DOUBT_SECONDS, 0.0

    @contextmanager
    def _session(self) -> Iterator[None]:
        """First finish what a killed run has left of landings, and afterwards let idle agents go."""
        context = self._run.context
        catch_up_with_jobs(context)
        context.store.make_folder(run_lock(self._location, landing.LOCK).parent)
        for task in self._with_branches():
            if task.landing or task.landed:
                with locked(self._run, task):  # which settles it
                    pass
        with suppress(RunOver):
            yield
        with suppress(BusError):  # the next run does it
            context.write(with_board(retire_idle), who="anyone")

    def _start(self) -> Base:
        return self._target.start(self._users) if self._target else self._users

    def _with_branches(self) -> list[TaskFile]:
        tips = git.branches(self._run.checkout)
        return self._run.look(lambda board: places.with_branches(board, tips), scan=True)

    def _take(self, task: TaskFile, held: ExitStack) -> Worktree | None:
        """None if there is nothing to work on. What is held for it lasts as long as `held`."""
        claim = held.enter_context(locked(self._run, task))
        if not (claim and take(self._run, claim, task, self._users)):
            return None
        return Worktree(self._run, claim, self.workflow, held.enter_context(places.lane(self._location)))

    def _work(self, tree: Worktree, held: ExitStack) -> None:
        with self._costing_only(tree.claim.place.task), held:
            outcome = TaskRun(self._run, tree).work()
            if outcome.failed:
                self._failed_at = time.monotonic()
            self._run.record(outcome)

    @contextmanager
    def _costing_only(self, task: str) -> Iterator[None]:
        """A task that has to wait for an agent is given back meanwhile, and so holds nothing."""
        run = self._run
        try:
            yield
        except MustWait as wait:
            self._resting[task] = wait, run.context.store.clock()
            run.stage(task, "waits for an agent")
        except DiskError as error:
            run.stuck.add(task)
            if not any(each.subject == task and (each.ending == DONE or each.failed) for each in run.outcomes):
                run.record(Outcome(task, BLOCKED, told(error), failed=True))

    # Starting tasks side by side

    def work_through(self) -> None:
        """Until no task is ready and none is being worked on, or the run is over."""
        run = self._run
        with self._session(), ThreadPoolExecutor(run.options.parallel, "bulma-bus-task") as pool:
            has_work, base = self._next() is not None, self._start()
            if has_work and worktree.end_if_red(run, self._users if base.commit == self._users.commit else base):
                return
            if self._target:
                self._target.prepare(base)
                for each in self._owed():
                    if not self._target.before(each):  # or its turn may come in this run
                        self._land(each)
                        has_work = True  # since it may have been sent back
                for each in run.look(_with_finished_needs, scan=True):
                    self._land_those_before(each)
            try:
                while has_work:
                    raise_if_cancelled()
                    if self._has_room() and (task := self._next()) and self._has_agent(task):
                        self._begin(pool, task)
                    elif self._working:
                        self._wait()
                    else:
                        has_work = self._sit_out()
            except BaseException:
                run.stop.set()  # each thread then ends its launch, and gives its task back
                raise
            for each in self._owed():
                self._land(each)

    def _has_room(self) -> bool:
        """A task is not touched unless it can be launched."""
        run, working = self._run, len(self._working)
        promised = sum(not claim.launches for claim in self._working.values())
        if run.over or working >= run.options.parallel or run.launches_left <= promised:
            return False
        may_be_a_limit = run.failures > 0 and time.monotonic() - self._failed_at < DOUBT_SECONDS
        return not (may_be_a_limit and run.failures + working >= FAILURES_THAT_END)

    def _next(self) -> TaskFile | None:
        run = self._run
        now = self._looked_at = run.context.store.clock()
        without = run.stuck | {task for task, (wait, _) in list(self._resting.items()) if wait.until > now}
        found, _ = run.look(lambda board: ready.survey(board, bool(run.options.check), 1, without), scan=True)
        return found[0] if found else None

    def _has_agent(self, task: TaskFile) -> bool:
        """A task is not begun without one. One that was begun may need another graph's, or none."""
        try:
            return bool(task.branch_start or self._run.choose(self._run.options.graph))
        except MustWait as wait:
            self._resting[""] = wait, self._looked_at
        except RunOver:
            pass
        return False

    def _begin(self, pool: ThreadPoolExecutor, task: TaskFile) -> None:
        """Nothing happens if another run or agent is quicker."""
        if self._land_those_before(task):  # one may have been sent back, so the board is looked at again
            return
        with self._costing_only(task.id), ExitStack() as held:
            if tree := self._take(task, held):
                if rested := self._resting.pop(task.id, None):
                    tree.claim.note(TaskStep(WAIT, seconds=round(self._looked_at - rested[1], 1), text=str(rested[0])))
                self._working[pool.submit(self._work, tree, held.pop_all())] = tree.claim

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
        if not waits or self._run.over:
            return False
        self._run.sit_out(min(waits))
        return True

    def plan(self) -> Plan:
        run, options, location = self._run, self._run.options, self._location
        tasks, left = run.look(lambda board: ready.survey(board, bool(options.check)), scan=True, warns=True)
        base, tips, prefix = self._start(), git.branches(run.checkout), places.prefix_in(location)
        planned = [_landing_of(each) for each in self._owed()]
        overlapping = not options.land and bool(self._with_branches())
        for task in tasks:
            place = places.place_of(location, task, prefix)
            try:
                start = places.start_of(location, place, task.branch_start, tips)
                builds_on = () if start else places.builds_on(run, task, overlapping=overlapping)
            except Refused as error:
                left.append(LeftWork(task.id, str(error), True))
            else:
                where = (place.branch, start[:12] or base.name, str(place.worktree), bool(task.branch_start))
                launch = PlannedLaunch(task.id, options.graph, options.command_for(options.graph), task.title, *where)
                planned.append(launch.replace(builds_on=tuple(builds_on)))
        return Plan(planned, left, self._target.foreign(self._users) if self._target else ())

    # Landing tasks that need no launch, one after another

    def land(self, named: Sequence[str]) -> None:
        assert self._target
        with self._session():
            if due := self._to_land(named):
                self._target.prepare(self._start())
            for task in due:
                self._land(task)

    def _to_land(self, named: Sequence[str]) -> list[TaskFile]:
        """Work that is only handed in counts if it is named, or if its run was to land it on this very branch."""

        def is_due(task: TaskFile) -> bool:
            if task.handed_in:
                return bool(named) or task.onto == self._run.options.land
            return task.status == COMPLETED and not task.landed

        return [task for task in self._with_branches() if (task.id in named or not named) and is_due(task)]

    def _owed(self) -> list[TaskFile]:
        """The completed tasks that were held up on their way to this run's branch, or that the user has let pass."""
        due = self._to_land(()) if self._target else []
        ours = (task for task in due if task.status == COMPLETED and task.onto == self._run.options.land)
        ours = (task for task in ours if task.waits_to_land or WAIVED in task.caveat)
        return [task for task in ours if task.id not in self._tried]

    def _land(self, task: TaskFile) -> None:
        if task.id in self._tried:
            return
        self._tried.add(task.id)
        self._land_those_before(task)
        self._run.raise_if_stopped()
        with ExitStack() as held:
            if tree := self._take(task, held):
                self._work(tree, held.pop_all())

    def _land_those_before(self, task: TaskFile) -> bool:
        """Returns whether there were any."""
        before = self._target.before(task) if self._target and (task.needs or task.builds_on) else []
        due = [each for each in before if each.status == COMPLETED and each.id not in self._tried]
        for each in due:
            self._land(each)
        return bool(due)

    def plan_of_landing(self, named: Sequence[str]) -> Plan:
        assert self._target
        due, left, target = dict[str, TaskFile](), dict[str, LeftWork](), self._target

        def add(task: TaskFile) -> None:
            for each in (first := target.before(task)):
                if each.status == COMPLETED and each.id not in due and each.id not in left:
                    add(each)
            if first := [each for each in first if each.id not in due]:
                left[task.id] = LeftWork(task.id, landing.not_its_turn(first), True)
            else:
                due.setdefault(task.id, task)

        for task in self._to_land(named):
            add(task)
        tried = {each.subject for each in self._run.outcomes}
        planned = [_landing_of(each) for each in due.values() if each.id not in tried]
        rest = self._run.look(lambda board: [board.get(each) for each in named if each not in {*due, *left}])
        return Plan(planned, [*left.values(), *map(self._unlanded, rest)], target.foreign(self._users))

    def _unlanded(self, task: TaskFile) -> LeftWork:
        """A task that was named, and has no work to land."""
        onto = self._run.options.land
        if task.landed and git.contains(self._run.checkout, f"refs/heads/{onto}", task.landed):
            return LeftWork(task.id, f"it is on {quoted(onto)} already", False)
        if task.landed:
            why = f"it landed on {quoted(task.onto)} as {task.landed[:10]}; merge that with git"
        elif task.status != COMPLETED:
            why = f"it is {task.status}, and only completed work lands"
        else:
            why = "it has no branch that run made, so merge its work with git"
        return LeftWork(task.id, why, True)


def _landing_of(task: TaskFile) -> PlannedLaunch:
    return PlannedLaunch(task.id, "", (), task.title, task.branch, lands=True)


def _with_finished_needs(board: TaskBoard) -> list[TaskFile]:
    return [task for task in board.live if len(board.waits_on(task)) < len(task.needs)]
