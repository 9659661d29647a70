"""Writing a desk back, with every touched job's status derived from what the job still has pending."""

from __future__ import annotations

from bulma_bus.handoff import slot
from bulma_bus.handoff.desk import RUNNING, Desk
from bulma_bus.handoff.job_table import Job
from bulma_bus.handoff.moves import Eviction

PAUSED, PARKED, UNAPPLIED, QUEUED, TESTING = "paused", "parked", "unapplied", "queued", "testing"
# Unfinished, but with nobody's hands on it. Such a job does not make the main thread busy.
RESTING = frozenset({PAUSED, PARKED, UNAPPLIED, QUEUED, TESTING})


def close(desk: Desk) -> tuple[Eviction, ...]:
    """Returns the abandoned claim that had to be ended, if any."""
    evicted = tuple(each for other in desk.visited for each in close(other))
    if desk.touched:
        for job in set(desk.board.waiting) - set(slot.queue(desk)):
            slot.dequeue(desk, job)
    for file in desk.files.values():
        file.save()
    if desk.abandoned and not desk.looks_abandoned():  # it must not come back to life by accident
        evicted += (slot.evict(desk, slot.ABANDONED),)
        for file in desk.files.values():
            file.save()
    for job in desk.touched:
        if (row := desk.board.get(job)) and not row.finished:
            desk.board.put(job, status=_status(desk, row))
    if desk.moved:
        desk.stack.move(desk.frames, desk.actor.session)
    elif desk.touched and desk.frames and desk.frames != desk.stack.recorded:
        desk.stack.record(desk.frames)  # or the rows just written could change whose they seem to be
    desk.board.save()
    return evicted


def _status(desk: Desk, row: Job) -> str:
    file = desk.file(row.id)
    if desk.has_frame(row.id):
        return RUNNING if row.status in RESTING else row.status
    if file.unapplied:
        return UNAPPLIED
    if row.status == PAUSED and not file.outcome:
        return PAUSED
    if file.parked:
        return PARKED
    in_hand = not (row.status in RESTING or row.id in desk.unstacked or file.outcome)
    if row.id == desk.board.holder:
        return row.status if in_hand else TESTING
    if row.id in desk.board.waiting:
        return row.status if in_hand and file.asked_at else QUEUED
    return file.outcome or (row.status if in_hand else PAUSED)
