"""Closing a frame with its result."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

from bulma_bus.handoff import requests
from bulma_bus.handoff.envelopes import FACTS, Envelope, pull_facts
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.hop import Hop, summary_of
from bulma_bus.handoff.job_table import FINISHED, WORKER, Job
from bulma_bus.handoff.pulls import find_pull
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.state import State
from bulma_bus.handoff.workflow import BLOCKED, DONE, RETURN, Graph
from bulma_bus.text import folded


def deliver(handoff: HandOff, frame: Frame, status: str, fields: Mapping[str, str], body: str, to: str = RETURN) -> Hop:
    """Pop `frame` and all above it, and hand its result to the sender. Without a sender, the result ends the job.

    `to` may instead be the graph that the result is for, or `done` or `blocked`, which end the job in any case.
    """
    file, caller = handoff.file(frame.job), _caller(handoff, frame)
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
        file.outcome = outcome
        if file.document.get("aborted"):  # it was taken up again since
            file.document.set("aborted", "")
    else:
        result = handoff.envelopes.issue(facts | {"to": _receiver(handoff, frame, to)}, body)
        handoff.envelopes.copy(result, file.result_path(frame.graph))
        handoff.publish(result)
    file.add_verdict(result, frame, caller)
    return Hop(summary_of(result, frame.graph), frame.job, result, unapplied=frame.graph in file.unapplied)


def _caller(handoff: HandOff, frame: Frame) -> Frame | None:
    return next((below for below, above in pairwise(handoff.frames) if above == frame), None)


def _facts(handoff: HandOff, frame: Frame) -> dict[str, str]:
    """What a result repeats from its request."""
    facts = pull_facts(requests.pull_of(handoff, frame.job))
    if opening := handoff.request_of(frame):
        facts = {key: opening.get(key) for key in FACTS} | pull_facts(find_pull(opening.pr_url)) | facts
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
    if to in (DONE, BLOCKED):
        return to
    outcome = outcome_of(graph, status)
    if (frame.sender or to != RETURN) and outcome == BLOCKED:  # that is for the next graph, and not for the user
        return DONE
    return outcome


def _end_frames(handoff: HandOff, frame: Frame, outcome: str) -> None:
    ended = handoff.frames[handoff.frames.index(frame) :]
    handoff.drop(ended)
    for each in ended:
        handoff.states.end(handoff.states.of_job(each.graph, each.job), outcome if each == frame else "done")


def state_off_the_stack(handoff: HandOff, job: Job) -> State | None:
    """The STATE of a job that has no frame: its worker's, or that of the graph that it left."""
    if handoff.has_frame(job.id):
        return None
    if job.lane == WORKER:
        return handoff.states.read(job.kind, handoff.states.worker_path(job.id))
    graph = handoff.file(job.id).frame
    return handoff.states.of_job(graph, job.id) if graph in handoff.workflow_of(job.id) else None


def outcome_of(graph: Graph, status: str) -> str:
    """The row status of a job that ends with `status`."""
    if (after := graph.after(status)) in (DONE, BLOCKED):
        return after
    word = folded(status)
    # A graph that has FAIL among its verdicts has done its job by saying so.
    if word in ("fail", "failed", "failure", "error") and word not in map(folded, graph.verdicts):
        return "blocked"
    return word if word in FINISHED else "done"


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
