"""Working on one task, from its claim to its outcome."""

from __future__ import annotations

from contextlib import suppress

from bulma_bus.agents import launched
from bulma_bus.context import Context
from bulma_bus.errors import BadInput, BusError, DiskError, Refused
from bulma_bus.handoff.requests import Request
from bulma_bus.services import handoff, task_work
from bulma_bus.services.unattended import board_agents, board_places, board_prompt, outputs, stack
from bulma_bus.services.unattended.board_claims import TaskClaim, TaskGone
from bulma_bus.services.unattended.board_places import Base
from bulma_bus.services.unattended.launcher import TRIES, Launcher, RunOver, both_failures
from bulma_bus.services.unattended.records import BLOCKED, DONE, FAILED, INTERRUPTED, WAITING, Outcome
from bulma_bus.system import git
from bulma_bus.tasks import board
from bulma_bus.text import count, one_line
from bulma_bus.views import run_notices
from bulma_bus.views.tasks import Task

SIGNAL_SECONDS = 0.1  # Ctrl-C also reaches git, whose failure may be seen before the signal is
LEFTOVERS = "its worktree has uncommitted files, which its branch lacks"


class TaskRun:
    """For a task that `claim` has taken. Every step can be repeated, so a later run simply begins again."""

    def __init__(self, context: Context, launcher: Launcher, claim: TaskClaim, base: Base, graph: str | None) -> None:
        self._context, self._launcher, self._claim = context, launcher, claim
        self._place, self._base, self._graph = claim.place, base, graph
        self._env = {"BULMA_AGENT": claim.place.agent, launched.TASK: claim.place.task}
        self._failed = False
        self._job: Outcome | None = None  # where its job was left
        self.is_stuck = False  # to take the task again in this run would lead to the same end

    def work(self) -> Outcome:
        """An error that would meet every task, such as a command that cannot be started, is raised."""
        try:
            return self._outcome(self._attempt())
        except TaskGone as error:
            return Outcome(self._place.task, BLOCKED, str(error), self._place.branch, str(self._place.worktree))

    def _attempt(self) -> str:
        """Returns why the task is unfinished, should it still be held."""
        try:
            self._launcher.check()
            board_places.prepare(self._context, self._place, self._base)
            there = board_agents.context_for(self._context, self._place, in_worktree=True)
            self._launcher.await_earlier(there, self._place.task)  # which may yet end the task
            if self._graph or self._claim.has_job():
                self._as_job(there)
            else:
                self._by_launches(there)
        except RunOver as over:
            return str(over)
        except (BadInput, DiskError):
            raise
        except BusError as error:
            if self._launcher.stop.wait(SIGNAL_SECONDS):
                return str(self._launcher.over)
            self._fail(run_notices.hindrance(str(error)))
            return str(error)
        return "Its job is unfinished, and none of its graphs can be started."

    def _by_launches(self, there: Context) -> None:
        failures: list[str] = []
        for _ in range(TRIES):
            with self._claim.kept() as stop:
                prompt = board_prompt.prompt(self._claim.task(), self._place, there.caller(), "".join(failures))
                launch = self._launcher.launch(
                    there, prompt, graph="", subject=self._place.task, env=self._env, stop=stop
                )
            if not self._claim.is_held():
                return
            commits = 0 if launch.failure else self._own_commits()
            failure = launch.failure or self._why_unfinished(commits)
            if not failure:
                made = count(commits, "commit")
                self._claim.complete(f"Its agent made {made} and exited with 0, but did not say that it was done.")
                return
            failures.append(failure)
        self._fail(run_notices.failure(f"{both_failures('its agent', *failures)} {outputs.where(launch.output)}"))

    def _own_commits(self) -> int:
        branches = board_prompt.branches_of(self._claim.task())
        return board_places.own_commits(self._context.location, self._place, self._base, branches)

    def _why_unfinished(self, commits: int) -> str:
        """An agent whose tools were all denied exits with 0 too."""
        if not git.is_clean(self._place.worktree):
            return "left uncommitted files"
        return "" if commits else f"made no commit of its own on {self._place.branch}"

    def _as_job(self, there: Context) -> None:
        if self._graph and not self._claim.has_job():
            self._start_job(there, self._graph)
        if self._claim.is_held():
            outcomes = stack.drive(there, self._launcher, env=self._env, keep=self._claim.kept)
            task_work.catch_up_with_jobs(there)
            if own := [each for each in outcomes if each.subject == self._claim.task().job]:
                self._job = own[-1]
                self._failed = self._job.ending == FAILED

    def _start_job(self, there: Context, graph: str) -> None:
        self._claim.renew()  # which is refused if the task has ended meanwhile
        try:
            handoff.start(there, Request(graph, None, branch=self._place.branch), self._place.task)
        except BadInput as error:  # the fault is this task's, such as too long a text
            raise Refused(str(error)) from None

    def _fail(self, reason: str) -> None:
        if self._claim.is_held():
            self._failed = True
            if not self._claim.has_job():  # which a block would abort
                self._claim.block(reason)

    def _outcome(self, why_unfinished: str) -> Outcome:
        place, (ending, detail) = self._place, self._ending(why_unfinished)
        outcome = Outcome(place.task, FAILED if self._failed else ending, detail)
        if not place.worktree.is_dir():
            return outcome
        return outcome.replace(branch=place.branch, worktree=str(place.worktree))

    def _ending(self, why_unfinished: str) -> tuple[str, str]:
        task, job = self._claim.task(), self._job
        if task.state == board.COMPLETED:
            return DONE, self._with_leftovers(job.detail if job else one_line(task.result or "", 300))
        if job and job.ending in (WAITING, FAILED):
            return WAITING, job.detail
        if task.waits_for_user:
            return WAITING, self._claim.question()
        if self._claim.is_held():
            self.is_stuck = True
            return INTERRUPTED, job.detail if job else why_unfinished
        return _ended_otherwise(task)

    def _with_leftovers(self, detail: str) -> str:
        """An agent may go on writing after it has completed its task."""
        with suppress(git.NoAnswer):
            if not git.is_clean(self._place.worktree):
                self._claim.note(LEFTOVERS)
                return f"{detail} ({LEFTOVERS})".lstrip()
        return detail


def _ended_otherwise(task: Task) -> tuple[str, str]:
    if task.state == board.BLOCKED:
        return BLOCKED, task.cause or ""
    if task.state in board.FINISHED:
        return BLOCKED, f"It is {task.state}: {task.cause}"
    return INTERRUPTED, "It was reopened while its agent was at work."
