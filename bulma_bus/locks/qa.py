"""The `qa` commands: a claim on the QA slot under the name of a job."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import IO

from bulma_bus.agents.context import Context
from bulma_bus.core import disk, file_locks, keepalive
from bulma_bus.core.errors import TimedOut
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.lease import places_in
from bulma_bus.core.names import check_name
from bulma_bus.core.waiting import Cancelled, cleaning_up, undo_if_cancelled
from bulma_bus.handoff import job_table, lookup, qa
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.handoff.graph import QA_SLOT
from bulma_bus.handoff.records import Eviction, Hop
from bulma_bus.handoff.transitions import saving, transition
from bulma_bus.locks import keeping


class Hold(Frozen):
    """The QA slot, for as long as a `with bus.qa.hold(...)` block runs."""

    job: str  # the holder
    claim: str | None  # the claim's token
    lost: threading.Event  # set if the slot is taken over, or cannot be renewed in time; the work should then stop


class Ran(Frozen):
    """How a command that ran with the QA slot ended."""

    job: str  # the holder
    exit_status: int  # the command's; 128 plus the signal's number if one killed it


def start_next(context: Context, wait: float | None) -> Hop:
    names = [places_in(_home_checkout(context))] if wait else []
    return _until_started(context, names, lambda: transition(context, qa.start_next), wait)


def _home_checkout(context: Context) -> str:
    """Whose stack a command here moves. In a job's own worktree, that is another checkout."""
    return context.read(viewing(lambda here: str(lookup.home_of(here, None).checkout)), who="unchecked")


def claim(context: Context, job: str, wait: float | None) -> Hop:
    attempt = partial(transition, context, partial(qa.claim, job=job), job=job, frameless=True)
    with keeping.released_on(Cancelled, partial(release, context, job, None)):
        hop = _until_started(context, [job.lower()], attempt, wait)
    if not hop.already_done:
        undo_if_cancelled(lambda: release(context, job, None if hop.queued else hop.claim))
    return hop


def renew(context: Context, job: str, token: str | None) -> Hop:
    return transition(context, lambda handoff: qa.renew(handoff, job, token), job=job, frameless=True)


@cleaning_up()
def release(context: Context, job: str, token: str | None) -> Hop:
    return transition(context, lambda handoff: qa.release(handoff, job, token), job=job, frameless=True)


def keep_claim(context: Context, job: str, token: str | None) -> AbstractContextManager[threading.Event]:
    """Renew in the background while the block runs. The event is set if the claim is lost."""
    return keepalive.renewing(partial(_renew_quietly, context, job, token), _lease_seconds(context, job))


def _renew_quietly(context: Context, job: str, token: str | None) -> None:
    context.write(saving(lambda handoff: qa.renew(handoff, job, token), job=job, frameless=True), who="anyone")


def _lease_seconds(context: Context, job: str) -> float:
    return context.read(viewing(lambda here: lookup.home_of(here, job).jobs.lease_minutes * 60), who="unchecked")


@contextmanager
def hold(context: Context, job: str, *, wait: float) -> Iterator[Hold]:
    deadline = time.monotonic() + wait
    # The slot knows only jobs, so it would let two holds of one job run together.
    busy = TimedOut(f"Another process or block still runs QA as {job}. Wait for it, or use another job id.")
    name = check_name(job, "job id").lower()
    with context.store.exclusive(f"qa-{name}", wait, busy), keepalive.through_sleep(context.store, name):
        seconds = _lease_seconds(context, job)
        with keeping.released_on(BaseException, partial(release, context, job, None)):
            hop = claim(context, job, max(0.0, deadline - time.monotonic()))
        stays = hop.already_done and _has_qa_frame(context, job)  # a frame's claim outlasts the block
        again = partial(_renew_quietly, context, job, hop.claim)
        with keeping.kept(again, lambda: stays or release(context, job, hop.claim), seconds) as lost:
            warn_of(context, hop.evicted)
            with without_pack_script(context, deadline):
                yield Hold(job, hop.claim, lost)


def _has_qa_frame(context: Context, job: str) -> bool:
    def look(here: HandOff) -> bool:
        home = lookup.home_of(here, job)
        return home.run is not None or bool(home.file(home.spelling(job)).claim_for)

    return context.read(viewing(look), who="unchecked")


def run(context: Context, job: str, command: Sequence[str], *, wait: float, stdout: IO[str] | None = None) -> Ran:
    keeping.check_command(command, "qa run JOB -- npm test")
    with hold(context, job, wait=wait) as held:
        again = partial(renew, context, job, held.claim)
        return Ran(job, keeping.run(command, "the QA slot", held.lost, again, stdout=stdout))


@contextmanager
def without_pack_script(context: Context, deadline: float) -> Iterator[None]:
    """That script sees only its own checkout's JOBS.md, so in the others only its lock can keep it from starting."""
    with ExitStack() as stack:
        for checkout in context.location.worktrees():
            seconds = max(job_table.SCRIPT_CLAIM_SECONDS, deadline - time.monotonic())
            try:
                if checkout.bus.is_dir() and not stack.enter_context(
                    file_locks.shared(checkout.bus / job_table.SCRIPT_LOCK, seconds)
                ):
                    raise TimedOut(f"The skill pack's QA script still runs in {checkout}. Try again when it is done.")
            except OSError as error:
                raise disk.refusal(error, disk.UNCHANGED, checkout.bus) from None
        yield


def warn_of(context: Context, evicted: Sequence[Eviction]) -> None:
    for eviction in evicted:
        context.store.warn(str(eviction))


def _awaited(hop: Hop) -> str:
    """A queued hop's summary begins with the graph that it waits to enter."""
    graph = hop.summary.partition(" ")[0]
    return "the QA slot" if graph == QA_SLOT else graph


def _until_started(context: Context, names: Sequence[str], attempt: Callable[[], Hop], wait: float | None) -> Hop:
    """Each attempt may end dead claims, and the caller hears of them all."""
    evicted: list[Eviction] = []

    def again() -> Hop:
        hop = attempt()
        evicted.extend(hop.evicted)
        return hop

    try:
        return keeping.until_held(context.store, names, again, wait, _awaited).replace(evicted=tuple(evicted))
    except TimedOut:
        warn_of(context, evicted)
        raise
