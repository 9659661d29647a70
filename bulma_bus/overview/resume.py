"""`resume`: what an agent needs to continue exactly where the work stopped."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from bulma_bus.agents.identity import USER, Actor, whoever, why_nameless
from bulma_bus.agents.sessions import has_ended
from bulma_bus.core.clock import parse_time
from bulma_bus.core.document import Document, title_of
from bulma_bus.core.errors import BadInput, DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.records import Records
from bulma_bus.core.text import decode, duration, folded, one_line, quoted, undecorated
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import ownership
from bulma_bus.handoff.active_frame import active_frame, results_of, worktree_of
from bulma_bus.handoff.advice import worker_steps
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.files import HandOff, viewing, worker_graph
from bulma_bus.handoff.instructions import load_of
from bulma_bus.handoff.job_file import Verdict
from bulma_bus.handoff.job_table import WORKER, Job
from bulma_bus.handoff.ledger import Node
from bulma_bus.handoff.lookup import find_worker, home_of, meant, named
from bulma_bus.handoff.results import began_at
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.state import State
from bulma_bus.handoff.text import is_outdated
from bulma_bus.hosts.session import label, same_session
from bulma_bus.knowledge.decisions import Register, is_resolved
from bulma_bus.knowledge.memory import Memories, is_archived
from bulma_bus.mail.agents import Agent, Me, me_of
from bulma_bus.overview import git_facts, last_session
from bulma_bus.overview.status import Status, problems_of, status_of
from bulma_bus.tasks.files import TaskBoard
from bulma_bus.tasks.records import Task, task_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bulma_bus.agents.context import Context
    from bulma_bus.handoff.records import ActiveFrame, Answer
    from bulma_bus.hosts.known import GraphFiles
    from bulma_bus.hosts.recap import LastSession
    from bulma_bus.mail.agents import Progress
    from bulma_bus.overview.git_facts import GitFacts
    from bulma_bus.tasks.files import TaskAnswer


RECENT_SECONDS = 600
TITLES_READ = 20
_OF_THE_FRAME = ("request", "result", "result_is_new", "verdicts", "answers", "state", "node", "ticket")


class Colleague(Frozen):
    """Another agent that is present, and what it is doing."""

    name: str  # its name
    folder: str  # the checkout that it works in
    here: bool  # whether that is the caller's
    frame: Frame | None  # the active one of the stack that it runs
    tasks: Mapping[str, str]  # the titles of those that it holds, by id
    progress: Progress | None  # its latest public line


class Titles(Frozen):
    """A list of records, cut short."""

    count: int  # how many there are in all
    newest: Mapping[str, str]  # titles by id


class Briefing(Status):
    """The status, and everything about the active frame."""

    worker: bool = False  # whether it is about a worker's job instead
    load: GraphFiles | None = None  # the active graph's instructions
    worktree: str | None = None  # the job's own checkout, if it has one
    request: Envelope | None = None  # the one that opened this frame
    result: Envelope | None = None  # this job's latest
    verdicts: tuple[Verdict, ...] = ()  # this job's earlier ones
    state: State | None = None  # the active graph's STATE
    node: Node | None = None  # the one that it entered and has not left
    workers: tuple[Job, ...] = ()  # the unfinished jobs that workers have
    warnings: tuple[str, ...] = ()  # such as that another session moved the stack just now
    me: Me | None = None  # the caller's name and mail, if it has a name
    nameless: str | None = None  # why it has none, where others have
    tasks: tuple[Task, ...] = ()  # those that the caller holds
    assigned: tuple[Task, ...] = ()  # the open ones that are meant for it
    decisions: Titles = Titles(0, {})  # the open ones
    memory: Titles = Titles(0, {})  # those that are not archived
    language: str | None = None  # the one that the user wants for chat, if they have said so
    answers: tuple[Answer, ...] = ()  # what the user has said to this job, oldest first
    result_paths: tuple[tuple[str, Path], ...] = ()  # each graph with its latest result; not in the JSON
    frame: ActiveFrame | None = None  # the active frame's fields in one record, as a `Hop` has them; not in the JSON
    result_is_new: bool = False  # whether the active frame has yet to begin on `result`
    colleagues: tuple[Colleague, ...] = ()  # the other agents that are present, if the caller has a name
    git: GitFacts | None = None  # what has happened in the checkout; None outside git
    last_session: LastSession | None = None  # what the last agent session in this checkout did
    ticket: Envelope | None = None  # the request that the job began with, unless that is `request`
    task: str | None = None  # the task that the job is done for
    task_edited: bool = False  # that task has changed since the job took its text
    task_answers: tuple[TaskAnswer, ...] = ()  # what the user has said about that task, other than to this job

    def to_json(self) -> dict[str, Any]:
        """The record as `--json` prints it."""
        return {key: value for key, value in super().to_json().items() if key not in ("result_paths", "frame")}


class Clues(Frozen):
    """What the bus knows that helps to ask git and the transcripts."""

    began_at: str = ""  # the commit at which the frame began
    mover: str = ""  # the session that last moved the job


def resume(context: Context, job: str | None = None, *, worker: bool = False, unasked: bool = False) -> Briefing:
    """A session that has not asked may be meant to be fresh, so without an active job it gets only the record."""
    if job and not worker:
        raise BadInput("resume takes --job only with --worker. To take a job up on the main thread, use job continue.")
    context, job = named(context, job, "reads")
    here = context.location.checkout.path
    with ExitStack() as running:
        git = git_facts.begin(context, here, running) if here else None
        job, worker = meant(context, job, worker)
        if git:
            git.list_files()
        found, clues = context.read(viewing(lambda handoff: _briefing(handoff, job), worker=worker), who="unchecked")
        if not here or (unasked and not found.active):
            return found
        if (folder := Path(found.worktree or here)) != here:
            may_look = not context.reach or context.reach.holds_checkout(str(folder))
            git = git_facts.begin(context, folder, running) if may_look else None
        if git:  # which works while the transcripts are read
            git.list_commits(clues.began_at)
        if not worker and context.may_read_transcripts(str(here)):  # they are the main thread's
            found = found.replace(last_session=last_session.find(context, here, clues.mover, _others_present(found)))
        return _with_git(found, git, clues) if git else found


def recorded(context: Context) -> Briefing:
    """Only what the bus has on record."""
    return context.read(viewing(lambda handoff: _briefing(handoff, None)[0]), who="unchecked")


def _with_git(found: Briefing, git: git_facts.Pending, clues: Clues) -> Briefing:
    verdict = None if found.frame and is_outdated(found.frame) else found.result  # which its heading says already
    facts = git.facts(clues.began_at, found.frame.branch if found.frame else "", verdict)
    return found.replace(git=facts, warnings=found.warnings + facts.warnings)


def _briefing(here: HandOff, job: str | None) -> tuple[Briefing, Clues]:
    """It changes the hand-off's actor to the checked one, since a second `HandOff` would parse its files again."""
    board, given, caller = TaskBoard(here.tx), here.actor, whoever(here.tx, here.actor)
    if given.worker:
        handoff, row = find_worker(here, job)
        frame: Frame | None = Frame(graph := worker_graph(handoff, row), row.id)
        status = status_of(handoff, board, job=row.id, always_advise=False)
        own = tuple(each for each in status.questions if each.job == row.id)
        status = status.replace(active=graph, questions=own, next=worker_steps(handoff, row))
    else:
        handoff = home_of(here, None)
        handoff.actor = caller
        frame, status = handoff.active, status_of(handoff, board)
    found = Briefing(
        **vars(status),
        worker=given.worker,
        workers=tuple(row for row in handoff.jobs.all() if row.lane == WORKER and not row.finished),
        decisions=_titles(Register(here.tx).records, is_resolved),
        memory=_titles(Memories(here.tx).records, is_archived),
        language=_chat_language(here.tx),
    )
    if frame:
        found = _with_frame(found, handoff, board, frame)
    if not given.worker:
        found = _with_caller(found, here, board, given, caller).replace(warnings=_warnings(handoff, found.state))
    clues = Clues(began_at(handoff, frame), handoff.stack.moved_by) if frame else Clues()
    return found.replace(problems=problems_of(here)), clues  # last, when everything has been read


def _with_frame(found: Briefing, handoff: HandOff, board: TaskBoard, frame: Frame) -> Briefing:
    shown = active_frame(handoff, frame, handoff.states.read(frame.graph, handoff.own_state_path(frame)))
    found = found.replace(
        **{key: getattr(shown, key) for key in _OF_THE_FRAME},
        frame=shown,
        task=handoff.file(frame.job).task or None,
        load=None if found.worker else load_of(handoff, frame),
        worktree=worktree_of(handoff, frame.job),
        result_paths=tuple(results_of(handoff, frame.job).items()),
    )
    if not (found.task and (task := board.find(found.task))):
        return found
    answers = tuple(each for each in task_of(board, task).answers if each.item != task.job)
    return found.replace(task_edited=bool(task.edited), task_answers=answers)


def _warnings(handoff: HandOff, state: State | None) -> tuple[str, ...]:
    found = []
    moved_at, mover = parse_time(handoff.stack.moved_at), handoff.stack.moved_by
    if owner := ownership.other_agent(handoff):
        found.append(f"{owner} is running this stack. Leave it to {owner}, unless you were asked to take part.")
    elif (
        mover
        and moved_at
        and abs(handoff.tx.now - moved_at) < RECENT_SECONDS
        and not same_session(mover, handoff.actor.session)
        and not has_ended(handoff.tx.location, mover)
    ):
        found.append(
            f"Another agent session ({quoted(label(mover), 60)}) moved this stack "
            f"{duration(handoff.tx.now - moved_at)} ago. If it is still running, leave this work to it. "
            "If it has died, just go on."
        )
    if state and handoff.active and state.job and state.job.lower() != handoff.active.job.lower():
        found.append(
            f"{state.path} names the job {state.job}, but this frame is {handoff.active.job}'s. Check it before use."
        )
    return tuple(found)


def _with_caller(found: Briefing, here: HandOff, board: TaskBoard, given: Actor, caller: Actor) -> Briefing:
    if not (caller.joined or caller.name == USER):
        wants_a_name = given.name or (given.session and found.agents)
        return found.replace(nameless=why_nameless(here.tx, given) if wants_a_name else None)
    found = found.replace(
        me=me_of(here.tx, caller),
        tasks=tuple(task_of(board, task, caller) for task in board.held_by(caller.name)),
        assigned=tuple(task_of(board, task, whole=False) for task in board.open_for(caller.name)),
    )
    return found.replace(colleagues=tuple(_colleague(here, board, agent) for agent in _others_present(found)))


def _others_present(found: Briefing) -> list[Agent]:
    return [agent for agent in found.agents if agent.present and not (found.me and found.me.name == agent.name)]


def _colleague(here: HandOff, board: TaskBoard, agent: Agent) -> Colleague:
    folder, frame = agent.worktree or agent.folder, None
    for each in (*here.neighbours(), here):
        if each.active and each.stack.agent == agent.name:
            folder, frame = str(each.checkout), each.active
    tasks = {task.id: task.title for task in board.held_by(agent.name)}
    return Colleague(agent.name, folder, folder == str(here.checkout), frame, tasks, agent.progress)


def _titles(records: Records, is_finished: Callable[[Document], bool]) -> Titles:
    ids = records.stems()[::-1]
    newest = {key: records.tx.read_or_report(records.folder / f"{key}.md", Document.parse) for key in ids[:TITLES_READ]}
    titles = {key: title_of(each) for key, each in newest.items() if each and not is_finished(each)}
    return Titles(len(ids) - len(newest) + len(titles), titles)


def _chat_language(tx: Transaction) -> str | None:
    """The `language:` line under `## Chat`. The file is the pack's, so one that cannot be read is no problem here."""
    path = tx.location.home / "memory.md"
    try:
        text = decode(path, tx.read(path) or b"")
    except DamagedFile:
        return None
    section = ""
    for line in text.splitlines():
        key, _, value = line[:200].partition(":")
        if line.startswith("#"):
            section = folded(line[:200].strip("# "))
        elif section == "chat" and folded(key) == "language":
            return one_line(undecorated(value.partition(" #")[0].partition("<!--")[0]), 40) or None
    return None
