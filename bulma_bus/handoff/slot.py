"""The QA slot: who holds it, who may have it next, and how a claim begins and ends."""

from __future__ import annotations

from bulma_bus.errors import LeaseLost
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.moves import WHY, Eviction
from bulma_bus.handoff.protocol import DEVELOPER, MAX_DEPTH, QA
from bulma_bus.handoff.requests import has_subject
from bulma_bus.handoff.results import deliver
from bulma_bus.handoff.stack import Frame
from bulma_bus.hosts.session import same_session
from bulma_bus.leases.lease import Lease, new_token
from bulma_bus.ledger.rows import append_row
from bulma_bus.store.clock import parse_time

FREE, HELD, EXPIRED, ABANDONED = "free", "held", "expired", "abandoned"
RELEASED, ABORTED, NO_SLOT = "released", "aborted", "no_slot"
FRAME, FRAMELESS = "frame", "frameless"
PLACE_SECONDS = 60


def lease(desk: Desk) -> Lease | None:
    if not (holder := desk.board.holder):
        return None
    file = desk.file(holder)
    token = file.claim if file.claim_kind else ""
    return Lease(holder, token, file.claim_session, desk.board.claimed_at, desk.board.lease_minutes * 60)


def condition(desk: Desk) -> str:
    if (claim := lease(desk)) is None:
        return FREE
    return ABANDONED if desk.abandoned else EXPIRED if claim.expired(desk.tx.now) else HELD


def queue(desk: Desk) -> list[str]:
    """The waiters, first in first, without the frameless ones that have stopped asking."""
    asked = {job: parse_time(desk.file(job).asked_at) for job in desk.board.waiting}
    return [job for job, at in asked.items() if at is None or abs(desk.tx.now - at) <= PLACE_SECONDS]


def live_elsewhere(desk: Desk) -> Desk | None:
    """All worktrees of a repository share one browser."""
    return next((other for other in desk.neighbours() if condition(other) == HELD), None)


def obstacle(desk: Desk, job: str, *, framed: bool) -> str | None:
    """What keeps `job` from starting now. Dead claims do not, as starting clears them."""
    if desk.board.holder != job and condition(desk) == HELD:
        return f"{desk.board.holder}, which holds the slot"
    waiting = queue(desk)
    if waiting and waiting[0] != job and not holds(desk, job):
        return f"{waiting[0]}, which is ahead in the queue"
    if other := live_elsewhere(desk):
        return f"{other.board.holder}, which holds the slot in {other.checkout}"
    frames = desk.frames[: desk.frames.index(run)] if (run := desk.frame_of(QA.name)) else desk.frames
    if framed and frames and (frames[-1].graph not in QA.senders or len(frames) >= MAX_DEPTH):
        return f"{frames[-1].graph} to finish"
    return None


def holds(desk: Desk, job: str) -> bool:
    return desk.board.holder == job and not desk.abandoned


def enqueue(desk: Desk, job: str) -> None:
    desk.board.waiting = queue(desk)
    if job not in desk.board.waiting:
        desk.board.waiting.append(job)
    desk.reopen(job)


def dequeue(desk: Desk, job: str) -> None:
    if job in desk.board.waiting:
        desk.board.waiting.remove(job)
        desk.touched[job] = None
    desk.file(job).asked_at = ""


def take(desk: Desk, job: str, kind: str) -> tuple[Eviction, ...]:
    """Give `job` a new claim, ending whatever is dead here and in the other worktrees. Check `obstacle` first."""
    evicted = [
        each
        for where in (desk, *desk.neighbours())
        if where.board.holder or where is desk
        for each in clear_dead(where)
    ]
    file = desk.file(job)
    desk.tx.make_folder(file.folder)
    dequeue(desk, job)
    desk.reopen(job)
    desk.board.holder, desk.board.claimed_at = job, desk.tx.now
    file.claim, file.claim_session, file.claim_kind, file.claim_end = new_token(), desk.actor.session, kind, ""
    append_row(desk.tx, desk.bus, QA.name, "claim", job)
    return tuple(evicted)


def check(desk: Desk, job: str, token: str | None, *, abandoned_too: bool = False) -> None:
    """Refuse a caller that does not hold the slot."""
    claim = lease(desk)
    if claim and claim.held_by(job, token):
        if abandoned_too or not desk.abandoned:
            return
        raise LeaseLost(f"The QA claim of {job} is abandoned. Clear it with:\n  {desk.command('qa', 'next')}")
    if claim and claim.holder == job:
        cause = "it has a newer claim than the one given"
    else:
        ended = WHY.get(desk.file(job).claim_end)
        cause = (f"{ended}, and " if ended else "") + (f"{claim.holder} has the slot" if claim else "the slot is free")
    raise LeaseLost(
        f"This run of {job} does not hold the QA slot: {cause}. Stop it, and see:\n  {desk.command('resume')}"
    )


def renew(desk: Desk, job: str, token: str | None) -> None:
    check(desk, job, token)
    if condition(desk) == EXPIRED and (other := live_elsewhere(desk)):
        cause = f"The QA claim of {job} expired, and {other.board.holder} now runs in {other.checkout}."
        raise LeaseLost(f"{cause} Stop this run, and clear it with:\n  {desk.command('qa', 'next')}")
    desk.board.claimed_at = desk.tx.now
    desk.file(job).claim_session = desk.actor.session or desk.file(job).claim_session


def fence(desk: Desk, frame: Frame, job: str | None, token: str | None) -> None:
    """Let `frame` act only if the QA run that it is part of still holds the slot, and count that as a sign of life."""
    run = desk.frame_of(QA.name)
    if run and desk.frames.index(run) <= desk.frames.index(frame):
        caller = desk.actor.session
        if not (job or token) and same_session(caller, desk.stack.evicted) and not same_session(caller, run.session):
            raise LeaseLost(
                f"This session's QA run was cut short, and {run.job} runs now. See:\n  {desk.command('resume')}"
            )
        renew(desk, run.job, token)
    elif token:
        renew(desk, frame.job, token)
    elif not run and holds(desk, frame.job) and not (condition(desk) == EXPIRED and live_elsewhere(desk)):
        renew(desk, frame.job, None)


def clear_dead(desk: Desk) -> tuple[Eviction, ...]:
    """End a qa frame that has no slot, and a claim that is expired or abandoned."""
    evicted = []
    if (run := desk.frame_of(QA.name)) and run.job != desk.board.holder:
        evicted.append(drop_slotless(desk, run, NO_SLOT))
    if (state := condition(desk)) in (EXPIRED, ABANDONED):
        evicted.append(evict(desk, state))
    return tuple(evicted)


def drop_slotless(desk: Desk, run: Frame, reason: str) -> Eviction:
    desk.log(f"drop qa frame of {run.job} reason={reason}")
    return _cut_short(desk, run, reason)


def evict(desk: Desk, reason: str) -> Eviction:
    """End the claim from outside its run. A qa frame lives only while its job holds the slot."""
    job, run = desk.board.holder, desk.frame_of(QA.name)
    file = desk.file(job)
    if run is None or run.job != job:  # its frame may have been popped by hand
        lost = Frame(QA.name, job, DEVELOPER.name, desk.relative(file.request_path(QA.name)))
        run = lost if file.claim_kind == FRAME else None
    vacate(desk, reason)
    return _cut_short(desk, run, reason) if run else Eviction(job, reason, desk.elsewhere, "")


def vacate(desk: Desk, reason: str) -> None:
    job = desk.board.holder
    if reason in (EXPIRED, ABANDONED):
        desk.log(f"reclaim qa_active={job} reason={reason}")
        append_row(desk.tx, desk.bus, QA.name, "reclaim", f"{job} {reason}")
    else:
        append_row(desk.tx, desk.bus, QA.name, "release", job)
    desk.file(job).claim_kind, desk.file(job).claim_end = "", reason
    desk.board.holder, desk.abandoned = "", False
    desk.touched[job] = None


def again(desk: Desk, job: str, sender: str) -> str:
    """The command that queues a run that was cut short again. With no PR known, the one that aborts its job."""
    if not has_subject(desk, job):
        return desk.command("job", "abort", job)
    if not sender:
        return desk.command("start", QA.name, "--job", job)
    return desk.command("switch", QA.name, "--job", job, "--from", sender if sender in QA.senders else DEVELOPER.name)


def _cut_short(desk: Desk, run: Frame, reason: str) -> Eviction:
    request = desk.request_of(run)
    if request and request.get("origin") == "start":
        run = run.replace(sender="")
    command = "" if reason == ABORTED else again(desk, run.job, run.sender)
    body = f"QA ended without a verdict: {WHY[reason]}.\n" + (f"\nTo go on: {command}\n" if command else "")
    desk.stack.evicted = desk.file(run.job).claim_session or run.session
    deliver(desk, run, "BLOCKED", {"origin": "bus", "reason": reason}, body)
    return Eviction(run.job, reason, desk.elsewhere, command)
