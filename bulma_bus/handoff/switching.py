"""start and switch on the main thread."""

from __future__ import annotations

from bulma_bus.agents.identity import launched_frame
from bulma_bus.core.errors import Refused
from bulma_bus.core.text import quoted
from bulma_bus.handoff import hops, lap_caps, ownership, qa, requests, results, verdicts, waits
from bulma_bus.handoff.envelopes import FACTS, Envelope, Pull, summary_of
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import Graph
from bulma_bus.handoff.hops import endings, is_over, stale
from bulma_bus.handoff.job_table import RESTING, WORKER
from bulma_bus.handoff.records import Hop
from bulma_bus.handoff.requests import Request, is_repeat, job_or_new, pull_of
from bulma_bus.handoff.stack import Frame, is_bus_path
from bulma_bus.handoff.workflow import Workflow


def start(handoff: HandOff, request: Request) -> Hop:
    active = handoff.active
    if request.workflow[request.graph].is_qa:
        hop = _start_through_slot(handoff, request)
    else:
        hop = _repeated_start(handoff, request) or _repeated_queueing(handoff, request, "")
    if hop:
        return hop
    if active:
        ownership.check_start(handoff, request.graph, request.job)
        raise Refused(
            f"{active.graph} is active, for {active.job}, and start needs an empty stack. "
            f"Hand over with switch, admit other work with job add, or continue:\n  {handoff.resume}"
        )
    job = job_or_new(handoff, request)
    row = handoff.jobs.get(ownership.own(handoff, job))
    if row and row.lane == WORKER and not row.finished and row.status not in RESTING:
        raise worker_has_it(handoff, job)
    body = lap_caps.body_of(handoff, job, "", request.graph, request.body)
    opening, facts = open_job(handoff, request.replace(body=body.text), job)
    hops.admit(handoff, job, request.graph, requests.present(handoff, job), body=body)
    queued = hops.enter(handoff, handoff.first_frame(request.graph, job), facts)
    return queued or Hop(f"{request.graph} started", job, opening)


def _start_through_slot(handoff: HandOff, request: Request) -> Hop | None:
    """None if another graph is at work, unless this job was started so before."""
    if handoff.run or not handoff.active:
        return submit_qa(handoff, request, qa.job_for(handoff, request), "")
    if request.job:
        job = handoff.spelling(request.job)
        earlier = handoff.parked_request(job)
        if earlier and not earlier.sender:
            return submit_qa(handoff, request, job, "")
    return None


def _repeated_start(handoff: HandOff, request: Request) -> Hop | None:
    frame = named_frame(handoff, request)
    if frame and len(handoff.frames) == 1:
        ownership.check(handoff, request.job)
        opening = handoff.request_of(frame)
        if is_repeat(handoff, request, opening) or not (request.has_text or request.pull or request.branch):
            return Hop(f"{frame.graph} started", frame.job, opening, already_done=True)
    return None


def _repeated_queueing(handoff: HandOff, request: Request, sender: str) -> Hop | None:
    """A hop that waits for a resource keeps its place when it is repeated, and starts if its turn has come."""
    job = handoff.spelling(request.job) if request.job else ""
    for frame in hops.queued(handoff):
        is_same = (frame.graph, frame.sender) == (request.graph, sender) and job in ("", frame.job)
        if not is_same or (sender and not handoff.has_frame(frame.job)):
            continue
        if is_repeat(handoff, request, handoff.request_of(frame)) or (job and not request.has_text):
            return hops.start_queued(handoff, frame.job) or _still_waiting(handoff, frame.job)
    return None


def _still_waiting(handoff: HandOff, job: str) -> Hop | None:
    waiting = hops.waiting_hop(handoff, job)
    return waiting.replace(already_done=True) if waiting else None


def submit_qa(handoff: HandOff, request: Request, job: str, sender: str) -> Hop:
    """Ask for a graph with `qa_rules`. Asking again is no new lap."""
    now = requests.present(handoff, ownership.own(handoff, job), request.branch)
    if handoff.slot.lists(job):
        hops.check_can_be_judged(handoff, job, request.graph, now)
    else:
        requests.pin(handoff, request, job)
        hops.admit(handoff, job, request.graph, now)
    return qa.submit(handoff, request, job, sender)


def worker_has_it(handoff: HandOff, job: str) -> Refused:
    return Refused(f"A worker is doing {job}. If it has died, first run:\n  {handoff.command('job', 'pause', job)}")


def open_job(handoff: HandOff, request: Request, job: str) -> tuple[Envelope, dict[str, str]]:
    """Register a job and keep its request under it. An earlier request is kept beside the new one."""
    is_new = not handoff.jobs.get(job) or handoff.workflow_of(job).graphs != request.workflow.graphs
    requests.pin(handoff, request, job)
    handoff.file(job).waived = ""
    if handoff.jobs.is_finished(job) and (task := handoff.file(job).task):
        handoff.tx.warnings.append(
            f"{job} had ended, so it no longer counts for {quoted(task)}. For that, use start --task."
        )
        handoff.file(job).task = ""
    if is_new:  # or it was finished, and starts again under other graphs
        lap_caps.forget_laps(handoff, job)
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
    graph = request.workflow[request.graph]
    if hop := _handed_anew(handoff, request) or _repeated_switch(handoff, request):
        return hop
    if graph.is_qa:
        return _switch_through_slot(handoff, request, graph)
    ownership.check(handoff, request.job)
    if graph.inside and request.job:
        handoff.slot.check(handoff.spelling(request.job), hops.slot_token(request.claim))
    if repeat := _repeated_call(handoff, request, graph):
        return repeat

    job = ownership.own(handoff, job_or_new(handoff, request))
    _check_same_stack(handoff, request, job)
    sender = _permitted_sender(handoff, request, graph, job)
    if handoff.active:
        hops.fence(handoff, handoff.active, request.job, request.claim)
    if graph.inside and request.pull:
        _check_same_pull(handoff, request.pull, job)
    return _repeated_queueing(handoff, request, sender) or _call(handoff, request, graph, job, sender)


def _handed_anew(handoff: HandOff, request: Request) -> Hop | None:
    """A judge with no caller switches to itself to get work that has moved. That is a new lap."""
    frame = named_frame(handoff, request)
    if not (frame and request.workflow.is_judging(frame.graph) and (opening := handoff.request_of(frame))):
        return None
    now, summary = requests.present(handoff, frame.job), f"{frame.graph} handed the present work"
    if request.has_text or request.pull or not verdicts.may_be_handed_anew(handoff, frame, now):
        is_repeat = opening.get("anew") and not (request.has_text or request.pull or request.branch)
        return Hop(summary, frame.job, opening, already_done=True) if is_repeat else None
    if launched_frame():
        raise Refused(f"A launch judges only the work that it was handed. See:\n  {handoff.resume}")
    ownership.check(handoff, request.job)
    hops.fence(handoff, frame, request.job, request.claim)
    hops.admit(handoff, frame.job, frame.graph, now)
    fields = {key: opening.get(key) for key in (*FACTS, "from", "to", "job_id")} | now.facts
    fields |= {"type": request.workflow[frame.graph].request, "anew": "yes"}
    envelopes, text = handoff.envelopes, handoff.envelopes.text(opening)
    is_first = opening.get("origin") == "start"
    envelope = envelopes.write_opening(opening.path, fields, text) if is_first else envelopes.issue(fields, text)
    handoff.renew_frame(envelope)
    handoff.log(f"hand anew {frame.job} {frame.graph} {now.sha}")
    return Hop(summary, frame.job, envelope, taken_up=True)


def _repeated_switch(handoff: HandOff, request: Request) -> Hop | None:
    """For the token of a frame that is over, the call that it made. Anything but a repeat is refused."""
    if not is_over(handoff, request.claim):
        return None
    for job, ending in endings(handoff, request):
        if (ending.caller, ending.graph) == (request.claim, request.graph) and is_bus_path(ending.request):
            sent = handoff.envelopes.read(handoff.bus / ending.request)
            if sent and not sent.is_result and is_repeat(handoff, request, sent):
                return Hop(summary_of(sent, request.graph), job, sent, already_done=True)
    raise stale(handoff, request.claim or "")


def _repeated_call(handoff: HandOff, request: Request, graph: Graph) -> Hop | None:
    frame = named_frame(handoff, request)
    if frame and frame.sender:
        opening = handoff.request_of(frame)
        if is_repeat(handoff, request, opening) and not (opening and opening.is_result):
            return Hop(f"{frame.sender}→{graph.name} {graph.request}", frame.job, opening, already_done=True)
    return None


def _check_same_pull(handoff: HandOff, pull: Pull, job: str) -> None:
    own = pull_of(handoff, job)
    if own and not own.same(pull):
        raise Refused(f"The QA that runs now is about {own.url}, not {pull.url}. See:\n  {handoff.resume}")


def _check_same_stack(handoff: HandOff, request: Request, job: str) -> None:
    active = handoff.active
    if active and active.job != job and not waits.may_share(handoff, request.workflow, handoff.frames):
        raise Refused(f"{active.graph} is working on {active.job}, not on {job}. See:\n  {handoff.resume}")


def _permitted_sender(handoff: HandOff, request: Request, graph: Graph, job: str) -> str:
    if handoff.active:
        sender = request.sender or handoff.active.graph
        is_active = sender == handoff.active.graph
    else:
        sender = request.sender or _left_in(handoff, request, job) or request.workflow.default_sender
        is_active = not request.workflow[sender].holds  # any other may have been at work without a frame
    if not is_active:
        raise Refused(f"{sender} is not active, and only the active graph may switch. See:\n  {handoff.resume}")
    if not _is_for_verdict(handoff, request, job, sender):
        check_call(handoff, sender, graph, request.workflow)
    if reason := handoff.no_room(graph, sender):
        raise Refused(reason)
    return sender


def _left_in(handoff: HandOff, request: Request, job: str) -> str:
    """The graph in which a job was paused, if it was."""
    if handoff.jobs.is_finished(job) or handoff.file(job).outcome:
        return ""
    graph = handoff.file(job).frame
    return graph if graph in request.workflow else ""


def _is_for_verdict(handoff: HandOff, request: Request, job: str, sender: str) -> bool:
    """Whether the hop is one that `calls` does not list, but that gets a verdict which its sender needs."""
    if request.graph in request.workflow[sender].calls:
        return False
    requests.pin(handoff, request, job)
    frame = handoff.active if handoff.has_frame(job) else None
    return request.graph in verdicts.wanted(handoff, frame or Frame(sender, job), requests.present(handoff, job))


def _call(handoff: HandOff, request: Request, graph: Graph, job: str, sender: str) -> Hop:
    """Write the request, and push the frame that it opens."""
    for_verdict = _is_for_verdict(handoff, request, job, sender)
    requests.pin(handoff, request, job)
    now = requests.present(handoff, job, request.branch)
    hops.check_can_be_judged(handoff, job, graph.name, now)  # before the job takes --branch for its own
    # A QA run may have begun from a stub, and must still be able to reach the graphs inside it.
    facts, file = requests.facts_for(handoff, request, job, sender, required=not graph.inside), handoff.file(job)
    parked = handoff.envelopes.read(file.request_path(graph.name)) if graph.name in file.parked else None
    file.parked.discard(graph.name)
    file.unapplied.discard(graph.name)
    requests.remember(handoff, request, job, facts)
    results.hand_over(handoff, Frame(sender, job))
    _end_other_step(handoff, handoff.active, job)
    body = lap_caps.body_of(handoff, job, sender, graph.name, request.body)
    envelope = handoff.envelopes.issue(
        *requests.compose(handoff, request.replace(body=body.text), facts | body.facts, parked)
    )
    if not handoff.active:
        first = handoff.first_frame(sender, job)
        if _left_in(handoff, request, job) == sender:
            first = first.replace(request=file.frame_request or first.request)
        else:
            hops.admit(handoff, job, sender, now)
        handoff.push(first, facts, was_working=True)
    hops.admit(handoff, job, graph.name, now, body=body)
    frame = Frame(graph.name, job, sender, handoff.relative(envelope.path), for_verdict=for_verdict)
    return hops.enter(handoff, frame, facts) or Hop(summary_of(envelope, graph.name), job, envelope)


def check_call(handoff: HandOff, sender: str, graph: Graph, workflow: Workflow | None = None) -> None:
    """`workflow` is the job's, if that is not the active one."""
    workflow = workflow or handoff.workflow
    callers, cause = workflow.callers(graph.name), f"{sender} may not switch to {graph.name}"
    if sender in callers:
        return
    if verdicts := [verdict for verdict, to in workflow[sender].leads_to.items() if to == graph.name]:
        raise Refused(f"{cause}. To get there, finish {sender} with {verdicts[0]}.")
    if graph.inside:
        raise Refused(f"{cause}; only {' and '.join(callers)} may. Switch to {' or '.join(callers)} first.")
    calls = [name for name in workflow[sender].calls if name != sender]
    raise Refused(f"{cause}; it calls {' and '.join(calls) or 'no other graph'}. See:\n  {handoff.resume}")


def _switch_through_slot(handoff: HandOff, request: Request, graph: Graph) -> Hop:
    if (repeat := _repeated_call(handoff, request, graph)) and handoff.slot.holds(repeat.job or ""):
        return repeat
    active = None if handoff.run else handoff.active
    sender = request.sender or (active.graph if active else request.workflow.default_sender)
    job = qa.job_for(handoff, request)
    if sender not in request.workflow:  # the active job follows another
        sender = request.workflow.default_sender
    if not _is_for_verdict(handoff, request, job, sender):
        check_call(handoff, sender, graph, request.workflow)
    if handoff.has_frame(job):  # any other job may queue
        ownership.check(handoff, request.job)
    if active and not request.sender and (reason := handoff.no_room(graph, sender)):
        raise Refused(reason)
    return _hand_over_to_qa(handoff, request, job, sender, active)


def _hand_over_to_qa(handoff: HandOff, request: Request, job: str, sender: str, active: Frame | None) -> Hop:
    if job in handoff.job_ids():
        results.hand_over(handoff, Frame(sender, job))
    hop = submit_qa(handoff, request, job, sender)
    if not hop.queued:
        _end_other_step(handoff, active, job)
    return hop


def _end_other_step(handoff: HandOff, caller: Frame | None, job: str) -> None:
    """A frame that calls on behalf of another job stops its own work too."""
    if caller and caller.job != job:
        handoff.nodes(caller.job, caller.graph).end_step(handoff.file(caller.job).sha)


def named_frame(handoff: HandOff, request: Request) -> Frame | None:
    """The active frame, if it is of the request's graph and job."""
    active = handoff.active
    if active and active.graph == request.graph and (not request.job or handoff.spelling(request.job) == active.job):
        return active
    return None
