"""The QA slot, for a graph of a team's own that says `holds: qa`. To JOBS.md it is a claim without a qa frame."""

from __future__ import annotations

from itertools import takewhile

from bulma_bus.handoff import runs
from bulma_bus.handoff.slot import FRAMELESS, RELEASED
from bulma_bus.handoff.workflow import QA_SLOT
from bulma_bus.leases.pool import Holding

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.handoff import HandOff


class QaClaim:
    def __init__(self, handoff: HandOff, job: str, graph: str) -> None:
        self._handoff, self._slot, self._job, self._graph = handoff, handoff.slot, job, graph

    def state(self) -> Holding | None:
        if self._holds():
            return Holding(QA_SLOT, self._slot.token_of(self._job) or "", 1)
        if self._job not in self._slot.queue():
            return None
        position = self._handoff.whole_queue().position(self._job)
        return Holding(QA_SLOT, "", position=position, waits_for=runs.obstacle(self._handoff, self._job, framed=False))

    def ask(self) -> Holding:
        handoff, job = self._handoff, self._job
        if not self.renew():
            if self._slot.holder == job:
                runs.clear_dead(handoff)
            self._pass_those_who_need_the_stack()
            if runs.obstacle(handoff, job, framed=False):
                handoff.enqueue(job)
                self._slot.keys(job).change("asked_at", "")
                runs.tend_queue(handoff)
            else:
                handoff.row(job, self._graph)  # or the slot would list a job that is not known by its workflow
                handoff.tx.warnings += map(str, runs.take(handoff, job, FRAMELESS))
        self._slot.keys(job).claim_for = self._graph
        holding = self.state()
        assert holding
        return holding

    def renew(self) -> bool:
        if not self._holds():
            return False
        runs.renew(self._handoff, self._job, None)
        return True

    def release(self) -> None:
        if self._slot.holder == self._job:
            self._handoff.vacate(RELEASED)
        self._handoff.dequeue(self._job)

    def _pass_those_who_need_the_stack(self) -> None:
        """They cannot start while this job has a frame, so each would wait for the other for ever."""
        ahead = takewhile(lambda other: other != self._job, self._slot.queue())
        first = next((other for other in ahead if not self._slot.keys(other).asked_at), None)
        if first and self._handoff.has_frame(self._job):
            self._handoff.enqueue(self._job)
            line = [other for other in self._slot.queue() if other != self._job]
            line.insert(line.index(first), self._job)
            self._slot.waiting[:] = line

    def _holds(self) -> bool:
        return self._slot.holds(self._job) and not runs.successor(self._handoff)
