"""Closing a frame with its result."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.envelopes import FACTS, Envelope, pull_facts
from bulma_bus.handoff.job_table import FINISHED
from bulma_bus.handoff.moves import Move, summary_of
from bulma_bus.handoff.protocol import GRAPHS
from bulma_bus.handoff.pulls import find_pull
from bulma_bus.handoff.requests import pull_of
from bulma_bus.handoff.stack import Frame
from bulma_bus.text import folded


def deliver(desk: Desk, frame: Frame, status: str, fields: Mapping[str, str], body: str) -> Move:
    """Pop `frame` and all above it, and hand its result to the sender. Without a sender, the result ends the job."""
    file, request = desk.file(frame.job), desk.request_of(frame)
    facts = pull_facts(pull_of(desk, frame.job))
    if request:
        facts = {key: request.get(key) for key in FACTS} | pull_facts(find_pull(request.pr_url)) | facts
    facts |= {"from": frame.graph, "type": GRAPHS[frame.graph].result, "job_id": frame.job, "status": status, **fields}

    desk.row(frame.job, frame.sender or frame.graph)
    if frame in desk.frames:
        desk.drop(desk.frames[desk.frames.index(frame) :])
    below = desk.active if desk.active and desk.active.job == frame.job else None
    if frame.sender:
        result = desk.trail.issue(facts | {"to": below.graph if below else frame.sender}, body)
        desk.trail.copy(result, file.result_path(frame.graph))
        desk.publish(result)
        if below is None:
            file.unapplied.add(frame.graph)
    else:
        result = desk.trail.write(file.result_path(frame.graph), facts | {"id": f"{frame.job}-result"}, body)
        file.outcome = outcome_of(frame.graph, status)
    file.add_verdict(result)
    return Move(summary_of(result, frame.graph), frame.job, result, unapplied=frame.graph in file.unapplied)


def outcome_of(graph: str, status: str) -> str:
    """The row status of a job that ends with `status`."""
    word = folded(status)
    # A QA or a review that says FAIL has done its job.
    failed = word in ("fail", "failed", "failure", "error") and word.upper() not in GRAPHS[graph].verdicts
    return "blocked" if failed else word if word in FINISHED else "done"


def latest_result(desk: Desk, job: str) -> Envelope | None:
    """The job's own latest result, never another's."""
    written, active = desk.trail.by_hand, desk.active
    if written and written.is_result and (written.job or desk.stack.is_news(written)):
        pull = find_pull(written.pr_url)
        for_active = active is not None and active.job == job and written.to == active.graph
        same_work = pull is None or (own := pull_of(desk, job)) is None or own.same(pull)
        if written.job.lower() == job.lower() or (not written.job and for_active and same_work):
            return written
    file = desk.file(job)
    verdicts = file.verdicts()
    return desk.trail.read(file.result_path(verdicts[-1].graph)) if verdicts else None
