"""One QA for the whole machine, where a workflow says `qa: {scope: machine}`.

Each repository keeps its own slot and queue in JOBS.md. Their holder and waiters also stand in the machine's file for
`qa`, and a run begins only with both slots.
"""

from __future__ import annotations

from bulma_bus.errors import BusError
from bulma_bus.handoff import frame_claims
from bulma_bus.handoff.slot import token_of_run
from bulma_bus.handoff.workflow import QA_SLOT, Resource
from bulma_bus.leases import machine
from bulma_bus.leases.lease import EXPIRED, MACHINE
from bulma_bus.store.clock import stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.handoff import HandOff


def obstacle(handoff: HandOff, job: str) -> str | None:
    """Who in another repository comes first."""
    if not _applies(handoff, job):
        return None
    return _claim(handoff, job).foresee().waits_for


def take(handoff: HandOff, job: str) -> None:
    """Check `obstacle` first."""
    if _applies(handoff, job):
        _claim(handoff, job).take()


def successor(handoff: HandOff) -> str | None:
    """What has happened in another repository since the claim here expired."""
    if handoff.slot.condition() != EXPIRED:
        return None
    waits_for = obstacle(handoff, handoff.slot.holder)
    return waits_for and f"it would now have to wait for {waits_for}"


def renew(handoff: HandOff, job: str) -> None:
    """A run that began before the scope was declared gets the machine's slot as soon as that is free."""
    if _applies(handoff, job) and not obstacle(handoff, job):
        _claim(handoff, job).take()


def follow(handoff: HandOff) -> None:
    """Have the machine's file follow what this commit does to the checkout's slot and queue."""
    slot = handoff.slot
    for job in slot.left():
        if machine.is_in_use(handoff.tx.location.home) and (claim := _claim(handoff, job)).state():
            claim.release()
    for job in slot.queue():
        if _applies(handoff, job):
            claim, asked_at = _claim(handoff, job), slot.keys(job).asked_at
            if asked_at == stamp(slot.now) or claim.state() is None:
                claim.join(lapses=bool(asked_at))


def _applies(handoff: HandOff, job: str) -> bool:
    try:
        workflow = handoff.workflow_of(job)
    except BusError:  # a faulty file stops only new jobs
        workflow = handoff.workflow
    return workflow.resources[QA_SLOT].scope == MACHINE


def _claim(handoff: HandOff, job: str) -> frame_claims.MachineClaim:
    return frame_claims.MachineClaim(handoff, Resource(QA_SLOT, 1, MACHINE), job, QA_SLOT, token_of_run(job))
