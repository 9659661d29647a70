"""The worker lane. A worker has files under its job, and never touches the stack."""

from __future__ import annotations

from bulma_bus.core.errors import Refused
from bulma_bus.core.text import PATH_SHOWN, folded, quoted
from bulma_bus.handoff import files, finishing, hops, lap_caps, requests, switching, verdicts
from bulma_bus.handoff.envelopes import FACTS, Envelope, pull_facts, summary_of
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import BLOCKED, DONE
from bulma_bus.handoff.instructions import own_file
from bulma_bus.handoff.job_table import PAUSED, RUNNING, WORKER, Job
from bulma_bus.handoff.lookup import find_worker
from bulma_bus.handoff.records import Hop
from bulma_bus.handoff.requests import Request, facts_for, is_repeat, remember
from bulma_bus.handoff.results import hand_over
from bulma_bus.handoff.stack import Frame


def admit(handoff: HandOff, request: Request, job: str) -> Envelope:
    opening, facts = switching.open_job(handoff, request, job)
    hops.admit(handoff, job, request.graph, requests.present(handoff, job))
    handoff.jobs.put(job, lane=WORKER, status=RUNNING)
    file = handoff.file(job)
    file.worker, file.outcome, file.parked, file.unapplied = "yes", "", set(), set()
    for earlier in (handoff.file(job).worker_result, handoff.states.worker_path(job)):
        handoff.tx.move(earlier, handoff.tx.unused(earlier))
    handoff.states.begin(request.graph, job, facts, handoff.states.worker_path(job))
    return opening


def brief(handoff: HandOff, row: Job) -> str:
    """What to tell the subagent."""
    folder, graph = row.worktree or str(handoff.checkout), files.worker_graph(handoff, row)
    command = handoff.actor.at(folder).command
    lines = [
        f"You are the {graph} worker for the job {row.id}. Work in {quoted(folder, PATH_SHOWN)}.",
        f"Your request is {handoff.file(row.id).request_path(graph)}.",
    ]
    if own := own_file(handoff, Frame(graph, row.id)):
        lines.append(f"Your instructions are {quoted(str(own), PATH_SHOWN)}. Read them first.")
        lines.append("Do that work only. Never load another graph or merge: the main thread does that.")
    else:
        lines.append("Do that work only. Never load a graph, run QA or merge: the main thread does that.")
    lines += [
        f"Add --worker --job {row.id} to every bus command. Begin each part of the work with step, "
        "which ends the one before and can take --set KEY=VALUE:",
        f"  {command('step', 'NAME', '--worker', '--job', row.id)}",
        "This one shows your request, your STATE and how to end:",
        f"  {command('resume', '--worker', '--job', row.id)}",
    ]
    return "\n".join(lines)


def check_working(handoff: HandOff, row: Job) -> None:
    if row.finished:
        raise Refused(f"The job {row.id} is finished ({row.status}). Stop working on it.")
    if row.status == PAUSED:
        raise Refused(f"The job {row.id} is paused. Stop working on it; a worker may only finish now.")
    if row.lane != WORKER:
        raise Refused(f"The main thread has the job {row.id}. Stop working on it; a worker may only finish now.")
    if handoff.tx.exists(handoff.file(row.id).worker_result):
        raise Refused(f"The worker of {row.id} has given its verdict. Stop working on it; the main thread goes on.")


def switch(handoff: HandOff, request: Request) -> Hop:
    handoff, row = find_worker(handoff, request.job)
    check_working(handoff, row)
    sender, graph = files.worker_graph(handoff, row), request.workflow[request.graph]
    if request.sender not in (None, sender):
        raise Refused(f"{row.id} is a {sender} worker, and cannot send as {request.sender}. Leave out --from.")
    now = requests.present(handoff, row.id, request.branch)
    if graph.name not in verdicts.wanted(handoff, Frame(sender, row.id), now):
        switching.check_call(handoff, sender, graph, request.workflow)
    hand_over(handoff, Frame(sender, row.id))
    if graph.is_qa:
        return switching.submit_qa(handoff, request, row.id, sender)
    if graph.name == sender:
        raise Refused(f"{row.id} is a {sender} worker already. Finish instead.")
    file, summary = handoff.file(row.id), f"{sender}→{graph.name} {graph.request} parked"
    earlier = handoff.envelopes.read(file.request_path(graph.name)) if graph.name in file.parked else None
    if earlier and is_repeat(handoff, request, earlier):
        return Hop(summary, row.id, earlier, already_done=True)
    hops.check_can_be_judged(handoff, row.id, graph.name, now)
    facts = facts_for(handoff, request, row.id, sender)
    remember(handoff, request, row.id, facts)
    envelope = handoff.envelopes.issue(facts, request.body)
    handoff.envelopes.copy(envelope, file.request_path(graph.name))
    file.parked.add(graph.name)
    return Hop(summary, row.id, envelope)


def finish(handoff: HandOff, request: Request, status: str) -> Hop:
    handoff, row = find_worker(handoff, request.job)
    _check_may_finish(handoff, row, request.graph)
    worker = Frame(request.graph, row.id, request=handoff.first_frame(request.graph, row.id).request)
    to = verdicts.leads_to(handoff, worker, status)
    # The skill pack reads only three words in RESULT.md.
    word = folded(status) if folded(status) in ("blocked", "failed") else BLOCKED if to == BLOCKED else DONE
    own = {"kind": worker.graph, "ci": "", **request.fields, "status": word}
    report = request.replace(fields=own | ({} if word == status else {"verdict": status}))
    had_result = handoff.tx.exists(handoff.file(row.id).worker_result)  # first, as reading sets a damaged one aside
    if repeat := _repeated_finish(handoff, report, row):
        return repeat
    if had_result:
        _replace_result(handoff, row)
    elif row.finished:
        check_working(handoff, row)
    facts, result = _write_result(handoff, report, worker)
    hop = Hop(f"{worker.graph} finished", row.id, result)
    if row.lane == WORKER:  # or the main thread has taken the job over, and the open step is its own
        hand_over(handoff, worker, status)
        hop = _follow_verdict(handoff, request, worker, status, facts) or hop
    state = handoff.states.read(worker.graph, handoff.states.worker_path(row.id))
    handoff.states.end(state, handoff.graph_of(worker).ending(status) if to in (DONE, BLOCKED) else DONE)
    return hop


def _repeated_finish(handoff: HandOff, report: Request, row: Job) -> Hop | None:
    earlier = handoff.envelopes.read(handoff.file(row.id).worker_result)
    if earlier is None or not is_repeat(handoff, report, earlier):
        return None
    if report.graph in handoff.file(row.id).unapplied:
        earlier = handoff.envelopes.read(handoff.file(row.id).result_path(report.graph)) or earlier
    return Hop(f"{report.graph} finished", row.id, earlier, already_done=True)


def _replace_result(handoff: HandOff, row: Job) -> None:
    """Refuse if an earlier result stands. One that decided nothing is kept beside the new one."""
    path = handoff.file(row.id).worker_result
    if handoff.file(row.id).outcome or row.finished or (row.lane == WORKER and handoff.envelopes.read(path)):
        raise Refused(f"{row.id} has finished with another result, which stands: {path}")
    handoff.tx.move(path, handoff.tx.unused(path))


def _write_result(handoff: HandOff, report: Request, worker: Frame) -> tuple[dict[str, str], Envelope]:
    """Write RESULT.md, and return it with what it says of the work."""
    job = worker.job
    facts = facts_for(handoff, report, job, worker.graph, required=False) | pull_facts(report.pull)
    remember(handoff, report.replace(job=job), job, facts)
    own = {"id": f"{job}-result", "to": "", "type": report.workflow[worker.graph].result}
    return facts, handoff.envelopes.write(handoff.file(job).worker_result, facts | own, report.body)


def _follow_verdict(
    handoff: HandOff, request: Request, worker: Frame, status: str, facts: dict[str, str]
) -> Hop | None:
    """Count a worker's verdict as a frame's would be. If it leads to a graph, that is left for the main thread."""
    job, file, now = worker.job, handoff.file(worker.job), requests.present(handoff, worker.job)
    to, given = verdicts.leads_to(handoff, worker, status), finishing.given_by(handoff, request, worker, status, now)
    body = lap_caps.body_of(handoff, job, worker.graph, to, request.body)
    is_handed_in = to == DONE and verdicts.has_asked(handoff, job)
    if to == DONE and not is_handed_in:
        hops.check_ending(handoff, job, now, given)
    elif to not in (DONE, BLOCKED):
        hops.admit(handoff, job, to, now, given, body=body)
    if not is_handed_in:
        hops.drop_parked(handoff, job)
    lap_caps.forget_cap(handoff, job)
    facts = {key: value for key, value in facts.items() if key in (*FACTS, "uncommitted")} | dict(request.fields)
    facts |= {"from": worker.graph, "type": request.workflow[worker.graph].result, "job_id": job, "status": status}
    path = file.result_path(worker.graph)
    if to in (DONE, BLOCKED):
        result = handoff.envelopes.write(path, facts | {"id": f"{job}-result"}, request.body)
        handoff.log_hop(result)
        file.add_verdict(result, given.work)
        file.outcome = "" if is_handed_in else handoff.graph_of(worker).ending(status)
        return None
    result = handoff.envelopes.issue(facts | {"to": to}, body.text)
    handoff.envelopes.copy(result, path)
    handoff.log_hop(result)
    file.add_verdict(result, given.work)
    file.outcome = file.frame = ""
    file.unapplied.add(worker.graph)
    return Hop(summary_of(result, worker.graph), job, result, unapplied=True)


def _check_may_finish(handoff: HandOff, row: Job, graph: str) -> None:
    own = files.worker_graph(handoff, row)
    if graph != own or not (row.lane == WORKER or handoff.file(row.id).worker):
        what = f"a {own} worker" if row.lane == WORKER else "on the main thread"
        raise Refused(f"{row.id} is {what}, so a {graph} worker cannot finish it.")
