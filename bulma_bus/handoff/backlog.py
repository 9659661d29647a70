"""What a job has pending, and who has it in hand. Every look asks this, so it lies apart from the rules."""

from __future__ import annotations

from bulma_bus.handoff.job_table import RESTING, WORKER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.envelopes import Envelope
    from bulma_bus.handoff.handoff import HandOff
    from bulma_bus.handoff.job_table import Job
    from bulma_bus.handoff.state import State


def is_in_hand(handoff: HandOff, job: Job) -> bool:
    """Whether its row says that someone is working on it."""
    return not (job.finished or job.status in RESTING or job.id in handoff.slot.waiting)


def parked(handoff: HandOff, job: str) -> list[Envelope]:
    """Requests that a worker left for the main thread to send. A QA request waits in the queue instead."""
    file = handoff.file(job)
    return list(filter(None, (handoff.envelopes.read(file.request_path(graph)) for graph in sorted(file.parked))))


def unapplied(handoff: HandOff, job: str) -> list[Envelope]:
    file = handoff.file(job)
    return list(filter(None, (handoff.envelopes.read(file.result_path(graph)) for graph in sorted(file.unapplied))))


def can_swap(handoff: HandOff) -> bool:
    return len(handoff.frames) <= 1 and not handoff.run


def state_off_the_stack(handoff: HandOff, job: Job) -> State | None:
    """The STATE of a job that has no frame: its worker's, or that of the graph that it left."""
    if handoff.has_frame(job.id):
        return None
    if job.lane == WORKER:
        return handoff.states.read(job.kind, handoff.states.worker_path(job.id))
    graph = handoff.file(job.id).frame
    return handoff.states.of_job(graph, job.id) if graph in handoff.workflow_of(job.id) else None


def worker_graph(handoff: HandOff, row: Job) -> str:
    workflow = handoff.workflow_of(row.id)
    return row.kind if row.kind in workflow else workflow.default_sender
