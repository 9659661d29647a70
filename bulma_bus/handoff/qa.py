"""Asking for QA, starting the next one, and working the slot without a frame."""

from __future__ import annotations

from bulma_bus.core.errors import Refused
from bulma_bus.core.lease import FRAME
from bulma_bus.handoff import claims, hops, ownership, requests, slot, waits
from bulma_bus.handoff.envelopes import Envelope, find_pull, pull_facts, summary_of
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.records import Eviction, Hop
from bulma_bus.handoff.requests import Request, is_repeat, job_or_new, pull_of
from bulma_bus.handoff.results import latest_result
from bulma_bus.handoff.stack import Frame

STUB = "No request was parked for this job. It was found in the QA queue, and nothing says what to test.\n"


class _QueuedClaim(Hop):
    """It is false, so that `if bus.qa.claim(job):` means that the job holds the slot."""

    def __bool__(self) -> bool:
        return False


def job_for(handoff: HandOff, request: Request) -> str:
    """The job that a QA request means."""
    if request.job or not (request.pull or request.branch):
        return job_or_new(handoff, request)
    for job in filter(None, (handoff.slot.holder, *handoff.slot.queue())):
        if _same_subject(request, handoff.parked_request(job)):
            return job
    if handoff.active and not handoff.run:
        own = pull_of(handoff, handoff.active.job)
        if own is None or request.pull is None or own.same(request.pull):
            return handoff.active.job
    return requests.new_job_id(handoff, request)


def _same_subject(request: Request, parked: Envelope | None) -> bool:
    if parked is None:
        return False
    pull = find_pull(parked.pr_url)
    if request.pull:
        return request.pull.same(pull)
    return not pull and parked.get("branch") == request.branch


def submit(handoff: HandOff, request: Request, job: str, sender: str) -> Hop:
    """Park the request, then start it or queue it. A worker's only ever queues."""
    run = handoff.run
    if handoff.slot.holds(job) and run and run.job == job:
        return _repeat_or_refuse(handoff, request, job, handoff.request_of(run))
    if handoff.slot.holds(job) and handoff.actor.worker:
        return _repeat_or_refuse(handoff, request, job, handoff.parked_request(job))
    ownership.check_launch(handoff, handoff.active)
    evicted = _clear_own_abandoned(handoff, job)
    _park(handoff, request, job, sender)
    waits_for = waits.obstacle(handoff, job, framed=True)
    if handoff.slot.holds(job):  # claimed with no frame, and now asking for one
        if waits_for:
            raise Refused(f"{job} holds the slot, but its frame must wait for {waits_for}.")
        return _begin(handoff, job, evicted)
    handoff.file(job).asked_at = ""
    handoff.enqueue(job)
    if handoff.actor.worker:
        waits_for = waits_for or "the main thread to run qa next"
    return _queued(handoff, job, waits_for, evicted) if waits_for else _begin(handoff, job, evicted)


def start_next(handoff: HandOff) -> Hop:
    """Start a hop that queued, for the QA slot or for any other resource."""
    evicted = claims.clear_dead(handoff)
    _drop_those_without_qa(handoff)
    claims.tend_queue(handoff)
    waiting, waits_for = handoff.slot.queue(), waits.next_waits_for(handoff)
    if waiting and not waits_for:
        return _begin(handoff, waiting[0], evicted).replace(taken_up=True)
    if started := hops.start_queued(handoff):
        return started.replace(evicted=evicted)
    others = hops.awaiting_resources(handoff)
    if waits_for and (not others or hops.in_the_way(handoff, others[0])):
        return _queued(handoff, waiting[0], waits_for, evicted)
    hop = hops.waiting_hop(handoff, others[0].job) if others else None
    nobody = "qa has nobody waiting" if handoff.workflow.qa_graph else "no hop is queued"
    return (hop or Hop(nobody)).replace(evicted=evicted)


def _drop_those_without_qa(handoff: HandOff) -> None:
    """Such a place was written by hand. It could never start, and would hold up all behind it."""
    for job in handoff.slot.queue():
        file = handoff.file(job)
        if not (file.asked_at or file.claim_for or handoff.workflow_of(job).qa_graph):
            handoff.dequeue(job)
            handoff.tx.warnings.append(f"{job} was taken out of the QA queue, as its workflow has no QA graph.")


def claim(handoff: HandOff, job: str) -> Hop:
    job = handoff.spelling(job)
    if handoff.slot.holds(job):
        claims.renew(handoff, job, None)
        return Hop(f"qa claimed by {job}", job, already_done=True)
    evicted = _clear_own_abandoned(handoff, job)
    waits_for = waits.obstacle(handoff, job, framed=False)
    if not waits_for:
        return Hop(f"qa claimed by {job}", job, evicted=evicted + claims.take(handoff, job, slot.FRAMELESS))
    file = handoff.file(job)
    has_request = job in handoff.slot.waiting and not file.asked_at and handoff.parked_request(job)
    handoff.enqueue(job)
    if not has_request:  # or the place that its request holds would begin to lapse
        handoff.slot.note_ask(job)
    return _queued(handoff, job, waits_for, evicted, _QueuedClaim)


def renew(handoff: HandOff, job: str, token: str | None) -> Hop:
    job = handoff.spelling(job)
    claims.renew(handoff, job, token)
    return Hop(f"qa renewed by {job}", job)


def release(handoff: HandOff, job: str, token: str | None) -> Hop:
    job = handoff.spelling(job)
    file = handoff.file(job)
    if not token or file.claim_kind == FRAME:
        ownership.own(handoff, job)
    if handoff.slot.holder != job:
        if file.asked_at and not token:
            handoff.dequeue(job)
            file.claim_end = slot.RELEASED
            return Hop(f"qa no longer awaited by {job}", job)
        if job in handoff.slot.waiting and not token:
            cure = handoff.command("job", "abort", job)
            raise Refused(f"{job} waits for the slot and does not hold it. To give the job up:\n  {cure}")
        if file.claim_end == slot.RELEASED and token in (None, file.claim):
            return Hop(f"qa released by {job}", job, already_done=True)
    handoff.slot.check(job, token, abandoned_too=True)
    eviction = claims.evict(handoff, slot.RELEASED)
    return Hop(f"qa released by {job}", job, evicted=(eviction,) if eviction.again else ())


def _clear_own_abandoned(handoff: HandOff, job: str) -> tuple[Eviction, ...]:
    return claims.clear_dead(handoff) if handoff.slot.holder == job and handoff.slot.abandoned else ()


def _repeat_or_refuse(handoff: HandOff, request: Request, job: str, running: Envelope | None) -> Hop:
    if not is_repeat(handoff, request, running):
        cure = handoff.command("qa", "release", job)
        raise Refused(f"{job} is in QA with another request. Let that run finish, or end it with:\n  {cure}")
    summary = summary_of(running, request.graph) if running else f"{request.graph} started"
    return Hop(summary, job, running, already_done=True)


def _park(handoff: HandOff, request: Request, job: str, sender: str) -> None:
    file, facts = handoff.file(job), requests.facts_for(handoff, request, job, sender)
    parked, last = handoff.parked_request(job), latest_result(handoff, job)
    waiting = job in handoff.slot.waiting
    requests.remember(handoff, request, job, facts)
    file.unapplied.discard(request.graph)  # the next result replaces it
    same_facts = parked is not None and all(parked.get(key) == facts[key] for key in facts)
    if waiting and same_facts and is_repeat(handoff, request, parked):
        return
    never_judged = waiting or (last is not None and last.get("origin") == "bus")
    fields, body = requests.compose(handoff, request, facts, parked if never_judged else None)
    if parked and not handoff.envelopes.is_kept(parked):
        handoff.tx.move(parked.path, handoff.tx.unused(parked.path))
    if sender:
        handoff.envelopes.copy(handoff.envelopes.issue(fields, body), file.request_path(request.graph))
    else:
        handoff.envelopes.write_opening(file.request_path(request.graph), fields, body)


def _begin(handoff: HandOff, job: str, evicted: tuple[Eviction, ...]) -> Hop:
    graph = waits.graph_for(handoff, job).name
    if handoff.slot.holds(job):
        claims.renew(handoff, job, None)
        handoff.file(job).claim_kind = FRAME
        evicted += claims.clear_dead(handoff)
    else:
        evicted += claims.take(handoff, job, FRAME)
    handoff.file(job).unapplied.discard(graph)
    envelope = _starting_request(handoff, job)
    facts = {key: envelope.get(key) for key in envelope.fields}
    handoff.row(job, envelope.sender or graph)
    if envelope.sender:
        if not handoff.frames:
            handoff.push(handoff.first_frame(envelope.sender, job), facts, was_working=True)
        handoff.publish(envelope)
    handoff.push(Frame(graph, job, envelope.sender, handoff.relative(envelope.path)), facts)
    return Hop(summary_of(envelope, graph), job, envelope, evicted=evicted)


def _starting_request(handoff: HandOff, job: str) -> Envelope:
    """The parked request as envelopes/ holds it, completed if it was written by hand, or else a stub."""
    parked, row = handoff.parked_request(job), handoff.jobs.get(job)
    if parked and parked.get("origin") == "start":
        return parked
    if parked and handoff.envelopes.is_kept(parked):
        return parked.replace(path=handoff.envelopes.records.path(parked.id))
    workflow, graph = waits.workflow_with_qa(handoff, job), waits.graph_for(handoff, job)
    likely = (parked.sender if parked else "", row.kind if row else "")
    sender = next(filter(workflow.calls_slot_graph, likely), workflow.default_sender)
    fields = {"from": sender, "to": graph.name, "type": graph.request, "job_id": job}
    if parked:
        return handoff.envelopes.reissue(parked, fields)
    return handoff.envelopes.issue(fields | pull_facts(pull_of(handoff, job)) | {"origin": "bus"}, STUB)


def _queued(handoff: HandOff, job: str, waits_for: str, evicted: tuple[Eviction, ...], kind: type[Hop] = Hop) -> Hop:
    claims.tend_queue(handoff)
    position = handoff.whole_queue().position_of(job)
    parked = None if handoff.file(job).asked_at else handoff.parked_request(job)
    summary = f"qa queued {job} position {position}"
    return kind(summary, job, parked, queued=True, position=position, waits_for=waits_for, evicted=evicted)
