"""`doctor`: checking that the files agree, and repairing what can be repaired."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from itertools import combinations
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.core import bus_file, git, journal, logs, pool, repository
from bulma_bus.core import names as core_names
from bulma_bus.core.document import Document
from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.journal import CONFLICTS
from bulma_bus.core.lease import ABANDONED, HELD
from bulma_bus.core.location import Checkout, every_origin, in_home
from bulma_bus.core.names import is_name
from bulma_bus.core.records import KEYS_FOLDER, Records
from bulma_bus.core.repository import BUS_FILE, MACHINERY
from bulma_bus.core.text import CONFLICT, CONFLICT_CURE, conflict_line, count, decode, one_line
from bulma_bus.core.transaction import SET_ASIDE, Transaction
from bulma_bus.handoff import answers, hops, job_table, job_worktrees, ledger, slot, waits
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.knowledge import history
from bulma_bus.knowledge.decisions import Register, is_resolved
from bulma_bus.knowledge.memory import Memories, is_archived
from bulma_bus.mail import files as mail_files
from bulma_bus.mail.files import OPEN, STATES, UNREAD, mailboxes
from bulma_bus.overview.status import Problem, stranded, stranded_buses
from bulma_bus.setup import install
from bulma_bus.setup.host_files import RECORD
from bulma_bus.setup.prune import rebuild_events
from bulma_bus.tasks import approvals, artifacts
from bulma_bus.tasks.adding import find_cycle
from bulma_bus.tasks.files import CLAIMED, COMPLETED, SETTLED, TaskBoard, TaskFile
from bulma_bus.tasks.paths import overlap

FIX = "doctor --fix puts it right."
# A merge can only conflict in a file that changes, and those that never do are the likeliest to quote one.
_EDITED = ("tasks", "done", "decisions", "resolved", "memory", "archive", "agents")


def copy_problem(path: Path) -> Problem:
    cause = "this is a copy of another file, such as a sync tool makes, and the bus ignores it"
    return Problem(str(path), 0, cause, "Take from it what you need, then delete it.")


def find(tx: Transaction, actor: Actor) -> tuple[list[Problem], list[Problem]]:
    """The problems, and the notes."""
    problems, notes = _buses(tx, actor)
    for path in journal.strays(tx.location):
        problems.append(Problem(str(path), 0, "the bus did not put this into its staging folder", "Move it away."))
    for folder, names in _folders(tx):
        found = core_names.sync_copies(names)
        problems += [copy_problem(folder / name) for name in sorted(found)]
        for name in sorted(set(names) - found):
            if name == "STATE.md":
                problems += _conflict(tx, folder / name)
            elif folder.name in _EDITED and name.endswith(".md"):
                notes += _conflict(tx, folder / name)
    return problems, notes


def _buses(tx: Transaction, actor: Actor) -> tuple[list[Problem], list[Problem]]:
    location = tx.location
    former = (stranded(each, actor) for each in bus_file.former_projects(location, location.worktrees()))
    problems = {
        each.bus: Problem(
            str(each.bus),
            0,
            f"this bus of {one_line(str(each.old_path), 300)} holds work that seems to belong here",
            f"Run {each.command}",
        )
        for each in (*stranded_buses(tx, actor), *former)
        if tx.exists(each.bus / BUS_FILE)
    }
    notes = []
    for origin in every_origin(location.home):
        if origin.bus in problems or not origin.is_abandoned() or not tx.exists(origin.bus / BUS_FILE):
            continue
        old = Checkout(origin.root, Path(origin.checkout))
        where, cure = one_line(str(old), 300), f"Move it out of the home, or run {stranded(old, actor).command}"
        if heir := bus_file.heir(location, origin):
            cause = f"this bus of {where} seems to belong to {one_line(str(heir), 300)}"
            notes.append(Problem(str(old.bus), 0, cause, cure))
        elif origin.project == str(location.project) and (work := _unfinished(tx, actor, old)):
            cause = f"the worktree {where} is gone, and has left unfinished work: {work}"
            problems[old.bus] = Problem(str(old.bus), 0, cause, cure)
    return list(problems.values()), notes


def _unfinished(tx: Transaction, actor: Actor, checkout: Checkout) -> str:
    handoff = HandOff(tx, actor, checkout)
    jobs = [job for job in handoff.job_ids() if not handoff.jobs.is_finished(job)]
    return one_line(", ".join(jobs or handoff.stack.graphs), 200)


def _folders(tx: Transaction) -> Iterator[tuple[Path, list[str]]]:
    """Each folder of this checkout's and the project's part of the home, with the names in it."""
    for root in dict.fromkeys((tx.location.checkout.root, tx.location.project.root)):
        for top, below, names in os.walk(root):
            yield Path(top), [name for name in (*below, *names) if not name.startswith(".")]
            skipped = {MACHINERY, SET_ASIDE, journal.CONFLICTS, *core_names.sync_copies(below)}
            below[:] = sorted(name for name in below if name not in skipped)


def _conflict(tx: Transaction, path: Path) -> list[Problem]:
    """One in the front matter is damage, which reading finds. This finds one in the body."""
    try:
        data = tx.read(path) or b""
        line = conflict_line(decode(path, data).split("\n"))
        if line:
            Document.parse(path, data)
    except DamagedFile:
        return []
    return [Problem(str(path), line, CONFLICT, CONFLICT_CURE)] if line else []


MISFILED = "its front matter belongs in another folder"


def live_problems(tx: Transaction) -> list[Problem]:
    """What must be judged on one consistent state of the bus."""
    try:
        return [*_agent_problems(tx), *_mail_problems(tx), *_task_problems(tx)]
    except DamagedFile as error:
        return [Problem.of(error)]


def read_everything(tx: Transaction) -> tuple[list[Problem], list[Problem]]:
    """The damaged and misfiled records, and the notes. Reading is the check."""
    notes, filing = [], []
    try:
        Roster(tx).all()
        for folder, parse in ((mail_files.THREADS, mail_files.parse_thread), (KEYS_FOLDER, Document.parse)):
            for name in tx.names(tx.location.project.bus / folder):
                tx.read_or_report(tx.location.project.bus / folder / name, parse)
        filing = list(_filing_problems(tx))
        notes = list(_timeline_notes(tx))
    except DamagedFile as error:
        tx.complain(error)
    return [*map(Problem.of, tx.damage), *filing], notes


def repair_shared(tx: Transaction, misfiled: Collection[str]) -> None:
    """Move the records at these paths to the folder that their front matter says."""
    for records, is_finished in _kinds(tx):
        for path in map(Path, misfiled):
            is_of_this_kind = path.parent in (records.folder, records.finished)
            if is_of_this_kind and (document := tx.read_or_report(path, Document.parse)):
                records.file(document, finished=is_finished(document))


def _kinds(tx: Transaction) -> list[tuple[Records, Callable[[Document], bool]]]:
    tasks = TaskBoard(tx).records
    return [
        (tasks, lambda document: TaskFile(document, tasks).status in SETTLED),
        (approvals.records(tx), approvals.is_used),
        (artifacts.records(tx), lambda _: False),
        (Register(tx).records, is_resolved),
        (Memories(tx).records, is_archived),
    ]


def _filing_problems(tx: Transaction) -> Iterator[Problem]:
    for records, is_finished in _kinds(tx):
        live = {path.name for path in records.paths()}
        for folder in (records.folder, records.finished):
            yield from map(copy_problem, filter(records.is_copy, map(folder.joinpath, tx.names(folder, ".md"))))
        for finished in (False, True):
            for path in records.paths(finished=finished):
                belongs = tx.read_or_report(path, lambda path, data: is_finished(Document.parse(path, data)))  # noqa: B023
                if finished and path.name in live and tx.exists(records.folder / path.name):
                    yield Problem(str(path), 0, f"it is also in {records.folder}", "Delete the wrong one.")
                elif belongs is not None and belongs != finished:
                    yield Problem(str(path), 0, MISFILED, FIX, True)


def _task_problems(tx: Transaction) -> Iterator[Problem]:
    board = TaskBoard(tx)
    if cycle := find_cycle({task.id: task.needs for task in board.live}):
        cause = f"these tasks need each other: {cycle}"
        yield Problem(str(board.records.folder), 0, cause, "Take one of the needs out.")
    for task in board.live:
        path, line = str(task.document.path), task.document.line("needs")
        for need in task.needs:
            if not board.records.find(need):
                yield Problem(path, line, f"it needs {one_line(need, 40)}, which does not exist", "Take that need out.")
            elif task.status == CLAIMED and (found := board.find(need)) and found.status != COMPLETED:
                yield Problem(path, line, f"it is claimed, but {need} is not completed", "Have its holder block it.")
        if task.status == CLAIMED and task.worktree and not Path(task.worktree).is_dir():
            yield gone(path, task.worktree, f"Bring it back, or open the task again: bulma-bus task retry {task.id}")
    yield from _overlapping_claims(board)


def _overlapping_claims(board: TaskBoard) -> Iterator[Problem]:
    for one, other in combinations(filter(board.is_held, board.live), 2):
        ignore_case = bool(one.ignores_case or other.ignores_case)
        if one.holder != other.holder and overlap(one.paths, other.paths, ignore_case=ignore_case):
            cause = f"its claim overlaps that of {one.id}"
            yield Problem(str(other.document.path), 0, cause, "Have one holder block it.")


def _agent_problems(tx: Transaction) -> Iterator[Problem]:
    for agent in Roster(tx).all():
        if agent.worktree and not agent.left_at and not Path(agent.worktree).is_dir():
            yield gone(str(agent.document.path), agent.worktree, "Bring it back, or empty the key worktree.")
    for one, other in combinations(Roster(tx).all(), 2):
        path, line = str(other.document.path), other.document.line
        if other.is_session(one.session):
            yield Problem(path, line("session"), f"{one.name} has this session too", "Empty one of them.")
        if one.worktree and one.worktree == other.worktree:
            yield Problem(path, line("worktree"), f"{one.name} has this worktree too", "Empty one of them.")


def _mail_problems(tx: Transaction) -> Iterator[Problem]:
    for box in mailboxes(tx):
        for state in (UNREAD, OPEN):
            for each in box.ids(state):
                for later in STATES[STATES.index(state) + 1 :]:
                    if tx.exists(box.path(later, each)):
                        yield Problem(str(box.path(state, each)), 0, f"it is also in {later}/", "Delete one of them.")


def _timeline_notes(tx: Transaction) -> Iterator[Problem]:
    listed = history.listed(tx)  # first, since a line is written before its record
    logged = logs.newest_events(tx.location)
    known = {(kind, _identity(kind, path)) for _, kind, path in logged or ()}
    if missing := sum((kind, _identity(kind, path)) not in known for _, kind, path in listed):
        cause = f"this index of the timeline lacks {missing} of its records"
        yield Problem(str(tx.location.events), 0, cause, FIX, True)


def _identity(kind: str, path: str) -> str:
    """A message is listed under whichever recipient comes first."""
    return Path(path).stem if kind == "message" else path


MOVED = "git knows this worktree under its old path, and may prune it"


class Diagnosis(Frozen):
    """What `doctor` found."""

    bus: Path  # the folder that was checked
    ok: bool  # whether there are no problems
    problems: tuple[Problem, ...]  # broken invariants
    notes: tuple[Problem, ...]  # legal, but worth knowing
    fixed: tuple[Problem, ...] = ()  # what `fix` repaired
    exists: bool = True  # whether the repository has a bus


def diagnose(handoff: HandOff) -> Diagnosis:
    problems = [*_workflow_problems(handoff), *_stack_problems(handoff), *_jobs_problems(handoff)]
    problems += _missing(handoff)
    problems += _leftovers(handoff.tx, CONFLICTS, "the bus's version of a file that was edited during a commit")
    notes = [
        *_notes(handoff),
        *_resource_notes(handoff),
        *_ledger_notes(handoff),
        *_leftovers(handoff.tx, SET_ASIDE, "a damaged file that was set aside"),
    ]
    _read_everything(handoff)
    problems[:0] = map(Problem.of, handoff.tx.damage)
    exists = any(each.bus.is_dir() for each in handoff.tx.location.checkouts)
    return Diagnosis(handoff.bus, not problems, tuple(problems), tuple(notes), exists=exists)


def repair_handoff(tx: Transaction, actor: Actor) -> None:
    """Rewrite STACK.md and JOBS.md as they are already read. A pending journal is finished by any write."""
    tx.seal()  # damaged files stay where they are
    handoff = HandOff(tx, actor)
    if any(error.cause == job_table.EMPTIED for error in tx.damage):
        return _rebuild_job_table(handoff)
    if not tx.damage:
        for row in waits.archived(handoff):
            waits.put_back(handoff, row)
    if (handoff.frames != handoff.stack.recorded or _stack_is_untidy(handoff)) and not tx.damage:
        handoff.stack.rewrite(handoff.frames)
    if _job_table_is_untidy(handoff):
        handoff.tx.write(handoff.jobs.path, handoff.jobs.normalised(), urgent=True)
    return None


def _rebuild_job_table(handoff: HandOff) -> None:
    """From the jobs' own files. They do not have the cells tracker and worker_id."""
    tx, table = handoff.tx, handoff.jobs
    if (remains := tx.read(table.path) or b"").strip():
        tx.write(tx.unused(tx.location.project.bus / SET_ASIDE / table.path.name), remains)
    archived = {row.id for row in table.archived()}
    jobs = [job for job in tx.names(handoff.bus / "jobs") if is_name(job) and job not in archived]
    framed = {frame.job for frame in handoff.stack.recorded}
    for job in sorted(jobs, key=lambda job: tx.modified(handoff.file(job).document.path) or 0):
        file, keys = handoff.file(job), handoff.slot.keys(job)
        if keys.claim_kind:
            table.holder, table.claimed_at = job, tx.now
        elif keys.ticket:
            table.waiting.append(job)
        requests = tx.names(file.folder, "-request.md")
        if not requests:  # it only ever asked for the slot
            continue
        kind = next(iter(file.laps), requests[0].removesuffix("-request.md"))
        resting = job_table.QUEUED if keys.ticket else file.outcome or job_table.PAUSED
        opening = handoff.envelopes.read(file.request_path(kind))
        table.put(
            job,
            kind=kind,
            lane=job_table.FOREGROUND,
            status=job_table.RUNNING if job in framed else resting,
            pr=opening.pr_url if opening else "",
            worktree=_worktree_found(tx, job),
        )
    table.waiting.sort(key=lambda job: handoff.file(job).document.number("ticket"))
    tx.write(table.path, table.normalised(), urgent=True)


def _worktree_found(tx: Transaction, job: str) -> str:
    try:
        worktree = job_worktrees.place(tx, job)
    except DamagedFile:  # a preference that cannot be read must not hold up the repair
        return ""
    return str(worktree) if worktree.is_dir() else ""


def gone(path: str, folder: str, cure: str) -> Problem:
    return Problem(path, 0, f"the worktree {one_line(folder, 300)} is gone", cure)


def _missing(handoff: HandOff) -> Iterator[Problem]:
    location, table = handoff.tx.location, handoff.jobs
    if not location.home.is_dir():
        cure = f"If you expected one, check BULMA_HOME and your backup. To make one, run {handoff.command('init')}"
        yield Problem(str(location.home), 0, "this home does not exist, so there is no bus here", cure)
    for row in table.all():
        if row.worktree and not row.finished and not os.path.isdir(row.worktree):
            cure = f"Bring it back, or run {handoff.command('job', 'set', row.id, 'worktree=')}"
            yield gone(str(table.path), row.worktree, cure)
    for old in repository.linked_worktrees(location.git).values() if location.git else ():
        if (new := in_home(location.home, old)) != old:
            yield Problem(new, 0, MOVED, FIX, True)
    for row in () if handoff.tx.damage else waits.archived(handoff):
        yield Problem(str(table.archive), 0, f"{row.id} waits for you, and is not in the inbox", FIX, True)


def _stack_problems(handoff: HandOff) -> Iterator[Problem]:
    path, graphs = str(handoff.stack.path), handoff.stack.graphs
    for at, frame in enumerate(handoff.frames):
        graph, workflow = frame.graph, handoff.workflow_of(frame.job)
        if graph in graphs[:at]:
            yield Problem(path, at + 1, f"{graph} is on the stack twice", "Delete the wrong line.")
        elif graph not in workflow:
            yield Problem(path, at + 1, f"the workflow of {frame.job} has no graph {graph}", "Delete the line.")
        elif at and not _may_be_above(workflow, graph, graphs[at - 1]):
            cure = f"Finish {graph}, or delete the line."
            yield Problem(path, at + 1, f"{graph} cannot be above {graphs[at - 1]}", cure)
        elif at >= workflow.max_depth and workflow[graph].capped:
            yield Problem(path, at + 1, f"the stack is deeper than {workflow.max_depth}", f"Finish {graph}.")
    run = handoff.run
    if run and run.job != handoff.slot.holder and not handoff.tx.damage:
        cause = f"the {run.graph} frame of {run.job} does not hold the slot"
        yield Problem(path, graphs.index(run.graph) + 1, cause, f"Run {handoff.command('qa', 'next')}")


def _may_be_above(workflow: Workflow, graph: str, below: str) -> bool:
    """Aborting a job can leave any graph that can be called above any other, unless it is part of its caller's run."""
    callers = workflow.callers(graph)
    if workflow[graph].inside:
        return below in callers
    graphs = workflow.graphs.values()
    reached_otherwise = any(graph in each.leads_to.values() for each in graphs)
    return bool(callers) or reached_otherwise or workflow.is_judging(graph)


def _workflow_problems(handoff: HandOff) -> Iterator[Problem]:
    try:
        handoff.workflows.for_new_job()
    except DamagedFile as error:
        yield Problem.of(error).replace(cure=f"{error.cure} Until then no new job can start.")


def _resource_notes(handoff: HandOff) -> Iterator[Problem]:
    for at, frame in enumerate(handoff.frames, 1):
        if hops.has_lost(handoff, frame):
            cause = f"the {frame.graph} frame of {frame.job} has lost {handoff.graph_of(frame).holds}"
            yield Problem(str(handoff.stack.path), at, cause, f"Once it is active, run {handoff.command('qa', 'next')}")


def _jobs_problems(handoff: HandOff) -> Iterator[Problem]:
    path = str(handoff.jobs.path)
    for row in handoff.jobs.strays:
        yield Problem(path, row.number, f"'{one_line(row['id'], 40)}' is not a job id", "Correct or delete the row.")
    if handoff.jobs.repeats:
        yield Problem(path, 0, f"{', '.join(handoff.jobs.repeats)} is in the slot or the queue twice", FIX, True)
    if handoff.slot.condition() == HELD and (other := waits.live_elsewhere(handoff)):
        cause = f"two QA claims are live: {handoff.slot.holder} here, and {other.slot.holder} in {other.checkout}"
        yield Problem(path, 0, cause, "Release one of them.")
    if handoff.slot.condition() == ABANDONED and not slot.token_of_run(handoff.slot.holder):
        cause = f"the claim of {handoff.slot.holder} is abandoned: its row is finished, or its folder is missing"
        yield Problem(path, 0, cause, f"Run {handoff.command('qa', 'next')}")


def _notes(handoff: HandOff) -> Iterator[Problem]:
    tx, path = handoff.tx, str(handoff.jobs.path)
    if os.path.lexists(tx.location.journal):
        yield Problem(str(tx.location.journal), 0, "a commit is stored but not yet applied", FIX, True)
    for job in handoff.slot.queue():
        needs_request = not (handoff.slot.keys(job).asked_at or handoff.file(job).queued)
        if needs_request and not tx.exists(handoff.qa_request_path(job)):
            yield Problem(path, 0, f"{job} waits with no parked request", "It will start with a stub.")
    if _job_table_is_untidy(handoff) and not handoff.jobs.repeats:
        yield Problem(path, 0, "it is not in the form that line-by-line readers need", FIX, True)
    if _stack_is_untidy(handoff):
        yield Problem(str(handoff.stack.path), 0, "it holds more than one plain name per line", FIX, True)
    elif handoff.frames != handoff.stack.recorded and not tx.damage:
        yield Problem(str(handoff.stack.document.path), 0, "it does not match STACK.md, which wins", FIX, True)


def _ledger_notes(handoff: HandOff) -> Iterator[Problem]:
    tx = handoff.tx
    try:
        events = ledger.LedgerRows(tx.log(handoff.bus / ledger.FILE))
        sum(1 for _ in events)
    except DamagedFile as error:
        tx.complain(error)
        return
    if events.unreadable:
        cause = f"{count(events.unreadable, 'row')} cannot be read"
        yield Problem(str(events.log.path), events.first_unreadable, cause, "report leaves them out.")


def _stack_is_untidy(handoff: HandOff) -> bool:
    stack = handoff.stack
    return not handoff.is_damaged(stack.path) and handoff.tx.read(stack.path) not in (None, stack.plain(handoff.frames))


def _job_table_is_untidy(handoff: HandOff) -> bool:
    jobs = handoff.jobs
    return not handoff.is_damaged(jobs.path) and handoff.tx.read(jobs.path) not in (None, jobs.normalised())


def _leftovers(tx: Transaction, folder: str, what: str) -> list[Problem]:
    files = sorted(Path(top, name) for top, _, names in os.walk(tx.location.project.bus / folder) for name in names)
    return [Problem(str(path), 0, f"this is {what}", "Take from it what you need, then delete it.") for path in files]


def _read_everything(handoff: HandOff) -> None:
    """Reading is the check: whatever is damaged ends up in `tx.damage`."""
    _ = handoff.tx.settings
    handoff.envelopes.all()
    for graph in handoff.workflow.graphs:
        handoff.states.read(graph)
    pool.listing(handoff.tx)
    for job in handoff.job_ids():
        workflow = handoff.workflow_of(job)
        handoff.nodes(job, workflow.default_sender)  # one file has the laps of all its graphs
        handoff.states.read(workflow.default_sender, handoff.states.worker_path(job))
        answers.answers(handoff, job)
        for graph in workflow.graphs:
            handoff.envelopes.read(handoff.file(job).request_path(graph))
            handoff.envelopes.read(handoff.file(job).result_path(graph))


def doctor(context: Context, fix: bool) -> Diagnosis:
    before = _diagnose(context)
    fixable = [problem for problem in (*before.problems, *before.notes) if problem.fixable]
    if not (fix and fixable):
        return before

    def repair(tx: Transaction, actor: Actor) -> None:
        repair_handoff(tx, actor)
        repair_shared(tx, [problem.path for problem in fixable if problem.cause == MISFILED])
        tx.damage.clear()  # the diagnosis names it

    for problem in fixable:
        if problem.cause == MOVED:  # if git fails, the second diagnosis still has the problem
            git.run(Path(str(context.location.git)), "worktree", "repair", problem.path)
    context.write(repair, who="anyone")
    if any(problem.path == str(context.location.events) for problem in fixable):
        rebuild_events(context)
    after = _diagnose(context)
    return after.replace(fixed=tuple(each for each in fixable if each not in (*after.problems, *after.notes)))


def _diagnose(context: Context) -> Diagnosis:
    found = context.read(viewing(diagnose), who="unchecked")
    live, (damage, notes) = context.store.read(live_problems), context.store.scan(read_everything)
    foreign, quoted = context.store.scan(lambda tx: find(tx, context.caller()))
    problems = tuple(dict.fromkeys((*found.problems, *damage, *live, *foreign, *_installation(context))))
    return found.replace(ok=not problems, problems=problems, notes=(*found.notes, *notes, *quoted))


def _installation(context: Context) -> list[Problem]:
    if not (context.location.home / RECORD).exists():
        return []
    try:
        return [
            Problem(str(each.path), 0, each.what, "Run install again, or uninstall.")
            for each in install.faults(context.location.home)
        ]
    except DamagedFile as error:
        return [Problem.of(error)]
