"""The QA slot's state. The rules that use it are in runs.py and qa.py.

It lies in three files. JOBS.md has the holder, the time and the queue, because scripts read them there. Each job's
job.md has the rest of its claim, and FRAMES.md has the session whose run was last cut short.
"""

from __future__ import annotations

from collections.abc import Callable

from bulma_bus.errors import LeaseLost
from bulma_bus.handoff.hop import WHY
from bulma_bus.handoff.job_table import JobTable
from bulma_bus.handoff.jobfile import JobFile
from bulma_bus.leases.lease import EXPIRED, Claim, Lease
from bulma_bus.leases.queue import Queue
from bulma_bus.store.clock import parse_time
from bulma_bus.store.formats.document import Document, Key

ABANDONED, RELEASED, ABORTED, NO_SLOT = "abandoned", "released", "aborted", "no_slot"
DEAD = (EXPIRED, ABANDONED)
FRAME, FRAMELESS = "frame", "frameless"


class JobKeys:
    """The slot's keys in a job's job.md."""

    claim = Key()  # the token
    claim_session = Key()
    claim_kind = Key()  # `frame` or `frameless` while it holds the slot
    claim_end = Key()  # how its last claim ended
    asked_at = Key()  # set while it waits for the slot without a frame

    def __init__(self, document: Document) -> None:
        self.document = document


class StackKeys:
    """The slot's key in FRAMES.md."""

    evicted = Key()  # the session whose QA run was last cut short

    def __init__(self, document: Document) -> None:
        self.document = document


class QaSlot(Claim):
    def __init__(self, jobs: JobTable, file: Callable[[str], JobFile], command: Callable[..., str]) -> None:
        super().__init__(jobs.tx.now)
        self._jobs, self._file, self._command = jobs, file, command
        self.waiting = jobs.waiting  # as JOBS.md has them, lapsed places included
        self.places = Queue(jobs.waiting, lambda job: parse_time(self.keys(job).asked_at), self.now)
        # Judged once, because a rule may create the missing folder or reopen the row before the claim is looked at.
        self.abandoned = self.looks_abandoned()

    @property
    def holder(self) -> str:
        return self._jobs.holder

    def keys(self, job: str) -> JobKeys:
        return JobKeys(self._file(job).document)

    def queue(self) -> list[str]:
        return self.places.waiters()

    def holds(self, job: str) -> bool:
        return self.holder == job and not self.abandoned

    def lists(self, job: str) -> bool:
        """Whether JOBS.md names the job as the holder or a waiter."""
        return job == self.holder or job in self.waiting

    def token_of(self, job: str | None) -> str | None:
        lease = self.lease()
        return lease.token if lease and lease.token and lease.holder == job else None

    def looks_abandoned(self) -> bool:
        if not self.holder:
            return False
        folder = self._jobs.path.parent / "jobs" / self.holder
        return self._jobs.is_finished(self.holder) or not self._jobs.tx.is_folder(folder)

    def condition(self) -> str:
        by_the_clock = super().condition()
        return ABANDONED if self.abandoned else by_the_clock

    def check(self, holder: str, token: str | None, *, abandoned_too: bool = False) -> None:
        super().check(holder, token)
        if self.abandoned and not abandoned_too:
            raise LeaseLost(f"The QA claim of {holder} is abandoned. Clear it with:\n  {self._command('qa', 'next')}")

    def lease(self) -> Lease | None:
        if not self.holder:
            return None
        keys = self.keys(self.holder)
        token = keys.claim if keys.claim_kind else ""
        return Lease(self.holder, token, keys.claim_session, self._jobs.claimed_at, self._jobs.lease_minutes * 60)

    def release(self, reason: str) -> None:
        keys = self.keys(self.holder)
        keys.claim_kind, keys.claim_end = "", reason
        self._jobs.holder, self.abandoned = "", False

    def _record_claim(self, holder: str, token: str, session: str) -> None:
        self._jobs.holder, self._jobs.claimed_at = holder, self.now
        keys = self.keys(holder)
        keys.claim, keys.claim_session = token, session

    def _record_renewal(self, session: str) -> None:
        self._jobs.claimed_at = self.now
        if session:
            self.keys(self.holder).claim_session = session

    def _why_not_held(self, holder: str, lease: Lease | None) -> str:
        cause = f"{lease.holder} has the slot" if lease else "the slot is free"
        if holder == self.holder:
            cause = "it has a newer claim than the one given"
        elif ended := WHY.get(self.keys(holder).claim_end):
            cause = f"{ended}, and {cause}"
        return (
            f"This run of {holder} does not hold the QA slot: {cause}. Stop it, and see:\n  {self._command('resume')}"
        )
