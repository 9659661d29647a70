"""What an agent is told of the active frame: its request, its results, what it holds, and what to load."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from bulma_bus.core import repository
from bulma_bus.core.text import quoted
from bulma_bus.handoff import answers, claims, files, ownership, results, verdicts
from bulma_bus.handoff.advice import next_steps, worker_steps
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.instructions import load_of
from bulma_bus.handoff.job_table import PAUSED, QUEUED, UNAPPLIED
from bulma_bus.handoff.records import ActiveFrame, Hop
from bulma_bus.handoff.stack import Frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.core.lease import Holding
    from bulma_bus.handoff.envelopes import Envelope
    from bulma_bus.handoff.state import State


def held_by(handoff: HandOff, job: str) -> tuple[Holding, ...]:
    """The slots of the job's frames. That of a graph with `qa_rules` is shown as the QA slot."""
    workflow = handoff.workflow_of(job)
    graphs = (workflow.graphs.get(frame.graph) for frame in handoff.frames if frame.job == job)
    found = (
        claims.of_graph(handoff, job, graph.name).state()
        for graph in graphs
        if graph and graph.holds and not graph.is_qa
    )
    return tuple(each for each in found if each and each.held)


def results_of(handoff: HandOff, job: str) -> dict[str, Path]:
    """The file of each graph's latest result, in the order of their first verdicts."""
    file = handoff.file(job)
    paths = {verdict.graph: file.result_path(verdict.graph) for verdict in file.verdicts()}
    return {graph: path for graph, path in paths.items() if handoff.tx.exists(path)}


def active_frame(handoff: HandOff, frame: Frame, state: State | None) -> ActiveFrame:
    result, verdicts = results.latest_result(handoff, frame.job), handoff.file(frame.job).verdicts()
    if result and verdicts and verdicts[-1].envelope == result.id:
        verdicts.pop()
    request, folder = handoff.request_of(frame), worktree_of(handoff, frame.job) or handoff.checkout.path
    return ActiveFrame(
        graph=frame.graph,
        job=frame.job,
        request=request,
        result=result,
        result_is_new=result is not None and results.is_new(handoff, frame, result),
        verdicts=tuple(verdicts),
        answers=tuple(answers.answers(handoff, frame.job)),
        state=state,
        node=handoff.nodes(frame.job, frame.graph).open_node(),
        ticket=None if _is_opening(request) else _ticket(handoff, frame.job),
        branch=handoff.file(frame.job).branch or _branch_of_latest(request, result),
        checked_out=repository.branch_of(str(folder)) if folder else "",
    )


def _is_opening(envelope: Envelope | None) -> bool:
    return envelope is not None and envelope.get("origin") == "start"


def _ticket(handoff: HandOff, job: str) -> Envelope | None:
    folder = handoff.file(job).folder
    requests = (handoff.envelopes.read(folder / name) for name in handoff.tx.names(folder, "-request.md"))
    return next(filter(_is_opening, requests), None)


def _branch_of_latest(*envelopes: Envelope | None) -> str:
    """A job is often started on main and then gets its branch, so only a hop tells which one that is."""
    hops = [each for each in envelopes if each and not _is_opening(each)]
    return max(hops, key=lambda each: each.get("created_at")).get("branch") if hops else ""


def worktree_of(handoff: HandOff, job: str) -> str | None:
    row = handoff.jobs.get(job)
    return row.worktree if row and row.worktree else None


def noted(handoff: HandOff, hop: Hop, stacked: Sequence[str], paused: Collection[str]) -> Hop:
    """`stacked` has the job of each frame, and `paused` the paused jobs, as they were before the hop."""
    before = stacked[-1] if stacked else None
    now = handoff.active.job if handoff.active else None
    change = _change(handoff, before, stacked, paused) if now != before else None
    return hop.replace(active_job=now, job_change=change)


def _change(handoff: HandOff, was_active: str | None, had_frame: Collection[str], was_paused: Collection[str]) -> str:
    active = handoff.active
    if active is None:
        return f"{_what_became_of(handoff, was_active or '')} No job is active now."
    job = active.job
    if was_active and handoff.has_frame(was_active):
        return (
            f"The active job is now {job}, not {was_active}: this {active.graph} is for {job}. "
            f"Do it first; {was_active} waits beneath it."
        )
    if job in had_frame:
        arrival = f"The active job is {job} again."
    elif job in was_paused:
        arrival = f"The active job is now {job}, which was paused and is restored."
    else:
        arrival = f"The active job is now {job}."
    return f"{arrival} {_what_became_of(handoff, was_active)}" if was_active else arrival


def _what_became_of(handoff: HandOff, job: str) -> str:
    row = handoff.jobs.get(job)
    if row is None:
        return f"{job} has left the stack."
    if row.finished:
        return f"{job} has ended as {row.status}."
    sentences = {
        PAUSED: f"Paused {job}.",
        UNAPPLIED: f"{job} has left the stack, and is not finished.",
        QUEUED: f"{job} has left the stack, and waits in a queue.",
    }
    return sentences.get(row.status, f"{job} has left the stack, and is {quoted(row.status, 40)}.")


def completed(handoff: HandOff, hop: Hop, *, moved: bool = False) -> Hop:
    """What a rule reported, with where the work now stands. If the stack has `moved`, that includes the frame."""
    hop = hop.replace(claim=_claim(handoff, hop.job))
    if hop.job and hop.envelope and hop.envelope.is_result and not hop.envelope.to:
        hop = hop.replace(caveat=verdicts.caveat(handoff, hop.job) or None)
    if handoff.actor.worker and (row := handoff.jobs.get(hop.job or "")):
        return hop.replace(active=files.worker_graph(handoff, row), next=worker_steps(handoff, row))
    if active := handoff.active:
        hop = hop.replace(active=active.graph, load=load_of(handoff, active), worktree=worktree_of(handoff, active.job))
        # With an unapplied result, the first thing to do is to take that up.
        if (moved or hop.taken_up) and not (hop.unapplied or ownership.launch_is_over(handoff)):
            hop = hop.replace(frame=active_frame(handoff, active, handoff.states.read(active.graph)))
        hop = hop.replace(holds=held_by(handoff, active.job))
    return hop.replace(stack=tuple(frame.graph for frame in handoff.frames), next=next_steps(handoff))


def _claim(handoff: HandOff, job: str | None) -> str | None:
    """The token of the job's top frame, or else of its QA claim."""
    tokens = [frame.token for frame in handoff.frames if frame.job == job]
    return tokens[-1] if tokens and tokens[-1] else handoff.slot.token_of(job)
