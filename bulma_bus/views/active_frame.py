"""Gathering what a frame needs in order to go on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bulma_bus.handoff import answering, results
from bulma_bus.handoff.active_frame import ActiveFrame

if TYPE_CHECKING:
    from bulma_bus.handoff.handoff import HandOff
    from bulma_bus.handoff.stack import Frame
    from bulma_bus.handoff.state import State


def active_frame(handoff: HandOff, frame: Frame, state: State | None) -> ActiveFrame:
    result, verdicts = results.latest_result(handoff, frame.job), handoff.file(frame.job).verdicts()
    if result and verdicts and verdicts[-1].envelope == result.id:
        verdicts.pop()
    return ActiveFrame(
        graph=frame.graph,
        job=frame.job,
        request=handoff.request_of(frame),
        result=result,
        result_is_new=result is not None and results.is_new(handoff, frame, result),
        verdicts=tuple(verdicts),
        answers=tuple(answering.answers(handoff, frame.job)),
        state=state,
        node=handoff.laps(frame.job, frame.graph).open_node(),
    )


def worktree_of(handoff: HandOff, job: str) -> str | None:
    row = handoff.jobs.get(job)
    return row.worktree if row and row.worktree else None
