"""The commands that can come next. Each succeeds as it stands, and from every state they lead to an empty bus."""

from __future__ import annotations

from collections.abc import Iterator

from bulma_bus.agents.step import Step
from bulma_bus.handoff import homes, jobs, ownership, requests, runs, slot, workers
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.job_table import PAUSED, WORKER, Job
from bulma_bus.handoff.results import latest_result
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.workflow import QA_SLOT
from bulma_bus.leases.lease import EXPIRED
from bulma_bus.text import PATH_SHOWN, quoted
from bulma_bus.views import workflow_steps

JOBS_OFFERED = 3


def next_steps(handoff: HandOff) -> tuple[Step, ...]:
    if handoff.is_damaged(handoff.jobs.path) or handoff.is_damaged(handoff.stack.path):
        return (Step("Correct the damaged file by hand, then look again", (handoff.resume,)),)
    if owner := ownership.other_agent(handoff):
        return ownership.choices(handoff, owner)
    if dead := tuple(_dead_run(handoff)):
        return dead
    steps = (*_frame_steps(handoff), *_job_steps(handoff), *_queue_steps(handoff))
    return steps or tuple(_admitted_elsewhere(handoff)) or (_beginning(handoff),)


def _beginning(handoff: HandOff) -> Step:
    if handoff.workflows.fault:
        return Step("No new job can start. Correct the workflow file, then look again", (handoff.resume,))
    free = (graph.name for graph in handoff.workflow.graphs.values() if not (graph.requires or graph.inside))
    first = next(free, handoff.workflow.default_sender)
    return Step("No hand-off is pending. To begin one", (handoff.command("start", first),))


def worker_steps(handoff: HandOff, row: Job) -> tuple[Step, ...]:
    file, graph = handoff.file(row.id), workers.graph_of(handoff, row)
    if row.finished or file.outcome or handoff.tx.exists(workers.result_path(handoff, row.id)):
        return ()
    own = ("--worker", "--job", row.id)
    if row.lane == WORKER and not handoff.workflow_of(row.id).is_built_in:
        return _own_worker_steps(handoff, row, own)
    steps = list(_workers_qa(handoff, row, own))
    if row.lane == WORKER or file.worker:
        endings = tuple(handoff.actor.command("finish", graph, each, *own) for each in workers.endings(handoff, row))
        steps.append(Step("When the work is over, the one that is true", endings))
    return tuple(steps)


def _own_worker_steps(handoff: HandOff, row: Job, own: tuple[str, ...]) -> tuple[Step, ...]:
    if handoff.file(row.id).capped:
        return (Step(f"Stop here, and tell the main thread that {row.id} waits on the user", ()),)
    choices = workflow_steps.Choices(handoff, Frame(workers.graph_of(handoff, row), row.id), own)
    return (*_workers_qa(handoff, row, own), *choices.verdicts())


def _workers_qa(handoff: HandOff, row: Job, own: tuple[str, ...]) -> Iterator[Step]:
    workflow, frame = handoff.workflow_of(row.id), Frame(workers.graph_of(handoff, row), row.id)
    qa = workflow.qa_graph if row.lane == WORKER and workflow.calls_slot_graph(frame.graph) else None
    may_ask = _can_ask(handoff, row.id) and not handoff.slot.lists(row.id)
    if qa and may_ask and _allows(handoff, frame, qa.name):
        yield Step("To queue it for QA", (handoff.actor.command("switch", qa.name, *own),))


def _allows(handoff: HandOff, frame: Frame, called: str) -> bool:
    return handoff.workflow_of(frame.job).is_built_in or workflow_steps.Choices(handoff, frame, ()).allows(called)


def _admitted_elsewhere(handoff: HandOff) -> Iterator[Step]:
    """A job's own worktree has an idle bus, since the job is run from the checkout that admitted it."""
    if found := homes.admitted(handoff, None):
        other, row = found
        yield Step(
            f"This is the worktree of {row.id}, which {quoted(str(other.checkout), PATH_SHOWN)} runs", (other.resume,)
        )


def _dead_run(handoff: HandOff) -> Iterator[Step]:
    state, run, holder = handoff.slot.condition(), handoff.run, handoff.slot.holder
    then = ", and start the next in line if it can run" if handoff.slot.queue() else ""
    clear = (handoff.command("qa", "next"),)
    if _frame_holds_qa(handoff):  # it goes on, or queues again, as with any other resource
        return
    if run and run.job != holder:
        yield Step(f"The {run.graph} frame of {run.job} has no slot. Clear it{then}", clear)
    elif state == EXPIRED and not runs.live_elsewhere(handoff):
        yield Step(f"To continue the QA of {holder}", (handoff.command("qa", "renew", holder, *_claim(handoff)),))
        yield Step(f"Or give that run up{then}", clear)
    elif state in slot.DEAD:
        yield Step(f"Clear the dead claim of {holder}{then}", clear)


def _frame_holds_qa(handoff: HandOff) -> bool:
    """Whether the QA slot is the resource of a frame that does not follow the rules of the built-in qa."""
    graphs = (handoff.graph_of(frame) for frame in handoff.frames if frame.job == handoff.slot.holder)
    return any(graph.holds == QA_SLOT and not graph.is_qa for graph in graphs)


def _queued_for_qa(handoff: HandOff, job: str) -> bool:
    """Whether the job's place in the QA queue is for such a frame."""
    frame = handoff.file(job).queued
    return frame is not None and handoff.graph_of(frame).holds == QA_SLOT


def _frame_steps(handoff: HandOff) -> Iterator[Step]:
    frame = handoff.active
    if frame is None:
        return
    is_built_in, own = handoff.workflow.is_built_in, _own_flags(handoff, frame)
    if not is_built_in and (first := workflow_steps.interruption(handoff, frame)):
        yield from first
        return
    yield from _question(handoff, frame, own)
    yield from _left_for_frame(handoff, frame, own)
    if frame.job in handoff.slot.queue():
        yield from _queue_step(handoff)
    yield from _built_in_hops(handoff, frame, own) if is_built_in else _own_hops(handoff, frame, own)


def _own_hops(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> Iterator[Step]:
    choices = workflow_steps.Choices(handoff, frame, own)
    yield from choices.verdicts()
    if _can_ask(handoff, frame.job):
        yield from choices.calls(_callable(handoff, frame))
    elif handoff.graph_of(frame).suggests:
        yield from _hand_overs(handoff, frame, own)


def _built_in_hops(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> Iterator[Step]:
    graph = handoff.graph_of(frame)
    endings = tuple(handoff.command("finish", frame.graph, verdict, *own) for verdict in graph.verdicts)
    when = "has its verdict" if frame.sender else "has ended the whole job"
    yield Step(f"When {frame.graph} {when}, the one that is true (--body-file PATH adds the details)", endings)
    for name in graph.suggests:
        called = handoff.workflow[name]
        if called.inside and not handoff.no_room(called, frame.graph):
            yield Step(called.purpose, (handoff.command("switch", name, *own),))
    if graph.suggests and not handoff.run:
        yield from _hand_overs(handoff, frame, own)


def _own_flags(handoff: HandOff, frame: Frame) -> tuple[str, ...]:
    if frame.token:
        return ("--job", frame.job, "--claim", frame.token)
    if handoff.run and handoff.slot.holder == frame.job:
        return ("--job", frame.job, *_claim(handoff))
    return ("--job", frame.job)


def _can_ask(handoff: HandOff, job: str) -> bool:
    """Whether a request of this job needs no further --pr or --branch."""
    return not handoff.workflow_of(job).needs_subject or requests.has_subject(handoff, job)


def _question(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> Iterator[Step]:
    state = handoff.states.read(frame.graph)
    if state and state.question:
        why = f"Ask the user what {frame.graph} is waiting on (resume shows it). Once they have answered"
        yield Step(why, (handoff.command("state", frame.graph, *own, "--set", "waiting_user="),))


def _left_for_frame(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> Iterator[Step]:
    file = handoff.file(frame.job)
    if file.unapplied and jobs.can_swap(handoff):
        yield Step("Take up this job's unapplied result", (handoff.command("job", "continue", frame.job),))
    for name in sorted(file.parked.intersection(handoff.graph_of(frame).calls)):
        called, allowed = handoff.workflow[name], _allows(handoff, frame, name)
        if allowed and not handoff.no_room(called, frame.graph) and _can_ask(handoff, frame.job):
            yield Step(f"Send the parked {called.request}", (handoff.command("switch", name, *own),))


def _hand_overs(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> Iterator[Step]:
    suggested = handoff.graph_of(frame).suggests
    if not requests.has_subject(handoff, frame.job):
        last = latest_result(handoff, frame.job)
        if last and last.get("origin") == "bus":
            yield Step(
                "No PR is known to test again. To give the job up", (runs.again(handoff, frame.job, frame.graph),)
            )
        switches = " or ".join(f"switch {name}" for name in suggested)
        yield Step(f"To hand over, run {switches} with --pr URL (or --branch NAME)", ())
        return
    if commands := tuple(handoff.command("switch", name, *own) for name in _callable(handoff, frame)):
        yield Step("To hand over (--body-file PATH says what to look at)", commands)


def _callable(handoff: HandOff, frame: Frame) -> list[str]:
    """The suggested calls that have room on the stack, and have not been asked for yet."""
    workflow, asked = handoff.workflow, set(handoff.file(frame.job).parked)
    if workflow.qa_graph and frame.job in (handoff.slot.holder, *handoff.slot.queue()):
        asked.add(workflow.qa_graph.name)
    suggested = handoff.graph_of(frame).suggests
    return [name for name in suggested if not (name in asked or handoff.no_room(workflow[name], frame.graph))]


def _queue_steps(handoff: HandOff) -> Iterator[Step]:
    waiting, holder = handoff.slot.queue(), handoff.slot.holder
    if waiting and not (handoff.active and handoff.active.job in waiting):
        yield from _queue_step(handoff)
    if not handoff.active and any(
        handoff.workflows.is_pinned(row.id) for row in handoff.jobs.all() if not row.finished
    ):
        yield from workflow_steps.queued_steps(handoff)
    if holder and not (handoff.run or _frame_holds_qa(handoff)):
        why = f"{holder} runs QA with no frame. Only if that run is over"
        yield Step(why, (handoff.command("qa", "release", holder, *_claim(handoff)),))


def _queue_step(handoff: HandOff) -> Iterator[Step]:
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
        when = "Once every result is applied, start" if handoff.active else "Start"
        yield Step(f"{when} the QA of {first}", (handoff.command("qa", "next"),))
    elif not handoff.active or handoff.workflow.calls_slot_graph(handoff.active.graph):
        yield Step(
            f"{first} waits for {waits_for}. To try again (--wait SECONDS waits)", (handoff.command("qa", "next"),)
        )


def _job_steps(handoff: HandOff) -> Iterator[Step]:
    if not jobs.can_swap(handoff):
        return
    rows = [row for row in handoff.jobs.all() if not row.finished and not handoff.has_frame(row.id)]
    steps = [step for row in rows for step in _pending(handoff, row.id)]
    if not handoff.active:
        steps += [step for row in rows for step in _left_alone(handoff, row)]
    yield from steps[:JOBS_OFFERED]
    if len(steps) > JOBS_OFFERED:
        yield Step(f"{len(steps) - JOBS_OFFERED} more jobs wait their turn", (handoff.command("job", "list"),))


def _left_alone(handoff: HandOff, row: Job) -> Iterator[Step]:
    file = handoff.file(row.id)
    at_rest = row.status == PAUSED or (row.lane != WORKER and jobs.is_in_hand(handoff, row))
    in_qa = handoff.slot.lists(row.id) and not file.queued
    if at_rest and not (file.unapplied or file.parked or in_qa):
        commands = (handoff.command("job", "continue", row.id), handoff.command("job", "abort", row.id))
        yield Step(f"{row.id} is {quoted(row.status or 'unfinished', 40)}. Take it up, or give it up", commands)


def _pending(handoff: HandOff, job: str) -> Iterator[Step]:
    carry_on = handoff.command("job", "continue", job)
    pausing = f" (continuing pauses {handoff.active.job})" if handoff.active else ""
    if handoff.file(job).capped:
        yield from workflow_steps.at_cap(handoff, job)
    elif results := jobs.unapplied(handoff, job):
        if cut := next((result for result in results if result.get("origin") == "bus"), None):
            cure = "Queue it again" if _can_ask(handoff, job) else "No PR is known, so abort it"
            yield Step(f"The QA of {job} was cut short. {cure}", (runs.again(handoff, job, cut.to),))
        else:
            yield Step(f"Apply the {quoted(results[-1].type, 40)} of {job}{pausing}", (carry_on,))
    elif handoff.file(job).parked or handoff.file(job).unapplied:
        yield Step(f"Take up what is parked for {job}{pausing}", (carry_on,))


def _claim(handoff: HandOff) -> tuple[str, ...]:
    token = handoff.slot.token_of(handoff.slot.holder)
    return ("--claim", token) if token else ()
