"""A running graph's own notes: its STATE and its nodes."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.errors import BadInput, Refused
from bulma_bus.handoff import ownership, runs, workers
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.pulls import find_pull
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.state import State
from bulma_bus.leases.lease import HELD
from bulma_bus.ledger.laps import Node
from bulma_bus.store.formats.document import Document


def read_state(here: HandOff, graph: str | None, job: str | None) -> State:
    if here.actor.worker:
        handoff, row = workers.find(here, job)
        name, path = workers.graph_of(handoff, row), handoff.states.worker_path(row.id)
    elif graph and not job:
        name = here.workflow.named(graph).name
        path = here.states.path(name)
    else:
        name = _frame(here, graph, job).graph
        path = here.states.path(name)
    return State.of(name, here.tx.document(path) or Document(path))


def update_state(
    here: HandOff, graph: str | None, job: str | None, token: str | None, fields: Mapping[str, str]
) -> State:
    if here.actor.worker:
        handoff, frame = _worker_frame(here, job)
        path = handoff.states.worker_path(frame.job)
    elif graph and not job and not token and not here.frame_of(here.workflow.named(graph).name):
        name = here.workflow.named(graph).name
        if here.workflow[name].fresh_state:
            raise Refused(f"No {name} run is on the stack, and the next one starts with a fresh STATE.")
        return here.states.update(name, "", fields)  # a graph may work before its first switch
    else:
        here.tx.document(here.states.path(_frame(here, graph, job).graph))  # damage stops this; nothing is set aside
        handoff, frame = here, _fenced_frame(here, graph, job, token)
        path = handoff.states.path(frame.graph)
    if not frame.sender and (pull := find_pull(fields.get("pr_url", ""))):
        handoff.row(frame.job, frame.graph)
        handoff.jobs.put(frame.job, pr=pull.url)
    return handoff.states.update(frame.graph, frame.job, fields, path)


def enter(here: HandOff, node: str, job: str | None, token: str | None) -> Node:
    handoff, frame = _own_frame(here, job, token)
    return handoff.laps(frame.job, frame.graph).enter(node, handoff.file(frame.job).sha)


def leave(here: HandOff, node: str, job: str | None, token: str | None, result: str) -> Node:
    handoff, frame = _own_frame(here, job, token)
    return handoff.laps(frame.job, frame.graph).exit(node, handoff.file(frame.job).sha, result)


def leave_entered(here: HandOff, entered: Node, result: str) -> Node:
    """Exit a node whose frame may no longer be the active one, as when it ended by switching."""
    handoff = workers.find(here, entered.job)[0] if here.actor.worker else here
    if handoff.slot.holder == entered.job and handoff.slot.condition() == HELD:
        runs.renew(handoff, entered.job, None)
    return handoff.laps(entered.job, entered.graph).exit(entered.node, handoff.file(entered.job).sha, result)


def _own_frame(here: HandOff, job: str | None, token: str | None) -> tuple[HandOff, Frame]:
    if here.actor.worker:
        return _worker_frame(here, job)
    return here, _fenced_frame(here, None, job, token)


def _worker_frame(here: HandOff, job: str | None) -> tuple[HandOff, Frame]:
    handoff, row = workers.find(here, job)
    workers.check_working(handoff, row)
    return handoff, Frame(workers.graph_of(handoff, row), row.id)


def _fenced_frame(handoff: HandOff, graph: str | None, job: str | None, token: str | None) -> Frame:
    if token and job:
        handoff.slot.check(handoff.spelling(job), token)
    frame = _frame(handoff, graph, job)
    ownership.check(handoff, job)
    runs.fence(handoff, frame, job, token)
    ownership.take_if_free(handoff)
    handoff.stack.adopt(handoff.frames, handoff.actor.session)
    return frame


def _frame(handoff: HandOff, graph: str | None, job: str | None) -> Frame:
    frame = handoff.frame_of(handoff.workflow.named(graph).name) if graph else handoff.active
    if frame is None and not graph and not job and not handoff.tx.writing:
        raise BadInput("No graph is active. Name one, as in: state developer")
    if frame is None:
        cause = f"{graph} is not on the stack" if graph else "No graph is active"
        raise Refused(f"{cause}. See what can come next:\n  {handoff.resume}")
    if job and handoff.spelling(job) != frame.job:
        if handoff.workflow[frame.graph].holds:
            handoff.slot.check(handoff.spelling(job), None)
        raise Refused(f"{frame.graph} is working on {frame.job}, not on {job}. See:\n  {handoff.resume}")
    return frame
