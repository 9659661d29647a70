"""A running graph's own notes: its STATE and its nodes."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.errors import BadInput, Refused
from bulma_bus.handoff import slot, workers
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.protocol import QA, graph_named
from bulma_bus.handoff.pulls import find_pull
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.state import State
from bulma_bus.ledger.laps import Node
from bulma_bus.store.formats.document import Document


def read_state(here: Desk, graph: str | None, job: str | None) -> State:
    if here.actor.worker:
        desk, row = workers.find(here, job)
        name, path = workers.graph_of(row), desk.states.worker_path(row.id)
    elif graph and not job:
        name, path = graph_named(graph).name, here.states.path(graph_named(graph).name)
    else:
        name = _frame(here, graph, job).graph
        path = here.states.path(name)
    return State.of(name, here.tx.document(path) or Document(path))


def update_state(here: Desk, graph: str | None, job: str | None, token: str | None, fields: Mapping[str, str]) -> State:
    if here.actor.worker:
        desk, frame = _worker_frame(here, job)
        path = desk.states.worker_path(frame.job)
    elif graph and not job and not token and not here.frame_of(name := graph_named(graph).name):
        if graph_named(graph).in_slot:
            raise Refused(f"No {name} run is on the stack, and the next one starts with a fresh STATE.")
        return here.states.update(name, "", fields)  # a graph may work before its first switch
    else:
        here.tx.document(here.states.path(_frame(here, graph, job).graph))  # damage stops this; nothing is set aside
        desk, frame = here, _fenced_frame(here, graph, job, token)
        path = desk.states.path(frame.graph)
    if not frame.sender and (pull := find_pull(fields.get("pr_url", ""))):
        desk.row(frame.job, frame.graph)
        desk.board.put(frame.job, pr=pull.url)
    return desk.states.update(frame.graph, frame.job, fields, path)


def enter(here: Desk, node: str, job: str | None, token: str | None) -> Node:
    desk, frame = _worker_frame(here, job) if here.actor.worker else (here, _fenced_frame(here, None, job, token))
    return desk.laps(frame.job, frame.graph).enter(node, desk.file(frame.job).sha)


def leave(here: Desk, node: str, job: str | None, token: str | None, result: str) -> Node:
    desk, frame = _worker_frame(here, job) if here.actor.worker else (here, _fenced_frame(here, None, job, token))
    return desk.laps(frame.job, frame.graph).exit(node, desk.file(frame.job).sha, result)


def leave_entered(here: Desk, entered: Node, result: str) -> Node:
    """Exit a node whose frame may no longer be the active one, as when it ended by switching."""
    desk = workers.find(here, entered.job)[0] if here.actor.worker else here
    if desk.board.holder == entered.job and slot.condition(desk) == slot.HELD:
        slot.renew(desk, entered.job, None)
    return desk.laps(entered.job, entered.graph).exit(entered.node, desk.file(entered.job).sha, result)


def _worker_frame(here: Desk, job: str | None) -> tuple[Desk, Frame]:
    desk, row = workers.find(here, job)
    workers.check_working(desk, row)
    return desk, Frame(workers.graph_of(row), row.id)


def _fenced_frame(desk: Desk, graph: str | None, job: str | None, token: str | None) -> Frame:
    if token and job:
        slot.check(desk, desk.spelling(job), token)
    frame = _frame(desk, graph, job)
    slot.fence(desk, frame, job, token)
    desk.stack.adopt(desk.frames, desk.actor.session)
    return frame


def _frame(desk: Desk, graph: str | None, job: str | None) -> Frame:
    frame = desk.frame_of(graph_named(graph).name) if graph else desk.active
    if frame is None and not graph and not job and not desk.tx.writing:
        raise BadInput("No graph is active. Name one, as in: state developer")
    if frame is None:
        cause = f"{graph} is not on the stack" if graph else "No graph is active"
        raise Refused(f"{cause}. See what can come next:\n  {desk.command('resume')}")
    if job and desk.spelling(job) != frame.job:
        if frame.graph == QA.name:
            slot.check(desk, desk.spelling(job), None)
        raise Refused(f"{frame.graph} is working on {frame.job}, not on {job}. See:\n  {desk.command('resume')}")
    return frame
