"""What `run` and `land` report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from bulma_bus.core.frozen import Frozen
from bulma_bus.tasks.story import TaskStep

DONE, BLOCKED, WAITING, CANCELLED, INTERRUPTED = "done", "blocked", "waiting", "cancelled", "interrupted"
EXHAUSTED = "exhausted"  # over its budget
SENT_BACK = "sent back"  # by `land`, which starts no agent
STARTED, ENDED, NOTE, OUTCOME = "started", "ended", "note", "outcome"
# Why a run has ended.
FINISHED, DRY_RUN, STOPPED, ERROR, RED_START = "finished", "dry_run", "interrupted", "error", "red_start"
MAX_LAUNCHES, MAX_TOKENS, UNTIL, FAILURES = "max_launches", "max_tokens", "until", "failures"
LIMITED, UNUSABLE = "limited", "unusable"


class RunOver(Exception):
    """Nothing more may be launched. `reason` is that of the summary."""

    def __init__(self, reason: str, message: str, try_again_at: float | None = None) -> None:
        super().__init__(message)
        self.reason, self.try_again_at = reason, try_again_at


class Launch(Frozen):
    """One start of an agent's command, after it has ended."""

    subject: str  # the job's or the task's id
    graph: str  # empty for a task that is no job
    exit_status: int  # 128 plus the signal's number if one killed it
    seconds: float  # how long it ran
    output: Path  # the file with all that it printed
    failure: str = ""  # such as "exited with 1"; empty if it exited with 0 by itself
    cut_short: bool = False  # it was stopped, at its time limit or because its work was no longer wanted
    host_failure: str = ""  # limit, busy or unusable, if its host has failed, which costs the work no try
    last_words: str = ""  # its agent's, or else its last line; empty if its host gave an error
    tokens: int | None = None  # all that it was charged; None if that cannot be measured
    cost: float | None = None  # in US dollars, if its host reports that


class Outcome(Frozen):
    """Where a run left one job or task."""

    subject: str  # its id
    ending: str  # done, blocked, waiting, exhausted, cancelled, sent back or interrupted
    detail: str = ""  # the verdict, the question or the cause
    branch: str = ""  # where its work is
    worktree: str = ""  # a task's own checkout
    caveat: str = ""  # what to know about work that is done: not tested, waived or no change
    checked: bool = False  # its work passed --check
    landed_on: str = ""  # the branch that it has landed on
    title: str = ""  # a task's
    failed: bool = False  # it is blocked because the run gave up on it, and not by its agent's word


class RunEvent(Frozen):
    """A piece of a run's progress."""

    kind: str  # started or ended, of a launch, set-up, check or judge; outcome; or note
    subject: str  # the job's or the task's id
    text: str  # what happened, in a few words
    graph: str = ""  # that of the launch
    output: Path | None = None  # the file that the launch prints to


class PlannedLaunch(Frozen):
    """Work that a run would start now."""

    subject: str  # the job's or the task's id
    graph: str  # the one that comes first; empty for a task that is no job, and for a job that is not active yet
    command: tuple[str, ...]
    title: str = ""  # a task's
    branch: str = ""  # a task's own
    base: str = ""  # what that branch starts from
    worktree: str = ""  # a task's own checkout
    continues: bool = False  # an earlier run began the task, and its branch and worktree are kept
    later: bool = False  # it has to wait until some of the work before it has ended
    builds_on: tuple[str, ...] = ()  # the tasks whose work is merged into its branch first
    lands: bool = False  # it needs no agent, and is only checked and landed


class LeftWork(Frozen):
    """An unfinished job or task that a run does not start."""

    subject: str  # its id
    why: str  # what keeps it from starting
    needs_user: bool  # rather than another task or agent


class Plan(Frozen):
    """What a run would find if it began now."""

    ready: Sequence[PlannedLaunch] = ()
    left: Sequence[LeftWork] = ()
    foreign: tuple[str, ...] = ()  # as in the summary


class RunSummary(Frozen):
    """What `run` did, and what is left."""

    # finished, max_launches, max_tokens, until, limited, unusable, failures, red_start, error, interrupted or dry_run
    reason: str
    message: str  # the same in a sentence; empty if it finished
    all_done: bool  # nothing is left but what other agents have to do
    seconds: float  # how long it ran
    launches: tuple[Launch, ...]  # in the order in which they ended
    outcomes: tuple[Outcome, ...]  # one for each job or task that it worked on
    ready: tuple[PlannedLaunch, ...]  # what another run would start
    left: tuple[LeftWork, ...]  # the rest of the unfinished work
    inbox: str  # the command that lists what waits for the user
    retry: tuple[str, ...] = ()  # for each job or task whose launches failed, the command that lets a run try it again
    steps: tuple[TaskStep, ...] = ()  # every command that it ran, in the order in which they ended
    commands: Mapping[str, str] = {}  # what it was told to run, by names such as `check` and `judge qa`
    onto: str = ""  # the branch that it lands on
    foreign: tuple[str, ...] = ()  # the commits there, beyond the user's own, that no run made; each with its subject
    tokens: int | None = None  # of the launches that could be measured; None if none could
    cost: float | None = None  # in US dollars, of those whose host reports it
    try_again_at: str | None = None  # when an agent will be free, in UTC, if it has ended for lack of one
