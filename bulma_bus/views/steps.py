"""The commands that can come next. Each succeeds as it stands, and from every state they lead to an empty bus."""

from __future__ import annotations

from collections.abc import Iterator

from bulma_bus.handoff import jobs, slot, workers
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.job_table import WORKER, Job
from bulma_bus.handoff.protocol import DEVELOPER, GRAPHS, QA, REVIEWER, TRIAGE
from bulma_bus.handoff.qa import next_waits_for
from bulma_bus.handoff.requests import has_subject
from bulma_bus.handoff.results import latest_result
from bulma_bus.handoff.settle import PAUSED
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.switching import no_room
from bulma_bus.text import folded
from bulma_bus.views.step import Step

JOBS_OFFERED = 3


def next_steps(desk: Desk) -> tuple[Step, ...]:
    if any(error.path in (str(desk.board.path), str(desk.stack.path)) for error in desk.tx.damage):
        return (Step("Correct the damaged file by hand, then look again", (desk.command("resume"),)),)
    if dead := tuple(_dead_run(desk)):
        return dead
    steps = (*_frame_steps(desk), *_job_steps(desk), *_queue_steps(desk)) or tuple(_admitted_elsewhere(desk))
    return steps or (Step("No hand-off is pending. To begin one", (desk.command("start", DEVELOPER.name),)),)


def worker_steps(desk: Desk, row: Job) -> tuple[Step, ...]:
    file, graph = desk.file(row.id), workers.graph_of(row)
    if row.finished or file.outcome or desk.tx.exists(workers.result_path(desk, row.id)):
        return ()
    own = ("--worker", "--job", row.id)
    steps = []
    asked = row.id in (desk.board.holder, *desk.board.waiting)
    if row.lane == WORKER and graph in QA.senders and has_subject(desk, row.id) and not asked:
        steps.append(Step("To queue it for QA", (desk.actor.command("switch", QA.name, *own),)))
    if row.lane == WORKER or file.worker:
        endings = tuple(desk.actor.command("finish", graph, status, *own) for status in workers.STATUSES)
        steps.append(Step("When the work is over, the one that is true", endings))
    return tuple(steps)


def _admitted_elsewhere(desk: Desk) -> Iterator[Step]:
    """A job's own worktree has an idle bus, since the job is run from the checkout that admitted it."""
    for other in desk.neighbours():
        for row in other.board.jobs():
            if not row.finished and row.worktree == str(desk.checkout):
                yield Step(f"This is the worktree of {row.id}, which {other.checkout} runs", (other.command("resume"),))


def _dead_run(desk: Desk) -> Iterator[Step]:
    state, run, holder = slot.condition(desk), desk.frame_of(QA.name), desk.board.holder
    then = ", and start the next in line if it can run" if slot.queue(desk) else ""
    clear = (desk.command("qa", "next"),)
    if run and run.job != holder:
        yield Step(f"The qa frame of {run.job} has no slot. Clear it{then}", clear)
    elif state == slot.EXPIRED and not slot.live_elsewhere(desk):
        yield Step(f"To continue the QA of {holder}", (desk.command("qa", "renew", holder, *_claim(desk)),))
        yield Step(f"Or give that run up{then}", clear)
    elif state in (slot.EXPIRED, slot.ABANDONED):
        yield Step(f"Clear the dead claim of {holder}{then}", clear)


def _frame_steps(desk: Desk) -> Iterator[Step]:
    if (frame := desk.active) is None:
        return
    graph, file = GRAPHS[frame.graph], desk.file(frame.job)
    own = ("--job", frame.job, *(_claim(desk) if desk.frame_of(QA.name) and desk.board.holder == frame.job else ()))
    if (state := desk.states.read(frame.graph)) and state.question:
        running = ("--set", "status=running") if folded(state.get("status")) == "waiting_user" else ()
        answered = desk.command("state", frame.graph, *own, "--set", "waiting_user=", *running)
        yield Step(
            f"Ask the user what {frame.graph} is waiting on (resume shows it). Once they have answered", (answered,)
        )
    if file.unapplied and jobs.can_swap(desk):
        yield Step("Take up this job's unapplied result", (desk.command("job", "continue", frame.job),))
    for name in sorted(file.parked):
        if (
            frame.graph in GRAPHS[name].senders
            and not no_room(desk, GRAPHS[name], frame.graph)
            and has_subject(desk, frame.job)
        ):
            yield Step(f"Send the parked {GRAPHS[name].request}", (desk.command("switch", name, *own),))
    if frame.job in slot.queue(desk):
        yield from _queue_step(desk)
    endings = tuple(desk.command("finish", frame.graph, verdict, *own) for verdict in graph.verdicts)
    when = "has its verdict" if frame.sender else "has ended the whole job"
    yield Step(f"When {frame.graph} {when}, the one that is true (--body-file PATH adds the details)", endings)
    yield from _hand_overs(desk, frame, own)


def _hand_overs(desk: Desk, frame: Frame, own: tuple[str, ...]) -> Iterator[Step]:
    if frame.graph == QA.name and not no_room(desk, TRIAGE, frame.graph):
        yield Step("To have a finding classified first", (desk.command("switch", TRIAGE.name, *own),))
    if frame.graph not in QA.senders or desk.frame_of(QA.name):
        return
    if not has_subject(desk, frame.job):
        last = latest_result(desk, frame.job)
        if last and last.get("origin") == "bus":
            yield Step("No PR is known to test again. To give the job up", (slot.again(desk, frame.job, frame.graph),))
        yield Step("To hand over, run switch qa or switch reviewer with --pr URL (or --branch NAME)", ())
        return
    in_qa = frame.job in (desk.board.holder, *slot.queue(desk))
    targets = [
        graph for graph in (QA, REVIEWER) if not no_room(desk, graph, frame.graph) and not (graph == QA and in_qa)
    ]
    if targets := [graph for graph in targets if graph.name not in desk.file(frame.job).parked]:
        yield Step(
            "To hand over (--body-file PATH says what to look at)",
            tuple(desk.command("switch", graph.name, *own) for graph in targets),
        )


def _queue_steps(desk: Desk) -> Iterator[Step]:
    waiting, holder = slot.queue(desk), desk.board.holder
    if waiting and not (desk.active and desk.active.job in waiting):
        yield from _queue_step(desk)
    if holder and not desk.frame_of(QA.name):
        why = f"{holder} runs QA with no frame. Only if that run is over"
        yield Step(why, (desk.command("qa", "release", holder, *_claim(desk)),))


def _queue_step(desk: Desk) -> Iterator[Step]:
    first = slot.queue(desk)[0]
    if desk.frame_of(QA.name):
        return
    waits_for = next_waits_for(desk)
    if desk.file(first).asked_at:
        commands = (desk.command("qa", "claim", first), desk.command("qa", "release", first))
        yield Step(
            f"{first} is first in line, with no frame. If it is yours, claim its turn or leave the queue", commands
        )
    elif waits_for is None:
        when = "Once every result is applied, start" if desk.active else "Start"
        yield Step(f"{when} the QA of {first}", (desk.command("qa", "next"),))
    elif not desk.active or desk.active.graph in QA.senders:
        yield Step(f"{first} waits for {waits_for}. To try again (--wait SECONDS waits)", (desk.command("qa", "next"),))


def _job_steps(desk: Desk) -> Iterator[Step]:
    if not jobs.can_swap(desk):
        return
    rows = [row for row in desk.board.jobs() if not row.finished and not desk.has_frame(row.id)]
    steps = [step for row in rows for step in _pending(desk, row.id)]
    if not desk.active:
        for row in rows:
            at_rest = row.status == PAUSED or (row.lane != WORKER and jobs.is_in_hand(desk, row))
            busy = (
                desk.file(row.id).unapplied
                or desk.file(row.id).parked
                or row.id in (desk.board.holder, *desk.board.waiting)
            )
            if at_rest and not busy:
                commands = (desk.command("job", "continue", row.id), desk.command("job", "abort", row.id))
                steps.append(Step(f"{row.id} is {row.status or 'unfinished'}. Take it up, or give it up", commands))
    yield from steps[:JOBS_OFFERED]
    if len(steps) > JOBS_OFFERED:
        yield Step(f"{len(steps) - JOBS_OFFERED} more jobs wait their turn", (desk.command("job", "list"),))


def _pending(desk: Desk, job: str) -> Iterator[Step]:
    carry_on = desk.command("job", "continue", job)
    pausing = f" (continuing pauses {desk.active.job})" if desk.active else ""
    if results := jobs.unapplied(desk, job):
        if cut := next((result for result in results if result.get("origin") == "bus"), None):
            cure = "Queue it again" if has_subject(desk, job) else "No PR is known, so abort it"
            yield Step(f"The QA of {job} was cut short. {cure}", (slot.again(desk, job, cut.to),))
        else:
            yield Step(f"Apply the {results[-1].type} of {job}{pausing}", (carry_on,))
    elif desk.file(job).parked or desk.file(job).unapplied:
        yield Step(f"Take up what is parked for {job}{pausing}", (carry_on,))


def _claim(desk: Desk) -> tuple[str, ...]:
    lease = slot.lease(desk)
    return ("--claim", lease.token) if lease and lease.token else ()
