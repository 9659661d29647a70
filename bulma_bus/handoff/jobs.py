"""Admitting, pausing, continuing and aborting jobs, and setting one aside in the middle of a hand-off."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.text import did_you_mean, folded, one_line
from bulma_bus.handoff import (
    claims,
    files,
    hops,
    lap_caps,
    ownership,
    requests,
    slot,
    switching,
    verdicts,
    waits,
    workers,
)
from bulma_bus.handoff.envelopes import Envelope, check_pull, pull_facts
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import DONE_STATUSES, FINISHED, Graph
from bulma_bus.handoff.job_table import ALIASES, FOREGROUND, PARKED, PAUSED, QUEUED, STOPPED, UNAPPLIED, WORKER, Job
from bulma_bus.handoff.records import Eviction, Hop
from bulma_bus.handoff.requests import Request, is_repeat, pull_of
from bulma_bus.handoff.stack import Frame, is_bus_path
from bulma_bus.handoff.workflow import Workflow


def add(handoff: HandOff, request: Request, worktree: str) -> Hop:
    request = requests.for_start(handoff, request)
    graph, job = request.workflow[request.graph], handoff.spelling(request.job or "")
    row = handoff.jobs.get(job)
    if row and not row.finished:
        return _repeat_or_refuse(handoff, request, row, worktree)
    is_busy = busy(handoff)
    if worktree and (graph.starts_from_head or not request.pull):  # so that the request names the commit there
        requests.pin(handoff, request, job)
        handoff.row(job, graph.name)
        handoff.jobs.put(job, kind=graph.name, worktree=worktree)
    if not is_busy:
        hop = switching.start(handoff, request)
    elif graph.in_slot:
        raise Refused(f"The main thread is busy, and {graph.name} never runs as a worker. {_instead(graph)}.")
    else:
        hop = Hop(f"{graph.name} worker admitted", job, workers.admit(handoff, request, job))
    row = handoff.jobs.put(job, kind=graph.name)
    if worktree:
        row = handoff.jobs.put(job, worktree=worktree)
    return hop.replace(brief=workers.brief(handoff, row)) if row.lane == WORKER else hop


def _instead(graph: Graph) -> str:
    if graph.is_qa:
        return f"Queue it with switch {graph.name} --pr URL"
    if graph.inside:
        return "It follows from a QA run"
    return f"It holds {graph.holds}, so add it when the main thread is free, or from another worktree"


def _repeat_or_refuse(handoff: HandOff, request: Request, row: Job, worktree: str) -> Hop:
    opening = handoff.envelopes.read(handoff.file(row.id).request_path(request.graph))
    if row.kind != request.graph or worktree not in ("", row.worktree) or not is_repeat(handoff, request, opening):
        raise Refused(f"The job {row.id} exists, with another request. Choose a new id, or abort that job first.")
    if row.lane == WORKER:
        return Hop(f"{row.kind} worker admitted", row.id, opening, already_done=True, brief=workers.brief(handoff, row))
    waiting = hops.waiting_hop(handoff, row.id)
    if waiting and not handoff.has_frame(row.id):
        return waiting.replace(already_done=True)
    return Hop(f"{row.kind} started", row.id, opening, already_done=True)


def rows(handoff: HandOff, *, archived: bool) -> tuple[Job, ...]:
    if handoff.tx.damage:
        raise handoff.tx.damage[0]
    old = [row for row in handoff.jobs.archived() if not handoff.jobs.get(row.id)] if archived else []
    return verdicts.with_caveats(handoff, (*old, *handoff.jobs.all()))


def busy(handoff: HandOff) -> bool:
    return bool(handoff.frames) or any(
        files.is_in_hand(handoff, job) and job.lane != WORKER for job in handoff.jobs.all()
    )


def carry_on(handoff: HandOff, job: str) -> Hop:
    job = handoff.known(job)
    if (earlier := ownership.other_owner(handoff, job)) and (hop := _take_over(handoff, job, earlier)):
        return hop
    ownership.check(handoff, job)
    _check_swappable(handoff, "continue")
    active, file = handoff.active, handoff.file(job)
    pending = next(iter(files.unapplied(handoff, job) or files.parked(handoff, job)), None)
    if active and active.job == job:
        done, file.unapplied = not file.unapplied, set()
        return Hop(f"{active.graph} continued", job, pending, already_done=done, taken_up=True)
    _check_free(handoff, job)
    if job in those_put_aside(handoff) and not question(handoff, job):
        if active:
            _pause(handoff, active.job)
        return bring_back(handoff, job).replace(paused=active.job if active else None)
    file.set_aside = ""
    return _continue(handoff, job, pending)


def _take_over(handoff: HandOff, job: str, earlier: str) -> Hop | None:
    """None if the job can now be put on the stack."""
    row, is_on_stack = handoff.jobs.get(job), handoff.has_frame(job)
    ownership.take_job(handoff, handoff.frames[0].job if is_on_stack else job, earlier)
    is_resting = row is not None and row.status in (PAUSED, PARKED, UNAPPLIED)
    if is_on_stack:
        handoff.stack.moved_by = handoff.actor.session
        ownership.take(handoff)
    elif is_resting and files.can_swap(handoff) and not ownership.other_agent(handoff):
        return None
    return Hop(f"{job} taken over from {earlier}", job)


def _continue(handoff: HandOff, job: str, pending: Envelope | None) -> Hop:
    active, file = handoff.active, handoff.file(job)
    frame, was_working = _home_frame(handoff, job, pending)
    if active:
        _pause(handoff, active.job)
    facts = pull_facts(pull_of(handoff, job))
    if frame.request:
        facts["sha"] = file.sha
    queued = hops.enter(handoff, frame, facts, was_working=was_working)
    if queued:
        handoff.jobs.put(job, status=QUEUED, lane=FOREGROUND)
    file.unapplied, file.reopened = set(), ""
    handoff.log(f"continue {job} {frame.graph}")
    hop = queued or Hop(f"{frame.graph} continued", job, pending, taken_up=True)
    return hop.replace(paused=active.job if active else None)


def _home_frame(handoff: HandOff, job: str, pending: Envelope | None) -> tuple[Frame, bool]:
    """The frame that a job continues in, and whether its graph was at work on the job before."""
    file, workflow = handoff.file(job), handoff.workflow_of(job)
    if file.queued and not file.queued.sender:
        return file.queued, False
    frame = handoff.first_frame(_home_graph(handoff, job), job)
    giver = workflow.graphs.get(pending.sender) if pending and pending.is_result else None
    if pending and giver and giver.after(pending.status) == frame.graph != file.frame:  # a worker's verdict leads there
        return frame.replace(request=handoff.relative(handoff.envelopes.records.path(pending.id))), False
    if file.frame == frame.graph and file.frame_request:
        frame = frame.replace(request=file.frame_request)
    return frame, file.frame == frame.graph


def _check_free(handoff: HandOff, job: str) -> None:
    row = handoff.jobs.get(job)
    if row and row.finished and job not in handoff.slot.waiting:
        raise Refused(f"{job} is finished ({row.status}). To take it up again, use start with --job {job}.")
    if row and row.lane == WORKER and files.is_in_hand(handoff, row):
        raise switching.worker_has_it(handoff, job)


def _home_graph(handoff: HandOff, job: str) -> str:
    """The graph that a job continues in: its sender, or else the one that it left."""
    workflow, row = handoff.workflow_of(job), handoff.jobs.get(job)
    queued = handoff.parked_request(job) if job in handoff.slot.waiting else None
    for graph in (*_senders(handoff, job, queued), handoff.file(job).frame, row.kind if row else ""):
        if graph in workflow and not workflow[graph].is_qa:
            return graph
    if (queued and not queued.sender) or (handoff.file(job).asked_at and not row):
        cure = handoff.command("qa", "next")
        raise Refused(f"{job} is only a QA run, and has no frame to continue. Start it with:\n  {cure}")
    return workflow.default_sender


def _senders(handoff: HandOff, job: str, queued: Envelope | None) -> list[str]:
    """The graphs that sent what is pending for a job, other than those of a QA run."""
    sent = filter(None, (*files.parked(handoff, job), queued))
    names = [*(result.to for result in files.unapplied(handoff, job)), *(envelope.sender for envelope in sent)]
    graphs = filter(None, map(handoff.workflow_of(job).graphs.get, names))
    return [graph.name for graph in graphs if not (graph.is_qa or graph.inside)]


def pause(handoff: HandOff, job: str) -> Hop:
    job = ownership.own(handoff, handoff.known(job))
    _check_swappable(handoff, "pause")
    row = handoff.jobs.get(job)
    if not handoff.has_frame(job):
        if row and row.finished:
            raise Refused(f"{job} is finished ({row.status}), so there is nothing to pause.")
        if row and (row.status == PAUSED or handoff.file(job).unapplied):
            return Hop(f"{job} paused", job, already_done=True)
    _pause(handoff, job)
    return Hop(f"{job} paused", job)


def abort(handoff: HandOff, job: str, reason: str) -> Hop:
    job = handoff.known(job)
    row, file = handoff.jobs.get(job), handoff.file(job)
    if row and (verdicts.doubt(handoff, row) or (row.status in STOPPED and not file.aborted)):
        handoff.jobs.put(job, status="blocked")  # it waits for the user, who gives it up
    elif row and row.finished and not (handoff.has_frame(job) or handoff.slot.lists(job) or resources(handoff, job)):
        return Hop(f"{job} aborted", job, already_done=True)
    _row(handoff, job)
    verdicts.forget(handoff, job)
    file.queued = None
    lap_caps.forget_cap(handoff, job)
    free_resources(handoff, job)
    evicted = _abort_qa(handoff, job)
    frames = [frame for frame in handoff.frames if frame.job == job]
    handoff.drop(frames)
    for frame in frames:
        handoff.states.end(handoff.states.of_job(frame.graph, job), "done")
    handoff.states.end(files.state_off_the_stack(handoff, _row(handoff, job)), "blocked")
    handoff.dequeue(job)
    file.parked, file.unapplied, file.outcome = set(), set(), "blocked"
    file.aborted = reason or "no reason given"
    handoff.log(f"abort {job} {one_line(reason, 500)}")
    return Hop(f"{job} aborted", job, evicted=evicted)


def _abort_qa(handoff: HandOff, job: str) -> tuple[Eviction, ...]:
    if handoff.slot.holder == job:
        return (claims.evict(handoff, slot.ABORTED),)
    if (run := handoff.run) and run.job == job:
        return (claims.drop_slotless(handoff, run, slot.ABORTED),)
    return ()


def resources(handoff: HandOff, job: str) -> list[Graph]:
    """The graphs for which a job holds or awaits a resource, other than the QA slot. It may have lost their frames."""
    graphs = (each for each in handoff.workflow_of(job).graphs.values() if each.holds and not each.is_qa)
    return [each for each in graphs if claims.of_graph(handoff, job, each.name).state()]


def free_resources(handoff: HandOff, job: str) -> None:
    for graph in resources(handoff, job):
        claims.of_graph(handoff, job, graph.name).release()


def set_cells(handoff: HandOff, job: str, given: Mapping[str, object]) -> Job:
    job = handoff.known(job)
    cells = {}
    for key, value in given.items():
        column = folded(key) if folded(key) in handoff.jobs.columns else ALIASES.get(folded(key), "")
        if column in ("", "id"):
            raise BadInput(
                f"'{one_line(key, 40)}' is not a column to set. {did_you_mean(key, handoff.jobs.columns[1:])}"
            )
        cells[column] = _checked(handoff.workflow_of(job), column, str(value))
    if not cells:
        raise BadInput("Nothing to set. Give KEY=VALUE, such as status=waiting_ci.")
    if "status" in cells:
        cells["status"] = _new_status(handoff, ownership.own(handoff, job), cells["status"])
    if not handoff.jobs.get(job):
        _row(handoff, job)
    row = handoff.jobs.put(job, **cells)
    if cells.get("status") in FINISHED:
        handoff.states.end(files.state_off_the_stack(handoff, row), row.status)
    return verdicts.with_caveats(handoff, [row])[0]


def _new_status(handoff: HandOff, job: str, word: str) -> str:
    """A word that ends a job is held to the same rules as `finish`."""
    row, file = handoff.jobs.get(job), handoff.file(job)
    graph = handoff.workflow_of(job).graphs.get(row.kind if row else "")
    declared = {folded(each): status for each, status in graph.endings.items()} if graph else {}
    status = word if word in FINISHED else declared.get(word, word)
    if status not in FINISHED:
        file.own_status, file.outcome = word, ""
        return word
    _check_holds_nothing(handoff, job)
    if status in DONE_STATUSES and not (row and row.status == file.outcome == status and not file.marked):
        now = requests.present(handoff, job)
        hops.check_ending(handoff, job, now)
        if called := [each.graph for each in handoff.frames if each.job == job and each.sender]:
            cause = f"{called[-1]} is still at work on {job}, and its verdict would come after the ending"
            raise Refused(f"{cause}. Finish {called[-1]} first; see:\n  {handoff.resume}")
        file.sha = now.sha or file.sha
    verdicts.forget(handoff, job)
    frames = [frame for frame in handoff.frames if frame.job == job]
    if frames and frames == handoff.frames[-len(frames) :]:
        handoff.drop(frames)
    file.outcome = status
    return status


def _check_holds_nothing(handoff: HandOff, job: str) -> None:
    held = [graph.holds for graph in resources(handoff, job)]
    if job in (handoff.slot.holder, *handoff.slot.queue()):
        held.append("the QA slot")
    if held:
        cause, cure = f"{job} holds or awaits {' and '.join(held)}", handoff.command("job", "abort", job)
        raise Refused(f"{cause}, so its row stays unfinished. To give the job up:\n  {cure}")


def _checked(workflow: Workflow, column: str, value: str) -> str:
    if column == "kind":
        return workflow.named(value).name
    if column == "pr" and value:
        return check_pull(value).url
    if column == "lane" and folded(value) not in (FOREGROUND, WORKER):
        raise BadInput(f"'{one_line(value, 40)}' is not a lane. Give {FOREGROUND} or {WORKER}.")
    return folded(value) if column in ("lane", "status") else value


def _pause(handoff: HandOff, job: str) -> None:
    """A paused frame gives up its resource, and asks for it again when it continues."""
    frames = [frame for frame in handoff.frames if frame.job == job]
    hops.let_go(handoff, frames)
    handoff.drop(frames, paused=True)
    _row(handoff, job)
    handoff.jobs.put(job, status=PAUSED)
    handoff.file(job).outcome = handoff.file(job).set_aside = ""
    handoff.log(f"pause {job}")


def _row(handoff: HandOff, job: str) -> Job:
    return handoff.row(job, handoff.workflow_of(job).default_sender)


def _check_swappable(handoff: HandOff, verb: str) -> None:
    if not files.can_swap(handoff):
        graphs = " → ".join(frame.graph for frame in handoff.frames)
        raise Refused(
            f"Cannot {verb} a job in the middle of a hand-off ({graphs}). "
            f"Finish {handoff.frames[-1].graph} first; see:\n  {handoff.resume}"
        )


# Setting a job aside. Unlike `job pause`, this works in the middle of a hand-off, and a runner takes such a job up
# again by itself. The job is paused meanwhile, and its file lists the frames.


def question(handoff: HandOff, job: str) -> str:
    """What the job waits to hear from the user, or ""."""
    if asked := next((state.question for state in files.states_of(handoff, job) if state.question), ""):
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
        claims.of_graph(handoff, job, file.queued.graph).release()
    elif job in handoff.slot.waiting:
        listed.append(Frame(waits.graph_for(handoff, job).name, job))
        handoff.dequeue(job)
    hops.let_go(handoff, frames)
    if handoff.run in frames and handoff.slot.holder == job:
        handoff.vacate(slot.RELEASED)
    handoff.drop(frames, paused=True)
    handoff.jobs.put(job, status=PAUSED)
    file.outcome = ""
    file.set_aside = " ".join(map(_written, listed))
    handoff.log(f"set aside {job} {frames[-1].graph}")


def those_put_aside(handoff: HandOff) -> list[str]:
    """The jobs that have not been taken up in some other way since."""
    return [row.id for row in handoff.jobs.all() if row.status == PAUSED and _frames(handoff, row.id)]


def bring_back(handoff: HandOff, job: str) -> Hop:
    """Onto an empty stack. A frame that has to queue is the last: it calls those that were above it again."""
    frames = _frames(handoff, job)
    if handoff.frames or not frames:
        return Hop(f"{job} continued", job, already_done=True)
    handoff.file(job).set_aside = ""
    handoff.row(job, frames[0].graph)
    handoff.jobs.put(job, status=QUEUED, lane=FOREGROUND)
    handoff.log(f"continue {job} {frames[-1].graph}")
    if frames[0].sender and not handoff.graph_of(frames[0]).is_qa:  # it was called from another job's frame
        frames.insert(0, handoff.first_frame(frames[0].sender, job))
    for frame in frames:
        if handoff.graph_of(frame).is_qa:
            handoff.enqueue(job)
            break
        if queued := hops.enter(handoff, frame, {}, was_working=True):
            return queued
        _move_question(handoff, job, frame.graph)
    return Hop(f"{job} continued", job, taken_up=True)


def _move_question(handoff: HandOff, job: str, graph: str) -> None:
    for state in files.states_of(handoff, job):
        if state.question and state.graph != graph:
            handoff.states.move_question(state, graph, job)
            return


def _written(frame: Frame) -> str:
    return ",".join((frame.graph, frame.sender, frame.request, "for_verdict" if frame.for_verdict else "")).rstrip(",")


def _frames(handoff: HandOff, job: str) -> list[Frame]:
    """None if the list was edited into something that the job's workflow does not have."""
    frames = []
    for written in handoff.file(job).set_aside.split():
        graph, sender, request, for_verdict = (*written.split(","), "", "", "")[:4]
        known = all(name in handoff.workflow_of(job) for name in (graph, sender or graph))
        if not known or (request and not is_bus_path(request)):
            return []
        frames.append(Frame(graph, job, sender, request, for_verdict=bool(for_verdict)))
    return frames
