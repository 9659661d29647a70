"""The resource that a job's frame holds. Call these inside the hand-off's transaction, for a graph with `holds`."""

from __future__ import annotations

from bulma_bus.handoff import frame_claims, qa_claims
from bulma_bus.handoff.workflow import QA_SLOT
from bulma_bus.leases.lease import MACHINE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.handoff import HandOff
    from bulma_bus.leases.pool import Holding


def ask(handoff: HandOff, job: str, graph: str) -> Holding:
    """Take a slot if it is the job's turn, or else queue. Asking again keeps the place, or renews the claim."""
    return _claim(handoff, job, graph).ask()


def state(handoff: HandOff, job: str, graph: str) -> Holding | None:
    """None if the job neither holds nor waits, as after its expired claim was taken over."""
    return _claim(handoff, job, graph).state()


def renew(handoff: HandOff, job: str, graph: str) -> bool:
    """Start the lease afresh. False if the job holds no slot; `ask` then queues it again."""
    return _claim(handoff, job, graph).renew()


def release(handoff: HandOff, job: str, graph: str) -> None:
    """Give up the slot or the place, if the job has one."""
    _claim(handoff, job, graph).release()


def _claim(handoff: HandOff, job: str, graph: str) -> frame_claims.RepositoryClaim | qa_claims.QaClaim:
    workflow = handoff.workflow_of(job)
    if graph not in workflow:  # a frame that was pushed by hand
        workflow = handoff.stack.workflow
    resource = workflow.resources[workflow[graph].holds]
    if resource.name == QA_SLOT:
        return qa_claims.QaClaim(handoff, job, graph)
    if resource.scope == MACHINE:
        return frame_claims.MachineClaim(handoff, resource, job, graph)
    return frame_claims.RepositoryClaim(handoff, resource, job, graph)
