"""Closing a frame with its result, and knowing which result a frame has yet to begin on."""

from __future__ import annotations

from binascii import crc32
from collections.abc import Mapping
from itertools import pairwise

from bulma_bus.core import git_queries
from bulma_bus.core.clock import parse_time
from bulma_bus.handoff import records, requests, verdicts
from bulma_bus.handoff.envelopes import FACTS, Envelope, Work, find_pull, pull_facts, summary_of
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import BLOCKED, DONE, RETURN, Graph
from bulma_bus.handoff.stack import Frame


def deliver(
    handoff: HandOff,
    frame: Frame,
    status: str,
    fields: Mapping[str, str],
    body: str,
    to: str = RETURN,
    judged: Work | None = None,
) -> records.Hop:
    """Pop `frame` and all above it, and hand its result to the sender. Without a sender, the result ends the job.

    `to` may instead be the graph that the result is for, or `done` or `blocked`, which end the job in any case.
    `judged` is the work that the verdict holds for, if the result hands on other work.
    """
    file, caller, other_pr = handoff.file(frame.job), _caller(handoff, frame), requests.other_pull(handoff, frame)
    facts = _facts(handoff, frame) | {"status": status, **fields}
    outcome = _outcome(handoff.graph_of(frame), frame, status, to)
    handoff.row(frame.job, frame.sender or frame.graph)
    if frame in handoff.frames:
        lowest = frame
        if to in (DONE, BLOCKED):
            lowest = next(each for each in handoff.frames if each.job == frame.job)
        _end_frames(handoff, lowest, outcome)
    if to in (DONE, BLOCKED) or (to == RETURN and not frame.sender):
        result = handoff.envelopes.write(file.result_path(frame.graph), facts | {"id": f"{frame.job}-result"}, body)
        handoff.log_hop(result)
        file.outcome, file.aborted = outcome, ""
    else:
        result = handoff.envelopes.issue(facts | {"to": _receiver(handoff, frame, to)}, body)
        handoff.envelopes.copy(result, file.result_path(frame.graph))
        handoff.publish(result)
        handoff.states.leave_init(result.to, frame.job)
    cells = {"token": frame.token, "request": frame.request, "caller": caller.token if caller else ""}
    file.add_verdict(result, judged or Work.named_in(result), other_pr=other_pr, **cells)
    return records.Hop(summary_of(result, frame.graph), frame.job, result, unapplied=frame.graph in file.unapplied)


def _caller(handoff: HandOff, frame: Frame) -> Frame | None:
    return next((below for below, above in pairwise(handoff.frames) if above == frame), None)


def _facts(handoff: HandOff, frame: Frame) -> dict[str, str]:
    """What a result repeats from its request."""
    facts = pull_facts(requests.pull_of(handoff, frame.job))
    if opening := handoff.request_of(frame):
        facts = (
            {key: opening.get(key) for key in (*FACTS, "uncommitted")} | pull_facts(find_pull(opening.pr_url)) | facts
        )
    return facts | {"from": frame.graph, "type": handoff.graph_of(frame).result, "job_id": frame.job}


def _receiver(handoff: HandOff, frame: Frame, to: str) -> str:
    """The graph that a closed frame's result is for. With no frame of the job to return to, it is left unapplied."""
    if to != RETURN:
        return to
    if handoff.active and handoff.active.job == frame.job:
        return handoff.active.graph
    handoff.file(frame.job).unapplied.add(frame.graph)
    return frame.sender


def _outcome(graph: Graph, frame: Frame, status: str, to: str) -> str:
    """The status in which a frame's STATE ends, and its job if that ends too."""
    outcome = graph.ending(status)
    if to in (DONE, BLOCKED) or (to == RETURN and not frame.sender):
        return outcome
    return DONE if outcome in ("", BLOCKED) else outcome  # that is for the next graph, and not for the user


def _end_frames(handoff: HandOff, frame: Frame, outcome: str) -> None:
    ended = handoff.frames[handoff.frames.index(frame) :]
    handoff.drop(ended)
    for each in ended:
        handoff.states.end(handoff.states.of_job(each.graph, each.job), outcome if each == frame else "done")


def latest_result(handoff: HandOff, job: str) -> Envelope | None:
    """The job's own latest result, never another's."""
    written = handoff.envelopes.by_hand
    if written and written.is_result and _is_for(handoff, written, job):
        return written
    file = handoff.file(job)
    verdicts = file.verdicts()
    return handoff.envelopes.read(file.result_path(verdicts[-1].graph)) if verdicts else None


def _is_for(handoff: HandOff, result: Envelope, job: str) -> bool:
    """A hand-written result that names no job is the active one's, if it is new and about no other PR."""
    if result.job:
        return result.job.lower() == job.lower()
    active, pull = handoff.active, find_pull(result.pr_url)
    if not (active and active.job == job and result.to == active.graph and handoff.stack.is_news(result)):
        return False
    return pull is None or pull.same(requests.pull_of(handoff, job) or pull)


def is_new(handoff: HandOff, frame: Frame, result: Envelope | None) -> bool:
    """Whether `frame` has yet to begin on `result`, its job's latest: no step, node, state or hop has followed it."""
    if result is None or not _is_addressed_to(handoff, frame, result):
        return False
    begun_on = handoff.file(frame.job).begun_on
    if begun_on is None:
        return not _has_worked_since(handoff, frame, result)
    name = _checksum(handoff, result) if result == handoff.envelopes.by_hand else result.id
    return _as_noted(handoff, name) not in begun_on


def note_begun(handoff: HandOff, frame: Frame) -> None:
    """`frame` acts, so its job's results are no longer new. It may be a worker's, or have left the stack."""
    innermost = next((each for each in reversed(handoff.frames) if each.job == frame.job), frame)
    if innermost.graph != frame.graph:
        return
    file, written = handoff.file(frame.job), handoff.envelopes.by_hand
    names = [verdict.envelope for verdict in file.verdicts()[-1:]]
    if written and written.is_result and _is_for(handoff, written, frame.job):
        names.append(_checksum(handoff, written))
    if names:
        file.begun_on = [_as_noted(handoff, name) for name in names]


def hand_over(handoff: HandOff, frame: Frame, status: str = "") -> None:
    """`frame` switches, or finishes with `status`. That ends the step that `step` opened."""
    handoff.nodes(frame.job, frame.graph).end_step(handoff.file(frame.job).sha, status)
    note_begun(handoff, frame)
    verdicts.forget(handoff, frame.job)
    handoff.states.leave_init(frame.graph, frame.job, handoff.own_state_path(frame))


def began_at(handoff: HandOff, frame: Frame) -> str:
    """The commit at which `frame` began, which is the one that its request names, or ""."""
    opening = handoff.request_of(frame)
    sha = opening.get("sha") if opening else ""
    return sha if git_queries.is_commit_id(sha) else ""


def _is_addressed_to(handoff: HandOff, frame: Frame, result: Envelope) -> bool:
    """A result that was written by hand may not say whom it is for."""
    if result.to:
        return result.to == frame.graph
    return result == handoff.envelopes.by_hand and result.sender != frame.graph


def _has_worked_since(handoff: HandOff, frame: Frame, result: Envelope) -> bool:
    """For a job whose file keeps no track, only the times can tell."""
    if handoff.actor.worker:
        state = handoff.states.read(frame.graph, handoff.states.worker_path(frame.job))
    else:
        state = handoff.states.of_job(frame.graph, frame.job)
    times = [handoff.nodes(frame.job, frame.graph).last_entered(), parse_time(state.get("updated_at") if state else "")]
    arrived = parse_time(result.get("created_at"))
    return arrived is not None and any(time > arrived for time in filter(None, times))


def _checksum(handoff: HandOff, result: Envelope) -> str:
    """A hand-written result has no id that can be relied on."""
    return f"hand-{crc32(handoff.tx.read(result.path) or b''):08x}"


def _as_noted(handoff: HandOff, name: str) -> str:
    """What a worker has begun on is still new to the main thread, when that takes the job over."""
    return f"worker-{name}" if handoff.actor.worker else name
