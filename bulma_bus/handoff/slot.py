"""The QA slot as a storage for `core/lease.py`, with a line of the queue for each worktree. claims.py has its rules.

It lies in three files. JOBS.md has the holder, the time and the queue, because scripts read them there. Each job's
job.md has the rest of its claim or place, and FRAMES.md has the session whose run was last cut short.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from bulma_bus.core import lease
from bulma_bus.core.clock import DAY, parse_time, stamp, stamp_or_blank
from bulma_bus.core.errors import LeaseLost
from bulma_bus.core.lease import ABANDONED, EXPIRED, FRAME, FREE, HELD, RUN, TAKE, Claim, Lease, Queue
from bulma_bus.handoff import job_table
from bulma_bus.handoff.job_file import JobFile
from bulma_bus.handoff.job_table import JobTable
from bulma_bus.handoff.workflow import job_folder

RELEASED, ABORTED, NO_SLOT = "released", "aborted", "no_slot"
DEAD = (EXPIRED, ABANDONED)
FRAMELESS = "frameless"  # the other `claim_kind`, beside FRAME
WHY = {
    "expired": "its claim expired",
    "abandoned": "its claim was abandoned",
    "released": "its claim was released",
    "aborted": "the job was aborted",
    "no_slot": "its frame did not hold the slot",
}


def job_of_lock(token: str, *, runs: bool) -> str:
    """The job that stands for a request of `lock run qa` or `lock take qa`."""
    return f"lock-run-{token}" if runs else f"lock-{token}"


def token_of_lock(job: str) -> str | None:
    found = re.fullmatch(r"lock-(?:run-)?(c[0-9a-f]{8})", job) if job.startswith("lock-") else None
    return found[1] if found else None


def token_of_run(job: str) -> str | None:
    """None unless the job is a `lock run`, which lasts as long as its processes."""
    return token_of_lock(job) if job.startswith("lock-run-") else None


class QaSlot:
    """One checkout's holder and waiters."""

    def __init__(self, jobs: JobTable, checkout: str, file: Callable[[str], JobFile], command: Callable[..., str]):
        self.now = jobs.tx.now
        self._jobs, self._checkout, self.file, self._command = jobs, checkout, file, command
        self.waiting = jobs.waiting  # as JOBS.md has them, lapsed places included
        self._as_found = (jobs.holder, tuple(jobs.waiting))
        self.line = str(jobs.path)  # names this checkout's part of the repository's queue
        # Judged once, because a rule may create the missing folder or reopen the row before the claim is looked at.
        self.abandoned = self.looks_abandoned()

    @property
    def holder(self) -> str:
        return self._jobs.holder

    def claims(self) -> list[Claim]:
        return [*([self._held_or_kept_by_script()] if self.holder else []), *map(self._place, self.waiting)]

    def request(self, job: str) -> Claim:
        """The claim of a job that has only just come."""
        return Claim(job, self._checkout, RUN if token_of_run(job) else FRAME, line=self.line, clocks=self._clocks)

    def write(self, claim: Claim) -> None:
        """Keep what the queue has worked out."""
        file = self.file(claim.who)
        file.doubted_at = stamp_or_blank(claim.doubted_at)
        if not claim.slot:
            file.ticket = str(claim.ticket or "")
            file.turn_at = stamp_or_blank(claim.turn_at)
        elif claim.doubted_at is not None:  # the folder's time, which may have vouched for the stamp, now changes
            file.claim_near = stamp(self._jobs.claimed_at)

    def condition(self) -> str:
        return self._held_or_kept_by_script().state(self.now) if self.holder else FREE

    def lease(self) -> Lease | None:
        return self._held().lease(self.now) if self.holder else None

    def queue(self) -> list[str]:
        """This checkout's waiters, first in first, without those whose places have lapsed."""
        return [job for job in self.waiting if self._place(job).state(self.now) != ABANDONED]

    def note_ask(self, job: str) -> None:
        """From now on, the job keeps its place only by asking again."""
        self.file(job).asked_at = stamp(self.now)
        self.file(job).doubted_at = ""

    def leave(self, job: str) -> None:
        self.waiting[:] = [other for other in self.waiting if other != job]
        file = self.file(job)
        file.asked_at = file.ticket = file.turn_at = file.claim_for = ""

    def left(self) -> list[str]:
        """The jobs that have lost the slot, or have gone from the queue without it, since the files were read."""
        holder, waiting = self._as_found
        gone = [job for job in waiting if not self.lists(job)]
        return [holder, *gone] if holder and not self.holds(holder) else gone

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
        folder = job_folder(self._jobs.path.parent, self.holder)
        return self._has_died(self.holder) or self._jobs.is_finished(self.holder) or not self._jobs.tx.is_folder(folder)

    def take(self, job: str, session: str) -> None:
        """Begin a claim with a new token. One that is still there is taken over, so first see that it is not live."""
        if self.holder:
            self.release(EXPIRED)
        self._jobs.holder = job
        self._stamp_claim()
        self.file(job).claim, self.file(job).claim_session = lease.new_token(), session

    def renew(self, job: str, token: str | None, session: str) -> None:
        self.check(job, token)
        self._stamp_claim()
        if session:
            self.file(job).claim_session = session

    def check(self, holder: str, token: str | None, *, abandoned_too: bool = False) -> None:
        """Raise LeaseLost unless `holder` has the claim."""
        held = self.lease()
        if not (held and held.held_by(holder, token)):
            raise LeaseLost(self._why_not_held(holder, held))
        if self.abandoned and not abandoned_too:
            raise LeaseLost(f"The QA claim of {holder} is abandoned. Clear it with:\n  {self._command('qa', 'next')}")

    def release(self, reason: str) -> None:
        file = self.file(self.holder)
        file.claim_kind, file.claim_end = "", reason
        file.claim_for = ""
        self._jobs.holder, self.abandoned = "", False

    def _held(self) -> Claim:
        file, claimed_at = self.file(self.holder), self._jobs.claimed_at
        return self.request(self.holder).replace(
            token=file.claim if file.claim_kind else "",
            session=file.claim_session,
            slot=1,
            lease_seconds=self._jobs.lease_minutes * 60,
            renewed_at=claimed_at,
            doubted_at=parse_time(file.doubted_at),
            is_typed=lease.is_far(claimed_at, self.now) and (self.abandoned or not self._was_stamped_by_a_clock()),
            is_abandoned=self.abandoned,
        )

    def _held_or_kept_by_script(self) -> Claim:
        """The skill pack's script never renews, so its claim lasts for as long as it runs."""
        claim, bus = self._held(), self._jobs.path.parent
        if claim.state(self.now) != HELD and job_table.is_script_job(claim.who) and job_table.script_is_running(bus):
            return claim.replace(kind=RUN, is_abandoned=False)
        return claim

    def _place(self, job: str) -> Claim:
        claim, file = self.request(job), self.file(job)
        asked_at = parse_time(file.asked_at)
        return claim.replace(
            kind=TAKE if claim.kind != RUN and asked_at is not None else claim.kind,
            renewed_at=asked_at,
            doubted_at=parse_time(file.doubted_at),
            is_abandoned=self._has_died(job),
            ticket=int(file.ticket) if file.ticket.isdecimal() and len(file.ticket) < 16 else None,
            turn_at=parse_time(file.turn_at),
        )

    def _clocks(self, names: Iterable[str], seconds: float) -> Iterable[float]:
        from bulma_bus.core import keepalive

        return keepalive.clocks(self._jobs.tx.location, names, seconds)

    def _has_died(self, job: str) -> bool:
        if (token := token_of_run(job)) is None:
            return False
        from bulma_bus.core import keepalive

        return not keepalive.is_alive(self._jobs.tx.location, token)

    def _stamp_claim(self) -> None:
        self._jobs.claimed_at = self.now
        file = self.file(self.holder)
        file.doubted_at = ""
        if not self._is_near_the_claim(parse_time(file.claim_near)):  # so that most renewals write only JOBS.md
            file.claim_near = stamp(self.now)

    def _is_near_the_claim(self, moment: float | None) -> bool:
        return moment is not None and abs(moment - self._jobs.claimed_at) <= DAY

    def _was_stamped_by_a_clock(self) -> bool:
        shown = (parse_time(self.file(self.holder).claim_near), self._jobs.tx.modified(self.file(self.holder).folder))
        return any(map(self._is_near_the_claim, shown))

    def _why_not_held(self, holder: str, lease: Lease | None) -> str:
        cause = f"{lease.holder} has the slot" if lease else "the slot is free"
        if holder == self.holder:
            cause = "it has a newer claim than the one given"
        elif ended := WHY.get(self.file(holder).claim_end):
            cause = f"{ended}, and {cause}"
        return (
            f"This run of {holder} does not hold the QA slot: {cause}. Stop it, and see:\n  {self._command('resume')}"
        )


class SlotQueue(Queue):
    """All worktrees' claims as one queue, seen from the first of `slots`. Make a new one after changing a slot."""

    def __init__(self, slots: Sequence[QaSlot]) -> None:
        super().__init__((claim for slot in slots for claim in slot.claims()), slots[0].now)
        self._here = slots[0]
        self._slots = {slot.line: slot for slot in slots}

    def position_of(self, job: str) -> int:
        return self.position(self._here.request(job))

    def first_before(self, job: str) -> Claim | None:
        """A holder or waiter that keeps the job from the slot; one of its own checkout, if there is one."""
        wanted = self._here.request(job)
        if self._here.holds(job):
            before = [claim for claim in self.live_holders if claim.line != wanted.line]
        else:
            before = [] if self.may_take(wanted) else [*self.live_holders, *self.ahead_of(wanted)]
        return min(before, key=lambda claim: claim.line != wanted.line, default=None)

    def join(self, job: str) -> None:
        """One that is waiting already keeps its place."""
        if job not in (waiting := self._here.queue()):
            self._here.waiting[:] = [*waiting, job]
            self._here.file(job).asked_at = ""
            self.append(self._here.request(job))

    def _write(self) -> None:
        for claim in self.claims:
            self._slots[claim.line].write(claim)
