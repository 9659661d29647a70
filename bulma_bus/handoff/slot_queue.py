"""The QA slot's queue across a repository's worktrees. Each checkout's `qa_waiting` is one line of it."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.leases import doubt
from bulma_bus.leases.lease import HELD
from bulma_bus.leases.queue import Place, Queue
from bulma_bus.store.clock import parse_time, stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.slot import QaSlot


class SlotQueue:
    """The queue as it stands, seen from the first of `slots`. Make a new one after changing a slot."""

    def __init__(self, slots: Sequence[QaSlot]) -> None:
        self._here = slots[0]
        self._slots = {slot.line: slot for slot in slots}
        lines = [[_read(slot, job) for job in slot.queue()] for slot in slots]
        taken = any(slot.condition() == HELD for slot in slots)
        self._queue = Queue(lines, int(not taken), self._here.now)

    @property
    def places(self) -> list[Place]:
        return self._queue.places

    def position(self, job: str) -> int:
        here = self._here.line
        return self._queue.position(next(one for one in self._queue.places if (one.line, one.waiter) == (here, job)))

    def first_ahead_of(self, job: str) -> Place | None:
        return next(iter(self._queue.ahead_of(self._here.line, job)), None)

    def join(self, job: str) -> None:
        """One that is waiting already keeps its place."""
        if job not in self._here.queue():
            self._queue.join(Place(self._here.line, job))
            self._here.waiting[:] = [*self._here.queue(), job]
            self._here.keys(job).asked_at = ""
            self._write()

    def note_turns(self) -> None:
        self._queue.note_turns()
        self._write()

    def _write(self) -> None:
        for place in self._queue.places:
            keys = self._slots[place.line].keys(place.waiter)
            keys.change("ticket", str(place.ticket or ""))
            keys.change("turn_at", "" if place.turn_at is None else stamp(place.turn_at))


def _read(slot: QaSlot, job: str) -> Place:
    keys = slot.keys(job)
    place = Place(slot.line, job)
    if keys.ticket.isdecimal() and len(keys.ticket) < 16:
        place.ticket = int(keys.ticket)
    turn_at = parse_time(keys.turn_at)
    if turn_at is not None and not doubt.is_far(turn_at, slot.now):
        place.turn_at = turn_at
    return place
