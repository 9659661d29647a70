"""What a transition reports."""

from __future__ import annotations

from bulma_bus.handoff import workers
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.hop import Hop
from bulma_bus.handoff.results import outcome_of
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.hosts.skills import graph_files
from bulma_bus.views.steps import next_steps, worker_steps


def completed(handoff: HandOff, hop: Hop) -> Hop:
    """What a rule reported, with where the work now stands."""
    hop = hop.replace(claim=handoff.slot.token_of(hop.job), counts_as=_unusual_ending(handoff.workflow, hop.envelope))
    if handoff.actor.worker and (row := handoff.jobs.get(hop.job or "")):
        return hop.replace(active=workers.graph_of(handoff, row), next=worker_steps(handoff, row))
    if active := handoff.active:
        load = graph_files(active.graph, handoff.checkout.path, handoff.actor.session)
        hop = hop.replace(active=active.graph, load=load, worktree=worktree_of(handoff, active.job))
    return hop.replace(stack=tuple(frame.graph for frame in handoff.frames), next=next_steps(handoff))


def _unusual_ending(workflow: Workflow, result: Envelope | None) -> str | None:
    """Any status may end a job, so an unknown one has to show what became of it."""
    if not (result and result.is_result and not result.to and result.sender in workflow):
        return None
    graph = workflow[result.sender]
    return None if result.status in (*graph.verdicts, "failed") else outcome_of(graph, result.status)


def worktree_of(handoff: HandOff, job: str) -> str | None:
    row = handoff.jobs.get(job)
    return row.worktree if row and row.worktree else None
