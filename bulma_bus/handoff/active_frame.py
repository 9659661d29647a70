"""What a frame needs in order to go on. Transitions and `resume` both show it."""

from __future__ import annotations

from bulma_bus.frozen import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.answering import Answer
    from bulma_bus.handoff.envelopes import Envelope
    from bulma_bus.handoff.jobfile import Verdict
    from bulma_bus.handoff.state import State
    from bulma_bus.ledger.laps import Node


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
