"""A task's way under `run` and `land`, from its claim to its outcome."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from bulma_bus.agents import identity
from bulma_bus.agents.context import Context
from bulma_bus.core import disk
from bulma_bus.core.errors import BadInput, BusError, DiskError, Refused
from bulma_bus.core.text import one_line
from bulma_bus.core.waiting import Cancelled
from bulma_bus.handoff import transitions
from bulma_bus.handoff.requests import Request
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.runner import outputs, places, prompts, stack, worktree
from bulma_bus.runner.claim import CompletedClaim, HeldUp, SentBack, TaskClaim, TaskGone
from bulma_bus.runner.fallbacks import MustWait
from bulma_bus.runner.landing import Target
from bulma_bus.runner.launcher import LANE_VARIABLE, TRIES, Launcher, both_failures
from bulma_bus.runner.records import BLOCKED, DONE, INTERRUPTED, SENT_BACK, WAITING, Outcome, RunOver
from bulma_bus.tasks import acceptance
from bulma_bus.tasks import files as task_files
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.claims import MAX_REASON
from bulma_bus.tasks.records import Task

SIGNAL_SECONDS = 0.1  # Ctrl-C also reaches git, whose failure may be seen before the signal is


class TaskRun(stack.Setting):
    """For a task that `claim` has taken."""

    def __init__(self, context: Context, launcher: Launcher, claim: TaskClaim, workflow: Workflow, lane: int) -> None:
        self._context, self._launcher, self._claim, self._workflow = context, launcher, claim, workflow
        self._place, self._options, self.lost = claim.place, launcher.options, claim.lost
        self.env = {
            "BULMA_AGENT": claim.place.agent,
            identity.TASK_VARIABLE: claim.place.task,
            LANE_VARIABLE: str(lane),
        }
        self.task = claim.place.task
        self._tree = worktree.Worktree(context, launcher, claim, self.env)
        self._ending: tuple[str, str] | None = None  # if the task's state does not tell it
        self._job: Outcome | None = None  # where its job was left
        self._has_failed = False
        self.is_stuck = False  # to take the task again in this run would lead to the same end

    def work(self) -> Outcome:
        """Raises MustWait, and an error that would meet every task, such as a command that cannot be started."""
        self._launcher.stage(self._place.task, "its worktree is being made ready")
        try:
            with self._claim.kept():
                why_unfinished = self._attempt()
            return self._outcome(why_unfinished)
        except TaskGone as error:
            return Outcome(self._place.task, BLOCKED, str(error), self._place.branch, str(self._place.worktree))

    def _way(self) -> None:
        """Each step asks the bus where the task stands, so a later run goes on where a killed one stopped."""
        claim, tree = self._claim, self._tree
        builds_on = {} if claim.is_handed_in() else self._builds_on()
        there = tree.make(self._workflow)
        while claim.is_held():
            if not claim.is_handed_in():
                self._launcher.check()
                tree.get_ready(builds_on)
                self._have_it_worked_on(there)
            if not claim.is_handed_in():
                return
            found = tree.look()
            try:
                claim.accept(found)
                tree.catch_up()
                if not isinstance(claim, CompletedClaim):  # of which only the merged tree is still of interest
                    tree.check()
                if self._options.land:
                    self._launcher.stage(self._place.task, "waits for its turn to land")
                    Target(self._context, self._launcher).land(claim, tree)
                else:
                    claim.complete(tree.own_changes())
            except SentBack as why:
                claim.send_back(why, found.commits)
                if not self._goes_on_after(why):
                    return
                builds_on = self._builds_on()
        worktree.clear_away(self._context, claim)

    def _builds_on(self) -> dict[str, str]:
        return places.builds_on(self._context, self._claim.file(), overlapping=not self._options.land)

    def _goes_on_after(self, why: SentBack) -> bool:
        reason = str(why).partition("\n")[0].partition(" Its output is in ")[0]
        is_open = self._claim.file().status in (task_files.OPEN, task_files.CLAIMED)
        if is_open and not (self._options.command and self._claim.is_held()):
            self._ending = SENT_BACK, str(why)
        else:
            self._launcher.tell(self._place.task, f"sent back: {reason}")
        return not self._ending

    def _attempt(self) -> str:
        """Returns why the task is unfinished, should it still be held."""
        try:
            self._launcher.check_not_stopped()
            self._way()
        except RunOver as over:
            return str(over)
        except HeldUp as why:
            self._ending, self.is_stuck = (BLOCKED, str(why)), True
            self._claim.hold_up(str(why))
        except (BadInput, MustWait, Cancelled):
            raise
        except (DiskError, OSError) as error:  # the next run may find the disk better, so this needs no answer
            self._ending, self.is_stuck, self._has_failed = (BLOCKED, told(error)), True, True
            with suppress(BusError):
                self._claim.hold_up(told(error))
        except BusError as error:
            if self._launcher.stop.wait(SIGNAL_SECONDS):
                return str(self._launcher.over)
            self._fail(task_text.hindrance_notice(str(error)), str(error))
            return str(error)
        return "Its job is unfinished, and none of its graphs can be started."

    # Its launches

    @contextmanager
    def launching(self) -> Iterator[None]:
        with self._claim.launching():
            yield
        self._tree.after_launch(self._workflow)

    def judging(self) -> AbstractContextManager[object]:
        return self._tree.judging()

    def notes(self) -> str:
        return self._tree.notes()

    def has_ended(self) -> bool:
        return self._claim.has_ended()

    def _have_it_worked_on(self, there: Context) -> None:
        """Until it is handed in, or cannot go on."""
        if (task := self._claim.file()).graph or task.has_job:
            self._as_job(there)
        else:
            self._by_launches(there)

    def _by_launches(self, there: Context) -> None:
        claim, task = self._claim, self._place.task
        failures, fault = self._launcher.failed_tries.setdefault(str(self._place.worktree), []), ""
        while len(failures) < TRIES:
            command = self._launcher.choose("")
            with self.launching():
                prompt = prompts.prompt(
                    claim.task(), self._place, there.caller(), self.notes(), "".join(failures), fault
                )
                launch = self._launcher.launch(
                    there,
                    command,
                    prompt,
                    graph="",
                    subject=task,
                    env=self.env,
                    stop=claim.lost,
                    has_ended=claim.has_ended,
                )
            if claim.has_ended():
                failures.clear()
                return
            if not launch.host_failure:
                found = self._tree.look()
                failures.append(launch.failure or "ended without handing the task in")
                fault = found.fault or ("" if found.commits else f"{self._place.branch} has no new commit.")
        claim.note_given_up(found)
        causes = (both_failures("its agent", *failures), outputs.where(launch.output, launch.last_words), fault)
        failures.clear()
        self._fail(task_text.failure_notice("\n".join(filter(None, causes))))

    def _as_job(self, there: Context) -> None:
        claim = self._claim
        if not (task := claim.file()).has_job:
            self._start_job(there, task.graph)
        outcomes = stack.drive(there, self._launcher, self)
        claim.follow_job()
        if own := [each for each in outcomes if each.subject == claim.file().job]:
            self._job = own[-1]
            if self._job.failed:
                self._ending, self._has_failed = (BLOCKED, self._job.detail), True
                claim.note_given_up(acceptance.look_at_branch(claim.read(acceptance.branch_of)))

    def _start_job(self, there: Context, graph: str) -> None:
        self._claim.renew()  # which is refused if the task has ended meanwhile
        try:
            transitions.start(there, Request(graph, None, branch=self._place.branch), self._place.task)
        except BadInput as error:  # the fault is this task's, such as too long a text
            raise Refused(str(error)) from None

    # Its outcome

    def _fail(self, reason: str, detail: str = "") -> None:
        if not self._claim.is_held():
            return
        if self._claim.is_handed_in() or not self._claim.file().has_job:  # a block would abort an unfinished job
            self._claim.block(reason)
        if is_stuck := self._claim.is_held():
            self._claim.hold_up(detail)
        self.is_stuck, self._has_failed = is_stuck, True
        self._ending = BLOCKED, detail if self.is_stuck else reason[:MAX_REASON]

    def _outcome(self, why_unfinished: str) -> Outcome:
        task = self._claim.task()
        ending = self._ending or self._ending_of(task, why_unfinished)
        return outcome_of(task, self._place, *ending).replace(failed=self._has_failed)

    def _ending_of(self, task: Task, why_unfinished: str) -> tuple[str, str]:
        job = self._job
        if task.state == task_files.COMPLETED and not self._claim.is_held():
            return DONE, job.detail if job else one_line(task.result or "", 300)
        if job and job.ending == WAITING:
            return WAITING, job.detail
        if task.waits_for_user:
            return WAITING, self._claim.file().question
        if self._claim.is_held():
            self.is_stuck = True
            return INTERRUPTED, job.detail if job and job.ending != DONE else why_unfinished
        if task.state == task_files.BLOCKED:
            return BLOCKED, task.cause or ""
        if task.state in task_files.FINISHED:
            return task.state, task.cause or ""
        return INTERRUPTED, "It was reopened, or has to wait again, while its agent was at work."


def outcome_of(task: Task, place: places.Place, ending: str, detail: str) -> Outcome:
    outcome = Outcome(
        task.id, ending, detail, caveat=task.caveat or "", landed_on=task.landed_on or "", title=task.title
    )
    outcome = outcome.replace(checked=ending == DONE and task.checked)
    return outcome.replace(branch=place.branch, worktree=str(place.worktree)) if place.worktree.is_dir() else outcome


def told(error: Exception) -> str:
    """For a summary, in which it would be untrue that nothing was changed."""
    return str(error).replace(f" {disk.UNCHANGED}", "")
