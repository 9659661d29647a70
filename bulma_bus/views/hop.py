"""What a transition reports."""

from __future__ import annotations

from bulma_bus.handoff import slot, workers
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.moves import Move
from bulma_bus.hosts.skills import GraphFiles, graph_files
from bulma_bus.views.step import Step
from bulma_bus.views.steps import next_steps, worker_steps


class Hop(Move):
    """What a transition did, and where the work stands after it."""

    active: str | None = None
    stack: tuple[str, ...] = ()
    claim: str | None = None  # the token of this job's QA claim
    load: GraphFiles | None = None
    worktree: str | None = None
    next: tuple[Step, ...] = ()


def hop_of(desk: Desk, move: Move) -> Hop:
    lease = slot.lease(desk)
    hop = Hop(**vars(move), claim=lease.token or None if lease and lease.holder == move.job else None)
    if desk.actor.worker and (row := desk.board.get(move.job or "")):
        return hop.replace(active=workers.graph_of(row), next=worker_steps(desk, row))
    return hop.replace(
        active=desk.active.graph if desk.active else None,
        stack=tuple(frame.graph for frame in desk.frames),
        load=graph_files(desk.active.graph, desk.checkout.path, desk.actor.session) if desk.active else None,
        worktree=worktree_of(desk, desk.active.job) if desk.active else None,
        next=next_steps(desk),
    )


def worktree_of(desk: Desk, job: str) -> str | None:
    return (row.worktree or None) if (row := desk.board.get(job)) else None
