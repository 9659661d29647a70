"""finish on the main thread: a verdict returns to the caller, leads to the next graph, or ends the job."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.errors import BadInput, Refused
from bulma_bus.handoff import conditions, entering, fencing, lap_caps, ownership, requests, runs
from bulma_bus.handoff.envelopes import Envelope, pull_facts
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.hop import Hop
from bulma_bus.handoff.requests import Request, is_repeat
from bulma_bus.handoff.results import deliver, hand_over
from bulma_bus.handoff.slot import WHY
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.switching import named_frame
from bulma_bus.handoff.workflow import BLOCKED, DONE, RETURN


def finish(handoff: HandOff, request: Request, status: str) -> Hop:
    graph, active = request.workflow[request.graph], named_frame(handoff, request)
    if graph.is_qa and not request.job:
        why = "so that a run that lost the slot cannot end another's"
        raise BadInput(f"finish {graph.name} needs --job, {why}. resume shows the id.")
    if repeat := fencing.repeated_finish(handoff, request, status):
        return repeat
    if active is None:
        return _repeat_or_refuse(handoff, request, status)
    ownership.check(handoff, request.job)
    if graph.is_qa:
        runs.check_for_verdict(handoff, active.job, request.claim)
    else:
        fencing.fence(handoff, active, request.job, request.claim)
    facts = _note_facts(handoff, request, active)
    hand_over(handoff, active, status)
    handoff.stack.finished = active.job
    if not request.workflow.is_built_in:
        return _follow_verdict(handoff, request, active, status, facts)
    hop = deliver(handoff, active, status, facts, request.body)
    if graph.is_qa:
        handoff.vacate("finished")
    return hop


def _note_facts(handoff: HandOff, request: Request, frame: Frame) -> dict[str, str]:
    """What the result says of the work. The job keeps its PR and commit."""
    if request.pull and not frame.sender:
        handoff.row(frame.job, frame.graph)
        handoff.jobs.put(frame.job, pr=request.pull.url)
    facts = pull_facts(request.pull) | requests.delivered(handoff, request, frame) | dict(request.fields)
    if facts.get("sha") and (handoff.graph_of(frame).delivers or not request.workflow.is_built_in):
        handoff.file(frame.job).sha = facts["sha"]
    return facts


def _follow_verdict(handoff: HandOff, request: Request, frame: Frame, status: str, facts: Mapping[str, str]) -> Hop:
    handoff.workflows.pin(frame.job, request.workflow)  # its frame may have been pushed by hand
    job, to = frame.job, conditions.leads_to(handoff, frame, status)
    if "sha" not in request.fields:
        facts = {**facts, "sha": conditions.judged_commit(handoff, frame, to, facts.get("sha", ""))}
    body = lap_caps.body_of(handoff, job, frame.graph, to, request.body)
    _close(handoff, frame, to, facts.get("sha", ""), status, body)
    run = handoff.run
    hop = deliver(handoff, frame, status, {**facts, **body.facts}, body.text, to)
    if run and not handoff.run:
        handoff.vacate("finished")
    if to in (RETURN, DONE, BLOCKED) or hop.envelope is None:
        return hop
    result = hop.envelope
    onward = Frame(to, job, frame.sender, handoff.relative(result.path))
    return entering.enter(handoff, onward, {key: result.get(key) for key in result.fields}) or hop


def _close(handoff: HandOff, frame: Frame, to: str, sha: str, status: str, body: lap_caps.Body) -> None:
    """Check that the job may go where its verdict leads, and give up what the frame holds or waits for."""
    job, giving = frame.job, (frame.graph, status)
    if to != RETURN:
        entering.drop_parked(handoff, job)
    if to == DONE:
        conditions.check_requires(handoff, job, DONE, sha, giving)
    if to in (DONE, BLOCKED):
        entering.give_up(handoff, job)
        return
    entering.withdraw(handoff, job)
    if to != RETURN:
        entering.admit(handoff, job, to, sha, giving, body=body)
    if handoff.file(job).capped_in == frame.graph:
        lap_caps.forget_cap(handoff, job)
    entering.let_go(handoff, [frame])


def _repeat_or_refuse(handoff: HandOff, request: Request, status: str) -> Hop:
    graph, active = request.workflow[request.graph], handoff.active
    subject, now = graph.name, "the stack is empty"
    candidates = [handoff.stack.finished]
    if active:
        now = f"{active.graph} is active, for {active.job}"
        candidates.append(active.job)
    if request.job:
        subject, candidates = f"{graph.name} for {request.job}", [handoff.spelling(request.job)]
    for job in filter(None, candidates):
        result = _standing_result(handoff, graph.name, job)
        if result and result.status == status and is_repeat(handoff, request, result):
            return fencing.repeat_of(handoff, job, result)
    in_run = graph.is_qa or graph.inside
    if in_run and request.job and handoff.slot.keys(candidates[0]).claim_end in WHY:
        handoff.slot.check(candidates[0], fencing.slot_token(request.claim))
    raise Refused(f"Cannot finish {subject}: {now}. See what can come next:\n  {handoff.resume}")


def _standing_result(handoff: HandOff, graph: str, job: str) -> Envelope | None:
    """The result that the graph itself last gave for the job, unless it has been entered or asked for again since."""
    file = handoff.file(job)
    result = handoff.envelopes.read(file.result_path(graph))
    frames = filter(None, (*handoff.frames, file.queued))
    reopened = any(frame.graph == graph and frame.job == job for frame in frames)
    return result if result and not result.get("origin") and not reopened else None
