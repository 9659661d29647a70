"""A running graph's own notes: its STATE, and its nodes or steps."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.core.document import Document
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.lease import HELD
from bulma_bus.core.text import folded
from bulma_bus.handoff import claims, files, hops, ownership, results, workers
from bulma_bus.handoff.envelopes import find_pull
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import Graph
from bulma_bus.handoff.ledger import Node
from bulma_bus.handoff.lookup import find_worker
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.state import State, status_in


def read_state(here: HandOff, graph: str | None, job: str | None) -> State:
    if here.actor.worker:
        handoff, row = find_worker(here, job)
        name, path = files.worker_graph(handoff, row), handoff.states.worker_path(row.id)
    elif graph and not job:
        name = _graph(here, graph, None).name
        path = here.states.path(name)
    else:
        name = _frame(here, graph, job).graph
        path = here.states.path(name)
    return State.of(name, here.tx.document(path) or Document(path))


def update_state(
    here: HandOff, graph: str | None, job: str | None, token: str | None, fields: Mapping[str, str]
) -> State:
    is_plain = not (job or token or here.actor.worker)
    if graph and is_plain and not here.frame_of(_graph(here, graph, None).name):
        name = _graph(here, graph, None).name
        if _graph(here, graph, None).fresh_state:
            raise Refused(f"No {name} run is on the stack, and the next one starts with a fresh STATE.")
        return here.states.update(name, "", fields)  # a graph may work before its first switch
    return _update(*_frame_with_state(here, graph, job, token), fields)


def step(here: HandOff, node: str, job: str | None, token: str | None, fields: Mapping[str, str]) -> Node:
    """End the open step and begin `node`. STATE's status then names it, unless `fields` has a status."""
    handoff, frame = _frame_with_state(here, None, job, token)
    entered = handoff.nodes(frame.job, frame.graph).step(node, handoff.file(frame.job).sha)
    if entered.already_done:  # `node enter` may have opened it
        handoff.states.leave_init(frame.graph, frame.job, handoff.own_state_path(frame))
    elif "status" not in map(folded, fields):
        fields = {"status": status_in(entered.node), **fields}
    _update(handoff, frame, fields)
    return entered


def _frame_with_state(here: HandOff, graph: str | None, job: str | None, token: str | None) -> tuple[HandOff, Frame]:
    if here.actor.worker:
        return _worker_frame(here, job)
    _refuse_ended_frame(here, token)
    here.tx.document(here.states.path(_frame(here, graph, job).graph))  # damage stops this; nothing is set aside
    return here, _fenced_frame(here, graph, job, token)


def _update(handoff: HandOff, frame: Frame, fields: Mapping[str, str]) -> State:
    results.note_begun(handoff, frame)
    handoff.file(frame.job).refused_at = ""  # an agent that works on needs nobody
    if not frame.sender and (pull := find_pull(fields.get("pr_url", ""))):
        handoff.row(frame.job, frame.graph)
        handoff.jobs.put(frame.job, pr=pull.url)
    return handoff.states.update(frame.graph, frame.job, fields, handoff.own_state_path(frame))


def enter(here: HandOff, node: str, job: str | None, token: str | None) -> Node:
    handoff, frame = _own_frame(here, job, token)
    results.note_begun(handoff, frame)
    return handoff.nodes(frame.job, frame.graph).enter(node, handoff.file(frame.job).sha)


def leave(here: HandOff, node: str, job: str | None, token: str | None, result: str) -> Node:
    handoff, frame = _own_frame(here, job, token)
    results.note_begun(handoff, frame)
    return handoff.nodes(frame.job, frame.graph).exit(node, handoff.file(frame.job).sha, result)


def leave_entered(here: HandOff, entered: Node, result: str) -> Node:
    """Exit a node whose frame may no longer be the active one, as when it ended by switching."""
    handoff = find_worker(here, entered.job)[0] if here.actor.worker else here
    if handoff.slot.holder == entered.job and handoff.slot.condition() == HELD:
        claims.renew(handoff, entered.job, None)
    for frame in handoff.frames:
        if frame.job == entered.job and hops.needs_resource(handoff, frame):
            claims.of_graph(handoff, frame.job, frame.graph).renew()
    return handoff.nodes(entered.job, entered.graph).exit(entered.node, handoff.file(entered.job).sha, result)


def keep_alive(handoff: HandOff, frame: Frame) -> None:
    """Renew the resources of `frame` and of those below it. Raises as `state` does if it may no longer act."""
    _refuse_ended_frame(handoff, frame.token)
    hops.fence(handoff, _frame(handoff, frame.graph, frame.job), frame.job, frame.token)


def _graph(handoff: HandOff, name: str, job: str | None) -> Graph:
    """Of the job that is named, or else of the active one."""
    job = handoff.spelling(job) if job else ""
    return (handoff.workflow_of(job) if job in handoff.job_ids() else handoff.workflow).named(name)


def _own_frame(here: HandOff, job: str | None, token: str | None) -> tuple[HandOff, Frame]:
    if here.actor.worker:
        return _worker_frame(here, job)
    return here, _fenced_frame(here, None, job, token)


def _worker_frame(here: HandOff, job: str | None) -> tuple[HandOff, Frame]:
    handoff, row = find_worker(here, job)
    workers.check_working(handoff, row)
    return handoff, Frame(files.worker_graph(handoff, row), row.id)


def _fenced_frame(handoff: HandOff, graph: str | None, job: str | None, token: str | None) -> Frame:
    _refuse_ended_frame(handoff, token)
    if job and token and hops.is_slot_token(handoff, handoff.spelling(job), token):
        handoff.slot.check(handoff.spelling(job), token)
    frame = _frame(handoff, graph, job)
    ownership.check(handoff, job)
    hops.fence(handoff, frame, job, token)
    ownership.take_if_free(handoff)
    handoff.stack.adopt(handoff.frames, handoff.actor.session)
    return frame


def _refuse_ended_frame(handoff: HandOff, token: str | None) -> None:
    if token and hops.is_over(handoff, token):
        raise hops.stale(handoff, token)


def _frame(handoff: HandOff, graph: str | None, job: str | None) -> Frame:
    frame = handoff.frame_of(_graph(handoff, graph, job).name) if graph else handoff.active
    if frame is None and not graph and not job and not handoff.tx.writing:
        raise BadInput(f"No graph is active. Name one, as in: state {handoff.workflow.default_sender}")
    if frame is None:
        cause = f"{graph} is not on the stack" if graph else "No graph is active"
        raise Refused(f"{cause}. See what can come next:\n  {handoff.resume}")
    if job and handoff.spelling(job) != frame.job:
        if handoff.graph_of(frame).is_qa:
            handoff.slot.check(handoff.spelling(job), None)
        raise Refused(f"{frame.graph} is working on {frame.job}, not on {job}. See:\n  {handoff.resume}")
    return frame
