"""`doctor`: checking that the files agree, and repairing what can be repaired without loss."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.core import bus_file, git, journal, logs, pool, repository
from bulma_bus.core.document import Document
from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.lease import ABANDONED, HELD
from bulma_bus.core.location import Checkout, every_origin, in_home
from bulma_bus.core.names import is_name, sync_copies
from bulma_bus.core.records import KEYS_FOLDER, Records
from bulma_bus.core.repository import BUS_FILE
from bulma_bus.core.text import CONFLICT, CONFLICT_CURE, conflict_line, count, decode, one_line
from bulma_bus.core.transaction import SET_ASIDE, Transaction
from bulma_bus.handoff import answers, hops, job_table, job_worktrees, ledger, slot, waits
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.knowledge import history
from bulma_bus.knowledge.decisions import Register, is_resolved
from bulma_bus.knowledge.memory import Memories, is_archived
from bulma_bus.mail.files import OPEN, STATES, THREADS, UNREAD, mailboxes, parse_thread
from bulma_bus.overview.status import Problem, stranded, stranded_buses
from bulma_bus.setup import install
from bulma_bus.setup.prune import files_in, rebuild_events
from bulma_bus.tasks import approvals, artifacts
from bulma_bus.tasks.adding import find_cycle
from bulma_bus.tasks.files import CLAIMED, COMPLETED, TaskBoard, TaskFile
from bulma_bus.tasks.paths import overlap

_FIX = "doctor --fix puts it right."
_SALVAGE = "Take from it what you need, then delete it."
_COPY = "this is a copy of another file, such as a sync tool makes, and the bus ignores it"
_MISFILED = "its front matter belongs in another folder"
_MOVED = "git knows this worktree under its old path, and may prune it"
# A merge can only conflict in a file that changes, and those that never do are the likeliest to quote one.
_EDITED = ("tasks", "done", "decisions", "resolved", "memory", "archive", "agents")


class Diagnosis(Frozen):
    """What `doctor` found."""

    bus: Path  # the folder that was checked
    ok: bool  # whether there are no problems
    problems: tuple[Problem, ...]  # broken invariants
    notes: tuple[Problem, ...]  # legal, but worth knowing
    fixed: tuple[Problem, ...] = ()  # what `fix` repaired
    exists: bool = True  # whether the repository has a bus


class _Findings:
    """What the checks of one transaction have found."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.notes: list[Problem] = []

    def problem(self, path: Path | str, cause: str, cure: str, line: int = 0) -> None:
        self.problems.append(Problem(str(path), line, cause, cure, cure == _FIX))

    def note(self, path: Path | str, cause: str, cure: str, line: int = 0) -> None:
        self.notes.append(Problem(str(path), line, cause, cure, cure == _FIX))

    def gone(self, path: Path, worktree: str, cure: str) -> None:
        self.problem(path, f"the worktree {one_line(worktree, 300)} is gone", cure)


def doctor(context: Context, fix: bool) -> Diagnosis:
    before = _diagnose(context)
    fixable = [problem for problem in (*before.problems, *before.notes) if problem.fixable]
    if not (fix and fixable):
        return before
    _repair(context, fixable)
    after = _diagnose(context)
    return after.replace(fixed=tuple(each for each in fixable if each not in (*after.problems, *after.notes)))


def _diagnose(context: Context) -> Diagnosis:
    """What must agree is judged on one state of the bus. The history is too long for that, so it is only scanned."""
    location, store, caller = context.location, context.store, context.caller()
    parts = (
        store.read(lambda tx: _check_handoff(HandOff(tx, caller))),
        store.scan(_check_records),
        store.read(_check_live_work),
        store.scan(lambda tx: _check_folders(tx, caller)),
        _check_installation(location.home),
    )
    problems = tuple(dict.fromkeys(each for part in parts for each in part.problems))
    notes = tuple(each for part in parts for each in part.notes)
    exists = any(each.bus.is_dir() for each in location.checkouts)
    return Diagnosis(location.checkout.bus, not problems, problems, notes, exists=exists)


# This checkout's hand-off


def _check_handoff(handoff: HandOff) -> _Findings:
    found, tx = _Findings(), handoff.tx
    try:
        handoff.workflows.for_new_job()
    except DamagedFile as error:
        found.problem(error.path, error.cause, f"{error.cure} Until then no new job can start.", error.line)
    for check in (_check_stack, _check_jobs, _check_form, _check_store, _check_ledger):
        check(handoff, found)
    _read_handoff(handoff)
    found.problems[:0] = map(Problem.of, tx.damage)
    return found


def _check_stack(handoff: HandOff, found: _Findings) -> None:
    path, graphs, qa_next = handoff.stack.path, handoff.stack.graphs, handoff.command("qa", "next")
    for at, frame in enumerate(handoff.frames):
        graph, workflow, line = frame.graph, handoff.workflow_of(frame.job), at + 1
        if graph in graphs[:at]:
            found.problem(path, f"{graph} is on the stack twice", "Delete the wrong line.", line)
        elif graph not in workflow:
            found.problem(path, f"the workflow of {frame.job} has no graph {graph}", "Delete the line.", line)
        elif at and not _may_be_above(workflow, graph, below := graphs[at - 1]):
            found.problem(path, f"{graph} cannot be above {below}", f"Finish {graph}, or delete the line.", line)
        elif at >= workflow.max_depth and workflow[graph].capped:
            found.problem(path, f"the stack is deeper than {workflow.max_depth}", f"Finish {graph}.", line)
        if hops.has_lost(handoff, frame):
            cause = f"the {graph} frame of {frame.job} has lost {handoff.graph_of(frame).holds}"
            found.note(path, cause, f"Once it is active, run {qa_next}", line)
    if (run := handoff.run) and run.job != handoff.slot.holder and not handoff.tx.damage:
        cause = f"the {run.graph} frame of {run.job} does not hold the slot"
        found.problem(path, cause, f"Run {qa_next}", graphs.index(run.graph) + 1)


def _may_be_above(workflow: Workflow, graph: str, below: str) -> bool:
    """Aborting a job can leave any graph that can be called above any other, unless it is part of its caller's run."""
    callers = workflow.callers(graph)
    if workflow[graph].inside:
        return below in callers
    reached_otherwise = any(graph in each.leads_to.values() for each in workflow.graphs.values())
    return bool(callers) or reached_otherwise or workflow.is_judging(graph)


def _check_jobs(handoff: HandOff, found: _Findings) -> None:
    table, path, holder = handoff.jobs, handoff.jobs.path, handoff.slot.holder
    for stray in table.strays:
        cause = f"'{one_line(stray['id'], 40)}' is not a job id"
        found.problem(path, cause, "Correct or delete the row.", stray.number)
    if table.repeats:
        found.problem(path, f"{', '.join(table.repeats)} is in the slot or the queue twice", _FIX)
    if handoff.slot.condition() == HELD and (other := waits.live_elsewhere(handoff)):
        cause = f"two QA claims are live: {holder} here, and {other.slot.holder} in {other.checkout}"
        found.problem(path, cause, "Release one of them.")
    if handoff.slot.condition() == ABANDONED and not slot.token_of_run(holder):
        cause = f"the claim of {holder} is abandoned: its row is finished, or its folder is missing"
        found.problem(path, cause, f"Run {handoff.command('qa', 'next')}")
    for row in table.all():
        if row.worktree and not row.finished and not os.path.isdir(row.worktree):
            forget = handoff.command("job", "set", row.id, "worktree=")
            found.gone(path, row.worktree, f"Bring it back, or run {forget}")
    for row in () if handoff.tx.damage else waits.archived(handoff):
        found.problem(table.archive, f"{row.id} waits for you, and is not in the inbox", _FIX)
    for job in handoff.slot.queue():
        needs_request = not (handoff.file(job).asked_at or handoff.file(job).queued)
        if needs_request and not handoff.tx.exists(handoff.qa_request_path(job)):
            found.note(path, f"{job} waits with no parked request", "It will start with a stub.")


def _check_form(handoff: HandOff, found: _Findings) -> None:
    table, stack = handoff.jobs, handoff.stack
    if _is_untidy(handoff, table.path, table.normalised()) and not table.repeats:
        found.note(table.path, "it is not in the form that line-by-line readers need", _FIX)
    if _is_untidy(handoff, stack.path, stack.plain(handoff.frames)):
        found.note(stack.path, "it holds more than one plain name per line", _FIX)
    elif handoff.frames != stack.recorded and not handoff.tx.damage:
        found.note(stack.document.path, "it does not match STACK.md, which wins", _FIX)


def _is_untidy(handoff: HandOff, path: Path, tidy: bytes) -> bool:
    return not handoff.is_damaged(path) and handoff.tx.read(path) not in (None, tidy)


def _check_store(handoff: HandOff, found: _Findings) -> None:
    location = handoff.tx.location
    if not location.home.is_dir():
        cure = f"If you expected one, check BULMA_HOME and your backup. To make one, run {handoff.command('init')}"
        found.problem(location.home, "this home does not exist, so there is no bus here", cure)
    for old in repository.linked_worktrees(location.git).values() if location.git else ():
        if (new := in_home(location.home, old)) != old:
            found.problem(new, _MOVED, _FIX)
    if os.path.lexists(location.journal):
        found.note(location.journal, "a commit is stored but not yet applied", _FIX)
    for path in files_in(location.project.bus / journal.CONFLICTS):
        found.problem(path, "this is the bus's version of a file that was edited during a commit", _SALVAGE)
    for path in files_in(location.project.bus / SET_ASIDE):
        found.note(path, "this is a damaged file that was set aside", _SALVAGE)


def _check_ledger(handoff: HandOff, found: _Findings) -> None:
    try:
        rows = ledger.LedgerRows(handoff.tx.log(handoff.bus / ledger.FILE))
        sum(1 for _ in rows)
    except DamagedFile as error:
        handoff.tx.complain(error)
        return
    if rows.unreadable:
        cause = f"{count(rows.unreadable, 'row')} cannot be read"
        found.note(rows.log.path, cause, "report leaves them out.", rows.first_unreadable)


def _read_handoff(handoff: HandOff) -> None:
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


# What the worktrees share


def _check_records(tx: Transaction) -> _Findings:
    """Here too, reading finds the damage."""
    found, bus = _Findings(), tx.location.project.bus
    try:
        Roster(tx).all()
        for folder, parse in ((THREADS, parse_thread), (KEYS_FOLDER, Document.parse)):
            for name in tx.names(bus / folder):
                tx.read_or_report(bus / folder / name, parse)
        for records, is_finished in _kinds(tx):
            _check_filing(records, is_finished, found)
        _check_timeline(tx, found)
    except DamagedFile as error:
        tx.complain(error)
    found.problems[:0] = map(Problem.of, tx.damage)
    return found


def _kinds(tx: Transaction) -> list[tuple[Records, Callable[[Document], bool]]]:
    """Each kind of record, with how to tell that one is finished."""
    tasks = TaskBoard(tx).records
    return [
        (tasks, lambda document: TaskFile(document, tasks).is_filed_away),
        (approvals.records(tx), approvals.is_used),
        (artifacts.records(tx), lambda _: False),
        (Register(tx).records, is_resolved),
        (Memories(tx).records, is_archived),
    ]


def _check_filing(records: Records, is_finished: Callable[[Document], bool], found: _Findings) -> None:
    tx, live = records.tx, {path.name for path in records.paths()}
    for folder in (records.folder, records.finished):
        for path in filter(records.is_copy, map(folder.joinpath, tx.names(folder, ".md"))):
            found.problem(path, _COPY, _SALVAGE)
    for finished in (False, True):
        for path in records.paths(finished=finished):
            belongs = tx.read_or_report(path, lambda path, data: is_finished(Document.parse(path, data)))
            if finished and path.name in live and tx.exists(records.folder / path.name):
                found.problem(path, f"it is also in {records.folder}", "Delete the wrong one.")
            elif belongs is not None and belongs != finished:
                found.problem(path, _MISFILED, _FIX)


def _check_timeline(tx: Transaction, found: _Findings) -> None:
    def identity(kind: str, path: str) -> tuple[str, str]:
        """A message is listed under whichever recipient comes first."""
        return kind, Path(path).stem if kind == "message" else path

    listed = history.listed(tx)  # first, since a line is written before its record
    known = {identity(kind, path) for _, kind, path in logs.newest_events(tx.location) or ()}
    if missing := sum(identity(kind, path) not in known for _, kind, path in listed):
        found.note(tx.location.events, f"this index of the timeline lacks {missing} of its records", _FIX)


def _check_live_work(tx: Transaction) -> _Findings:
    found = _Findings()
    try:
        for check in (_check_agents, _check_mail, _check_tasks):
            check(tx, found)
    except DamagedFile as error:
        found.problems.append(Problem.of(error))
    return found


def _check_agents(tx: Transaction, found: _Findings) -> None:
    agents = Roster(tx).all()
    for agent in agents:
        if agent.worktree and not agent.left_at and not Path(agent.worktree).is_dir():
            found.gone(agent.document.path, agent.worktree, "Bring it back, or empty the key worktree.")
    for one, other in combinations(agents, 2):
        path, line = other.document.path, other.document.line
        if other.is_session(one.session):
            found.problem(path, f"{one.name} has this session too", "Empty one of them.", line("session"))
        if one.worktree and one.worktree == other.worktree:
            found.problem(path, f"{one.name} has this worktree too", "Empty one of them.", line("worktree"))


def _check_mail(tx: Transaction, found: _Findings) -> None:
    for box in mailboxes(tx):
        for state in (UNREAD, OPEN):
            for each in box.ids(state):
                for later in STATES[STATES.index(state) + 1 :]:
                    if tx.exists(box.path(later, each)):
                        found.problem(box.path(state, each), f"it is also in {later}/", "Delete one of them.")


def _check_tasks(tx: Transaction, found: _Findings) -> None:
    board = TaskBoard(tx)
    if cycle := find_cycle({task.id: task.needs for task in board.live}):
        found.problem(board.records.folder, f"these tasks need each other: {cycle}", "Take one of the needs out.")
    for task in board.live:
        path, line = task.document.path, task.document.line("needs")
        for need in task.needs:
            if not board.records.find(need):
                found.problem(path, f"it needs {one_line(need, 40)}, which does not exist", "Take that need out.", line)
            elif task.status == CLAIMED and (needed := board.find(need)) and needed.status != COMPLETED:
                found.problem(path, f"it is claimed, but {need} is not completed", "Have its holder block it.", line)
        if task.status == CLAIMED and task.worktree and not Path(task.worktree).is_dir():
            found.gone(path, task.worktree, f"Bring it back, or open the task again: bulma-bus task retry {task.id}")
    for one, other in combinations(filter(board.is_held, board.live), 2):
        ignore_case = bool(one.ignores_case or other.ignores_case)
        if one.holder != other.holder and overlap(one.paths, other.paths, ignore_case=ignore_case):
            found.problem(other.document.path, f"its claim overlaps that of {one.id}", "Have one holder block it.")


# What moves, sync tools and merges have left in the home


def _check_folders(tx: Transaction, actor: Actor) -> _Findings:
    found = _Findings()
    _check_other_buses(tx, actor, found)
    for path in journal.strays(tx.location):
        found.problem(path, "the bus did not put this into its staging folder", "Move it away.")
    for root in dict.fromkeys((tx.location.checkout.root, tx.location.project.root)):
        for top, below, files in os.walk(root):
            folder, names = Path(top), sorted(name for name in (*below, *files) if not name.startswith("."))
            copies = sync_copies(names)
            for name in names:
                if name in copies:
                    found.problem(folder / name, _COPY, _SALVAGE)
                elif name == "STATE.md" or (folder.name in _EDITED and name.endswith(".md")):
                    _check_conflict(tx, folder / name, found)
            below[:] = sorted({*below} - {repository.MACHINERY, SET_ASIDE, journal.CONFLICTS, *sync_copies(below)})
    return found


def _check_conflict(tx: Transaction, path: Path, found: _Findings) -> None:
    """One in the front matter is damage, which reading finds. One in a record's body may be only a quotation."""
    with suppress(DamagedFile):
        data = tx.read(path) or b""
        if line := conflict_line(decode(path, data).split("\n")):
            Document.parse(path, data)
            report = found.problem if path.name == "STATE.md" else found.note
            report(path, CONFLICT, CONFLICT_CURE, line)


def _check_other_buses(tx: Transaction, actor: Actor, found: _Findings) -> None:
    location = tx.location
    former = (stranded(each, actor) for each in bus_file.former_projects(location, location.worktrees()))
    ours = {each.bus: each for each in (*stranded_buses(tx, actor), *former) if tx.exists(each.bus / BUS_FILE)}
    for each in ours.values():
        cause = f"this bus of {one_line(str(each.old_path), 300)} holds work that seems to belong here"
        found.problem(each.bus, cause, f"Run {each.command}")
    for origin in every_origin(location.home):
        if origin.bus in ours or not origin.is_abandoned() or not tx.exists(origin.bus / BUS_FILE):
            continue
        old = Checkout(origin.root, Path(origin.checkout))
        where, cure = one_line(str(old), 300), f"Move it out of the home, or run {stranded(old, actor).command}"
        if heir := bus_file.heir(location, origin):
            found.note(old.bus, f"this bus of {where} seems to belong to {one_line(str(heir), 300)}", cure)
        elif origin.project == str(location.project):
            there = HandOff(tx, actor, old)
            jobs = [job for job in there.job_ids() if not there.jobs.is_finished(job)]
            if work := one_line(", ".join(jobs or there.stack.graphs), 200):
                found.problem(old.bus, f"the worktree {where} is gone, and has left unfinished work: {work}", cure)


def _check_installation(home: Path) -> _Findings:
    found = _Findings()
    try:
        for fault in install.faults(home):
            found.problem(fault.path, fault.what, "Run install again, or uninstall.")
    except DamagedFile as error:
        found.problems.append(Problem.of(error))
    return found


# Repairing


def _repair(context: Context, problems: Collection[Problem]) -> None:
    """A pending journal is finished by any write."""

    def rule(tx: Transaction, actor: Actor) -> None:
        tx.seal()  # damaged files stay where they are
        _repair_handoff(HandOff(tx, actor))
        _refile(tx, [Path(problem.path) for problem in problems if problem.cause == _MISFILED])
        tx.damage.clear()  # the diagnosis names it

    for problem in problems:
        if problem.cause == _MOVED:  # if git fails, the second diagnosis still has the problem
            git.run(Path(str(context.location.git)), "worktree", "repair", problem.path)
    context.write(rule, who="anyone")
    if any(problem.path == str(context.location.events) for problem in problems):
        rebuild_events(context)


def _repair_handoff(handoff: HandOff) -> None:
    """Rewrite STACK.md and JOBS.md as they are already read."""
    tx, table = handoff.tx, handoff.jobs
    if any(error.cause == job_table.EMPTIED for error in tx.damage):
        _rebuild_job_table(handoff)
        return
    for row in () if tx.damage else waits.archived(handoff):
        waits.put_back(handoff, row)
    stack, frames = handoff.stack, handoff.frames
    if (frames != stack.recorded or _is_untidy(handoff, stack.path, stack.plain(frames))) and not tx.damage:
        stack.rewrite(frames)
    if _is_untidy(handoff, table.path, table.normalised()):
        tx.write(table.path, table.normalised(), urgent=True)


def _rebuild_job_table(handoff: HandOff) -> None:
    """From the jobs' own files. They do not have the cells tracker and worker_id."""
    tx, table = handoff.tx, handoff.jobs
    if (remains := tx.read(table.path) or b"").strip():
        tx.write(tx.unused(tx.location.project.bus / SET_ASIDE / table.path.name), remains)
    archived = {row.id for row in table.archived()}
    jobs = [job for job in tx.names(handoff.bus / "jobs") if is_name(job) and job not in archived]
    framed = {frame.job for frame in handoff.stack.recorded}
    for job in sorted(jobs, key=lambda job: tx.modified(handoff.file(job).document.path) or 0):
        file = handoff.file(job)
        if file.claim_kind:
            table.holder, table.claimed_at = job, tx.now
        elif file.ticket:
            table.waiting.append(job)
        requests = tx.names(file.folder, "-request.md")
        if not requests:  # it only ever asked for the slot
            continue
        kind = next(iter(file.laps), requests[0].removesuffix("-request.md"))
        resting = job_table.QUEUED if file.ticket else file.outcome or job_table.PAUSED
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


def _refile(tx: Transaction, misfiled: Collection[Path]) -> None:
    """Move these records to the folder that their front matter says."""
    for records, is_finished in _kinds(tx):
        for path in misfiled:
            is_of_this_kind = path.parent in (records.folder, records.finished)
            if is_of_this_kind and (document := tx.read_or_report(path, Document.parse)):
                records.file(document, finished=is_finished(document))
