"""The QA slot as one resource among the others."""

from __future__ import annotations

from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.slot import DEAD, token_of_lock
from bulma_bus.handoff.workflow import QA_SLOT, REPOSITORY
from bulma_bus.leases.resources import Claimant, ResourceStatus
from bulma_bus.store.clock import stamp


def with_qa_slot(handoff: HandOff, others: tuple[ResourceStatus, ...]) -> tuple[ResourceStatus, ...]:
    """The repository's slot comes first, if anyone in any of its worktrees holds it or waits for it."""
    everywhere = {each.slot.line: each for each in (handoff, *handoff.neighbours())}
    holders = tuple(_holder(each) for each in everywhere.values() if each.slot.holder and not each.slot.abandoned)
    waiting = tuple(_waiter(everywhere[place.line], place.waiter) for place in handoff.whole_queue().places)
    if not (holders or waiting):
        return others
    return (ResourceStatus(QA_SLOT, REPOSITORY, 1, holders, waiting), *others)


def _holder(handoff: HandOff) -> Claimant:
    job = handoff.slot.holder
    token = token_of_lock(job) or handoff.slot.token_of(job)
    dead = handoff.slot.condition() in DEAD
    return Claimant(job, None, str(handoff.checkout), token, 1, stamp(handoff.jobs.claimed_at), dead)


def _waiter(handoff: HandOff, job: str) -> Claimant:
    asked_at = handoff.slot.keys(job).asked_at or None
    return Claimant(job, None, str(handoff.checkout), token_of_lock(job), None, asked_at, False)
