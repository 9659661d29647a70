"""`bus.qa`."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO

from bulma_bus.context import Context
from bulma_bus.errors import BadInput, BusError, LeaseLost, TimedOut
from bulma_bus.frozen import Frozen
from bulma_bus.handoff import qa
from bulma_bus.handoff.moves import Eviction
from bulma_bus.handoff.protocol import QA
from bulma_bus.leases.renewing import renewing
from bulma_bus.services import handoff as handoff_service
from bulma_bus.store.names import check_name
from bulma_bus.store.waking import wait_for
from bulma_bus.views.hop import Hop

HOLD_WAIT_SECONDS = 3600


class Hold(Frozen):
    job: str
    claim: str | None
    lost: threading.Event  # set if someone takes the slot over; the work should then stop


class Ran(Frozen):
    job: str
    exit_status: int


def keep_claim(context: Context, job: str, claim: str | None) -> AbstractContextManager[threading.Event]:
    seconds = handoff_service.Desks(context).look(lambda desk: desk.board.lease_minutes * 60)
    return renewing(
        lambda: handoff_service.Desks(context).change(lambda desk: qa.renew(desk, job, claim), frameless=True), seconds
    )


class Qa:
    def __init__(self, context: Context) -> None:
        self._context = context

    def next(self, *, wait: float | None = None) -> Hop:
        """Clear a dead run, and start the first waiter if it can. With `wait`, raise TimedOut if it still cannot."""
        return self._until_started(lambda: handoff_service.Desks(self._context).move(qa.start_next), wait)

    def claim(self, job: str, *, wait: float | None = None) -> Hop:
        """Take the slot with no frame, or queue for it. Such a place lapses a minute after the last call."""
        return self._until_started(
            lambda: handoff_service.Desks(self._context).move(lambda desk: qa.claim(desk, job), frameless=True), wait
        )

    def renew(self, job: str, *, claim: str | None = None) -> Hop:
        return handoff_service.Desks(self._context).move(lambda desk: qa.renew(desk, job, claim), frameless=True)

    def release(self, job: str, *, claim: str | None = None) -> Hop:
        """Give the slot up with no verdict. A qa frame is popped, and its job gets a BLOCKED result."""
        return handoff_service.Desks(self._context).move(lambda desk: qa.release(desk, job, claim), frameless=True)

    @contextmanager
    def hold(self, job: str, *, wait: float = HOLD_WAIT_SECONDS) -> Iterator[Hold]:
        """Wait for the slot, renew it while the block runs, and release it however the block ends.

        Inside the job's own qa frame, the frame's claim is renewed and left in place.
        """
        deadline = time.monotonic() + wait
        # The slot knows only jobs, so it would let two holds of one job run together.
        busy = TimedOut(f"Another process still runs QA as {job} after {wait:g} s. Wait for it, or use another job id.")
        with self._context.store.exclusive(f"qa-{check_name(job, 'job id').lower()}", wait, busy):
            hop = self._claim_or_leave(job, max(0.0, deadline - time.monotonic()))
            framed = hop.already_done and QA.name in hop.stack
            try:
                for eviction in hop.evicted:
                    self._context.store.warn(str(eviction))
                with keep_claim(self._context, job, hop.claim) as lost:
                    yield Hold(job, hop.claim, lost)
            except BaseException:
                with suppress(BusError):  # the block's own error matters more
                    self._end_hold(job, hop.claim, framed)
                raise
            self._end_hold(job, hop.claim, framed)

    def run(
        self, job: str, command: Sequence[str], *, wait: float = HOLD_WAIT_SECONDS, stdout: IO[str] | None = None
    ) -> Ran:
        """Run a command inside `hold`. It is stopped if the slot is lost or the caller is interrupted."""
        import subprocess

        if not command or isinstance(command, str):
            raise BadInput("qa run needs a command and its arguments, as in: qa run JOB -- npm test")
        with self.hold(job, wait=wait) as hold:
            try:
                child = subprocess.Popen(command, stdout=stdout)
            except OSError as error:
                raise BadInput(f"Cannot run {command[0]}: {error.strerror}. Check its name and path.") from None
            try:
                while child.poll() is None and not hold.lost.is_set():
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(0.5)
            finally:
                child.terminate()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(10)
                child.kill()
                status = child.wait()
            if hold.lost.is_set():
                raise LeaseLost(f"{job} lost the QA slot, so its command was stopped. Run it again to queue anew.")
        return Ran(job, 128 - status if status < 0 else status)

    def _end_hold(self, job: str, claim: str | None, framed: bool) -> None:
        if not framed:
            self.release(job, claim=claim)

    def _claim_or_leave(self, job: str, wait: float) -> Hop:
        try:
            return self.claim(job, wait=wait)
        except BaseException:
            with suppress(BusError):  # nobody should wait a minute behind someone who has gone
                self.release(job)
            raise

    def _until_started(self, attempt: Callable[[], Hop], wait: float | None) -> Hop:
        evicted: list[Eviction] = []

        def again() -> Hop:
            hop = attempt()
            evicted.extend(hop.evicted)
            return hop.replace(evicted=tuple(evicted))

        hop = wait_for(self._context.location, again, lambda hop: not hop.queued, wait or 0)
        if hop.queued and wait is not None:
            for eviction in evicted:
                self._context.store.warn(str(eviction))
            raise TimedOut(f"{hop.job} still waits for {hop.waits_for}. Run the same command to wait longer.")
        return hop
