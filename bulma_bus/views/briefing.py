"""What an agent needs to continue exactly where the work stopped."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from bulma_bus.agents.actor import USER
from bulma_bus.agents.identity import whoever, why_nameless
from bulma_bus.agents.sessions import has_ended
from bulma_bus.frozen import Frozen
from bulma_bus.handoff import workers
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.job_table import WORKER, Job
from bulma_bus.handoff.jobfile import Verdict
from bulma_bus.handoff.results import latest_result
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.state import State
from bulma_bus.hosts.session import label, same_session
from bulma_bus.hosts.skills import GraphFiles, graph_files
from bulma_bus.knowledge.decisions import Register, is_resolved
from bulma_bus.knowledge.memory import Memories, is_archived
from bulma_bus.ledger.laps import Node
from bulma_bus.store.clock import parse_time
from bulma_bus.store.formats.document import Document, title_of
from bulma_bus.store.records import Records
from bulma_bus.tasks.board import TaskBoard
from bulma_bus.text import duration, one_line
from bulma_bus.views.agents import Me, me_of
from bulma_bus.views.hop import worktree_of
from bulma_bus.views.status import Question, Status, problems_of, status_fields
from bulma_bus.views.steps import worker_steps
from bulma_bus.views.tasks import Task, task_of

RECENT_SECONDS = 600
TITLES_READ = 20


class Titles(Frozen):
    count: int
    newest: Mapping[str, str]  # titles by id


class Briefing(Status):
    """The status, and everything about the active frame."""

    worker: bool
    load: GraphFiles | None
    worktree: str | None  # the job's own checkout, if it has one
    request: Envelope | None  # the one that opened this frame
    result: Envelope | None  # this job's latest
    verdicts: tuple[Verdict, ...]  # this job's earlier ones
    state: State | None
    node: Node | None
    workers: tuple[Job, ...]
    warnings: tuple[str, ...]
    me: Me | None  # the caller's name and mail, if it has a name
    nameless: str | None  # why it has none, where others have
    tasks: tuple[Task, ...]  # those that the caller holds
    assigned: tuple[Task, ...]  # the open ones that are meant for it
    decisions: Titles  # the open ones
    memory: Titles


def briefing_of(here: Desk, job: str | None) -> Briefing:
    fields: dict[str, Any]
    board = TaskBoard(here.tx)
    if here.actor.worker:
        desk, row = workers.find(here, job)
        frame: Frame | None = Frame(graph := workers.graph_of(row), row.id)
        state = desk.states.read(graph, desk.states.worker_path(row.id))
        asked = (Question(graph, row.id, state.question, state.path),) if state and state.question else ()
        fields = status_fields(desk, board)
        fields.update(active=graph, job=row.id, questions=asked, next=worker_steps(desk, row))
    else:
        desk, frame, fields = here, here.active, status_fields(here, board)
        state = desk.states.read(frame.graph) if frame else None
    fields |= _about(desk, frame)
    caller = whoever(desk.tx, here.actor)
    wants_a_name = not caller.worker and (here.actor.name or (here.actor.session and fields["agents"]))
    named = (caller.joined or caller.name == USER) and not caller.worker
    return Briefing(
        **fields,
        worker=here.actor.worker,
        state=state,
        workers=tuple(row for row in desk.board.jobs() if row.lane == WORKER and not row.finished),
        warnings=() if here.actor.worker else _warnings(desk, state),
        me=me_of(desk.tx, caller) if named else None,
        nameless=why_nameless(desk.tx, here.actor) if wants_a_name and not named else None,
        tasks=tuple(task_of(board, task, caller) for task in board.held_by(caller.name)) if named else (),
        assigned=tuple(task_of(board, task) for task in board.open_for(caller.name)) if named else (),
        decisions=_titles(Register(desk.tx).records, is_resolved),
        memory=_titles(Memories(desk.tx).records, is_archived),
        problems=problems_of(desk),
    )


def _titles(records: Records, is_finished: Callable[[Document], bool]) -> Titles:
    paths = records.paths()
    newest = [records.tx.read_or_report(path, Document.parse) for path in paths[::-1][:TITLES_READ]]
    titles = {each.path.stem: title_of(each) for each in newest if each and not is_finished(each)}
    return Titles(len(paths) - len(newest) + len(titles), titles)


def _about(desk: Desk, frame: Frame | None) -> dict[str, Any]:
    if frame is None:
        return {"load": None, "worktree": None, "request": None, "result": None, "verdicts": (), "node": None}
    result, verdicts = latest_result(desk, frame.job), desk.file(frame.job).verdicts()
    if result and verdicts and verdicts[-1].envelope == result.id:
        verdicts.pop()
    return {
        "load": None if desk.actor.worker else graph_files(frame.graph, desk.checkout.path, desk.actor.session),
        "worktree": worktree_of(desk, frame.job),
        "request": desk.request_of(frame),
        "result": result,
        "verdicts": tuple(verdicts),
        "node": desk.laps(frame.job, frame.graph).open_node(),
    }


def _warnings(desk: Desk, state: State | None) -> tuple[str, ...]:
    found = []
    moved_at, mover = parse_time(desk.stack.moved_at), desk.stack.moved_by
    if (
        mover
        and moved_at
        and abs(desk.tx.now - moved_at) < RECENT_SECONDS
        and not same_session(mover, desk.actor.session)
        and not has_ended(desk.tx.location, mover)
    ):
        found.append(
            f"Another agent session ({one_line(label(mover), 60)}) moved this stack "
            f"{duration(desk.tx.now - moved_at)} ago. If it is still running, leave this work to it. "
            "If it has died, just go on."
        )
    if state and desk.active and state.job and state.job.lower() != desk.active.job.lower():
        found.append(
            f"{state.path} names the job {state.job}, but this frame is {desk.active.job}'s. Check it before use."
        )
    return tuple(found)
