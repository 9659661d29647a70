"""Taking a job's frames off the stack with their resources given up, and bringing them back later.

Unlike `job pause` this works in the middle of a hand-off, and a runner takes such a job up again by itself. The job is
paused meanwhile, and its file lists the frames.
"""

from __future__ import annotations

from bulma_bus.handoff import entering, holdings, lap_caps, runs, slot
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.hop import Hop
from bulma_bus.handoff.job_table import FOREGROUND, PAUSED, QUEUED
from bulma_bus.handoff.stack import Frame, is_bus_path

KEY = "set_aside"


def question(handoff: HandOff, job: str) -> str:
    """What the job waits to hear from the user, or ""."""
    if asked := next((state.question for state in lap_caps.states_of(handoff, job) if state.question), ""):
        return asked
    graph = lap_caps.capped(handoff, job)
    return lap_caps.cap_question(handoff, job, graph) if graph else ""


def has_claims(handoff: HandOff, job: str) -> bool:
    """Whether its frames hold a resource, or it waits for one."""
    holding = any(handoff.graph_of(frame).holds for frame in handoff.frames if frame.job == job)
    return holding or job in handoff.slot.waiting or handoff.file(job).queued is not None


def give_up_claims(handoff: HandOff) -> None:
    """Set the active job aside, if it would keep others waiting."""
    if handoff.active and has_claims(handoff, handoff.active.job):
        put_aside(handoff)


def put_aside(handoff: HandOff) -> None:
    """The active job's. Its question goes to its lowest frame, where a paused job's is looked for."""
    if handoff.active is None:
        return
    job, frames = handoff.active.job, list[Frame]()
    for frame in reversed(handoff.frames):
        if frame.job != job:
            break
        frames.insert(0, frame)
    file, listed = handoff.file(job), list(frames)
    _move_question(handoff, job, frames[0].graph)
    if file.queued:
        holdings.release(handoff, job, file.queued.graph)
    elif job in handoff.slot.waiting:
        listed.append(Frame(runs.graph_for(handoff, job).name, job))
        handoff.dequeue(job)
    entering.let_go(handoff, frames)
    if handoff.run in frames and handoff.slot.holder == job:
        handoff.vacate(slot.RELEASED)
    handoff.drop(frames, paused=True)
    handoff.jobs.put(job, status=PAUSED)
    file.outcome = ""
    file.document.set(KEY, " ".join(map(_written, listed)))
    handoff.log(f"set aside {job} {frames[-1].graph}")


def jobs(handoff: HandOff) -> list[str]:
    """Those that are set aside, and have not been taken up in some other way since."""
    return [row.id for row in handoff.jobs.all() if row.status == PAUSED and _frames(handoff, row.id)]


def forget(handoff: HandOff, job: str) -> None:
    if (document := handoff.file(job).document).get(KEY):
        document.set(KEY, "")


def bring_back(handoff: HandOff, job: str) -> Hop:
    """Onto an empty stack. A frame that has to queue is the last: it calls those that were above it again."""
    frames = _frames(handoff, job)
    if handoff.frames or not frames:
        return Hop(f"{job} continued", job, already_done=True)
    forget(handoff, job)
    handoff.row(job, frames[0].graph)
    handoff.jobs.put(job, status=QUEUED, lane=FOREGROUND)
    handoff.log(f"continue {job} {frames[-1].graph}")
    if frames[0].sender and not handoff.graph_of(frames[0]).is_qa:  # it was called from another job's frame
        frames.insert(0, handoff.first_frame(frames[0].sender, job))
    for frame in frames:
        if handoff.graph_of(frame).is_qa:
            handoff.enqueue(job)
            break
        if queued := entering.enter(handoff, frame, {}, was_working=True):
            return queued
        _move_question(handoff, job, frame.graph)
    return Hop(f"{job} continued", job, taken_up=True)


def _move_question(handoff: HandOff, job: str, graph: str) -> None:
    for state in lap_caps.states_of(handoff, job):
        if state.question and state.graph != graph:
            handoff.states.move_question(state, graph, job)
            return


def _written(frame: Frame) -> str:
    return ",".join((frame.graph, frame.sender, frame.request, "for_verdict" if frame.for_verdict else "")).rstrip(",")


def _frames(handoff: HandOff, job: str) -> list[Frame]:
    """None if the list was edited into something that the job's workflow does not have."""
    frames = []
    for written in handoff.file(job).document.get(KEY).split():
        graph, sender, request, for_verdict = (*written.split(","), "", "", "")[:4]
        known = all(name in handoff.workflow_of(job) for name in (graph, sender or graph))
        if not known or (request and not is_bus_path(request)):
            return []
        frames.append(Frame(graph, job, sender, request, for_verdict=bool(for_verdict)))
    return frames
