"""What a run reports at its end."""

from __future__ import annotations

from bulma_bus.frozen import Frozen
from bulma_bus.services.unattended.records import Launch, Outcome

FINISHED, DRY_RUN = "finished", "dry_run"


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


class LeftWork(Frozen):
    """An unfinished job or task that a run does not start."""

    subject: str  # its id
    why: str  # what keeps it from starting
    needs_user: bool  # rather than another task or agent


class RunSummary(Frozen):
    """What `run` did, and what is left."""

    reason: str  # why it ended: finished, max_launches, failures, interrupted or dry_run
    message: str  # the same in a sentence; empty if it finished
    all_done: bool  # nothing is left but what other agents have to do
    seconds: float  # how long it ran
    launches: tuple[Launch, ...]  # in the order in which they ended
    outcomes: tuple[Outcome, ...]  # one for each job or task that it worked on
    ready: tuple[PlannedLaunch, ...]  # what another run would start
    left: tuple[LeftWork, ...]  # the rest of the unfinished work
    inbox: str  # the command that lists what waits for the user
    retry: tuple[str, ...] = ()  # for each job or task whose launches failed, the command that lets a run try it again
