"""A task's way under `run` and `land`, from its claim to its outcome. `TaskRun._way` has the steps in their order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from bulma_bus.core import file_locks, git, repository
from bulma_bus.core.errors import BadInput, BusError, DiskError, Refused
from bulma_bus.core.text import lines, one_line
from bulma_bus.core.waiting import Cancelled
from bulma_bus.handoff import transitions
from bulma_bus.handoff.requests import Request
from bulma_bus.runner import landing, outputs, places, prompts, stack
from bulma_bus.runner.claim import CompletedClaim, HeldUp, SentBack, TaskClaim, TaskGone
from bulma_bus.runner.fallbacks import MustWait
from bulma_bus.runner.launcher import TRIES, both_failures
from bulma_bus.runner.places import Base, Place
from bulma_bus.runner.records import BLOCKED, DONE, EXHAUSTED, INTERRUPTED, SENT_BACK, WAITING, Outcome, RunOver
from bulma_bus.runner.run import Run, told
from bulma_bus.runner.worktree import Worktree
from bulma_bus.tasks import acceptance, story
from bulma_bus.tasks import files as task_files
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.claims import MAX_REASON
from bulma_bus.tasks.files import START, TaskFile
from bulma_bus.tasks.records import Task

_SIGNAL_SECONDS = 0.1  # Ctrl-C also reaches git, whose failure may be seen before the signal is
_LOCK_SECONDS = 0.1  # another run's look at a lock takes it for an instant


# Taking it


@contextmanager
def locked(run: Run, task: TaskFile) -> Iterator[TaskClaim | None]:
    """None if another run has the task. Whatever a killed run has left of its landing is settled first."""
    place = places.place_of(run.context.location, task)
    with ExitStack() as held:
        try:
            held.enter_context(file_locks.held(place.lock, _LOCK_SECONDS, Refused("Another run has the task.")))
        except Refused:
            yield None
            return
        claim = (CompletedClaim if task.status == task_files.COMPLETED else TaskClaim)(run.context, place)
        held.callback(claim.end)
        if (task.landing or task.landed) and landing.settle(run, claim):
            found = claim.task()
            run.record(_outcome_of(found, place, DONE, one_line(found.result or "", 300)))
        yield claim


def take(run: Run, claim: TaskClaim, task: TaskFile, users: Base) -> bool:
    """False if there is nothing to work on. `users` is the commit that the run began on."""
    start, base, hindrance, branch = "", None, "", claim.place.branch
    target = landing.Target(run) if run.options.land else None
    try:
        task = _drop_rejected(run, claim) if task.builds_on else task
        if target and (task.needs or task.builds_on) and not task.handed_in:
            target.check_turn(task)
        if task.branch_start and not (task.reworks or repository.commit_of(str(run.checkout), task.branch)):
            for ref in git.on_remotes(run.checkout, branch)[:1]:  # in a clone, its work is only there
                git.to_the_end(run.checkout, "branch", "--no-track", "--", branch, ref)  # refused if there is one
        start = places.start_of(run.context.location, claim.place, task.branch_start, git.branches(run.checkout))
        base = Base(target.name, target.tip()) if target else users
    except HeldUp as why:
        run.stuck.add(task.id)
        claim.note(onto=run.options.land)
        claim.hold_up(str(why))
        run.record(Outcome(task.id, BLOCKED, str(why)))
        return False
    except Refused as error:
        if run.stop.wait(_SIGNAL_SECONDS):
            return False
        if isinstance(error, git.NoAnswer):  # no task is to blame
            raise
        hindrance = str(error)
    try:
        if not claim.take(run, task.branch_start, start, base):
            return False
    except Refused:  # its budget may have run out just as an earlier run was killed
        if (found := claim.task()).state != task_files.EXHAUSTED:
            raise
        run.record(Outcome(task.id, EXHAUSTED, found.cause or ""))
        return False
    if hindrance:
        claim.block(task_text.hindrance_notice(hindrance))
        run.record(Outcome(task.id, BLOCKED, hindrance))
    return not hindrance


def _drop_rejected(run: Run, claim: TaskClaim) -> TaskFile:
    """Have a task begin anew if it is to be worked on, and builds on one that was rejected. Returns its file."""
    task, place = claim.file(), claim.place
    found = run.look(lambda board: [board.find(name) for name in task.builds_on if name not in (START, task.id)])
    rejected = [each.id for each in found if each and each.status == task_files.CANCELLED]
    if not rejected or task.status != task_files.OPEN or task.handed_in or task.has_job:
        return task
    if tip := git.tip(run.checkout, place.branch):
        if places.has_other_work(place, run.checkout):
            raise Refused(f"It builds on {rejected[0]}, which was rejected. Commit what is in {place.worktree}.")
        kept, names = places.keep_aside(run.checkout, place.branch, tip), ", ".join(rejected)
        why = f"It built on {names}, which the user rejected, so it begins anew. Its old work is on {kept}."
        claim.note(story.TaskStep(story.SENT_BACK, text=why), sent_back=why)
        places.remove(run.context, place.worktree, place.branch)
    claim.note(builds_on={})
    return claim.file()


class TaskRun:
    """For a task that has been taken."""

    def __init__(self, run: Run, tree: Worktree) -> None:
        self._run, self._tree, self._claim, self._place = run, tree, tree.claim, tree.claim.place
        self._ending: tuple[str, str] | None = None  # if the task's state does not tell it
        self._job: Outcome | None = None  # where its job was left
        self._has_failed = False

    def work(self) -> Outcome:
        """Raises MustWait, and an error that would meet every task, such as a command that cannot be started."""
        place = self._place
        self._run.stage(place.task, "its worktree is being made ready")
        try:
            with self._claim.kept():
                why_unfinished = self._attempt()
            task = self._claim.task()
            ending = self._ending or self._ending_of(task, why_unfinished)
        except TaskGone as error:
            return Outcome(place.task, BLOCKED, str(error), place.branch, str(place.worktree))
        return _outcome_of(task, place, *ending).replace(failed=self._has_failed)

    def _way(self) -> None:
        """Each step asks the bus where the task stands, so a later run goes on where a killed one stopped."""
        run, claim, tree = self._run, self._claim, self._tree
        run.raise_if_stopped()
        builds_on = {} if claim.is_handed_in() else self._builds_on()
        tree.make()
        while claim.is_held():
            if not claim.is_handed_in():
                run.raise_if_over()
                tree.get_ready(builds_on)
                self._have_it_worked_on()
                if not claim.is_handed_in():
                    return
            found = tree.look()
            try:
                claim.accept(found)
                tree.catch_up()
                if not isinstance(claim, CompletedClaim):  # of which only the merged tree is still of interest
                    tree.check()
                if run.options.land:
                    landing.Target(run).land(tree)
                else:
                    claim.complete(tree.own_changes())
            except SentBack as why:
                claim.send_back(why, found.commits)
                if not self._goes_on_after(why):
                    return
                builds_on = self._builds_on()
        landing.clear_away(run, claim)

    def _builds_on(self) -> dict[str, str]:
        return places.builds_on(self._run, self._claim.file(), overlapping=not self._run.options.land)

    def _goes_on_after(self, why: SentBack) -> bool:
        reason = str(why).partition("\n")[0].partition(" Its output is in ")[0]
        is_open = self._claim.file().status in (task_files.OPEN, task_files.CLAIMED)
        if is_open and not (self._run.options.command and self._claim.is_held()):
            self._ending = SENT_BACK, str(why)
        else:
            self._run.tell(self._place.task, f"sent back: {reason}")
        return not self._ending

    # Its launches

    def _have_it_worked_on(self) -> None:
        """Until it is handed in, or cannot go on."""
        if (task := self._claim.file()).graph or task.has_job:
            self._as_job(task)
        else:
            self._by_launches()

    def _by_launches(self) -> None:
        claim, tree = self._claim, self._tree
        failures, fault = self._run.failed_tries.setdefault(str(tree.folder), []), ""
        while len(failures) < TRIES:
            command = self._run.choose("")
            with tree.launching():
                prompt = prompts.for_task(
                    claim.task(), self._place, claim.context.caller(), tree.notes(), "".join(failures), fault
                )
                launch = tree.launcher.agent(command, prompt, claim.has_ended)
            if claim.has_ended():
                failures.clear()
                return
            if not launch.host_failure:
                found = tree.look()
                failures.append(launch.failure or "ended without handing the task in")
                fault = found.fault or ("" if found.commits else f"{self._place.branch} has no new commit.")
        claim.note_given_up(found)
        cause = lines(both_failures("its agent", *failures), outputs.where(launch.output, launch.last_words), fault)
        failures.clear()
        self._fail(task_text.failure_notice(cause))

    def _as_job(self, task: TaskFile) -> None:
        claim = self._claim
        if not task.has_job:
            claim.renew()  # which is refused if the task has ended meanwhile
            request = Request(task.graph, None, branch=self._place.branch)
            try:
                transitions.start(self._tree.launcher.context, request, task.id)
            except BadInput as error:  # the fault is this task's, such as too long a text
                raise Refused(str(error)) from None
        outcomes = stack.Driver(self._run, self._tree).drive()
        claim.follow_job()
        if own := [each for each in outcomes if each.subject == claim.file().job]:
            self._job = own[-1]
            if self._job.failed:
                self._ending, self._has_failed = (BLOCKED, self._job.detail), True
                claim.note_given_up(acceptance.look_at_branch(claim.read(acceptance.branch_of)))

    # Its outcome

    def _attempt(self) -> str:
        """Go its way, and take in what stops it. Returns why the task is unfinished, should it still be held."""
        try:
            self._way()
        except RunOver as over:
            return str(over)
        except HeldUp as why:
            self._hold_up(str(why))
        except (BadInput, MustWait, Cancelled):
            raise
        except (DiskError, OSError) as error:  # the next run may find the disk better, so this needs no answer
            self._has_failed = True
            with suppress(BusError):
                self._hold_up(told(error))
        except BusError as error:
            if self._run.stop.wait(_SIGNAL_SECONDS):
                return str(self._run.over)
            self._fail(task_text.hindrance_notice(str(error)), str(error))
            return str(error)
        return "Its job is unfinished, and none of its graphs can be started."

    def _hold_up(self, reason: str) -> None:
        """Leave it to a later run."""
        self._ending = BLOCKED, reason
        self._run.stuck.add(self._place.task)
        self._claim.hold_up(reason)

    def _fail(self, reason: str, detail: str = "") -> None:
        claim = self._claim
        if not claim.is_held():
            return
        if claim.is_handed_in() or not claim.file().has_job:  # a block would abort an unfinished job
            claim.block(reason)
        self._ending, self._has_failed = (BLOCKED, reason[:MAX_REASON]), True
        if claim.is_held():
            self._hold_up(detail)

    def _ending_of(self, task: Task, why_unfinished: str) -> tuple[str, str]:
        job = self._job
        if task.state == task_files.COMPLETED and not self._claim.is_held():
            return DONE, job.detail if job else one_line(task.result or "", 300)
        if job and job.ending == WAITING:
            return WAITING, job.detail
        if task.waits_for_user:
            return WAITING, self._claim.file().question
        if self._claim.is_held():
            self._run.stuck.add(task.id)
            return INTERRUPTED, job.detail if job and job.ending != DONE else why_unfinished
        if task.state == task_files.BLOCKED:
            return BLOCKED, task.cause or ""
        if task.state in task_files.FINISHED:
            return task.state, task.cause or ""
        return INTERRUPTED, "It was reopened, or has to wait again, while its agent was at work."


def _outcome_of(task: Task, place: Place, ending: str, detail: str) -> Outcome:
    outcome = Outcome(task.id, ending, detail, caveat=task.caveat or "", landed_on=task.landed_on or "")
    outcome = outcome.replace(title=task.title, checked=ending == DONE and task.checked)
    return outcome.replace(branch=place.branch, worktree=str(place.worktree)) if place.worktree.is_dir() else outcome
