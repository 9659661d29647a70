"""The next commands that work the QA slot and its queue."""

from __future__ import annotations

from collections.abc import Iterator

from bulma_bus.agents.step import Step
from bulma_bus.handoff import runs, slot
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.workflow import QA_SLOT
from bulma_bus.leases.lease import EXPIRED


def dead_run(handoff: HandOff) -> Iterator[Step]:
    state, run, holder = handoff.slot.condition(), handoff.run, handoff.slot.holder
    then = ", and start the next in line if it can run" if handoff.slot.queue() else ""
    clear = (handoff.command("qa", "next"),)
    if _frame_holds_qa(handoff):  # it goes on, or queues again, as with any other resource
        return
    if run and run.job != holder:
        yield Step(f"The {run.graph} frame of {run.job} has no slot. Clear it{then}", clear)
    elif state == EXPIRED and not runs.live_elsewhere(handoff):
        yield Step(f"To continue the QA of {holder}", (handoff.command("qa", "renew", holder, *claim_flags(handoff)),))
        yield Step(f"Or give that run up{then}", clear)
    elif state in slot.DEAD:
        yield Step(f"Clear the dead claim of {holder}{then}", clear)


def frameless_run(handoff: HandOff) -> Iterator[Step]:
    holder = handoff.slot.holder
    if holder and not (handoff.run or _frame_holds_qa(handoff)):
        why = f"{holder} runs QA with no frame. Only if that run is over"
        yield Step(why, (handoff.command("qa", "release", holder, *claim_flags(handoff)),))


def first_in_line(handoff: HandOff) -> Iterator[Step]:
    first = handoff.slot.queue()[0]
    if handoff.run or _queued_for_qa(handoff, first):
        return
    waits_for = runs.next_waits_for(handoff)
    if handoff.slot.keys(first).asked_at:
        commands = (handoff.command("qa", "claim", first), handoff.command("qa", "release", first))
        yield Step(
            f"{first} is first in line, with no frame. If it is yours, claim its turn or leave the queue", commands
        )
    elif waits_for is None:
        yield Step(_starting(handoff, first), (handoff.command("qa", "next"),))
    elif not handoff.active or handoff.workflow.calls_slot_graph(handoff.active.graph):
        yield Step(
            f"{first} waits for {waits_for}. To try again (--wait SECONDS waits)", (handoff.command("qa", "next"),)
        )


def _starting(handoff: HandOff, first: str) -> str:
    """`qa next` starts the first in line, which need not be the job that the caller is working on."""
    active = handoff.active
    if active is None or active.job == first:
        return f"Start the QA of {first}"
    if active.job in handoff.slot.queue():
        return f"{first} is ahead of {active.job} in the queue. Start the QA of {first}, and run that first"
    return f"If {active.job} can wait, start the QA of another job, {first}"


def claim_flags(handoff: HandOff) -> tuple[str, ...]:
    token = handoff.slot.token_of(handoff.slot.holder)
    return ("--claim", token) if token else ()


def _frame_holds_qa(handoff: HandOff) -> bool:
    """Whether the QA slot is the resource of a frame that does not follow the rules of the built-in qa."""
    graphs = (handoff.graph_of(frame) for frame in handoff.frames if frame.job == handoff.slot.holder)
    return any(graph.holds == QA_SLOT and not graph.is_qa for graph in graphs)


def _queued_for_qa(handoff: HandOff, job: str) -> bool:
    """Whether the job's place in the QA queue is for such a frame."""
    frame = handoff.file(job).queued
    return frame is not None and handoff.graph_of(frame).holds == QA_SLOT
