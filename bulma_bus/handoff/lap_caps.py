"""Counting how often a job enters each graph, and stopping it for the user at `max_laps`."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from bulma_bus.agents.identity import Actor
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.lease import new_token
from bulma_bus.core.location import Checkout
from bulma_bus.core.transaction import RecordedRefusal, Transaction
from bulma_bus.handoff.files import HandOff, states_of


class Body(Frozen):
    """The text of a hop, which outlasts a refusal at a cap."""

    text: str
    path: Path  # where a refusal keeps it
    was_kept: bool = False

    @property
    def facts(self) -> dict[str, str]:
        """What lets the same command, still with no body, be known as a repeat."""
        return {"text_from": self.path.name} if self.was_kept else {}


def body_of(handoff: HandOff, job: str, sender: str, to: str, given: str) -> Body:
    """`given`, or else what this same hop said when a cap refused it. The laps in the name keep it from later hops."""
    turns = "-".join(f"{graph}-{laps_used(handoff, job, graph)}" for graph in (sender, to) if graph)
    path = handoff.file(job).folder / f"capped-{turns}.md"
    if not given and (kept := handoff.tx.read(path)):
        return Body(kept.decode(errors="replace"), path, was_kept=True)
    return Body(given, path)


def laps_used(handoff: HandOff, job: str, graph: str) -> int:
    return handoff.file(job).laps.get(graph, 0)


def has_lap_left(handoff: HandOff, job: str, graph: str) -> bool:
    cap = handoff.workflow_of(job)[graph].max_laps
    return cap is None or laps_used(handoff, job, graph) < cap or graph in _extra_laps(handoff, job)


def count_lap(handoff: HandOff, job: str, graph: str, body: Body | None = None) -> None:
    """Count the lap, or refuse it at the cap. The refusal leaves the job waiting for the user."""
    file = handoff.file(job)
    if not has_lap_left(handoff, job, graph):
        cure = handoff.actor.replace(voice="").command("answer", job, "TEXT", "--allow")
        stop = "Stop, and ask the user. Only they can allow it, at their own terminal"
        text = f"{cap_question(handoff, job, graph)} {stop}:\n  {cure}"
        if body and body.text:
            text += f"\nThe body is kept in {body.path}, and is sent if you repeat this hop without one."
        note = partial(_note_cap, handoff.actor, handoff.checkout, job, graph, body)
        raise RecordedRefusal(Refused(text), note, essential=True)
    file.laps = file.laps | {graph: laps_used(handoff, job, graph) + 1}
    file.extra_lap = ",".join(sorted(_extra_laps(handoff, job) - {graph}))
    if file.capped and not file.capped_in:
        forget_cap(handoff, job)


def return_lap(handoff: HandOff, job: str, graph: str) -> None:
    """Take back the lap of a hop that never began."""
    file, cap = handoff.file(job), handoff.workflow_of(job)[graph].max_laps
    if cap is not None and laps_used(handoff, job, graph) > cap:
        allow_once_more(handoff, job, graph)
    file.laps = file.laps | {graph: max(laps_used(handoff, job, graph) - 1, 0)}


def forget_laps(handoff: HandOff, job: str) -> None:
    file = handoff.file(job)
    if file.laps:
        file.laps, file.extra_lap, file.capped, file.capped_in = {}, "", "", ""


def _extra_laps(handoff: HandOff, job: str) -> set[str]:
    return set(handoff.file(job).document.names("extra_lap"))


def cap_question(handoff: HandOff, job: str, graph: str) -> str:
    used, cap = laps_used(handoff, job, graph), handoff.workflow_of(job)[graph].max_laps
    return f"{job} has reached the lap cap of {graph} ({used} of {cap}). May it enter {graph} once more?"


def capped(handoff: HandOff, job: str) -> str:
    """The graph whose lap cap the job waits on, or ""."""
    graph = handoff.file(job).capped
    return graph if graph and graph in handoff.workflow_of(job) else ""


def _note_cap(actor: Actor, checkout: Checkout, job: str, graph: str, body: Body | None, tx: Transaction) -> None:
    if body and body.text:
        tx.write(body.path, body.text.encode())
    handoff = HandOff(tx, actor, checkout)
    if has_lap_left(handoff, job, graph):  # it was answered in the meantime
        return
    file = handoff.file(job)
    if file.capped != graph:
        forget_cap(handoff, job)
        file.capped_at, file.cap_token = stamp(tx.now), new_token()
        handoff.log(f"lap cap {job} {graph}")
    state = next(iter(states_of(handoff, job)), None)
    file.refused = graph
    file.capped, file.capped_in = graph, state.graph if state else ""
    if state and not state.question:
        handoff.states.update(state.graph, job, {"waiting_user": cap_question(handoff, job, graph)}, state.path)
    handoff.save()


def forget_cap(handoff: HandOff, job: str) -> None:
    """The job no longer waits on a cap, as it was answered or has gone another way."""
    file, graph = handoff.file(job), capped(handoff, job)
    for state in states_of(handoff, job) if graph else ():
        if state.question == cap_question(handoff, job, graph):
            handoff.states.update(state.graph, job, {"waiting_user": ""}, state.path)
    file.capped = file.capped_in = ""


def allow_once_more(handoff: HandOff, job: str, graph: str) -> None:
    handoff.file(job).extra_lap = ",".join(sorted(_extra_laps(handoff, job) | {graph}))
