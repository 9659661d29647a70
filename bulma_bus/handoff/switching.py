"""start, switch and finish on the main thread."""

from __future__ import annotations

from bulma_bus.errors import BadInput, Refused
from bulma_bus.handoff import ownership, qa, requests, runs
from bulma_bus.handoff.envelopes import Envelope, pull_facts
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.hop import WHY, Hop, summary_of
from bulma_bus.handoff.job_table import RESTING, WORKER
from bulma_bus.handoff.requests import Request, is_repeat, job_or_new, parked_request, pull_of
from bulma_bus.handoff.results import deliver
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.workflow import Graph


def start(handoff: HandOff, request: Request) -> Hop:
    active = handoff.active
    if handoff.workflow[request.graph].holds:
        hop = _start_through_slot(handoff, request)
    else:
        hop = _repeated_start(handoff, request)
    if hop:
        return hop
    if active:
        ownership.check(handoff, None)
        raise Refused(
            f"{active.graph} is active, for {active.job}, and start needs an empty stack. "
            f"Hand over with switch, admit other work with job add, or continue:\n  {handoff.resume}"
        )
    job = job_or_new(handoff, request)
    row = handoff.jobs.get(job)
    if row and row.lane == WORKER and not row.finished and row.status not in RESTING:
        raise worker_has_it(handoff, job)
    opening, facts = open_job(handoff, request, job)
    handoff.push(handoff.first_frame(request.graph, job), facts)
    return Hop(f"{request.graph} started", job, opening)


def _start_through_slot(handoff: HandOff, request: Request) -> Hop | None:
    """None if another graph is at work, unless this job was started so before."""
    if handoff.run or not handoff.active:
        return qa.submit(handoff, request, qa.job_for(handoff, request), "")
    if request.job:
        job = handoff.spelling(request.job)
        earlier = parked_request(handoff, job)
        if earlier and not earlier.sender:
            return qa.submit(handoff, request, job, "")
    return None


def _repeated_start(handoff: HandOff, request: Request) -> Hop | None:
    frame = _named_frame(handoff, request)
    if frame and len(handoff.frames) == 1:
        ownership.check(handoff, request.job)
        opening = handoff.request_of(frame)
        if is_repeat(handoff, request, opening) or not (request.has_text or request.pull or request.branch):
            return Hop(f"{frame.graph} started", frame.job, opening, already_done=True)
    return None


def worker_has_it(handoff: HandOff, job: str) -> Refused:
    return Refused(f"A worker is doing {job}. If it has died, first run:\n  {handoff.command('job', 'pause', job)}")


def open_job(handoff: HandOff, request: Request, job: str) -> tuple[Envelope, dict[str, str]]:
    """Register a job and keep its request under it. An earlier request is kept beside the new one."""
    if not handoff.jobs.get(job):
        handoff.row(job, request.graph)
        handoff.jobs.put(job, kind=request.graph)
    facts = requests.facts_for(handoff, request, job, "", required=False)
    requests.remember(handoff, request, job, facts)
    path = handoff.file(job).request_path(request.graph)
    earlier = handoff.envelopes.read(path)
    fields, body = requests.compose(handoff, request, facts, earlier)
    if earlier and handoff.envelopes.text(earlier) != body:
        handoff.tx.move(path, handoff.tx.unused(path))
    return handoff.envelopes.write_opening(path, fields, body), facts


def switch(handoff: HandOff, request: Request) -> Hop:
    graph, frame = handoff.workflow[request.graph], _named_frame(handoff, request)
    if graph.holds:
        return _switch_through_slot(handoff, request, graph)
    ownership.check(handoff, request.job)
    if graph.inside and request.job:
        handoff.slot.check(handoff.spelling(request.job), request.claim)
    if frame and frame.sender:
        opening = handoff.request_of(frame)
        if is_repeat(handoff, request, opening):
            return Hop(f"{frame.sender}→{graph.name} {graph.request}", frame.job, opening, already_done=True)

    sender = _permitted_sender(handoff, request, graph)
    job = job_or_new(handoff, request)
    if handoff.active:
        runs.fence(handoff, handoff.active, request.job, request.claim)
    if graph.inside and request.pull:
        own = pull_of(handoff, job)
        if own and not own.same(request.pull):
            raise Refused(f"The QA that runs now is about {own.url}, not {request.pull.url}. See:\n  {handoff.resume}")
    return _call(handoff, request, graph, job, sender)


def _permitted_sender(handoff: HandOff, request: Request, graph: Graph) -> str:
    if handoff.active:
        sender = request.sender or handoff.active.graph
        is_active = sender == handoff.active.graph
    else:
        sender = request.sender or handoff.workflow.default_sender
        is_active = not handoff.workflow[sender].holds  # any other may have been at work without a frame
    if not is_active:
        raise Refused(f"{sender} is not active, and only the active graph may switch. See:\n  {handoff.resume}")
    check_call(handoff, sender, graph)
    if reason := no_room(handoff, graph, sender):
        raise Refused(reason)
    return sender


def _call(handoff: HandOff, request: Request, graph: Graph, job: str, sender: str) -> Hop:
    """Write the request, and push the frame that it opens."""
    # A QA run may have begun from a stub, and must still be able to reach the graphs inside it.
    facts, file = requests.facts_for(handoff, request, job, sender, required=not graph.inside), handoff.file(job)
    parked = handoff.envelopes.read(file.request_path(graph.name)) if graph.name in file.parked else None
    file.parked.discard(graph.name)
    file.unapplied.discard(graph.name)
    requests.remember(handoff, request, job, facts)
    envelope = handoff.envelopes.issue(*requests.compose(handoff, request, facts, parked))
    if not handoff.active:
        handoff.push(handoff.first_frame(sender, job), facts, was_working=True)
    handoff.publish(envelope)
    handoff.push(Frame(graph.name, job, sender, handoff.relative(envelope.path)), facts)
    return Hop(summary_of(envelope, graph.name), job, envelope)


def finish(handoff: HandOff, request: Request, status: str) -> Hop:
    graph, active = handoff.workflow[request.graph], _named_frame(handoff, request)
    if graph.holds and not request.job:
        why = "so that a run that lost the slot cannot end another's"
        raise BadInput(f"finish {graph.name} needs --job, {why}. resume shows the id.")
    if active is None:
        return _repeat_or_refuse(handoff, request, status)
    ownership.check(handoff, request.job)
    if graph.holds:
        handoff.slot.check(active.job, request.claim, abandoned_too=True)
    else:
        runs.fence(handoff, active, request.job, request.claim)
    if request.pull and not active.sender:
        handoff.row(active.job, graph.name)
        handoff.jobs.put(active.job, pr=request.pull.url)
    facts = pull_facts(request.pull) | requests.delivered(handoff, request, active) | dict(request.fields)
    if graph.delivers and facts.get("sha"):
        handoff.file(active.job).sha = facts["sha"]
    hop = deliver(handoff, active, status, facts, request.body)
    if graph.holds:
        handoff.vacate("finished")
    handoff.stack.finished = active.job
    return hop


def check_call(handoff: HandOff, sender: str, graph: Graph) -> None:
    callers = handoff.workflow.callers(graph.name)
    if not callers:
        cure = "finish the graphs above it" if handoff.frame_of(graph.name) else f"use start {graph.name}, or job add"
        raise Refused(f"Nothing switches to {graph.name}. To get there, {cure}.")
    if sender not in callers:
        cure = f"Switch to {callers[0]} first" if graph.inside else f"Finish {sender} first, and say so in its result"
        raise Refused(f"{sender} may not switch to {graph.name}; only {' and '.join(callers)} may. {cure}.")


def no_room(handoff: HandOff, graph: Graph, sender: str) -> str | None:
    """Why `graph` cannot be pushed, if it cannot."""
    graphs = [frame.graph for frame in handoff.frames] or [sender]
    if graph.name in graphs:
        if not handoff.frames:
            return f"{graph.name} cannot switch to itself. Use start {graph.name}."
        cure = "Finish it first" if graphs[-1] == graph.name else f"Finish {graphs[-1]} to get back to it"
        return f"{graph.name} is already on the stack ({' → '.join(graphs)}). {cure}."
    if graph.capped and len(graphs) >= handoff.workflow.max_depth:
        return f"The stack is full ({' → '.join(graphs)}). Finish {graphs[-1]} first, then switch to {graph.name}."
    return None


def _switch_through_slot(handoff: HandOff, request: Request, graph: Graph) -> Hop:
    active = None if handoff.run else handoff.active
    sender = request.sender or (active.graph if active else handoff.workflow.default_sender)
    check_call(handoff, sender, graph)
    job = qa.job_for(handoff, request)
    if handoff.has_frame(job):  # any other job may queue
        ownership.check(handoff, request.job)
    if active and not request.sender and (reason := no_room(handoff, graph, sender)):
        raise Refused(reason)
    return qa.submit(handoff, request, job, sender)


def _named_frame(handoff: HandOff, request: Request) -> Frame | None:
    """The active frame, if it is of the request's graph and job."""
    active = handoff.active
    if active and active.graph == request.graph and (not request.job or handoff.spelling(request.job) == active.job):
        return active
    return None


def _repeat_or_refuse(handoff: HandOff, request: Request, status: str) -> Hop:
    graph, active = handoff.workflow[request.graph], handoff.active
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
            return Hop(summary_of(result, graph.name), job, result, already_done=True)
    if graph.in_slot and request.job and handoff.slot.keys(candidates[0]).claim_end in WHY:
        handoff.slot.check(candidates[0], request.claim)
    raise Refused(f"Cannot finish {subject}: {now}. See what can come next:\n  {handoff.resume}")


def _standing_result(handoff: HandOff, graph: str, job: str) -> Envelope | None:
    """The result that the graph itself last gave for the job, unless it has been entered again since."""
    result = handoff.envelopes.read(handoff.file(job).result_path(graph))
    reopened = any(frame.graph == graph and frame.job == job for frame in handoff.frames)
    return result if result and not result.get("origin") and not reopened else None
