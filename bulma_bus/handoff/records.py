"""What a hop reports back, and what a frame needs in order to go on."""

from __future__ import annotations

from bulma_bus.core.frozen import Frozen
from bulma_bus.core.text import PATH_SHOWN, quoted
from bulma_bus.handoff.slot import WHY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.core.lease import Holding
    from bulma_bus.core.text import Step
    from bulma_bus.handoff.envelopes import Envelope
    from bulma_bus.handoff.job_file import Verdict
    from bulma_bus.handoff.ledger import Node
    from bulma_bus.handoff.state import State
    from bulma_bus.hosts.known import GraphFiles


class Answer(Frozen):
    """What the user said to a job that waited for them."""

    at: str  # when, in UTC
    graph: str  # the one that asked, if one was at work
    question: str
    text: str
    relayed: bool  # it did not come from a person's terminal
    allowed: str = ""  # what --allow has let the job do, in words


class ActiveFrame(Frozen):
    """The frame that is active, with all that its graph needs."""

    graph: str  # its graph
    job: str  # its job
    request: Envelope | None  # the one that opened it
    result: Envelope | None  # the job's latest
    result_is_new: bool  # whether the frame has yet to begin on that result
    verdicts: tuple[Verdict, ...]  # the job's earlier ones
    answers: tuple[Answer, ...]  # what the user has said to the job, oldest first
    state: State | None  # the graph's STATE
    node: Node | None  # the step that is open
    ticket: Envelope | None = None  # the request that the job began with, unless that is `request`
    branch: str = ""  # the job's, if it is known
    checked_out: str = ""  # the branch that is checked out where the job's code is, if git's files tell


class Eviction(Frozen):
    """A QA claim or frame that was ended from outside its run."""

    job: str  # whose run it was
    reason: str  # a key of WHY
    elsewhere: str  # its checkout, if that is another worktree
    again: str  # the command that queues the job again, or aborts it if no PR is known; empty if neither applies

    def __str__(self) -> str:
        where = f" in {quoted(self.elsewhere, PATH_SHOWN)}" if self.elsewhere else ""
        return f"Ended the QA run of {self.job}{where}: {WHY[self.reason]}."


class Hop(Frozen):
    """What a transition did, and where the work stands after it."""

    summary: str  # what follows `S: bus`
    job: str | None = None  # the job that it was about
    envelope: Envelope | None = None  # the request or result that was written or taken up
    already_done: bool = False  # it was a repeat, and nothing changed
    queued: bool = False  # the job waits for the QA slot
    position: int | None = None  # in the queue, from 1
    waits_for: str | None = None  # what keeps it there
    unapplied: bool = False  # no frame of the job was there to receive the result
    taken_up: bool = False  # `envelope` was written earlier, and the caller now has to act on it
    evicted: tuple[Eviction, ...] = ()  # the QA runs that were ended on the way
    paused: str | None = None  # the job that had to make room
    brief: str | None = None  # what to tell a subagent, if the job became a worker
    # A rule leaves the rest out, and active_frame.py adds it once the rule's changes are saved.
    active: str | None = None  # the graph that is active now
    stack: tuple[str, ...] = ()  # the graphs, bottom first
    claim: str | None = None  # the token of this job's QA claim
    load: GraphFiles | None = None  # the active graph's instructions
    worktree: str | None = None  # the active job's own checkout, if it has one
    next: tuple[Step, ...] = ()  # the commands that can come next
    new_branch: str | None = None  # the branch that `job add` made for the job's worktree
    base: str | None = None  # what that branch starts from
    holds: tuple[Holding, ...] = ()  # the slots that the active job's frames have
    frame: ActiveFrame | None = None  # the active frame, with its request, result and STATE
    active_job: str | None = None  # the job of the active graph; None for a worker
    job_change: str | None = None  # says so, if that is another job than before, or if none is active any more
    task: str | None = None  # the task that the job is done for
    task_change: str | None = None  # says so, if this has ended a task, or taken it from an earlier job
    caveat: str | None = None  # `not tested` or `waived`, if it has ended its job as done in that way
