"""Asking for QA, starting the next one, and working the slot without a frame."""

from __future__ import annotations

from bulma_bus.errors import Refused
from bulma_bus.handoff import slot
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.envelopes import Envelope, pull_facts
from bulma_bus.handoff.moves import Eviction, Move, summary_of
from bulma_bus.handoff.protocol import DEVELOPER, QA
from bulma_bus.handoff.pulls import find_pull
from bulma_bus.handoff.requests import Ask, compose, facts_for, is_repeat, new_job_id, pull_of, remember
from bulma_bus.handoff.results import latest_result
from bulma_bus.handoff.stack import Frame
from bulma_bus.store.clock import stamp

STUB = "No request was parked for this job. It was found in the QA queue, and nothing says what to test.\n"


def job_for(desk: Desk, ask: Ask) -> str:
    """The job that a QA request means."""
    active = desk.active
    if ask.job:
        return desk.spelling(ask.job)
    if not (ask.pull or ask.branch):
        return active.job if active else new_job_id(desk, ask)
    for job in filter(None, (desk.board.holder, *slot.queue(desk))):
        if parked := parked_request(desk, job):
            pull = find_pull(parked.pr_url)
            if ask.pull.same(pull) if ask.pull else not pull and parked.get("branch") == ask.branch:
                return job
    if active and not desk.frame_of(QA.name):
        own = pull_of(desk, active.job)
        if own is None or ask.pull is None or own.same(ask.pull):
            return active.job
    return new_job_id(desk, ask)


def parked_request(desk: Desk, job: str) -> Envelope | None:
    return desk.trail.read(desk.file(job).request_path(QA.name))


def request(desk: Desk, ask: Ask, job: str, sender: str) -> Move:
    """Park the request, then start it or queue it. A worker's only ever queues."""
    run = desk.frame_of(QA.name)
    if slot.holds(desk, job) and ((run and run.job == job) or desk.actor.worker):
        running = desk.request_of(run) if run and run.job == job else parked_request(desk, job)
        if is_repeat(desk, ask, running):
            return Move(summary_of(running, QA.name) if running else "qa started", job, running, already_done=True)
        raise Refused(
            f"{job} is in QA with another request. Let that run finish, or end it with:\n"
            f"  {desk.command('qa', 'release', job)}"
        )
    evicted = slot.clear_dead(desk) if desk.board.holder == job and desk.abandoned else ()
    _park(desk, ask, job, sender)
    waits_for = slot.obstacle(desk, job, framed=True)
    if slot.holds(desk, job):  # claimed with no frame, and now asking for one
        if waits_for:
            raise Refused(f"{job} holds the slot, but its frame must wait for {waits_for}.")
        return _begin(desk, job, evicted)
    desk.file(job).asked_at = ""
    slot.enqueue(desk, job)
    if desk.actor.worker:
        waits_for = waits_for or "the main thread to run qa next"
    return _queued(desk, job, waits_for, evicted) if waits_for else _begin(desk, job, evicted)


def start_next(desk: Desk) -> Move:
    evicted = slot.clear_dead(desk)
    if not (waiting := slot.queue(desk)):
        return Move("qa has nobody waiting", evicted=evicted)
    waits_for = next_waits_for(desk)
    if waits_for:
        return _queued(desk, waiting[0], waits_for, evicted)
    return _begin(desk, waiting[0], evicted).replace(taken_up=True)


def next_waits_for(desk: Desk) -> str | None:
    """What keeps `qa next` from starting the head of the queue."""
    if not (waiting := slot.queue(desk)):
        return None
    frameless = f"{waiting[0]} to claim its own turn" if desk.file(waiting[0]).asked_at else None
    return slot.obstacle(desk, waiting[0], framed=not frameless) or frameless


def claim(desk: Desk, job: str) -> Move:
    job = desk.spelling(job)
    if slot.holds(desk, job):
        slot.renew(desk, job, None)
        return Move(f"qa claimed by {job}", job, already_done=True)
    evicted = slot.clear_dead(desk) if desk.board.holder == job else ()
    waits_for = slot.obstacle(desk, job, framed=False)
    if not waits_for:
        return Move(f"qa claimed by {job}", job, evicted=evicted + slot.take(desk, job, slot.FRAMELESS))
    file = desk.file(job)
    has_request = job in desk.board.waiting and not file.asked_at and parked_request(desk, job)
    slot.enqueue(desk, job)
    if not has_request:  # or the place that its request holds would begin to lapse
        file.asked_at = stamp(desk.tx.now)
    return _queued(desk, job, waits_for, evicted)


def renew(desk: Desk, job: str, token: str | None) -> Move:
    slot.renew(desk, job := desk.spelling(job), token)
    return Move(f"qa renewed by {job}", job)


def release(desk: Desk, job: str, token: str | None) -> Move:
    file = desk.file(job := desk.spelling(job))
    if desk.board.holder != job:
        if file.asked_at and not token:
            slot.dequeue(desk, job)
            file.claim_end = slot.RELEASED
            return Move(f"qa no longer awaited by {job}", job)
        if job in desk.board.waiting and not token:
            cure = desk.command("job", "abort", job)
            raise Refused(f"{job} waits for the slot and does not hold it. To give the job up:\n  {cure}")
        if file.claim_end == slot.RELEASED and token in (None, file.claim):
            return Move(f"qa released by {job}", job, already_done=True)
    slot.check(desk, job, token, abandoned_too=True)
    eviction = slot.evict(desk, slot.RELEASED)
    return Move(f"qa released by {job}", job, evicted=(eviction,) if eviction.again else ())


def _park(desk: Desk, ask: Ask, job: str, sender: str) -> None:
    file, facts = desk.file(job), facts_for(desk, ask, job, sender)
    parked, last = parked_request(desk, job), latest_result(desk, job)
    waiting = job in desk.board.waiting
    remember(desk, ask, job, facts)
    file.unapplied.discard(QA.name)  # the next result replaces it
    if waiting and parked and is_repeat(desk, ask, parked) and all(parked.get(key) == facts[key] for key in facts):
        return
    never_judged = waiting or (last is not None and last.get("origin") == "bus")
    fields, body = compose(desk, ask, facts, parked if never_judged else None)
    if parked and not desk.trail.is_kept(parked):
        desk.tx.move(parked.path, desk.tx.unused(parked.path))
    if sender:
        desk.trail.copy(desk.trail.issue(fields, body), file.request_path(QA.name))
    else:
        desk.trail.write(file.request_path(QA.name), fields | {"id": f"{job}-request", "origin": "start"}, body)


def _begin(desk: Desk, job: str, evicted: tuple[Eviction, ...]) -> Move:
    if slot.holds(desk, job):
        slot.renew(desk, job, None)
        desk.file(job).claim_kind = slot.FRAME
        evicted += slot.clear_dead(desk)
    else:
        evicted += slot.take(desk, job, slot.FRAME)
    desk.file(job).unapplied.discard(QA.name)
    envelope = _starting_request(desk, job)
    facts = {key: envelope.get(key) for key in envelope.fields}
    desk.row(job, envelope.sender or QA.name)
    if envelope.sender:
        if not desk.frames:
            opening = desk.relative(desk.file(job).request_path(envelope.sender))
            desk.push(Frame(envelope.sender, job, request=opening), facts, was_working=True)
        desk.publish(envelope)
    desk.push(Frame(QA.name, job, envelope.sender, desk.relative(envelope.path)), facts)
    return Move(summary_of(envelope, QA.name), job, envelope, evicted=evicted)


def _starting_request(desk: Desk, job: str) -> Envelope:
    """The parked request as the trail holds it, completed if it was written by hand, or else a stub."""
    parked, row = parked_request(desk, job), desk.board.get(job)
    if parked and parked.get("origin") == "start":
        return parked
    if parked and desk.trail.is_kept(parked):
        return parked.replace(path=desk.trail.records.path(parked.id))
    sender = next((each for each in (parked and parked.sender, row and row.kind) if each in QA.senders), None)
    fields = {"from": str(sender or DEVELOPER.name), "to": QA.name, "type": QA.request, "job_id": job}
    if parked:
        return desk.trail.reissue(parked, fields)
    return desk.trail.issue(fields | pull_facts(pull_of(desk, job)) | {"origin": "bus"}, STUB)


def _queued(desk: Desk, job: str, waits_for: str, evicted: tuple[Eviction, ...]) -> Move:
    position = slot.queue(desk).index(job) + 1
    parked = None if desk.file(job).asked_at else parked_request(desk, job)
    summary = f"qa queued {job} position {position}"
    return Move(summary, job, parked, queued=True, position=position, waits_for=waits_for, evicted=evicted)
