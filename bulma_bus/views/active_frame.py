"""Gathering what a frame needs in order to go on."""

from __future__ import annotations

from bulma_bus.handoff import answering, results
from bulma_bus.handoff.active_frame import ActiveFrame
from bulma_bus.store import head

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.envelopes import Envelope
    from bulma_bus.handoff.handoff import HandOff
    from bulma_bus.handoff.stack import Frame
    from bulma_bus.handoff.state import State


def active_frame(handoff: HandOff, frame: Frame, state: State | None) -> ActiveFrame:
    result, verdicts = results.latest_result(handoff, frame.job), handoff.file(frame.job).verdicts()
    if result and verdicts and verdicts[-1].envelope == result.id:
        verdicts.pop()
    request, folder = handoff.request_of(frame), worktree_of(handoff, frame.job) or handoff.checkout.path
    return ActiveFrame(
        graph=frame.graph,
        job=frame.job,
        request=request,
        result=result,
        result_is_new=result is not None and results.is_new(handoff, frame, result),
        verdicts=tuple(verdicts),
        answers=tuple(answering.answers(handoff, frame.job)),
        state=state,
        node=handoff.laps(frame.job, frame.graph).open_node(),
        ticket=None if _is_opening(request) else _ticket(handoff, frame.job),
        branch=handoff.file(frame.job).branch or _branch_of_latest(request, result),
        checked_out=head.branch_of(str(folder)) if folder else "",
    )


def _is_opening(envelope: Envelope | None) -> bool:
    return envelope is not None and envelope.get("origin") == "start"


def _ticket(handoff: HandOff, job: str) -> Envelope | None:
    folder = handoff.file(job).folder
    requests = (handoff.envelopes.read(folder / name) for name in handoff.tx.names(folder, "-request.md"))
    return next(filter(_is_opening, requests), None)


def _branch_of_latest(*envelopes: Envelope | None) -> str:
    """A job is often started on main and then gets its branch, so only a hop tells which one that is."""
    hops = [each for each in envelopes if each and not _is_opening(each)]
    return max(hops, key=lambda each: each.get("created_at")).get("branch") if hops else ""


def worktree_of(handoff: HandOff, job: str) -> str | None:
    row = handoff.jobs.get(job)
    return row.worktree if row and row.worktree else None
