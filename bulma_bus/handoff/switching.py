"""start, switch and finish on the main thread."""

from __future__ import annotations

from bulma_bus.errors import BadInput, Refused
from bulma_bus.handoff import qa, slot
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.envelopes import Envelope, pull_facts
from bulma_bus.handoff.job_table import WORKER
from bulma_bus.handoff.moves import WHY, Move, summary_of
from bulma_bus.handoff.protocol import DEVELOPER, MAX_DEPTH, QA, TRIAGE, Graph
from bulma_bus.handoff.requests import Ask, compose, facts_for, is_repeat, new_job_id, pull_of, remember
from bulma_bus.handoff.results import deliver
from bulma_bus.handoff.settle import RESTING
from bulma_bus.handoff.stack import Frame


def start(desk: Desk, ask: Ask) -> Move:
    graph, active = ask.graph, desk.active
    if graph == QA:
        job = (
            desk.spelling(ask.job) if ask.job else qa.job_for(desk, ask) if desk.frame_of(QA.name) or not active else ""
        )
        earlier = qa.parked_request(desk, job) if job else None
        if not active or desk.frame_of(QA.name) or (earlier and not earlier.sender):
            return qa.request(desk, ask, job, "")
    elif active and len(desk.frames) == 1 and active.graph == graph.name and _names(desk, ask, active):
        request = desk.request_of(active)
        if is_repeat(desk, ask, request) or not (ask.body or ask.fields or ask.pull or ask.branch):
            return Move(f"{graph.name} started", active.job, request, already_done=True)
    if active:
        raise Refused(
            f"{active.graph} is active, for {active.job}, and start needs an empty stack. "
            f"Hand over with switch, admit other work with job add, or continue:\n  {desk.command('resume')}"
        )
    job = desk.spelling(ask.job) if ask.job else new_job_id(desk, ask)
    if (row := desk.board.get(job)) and row.lane == WORKER and not row.finished and row.status not in RESTING:
        raise Refused(f"A worker is doing {job}. If it has died, first run:\n  {desk.command('job', 'pause', job)}")
    request, facts = open_job(desk, ask, job)
    desk.push(Frame(graph.name, job, request=desk.relative(request.path)), facts)
    return Move(f"{graph.name} started", job, request)


def open_job(desk: Desk, ask: Ask, job: str) -> tuple[Envelope, dict[str, str]]:
    """Register a job and keep its request under it. An earlier request is kept beside the new one."""
    if not desk.board.get(job):
        desk.row(job, ask.graph.name)
        desk.board.put(job, kind=ask.graph.name)
    facts = facts_for(desk, ask, job, "", required=False)
    remember(desk, ask, job, facts)
    path = desk.file(job).request_path(ask.graph.name)
    earlier = desk.trail.read(path)
    fields, body = compose(desk, ask, facts, earlier)
    if earlier and desk.trail.text(earlier) != body:
        desk.tx.move(path, desk.tx.unused(path))
    return desk.trail.write(path, fields | {"id": f"{job}-request", "origin": "start"}, body), facts


def switch(desk: Desk, ask: Ask) -> Move:
    graph, active = ask.graph, desk.active
    if graph == QA:
        return _switch_to_qa(desk, ask)
    if graph == TRIAGE and ask.job:
        slot.check(desk, desk.spelling(ask.job), ask.claim)
    if active and active.graph == graph.name and active.sender and _names(desk, ask, active):
        request = desk.request_of(active)
        if is_repeat(desk, ask, request):
            return Move(f"{active.sender}→{graph.name} {graph.request}", active.job, request, already_done=True)

    sender = ask.sender or (active.graph if active else DEVELOPER.name)
    if sender != (active.graph if active else sender) or (sender == QA.name and not active):
        raise Refused(f"{sender} is not active, and only the active graph may switch. See:\n  {desk.command('resume')}")
    check_edge(desk, sender, graph)
    if reason := no_room(desk, graph, sender):
        raise Refused(reason)
    job = desk.spelling(ask.job) if ask.job else active.job if active else new_job_id(desk, ask)
    if active:
        slot.fence(desk, active, ask.job, ask.claim)
    if graph == TRIAGE and ask.pull and (own := pull_of(desk, job)) and not own.same(ask.pull):
        raise Refused(f"The QA that runs now is about {own.url}, not {ask.pull.url}. See:\n  {desk.command('resume')}")

    # A QA run may have begun from a stub, and must still be able to reach triage.
    facts, file = facts_for(desk, ask, job, sender, required=graph != TRIAGE), desk.file(job)
    parked = desk.trail.read(file.request_path(graph.name)) if graph.name in file.parked else None
    file.parked.discard(graph.name)
    file.unapplied.discard(graph.name)
    remember(desk, ask, job, facts)
    envelope = desk.trail.issue(*compose(desk, ask, facts, parked))
    if not active:
        desk.push(Frame(sender, job, request=desk.relative(file.request_path(sender))), facts, was_working=True)
    desk.publish(envelope)
    desk.push(Frame(graph.name, job, sender, desk.relative(envelope.path)), facts)
    return Move(summary_of(envelope, graph.name), job, envelope)


def finish(desk: Desk, ask: Ask, status: str) -> Move:
    graph, active = ask.graph, desk.active
    if graph == QA and not ask.job:
        raise BadInput(
            "finish qa needs --job, so that a run that lost the slot cannot end another's. resume shows the id."
        )
    if not (active and active.graph == graph.name and _names(desk, ask, active)):
        return _repeat_or_refuse(desk, ask, status)
    if graph == QA:
        slot.check(desk, active.job, ask.claim, abandoned_too=True)
    else:
        slot.fence(desk, active, ask.job, ask.claim)
    if ask.pull and not active.sender:
        desk.row(active.job, graph.name)
        desk.board.put(active.job, pr=ask.pull.url)
    move = deliver(desk, active, status, pull_facts(ask.pull) | dict(ask.fields), ask.body)
    if graph == QA:
        slot.vacate(desk, "finished")
    desk.stack.finished = active.job
    return move


def check_edge(desk: Desk, sender: str, graph: Graph) -> None:
    if not graph.senders:
        cure = "finish the graphs above it" if desk.frame_of(graph.name) else f"use start {graph.name}, or job add"
        raise Refused(f"Nothing switches to {graph.name}. To get there, {cure}.")
    if sender not in graph.senders:
        cure = f"Switch to {QA.name} first" if graph == TRIAGE else f"Finish {sender} first, and say so in its result"
        raise Refused(f"{sender} may not switch to {graph.name}; only {' and '.join(graph.senders)} may. {cure}.")


def no_room(desk: Desk, graph: Graph, sender: str) -> str | None:
    """Why `graph` cannot be pushed, if it cannot."""
    graphs = [frame.graph for frame in desk.frames] or [sender]
    if graph.name in graphs:
        if not desk.frames:
            return f"{graph.name} cannot switch to itself. Use start {graph.name}."
        cure = "Finish it first" if graphs[-1] == graph.name else f"Finish {graphs[-1]} to get back to it"
        return f"{graph.name} is already on the stack ({' → '.join(graphs)}). {cure}."
    if graph.capped and len(graphs) >= MAX_DEPTH:
        return f"The stack is full ({' → '.join(graphs)}). Finish {graphs[-1]} first, then switch to {graph.name}."
    return None


def _switch_to_qa(desk: Desk, ask: Ask) -> Move:
    active = None if desk.frame_of(QA.name) else desk.active
    sender = ask.sender or (active.graph if active else DEVELOPER.name)
    check_edge(desk, sender, QA)
    job = qa.job_for(desk, ask)
    if active and not ask.sender and (reason := no_room(desk, QA, sender)):
        raise Refused(reason)
    return qa.request(desk, ask, job, sender)


def _names(desk: Desk, ask: Ask, frame: Frame) -> bool:
    return ask.job is None or desk.spelling(ask.job) == frame.job


def _repeat_or_refuse(desk: Desk, ask: Ask, status: str) -> Move:
    graph, active = ask.graph, desk.active
    jobs = [desk.spelling(ask.job)] if ask.job else [desk.stack.finished, active.job if active else ""]
    for job in filter(None, jobs):
        result = desk.trail.read(desk.file(job).result_path(graph.name))
        reopened = any(frame.graph == graph.name and frame.job == job for frame in desk.frames)
        by_caller = result is not None and not result.get("origin") and not reopened
        if result and by_caller and result.status == status and is_repeat(desk, ask, result):
            return Move(summary_of(result, graph.name), job, result, already_done=True)
    if graph.in_slot and ask.job and desk.file(jobs[0]).claim_end in WHY:
        slot.check(desk, jobs[0], ask.claim)
    now = f"{active.graph} is active, for {active.job}" if active else "the stack is empty"
    subject = f"{graph.name} for {ask.job}" if ask.job else graph.name
    raise Refused(f"Cannot finish {subject}: {now}. See what can come next:\n  {desk.command('resume')}")
