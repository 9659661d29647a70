"""The worker lane. A worker has files under its job, and never touches the stack."""

from __future__ import annotations

from pathlib import Path

from bulma_bus.errors import BadInput, Refused
from bulma_bus.handoff import qa, switching
from bulma_bus.handoff.desk import RUNNING, Desk
from bulma_bus.handoff.envelopes import Envelope, pull_facts
from bulma_bus.handoff.job_table import WORKER, Job
from bulma_bus.handoff.moves import Move
from bulma_bus.handoff.protocol import DEVELOPER, GRAPHS, QA
from bulma_bus.handoff.requests import Ask, facts_for, is_repeat, remember
from bulma_bus.handoff.results import outcome_of
from bulma_bus.handoff.settle import PAUSED
from bulma_bus.store.names import check_name
from bulma_bus.text import did_you_mean, folded

STATUSES = ("done", "blocked", "failed")


def find(here: Desk, job: str | None) -> tuple[Desk, Job]:
    """The desk of the checkout that admitted a worker's job, and the job's row."""
    if not job:
        raise BadInput("--worker needs --job ID. The worker's brief names it.")
    check_name(job, "job id")
    desks = [here, *here.neighbours()]
    found = [(desk, row) for desk in desks if (row := desk.board.get(job))]
    if not found:
        known = (row.id for desk in desks for row in desk.board.jobs() if row.lane == WORKER)
        raise BadInput(f"No checkout of this repository has a job {job}. {did_you_mean(job, known)}")
    live = [(desk, row) for desk, row in found if row.lane == WORKER and not row.finished]
    if len(live) > 1 and live[0][0] is not here:
        places = " and ".join(str(desk.checkout) for desk, _ in live)
        raise BadInput(f"{places} each have a worker {job}. Name the right checkout with -C.")
    return (live or found)[0]


def graph_of(row: Job) -> str:
    return row.kind if row.kind in GRAPHS else DEVELOPER.name


def admit(desk: Desk, ask: Ask, job: str) -> Envelope:
    request, facts = switching.open_job(desk, ask, job)
    desk.board.put(job, lane=WORKER, status=RUNNING)
    file = desk.file(job)
    file.worker, file.outcome, file.parked, file.unapplied = "yes", "", set(), set()
    for earlier in (result_path(desk, job), desk.states.worker_path(job)):
        desk.tx.move(earlier, desk.tx.unused(earlier))
    desk.states.begin(ask.graph.name, job, facts, desk.states.worker_path(job))
    return request


def brief(desk: Desk, row: Job) -> str:
    """What to tell the subagent."""
    folder = row.worktree or str(desk.checkout)
    return (
        f"You are the {graph_of(row)} worker for the job {row.id}. Work in {folder}.\n"
        f"Your request is {desk.file(row.id).request_path(graph_of(row))}.\n"
        "Do that work only. Never load a graph, run QA or merge: the main thread does that.\n"
        f"Add --worker --job {row.id} to every bus command. This one shows your request, your STATE and how to end:\n"
        f"  {desk.actor.at(folder).command('resume', '--worker', '--job', row.id)}"
    )


def check_working(desk: Desk, row: Job) -> None:
    if row.finished:
        raise Refused(f"The job {row.id} is finished ({row.status}). Stop working on it.")
    if row.status == PAUSED:
        raise Refused(f"The job {row.id} is paused. Stop working on it; a worker may only finish now.")
    if row.lane != WORKER:
        raise Refused(f"The main thread has the job {row.id}. Stop working on it; a worker may only finish now.")


def switch(desk: Desk, ask: Ask) -> Move:
    desk, row = find(desk, ask.job)
    check_working(desk, row)
    sender, graph = graph_of(row), ask.graph
    if ask.sender not in (None, sender):
        raise Refused(f"{row.id} is a {sender} worker, and cannot send as {ask.sender}. Leave out --from.")
    switching.check_edge(desk, sender, graph)
    if graph == QA:
        return qa.request(desk, ask, row.id, sender)
    if graph.name == sender:
        raise Refused(f"{row.id} is a {sender} worker already. Finish instead.")
    file, summary = desk.file(row.id), f"{sender}→{graph.name} {graph.request} parked"
    earlier = desk.trail.read(file.request_path(graph.name)) if graph.name in file.parked else None
    if earlier and is_repeat(desk, ask, earlier):
        return Move(summary, row.id, earlier, already_done=True)
    facts = facts_for(desk, ask, row.id, sender)
    remember(desk, ask, row.id, facts)
    envelope = desk.trail.issue(facts, ask.body)
    desk.trail.copy(envelope, file.request_path(graph.name))
    file.parked.add(graph.name)
    return Move(summary, row.id, envelope)


def finish(desk: Desk, ask: Ask, status: str) -> Move:
    desk, row = find(desk, ask.job)
    file, path, graph = desk.file(row.id), result_path(desk, row.id), graph_of(row)
    if ask.graph.name != graph or not (row.lane == WORKER or file.worker):
        what = f"a {graph} worker" if row.lane == WORKER else "on the main thread"
        raise Refused(f"{row.id} is {what}, so a {ask.graph.name} worker cannot finish it.")
    fields = {"status": folded(status)} if folded(status) in STATUSES else {"status": "done", "verdict": status}
    ask = ask.replace(fields={"kind": graph, "ci": "", **ask.fields, **fields})
    if desk.tx.exists(path):
        if (earlier := desk.trail.read(path)) and is_repeat(desk, ask, earlier):
            return Move(f"{graph} finished", row.id, earlier, already_done=True)
        if file.outcome or row.finished:
            raise Refused(f"{row.id} has finished with another result, which stands: {path}")
        desk.tx.move(path, desk.tx.unused(path))
    elif row.finished:
        check_working(desk, row)
    facts = facts_for(desk, ask, row.id, graph, required=False) | pull_facts(ask.pull)
    remember(desk, ask.replace(job=row.id), row.id, facts)
    result = desk.trail.write(path, facts | {"id": f"{row.id}-result", "to": "", "type": ask.graph.result}, ask.body)
    if row.lane == WORKER:
        file.outcome = outcome_of(graph, status)
    return Move(f"{graph} finished", row.id, result)


def result_path(desk: Desk, job: str) -> Path:
    return desk.file(job).folder / "RESULT.md"
