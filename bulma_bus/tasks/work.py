"""What an agent does with a task, from claiming it to completing it. These ask git, or take more than one commit."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from bulma_bus.agents import membership, sessions
from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import BUS, Actor
from bulma_bus.agents.membership import working_folder
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.core import git, repository
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import check_title
from bulma_bus.core.errors import BadInput, Refused, TimedOut
from bulma_bus.core.location import Location
from bulma_bus.core.masking import refuse_approval_codes
from bulma_bus.core.records import once
from bulma_bus.core.text import check_body, did_you_mean, one_line, quoted
from bulma_bus.core.transaction import Transaction, digest
from bulma_bus.core.waiting import RECHECK_SECONDS, undo_if_cancelled, wait_for
from bulma_bus.handoff import requests, switching, verdicts
from bulma_bus.handoff.graph import graph_name
from bulma_bus.handoff.records import Hop
from bulma_bus.handoff.transitions import with_git
from bulma_bus.mail import delivery, sending
from bulma_bus.mail.agents import Progress
from bulma_bus.tasks import acceptance, artifacts, claims, jobs, text
from bulma_bus.tasks.files import CLAIMED, COMPLETED, FOLDER, Signature, TaskBoard, TaskFile, signature
from bulma_bus.tasks.paths import PathCheck, outside, paths_of, sharing_checkout
from bulma_bus.tasks.records import Task, task_of
from bulma_bus.tasks.seam import on_the_board, with_board

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.files import HandOff
    from bulma_bus.handoff.requests import Request

PROGRESS_STATES = ("start", "update", "done", "error")


# Claiming


def claim(context: Context, task: str | int | None, take_next: bool, wait: float | None) -> Task:
    """That task, or else the next that is open for the caller, which may be waited for."""
    if bool(task) == take_next:
        raise BadInput("Name one task, or else ask for the next (--next).")
    if task and wait is not None:
        raise BadInput("Only the next task can be waited for. Give --next in place of the id.")
    actor, folder = context.read(lambda tx, actor: (actor, working_folder(tx, actor)))
    keep_present = context.heartbeat(actor)
    ignores_case = bool(context.location.git) and git.ignores_case(Path(folder))
    last_look = _LastLook(context.location)

    def look(tx: Transaction, actor: Actor) -> None:
        board = TaskBoard(tx)
        board.ignores_case = ignores_case
        claims.next_for(board, actor)

    def attempt() -> Task | Refused:
        keep_present()
        if refusal := last_look.refusal_if_unchanged():
            return refusal
        try:
            catch_up_with_jobs(context)
            if wait:  # idle waiters must not crowd the lock at each commit, and the next one wakes them anyway
                context.read(look, scan=True)
            return _claim_now(context, task, folder, ignores_case)
        except claims.NothingToClaim as error:
            last_look.refusal = error
            return error

    found = wait_for(context.location, attempt, lambda found: isinstance(found, Task), wait or 0)
    if isinstance(found, Task):
        return found
    if wait is None:
        raise Refused(str(found))
    raise TimedOut(f"Waited {wait:g} s. {found}")


def _claim_now(context: Context, given: str | int | None, folder: str, ignores_case: bool) -> Task:
    commit = git.head(Path(folder), warn=context.store.warn)[1] if context.location.git else ""

    def rule(board: TaskBoard, actor: Actor) -> Task:
        board.ignores_case = ignores_case
        task = board.get(str(given)) if given else claims.next_for(board, actor)
        repeat = claims.claim(board, actor, task, (folder, commit))
        return task_of(board, task, actor).replace(already_done=repeat)

    def give_back(board: TaskBoard, actor: Actor) -> None:
        claims.give_back(board, actor, board.get(claimed.id), claimed.claim)

    claimed = context.write(with_board(rule))
    if not claimed.already_done:
        undo_if_cancelled(lambda: context.write(with_board(give_back)))
    if claimed.paths:
        sessions.note_claimed_paths(context.store)
    return claimed


class _LastLook:
    """Saves a waiter from going through the board again after a commit that changed no task."""

    def __init__(self, location: Location) -> None:
        self.refusal: Refused | None = None
        self._folder = location.project.bus / FOLDER
        self._signature: Signature | None = None
        self._due = 0.0  # leases expire and holders die with no commit

    def refusal_if_unchanged(self) -> Refused | None:
        """If this is None, the caller has to look."""
        current = signature(self._folder)
        if current and current == self._signature and time.monotonic() < self._due:
            return self.refusal
        self._signature, self._due = current, time.monotonic() + RECHECK_SECONDS
        return None


def catch_up_with_jobs(context: Context) -> None:
    """Before a claim, which must not take a task whose job was ended, or set waiting, by hand. It reads ahead too."""

    def quiet(tx: Transaction) -> list[TaskFile]:
        board = TaskBoard(tx)
        return [task for task in board.live if task.has_job and (task.question or not board.is_held(task))]

    def rule(tx: Transaction, actor: Actor) -> None:
        with on_the_board(tx, actor.replace(name="")) as board:  # the results are not this caller's
            jobs.catch_up(board, actor, quiet(tx))

    if context.store.scan(quiet):
        context.write(rule, who="anyone")


def read_ahead(context: Context) -> None:
    """Before a write that goes through the whole board. Under the lock it then reads only what has changed."""
    context.store.scan(lambda tx: TaskBoard(tx).live)


# Starting a task's job


def start(context: Context, request: Request, given: str) -> Hop:
    """Claim a task and start its job, in one commit."""
    folder = context.location.checkout.path
    ignores_case = bool(folder and context.location.git and git.ignores_case(folder))
    has_paths = False

    def rule(handoff: HandOff, request: Request) -> Hop:
        nonlocal has_paths
        with on_the_board(handoff.tx, handoff.actor) as board:
            board.ignores_case = ignores_case
            task = board.get(given)
            has_paths = bool(task.paths)
            return _start(board, task, handoff, request).replace(task=task.id)

    catch_up_with_jobs(context)
    hop = with_git(context, rule, request)
    if has_paths:
        sessions.note_claimed_paths(context.store)
    return hop


def _start(board: TaskBoard, task: TaskFile, handoff: HandOff, request: Request) -> Hop:
    # The hand-off needs no name, so the bus holds the task for a caller who has none.
    holder = handoff.actor.replace(name=handoff.actor.name or BUS)
    is_own = task.has_job and task.job_holder == holder.name
    if is_own and jobs.is_in(task, handoff) and jobs.is_unfinished(handoff, task.job):
        _claim(board, holder, task, handoff)
        return _repeat(task, handoff, request)
    if is_own:
        _drop_own_job(board, holder, task)
    _claim(board, holder, task, handoff)
    aborted = task_of(board, task, whole=False).aborted_job
    jobs.abort_dropped(board, handoff.actor, handoff)  # first, since such a job may be on this stack
    job = _job_for(task, handoff, request)
    body = text.request(task_of(board, task), request.body)
    check_body(body)
    file = handoff.file(job)
    file.task = ""  # an earlier attempt's
    hop = switching.start(handoff, requests.for_start(handoff, request.replace(job=job, body=body)))
    file.task, file.task_since = task.id, stamp(board.tx.now)
    if file.document.get("aborted"):
        file.document.set("aborted", "")
    jobs.begin(board, task, job, handoff.checkout.root.name)
    file.unattended = "yes" if acceptance.is_runs(task) else ""
    return hop.replace(task_change=aborted and f"The earlier job of {task.id}, {aborted}, is aborted.")


def _claim(board: TaskBoard, holder: Actor, task: TaskFile, handoff: HandOff) -> None:
    folder = str(handoff.checkout)
    claims.claim(board, holder, task, (folder, repository.commit_of(folder)))


def _repeat(task: TaskFile, handoff: HandOff, request: Request) -> Hop:
    graph = handoff.row(task.job, request.graph).kind
    if graph_name(request.graph) != graph or (request.job or task.job).lower() != task.job.lower():
        raise Refused(f"{task.id} already has the job {task.job}, started in {graph}. Continue:\n  {handoff.resume}")
    opening = handoff.envelopes.read(handoff.file(task.job).request_path(graph))
    return Hop(f"{graph} started", task.job, opening, already_done=True)


def _drop_own_job(board: TaskBoard, holder: Actor, task: TaskFile) -> None:
    """The caller's earlier job for it is another checkout's, or is gone."""
    there = jobs.handoff_of(board, holder, task.job_checkout, task.job)
    if board.is_held(task) and jobs.is_unfinished(there, task.job):
        raise Refused(f"{task.id} already has the job {task.job}, in another checkout. Continue:\n  {there.resume}")
    claims.drop_job(board, task, "was started again")


def _job_for(task: TaskFile, handoff: HandOff, request: Request) -> str:
    """The job that is named, or else a new one, so that each attempt has its own laps and its own story."""
    if request.job:
        job = handoff.spelling(request.job)
        if jobs.is_unfinished(handoff, job) or handoff.has_frame(job):
            raise Refused(f"The job {job} is under way, with another request. Choose a new id, or leave out --job.")
        return job
    workflow = handoff.workflows.for_new_job()
    job = stem = f"{workflow.named(request.graph).prefix}-{task.id}"
    number = 1
    checkouts = (handoff, *handoff.neighbours())
    while job == task.job or any(each.jobs.get(job) or each.tx.is_folder(each.file(job).folder) for each in checkouts):
        number += 1
        job = f"{stem}-{number}"
    return job


# While it is held


def record_progress(
    context: Context, state: str, text: str, task: str | int | None, private: bool, to: str | None, key: str | None
) -> Progress:
    """Note what the caller is doing, renew its claims, and mail the line to `to` if that is given."""
    state = state.lower()
    if state not in PROGRESS_STATES:
        raise BadInput(f"'{one_line(state, 40)}' is not a kind of progress. {did_you_mean(state, PROGRESS_STATES)}")
    text = check_title(text, "Progress")
    refuse_approval_codes(text)
    is_remote = bool(to and sending.names_repository(to))

    def rule(tx: Transaction, actor: Actor) -> Progress:
        agent = membership.own_record(tx, actor)
        task_id = TaskBoard(tx).get(str(task)).id if task else None
        line = Progress(actor.name, state, text, task_id, stamp(tx.now))

        def add() -> str:
            with on_the_board(tx, actor) as board:
                claims.renew_for_progress(board, actor, task_id, is_last=state in ("done", "error"))
            _save_progress(tx, agent, line, private)
            if not to or is_remote:
                return ""
            return sending.send_once(tx, actor, _progress_mail(to, line), None).id

        once(tx, f"progress {actor.name}", key, (state, text, task_id, private, to), add)
        return line

    if not task:
        read_ahead(context)
    if to and is_remote:
        # The mail is a commit of its own, and goes first, so that a wrong address changes nothing.
        line = context.write(rule, rehearse=True)
        sending.send(context, _progress_mail(to, line), key and f"progress {digest(ascii(key).encode())}")
    return context.write(rule)


def _progress_mail(to: str, line: Progress) -> delivery.Draft:
    return delivery.Draft(to, f"{line.state}: {line.text}", "note", task=line.task)


def _save_progress(tx: Transaction, agent: AgentFile, line: Progress, private: bool) -> None:
    if not private:
        agent.progress, agent.progress_state, agent.progress_at = line.text, line.state, line.at
        agent.progress_task = line.task or ""
        Roster(tx).save(agent)
    cells = (line.at, line.state, line.task or "-", "private" if private else "public", one_line(line.text))
    tx.append(agent.document.path.with_name(f"{agent.name}.progress.log"), " ".join(cells))


def check_paths(context: Context, task: str | int | None) -> PathCheck:
    """Compare the files that the caller has changed with the paths that its tasks may touch."""

    def view(tx: Transaction, actor: Actor) -> tuple[Sequence[TaskFile], str]:
        board = TaskBoard(tx)
        held = [board.get(str(task))] if task else board.held_by(actor.name)
        if not held:
            raise Refused(f"{actor.name} holds no task, so there are no paths to check. Claim one first.")
        claims.check_holder(board, actor, held[0], None)
        return held, working_folder(tx, actor)

    held, folder = context.read(view)
    main = str(context.location.project)
    trunk = "" if main == folder else git.commit_id(Path(main), "HEAD")
    base = held[0].base if held[0].worktree == folder else ""
    changed, ignores_case = git.changed_files(Path(folder), base, trunk), git.ignores_case(Path(folder))
    paths = tuple(path for each in held for path in each.paths)
    beyond = outside(paths, changed, ignore_case=ignores_case)
    others = (
        context.store.scan(lambda tx: _claimed_by_others(tx, held[0], folder, beyond, ignores_case)) if beyond else {}
    )
    unclaimed = tuple(file for file in beyond if file not in others)
    return PathCheck(tuple(each.id for each in held), paths, changed, unclaimed, others)


def _claimed_by_others(
    tx: Transaction, own: TaskFile, folder: str, files: Sequence[str], ignores_case: bool
) -> dict[str, str]:
    """Those of `files` that belong to another agent's task in `folder`, each with that agent."""
    board = TaskBoard(tx)
    board.ignores_case = ignores_case
    theirs = paths_of(board, sharing_checkout(board, own, folder))
    return {file: entry[1].holder for file in files if (entry := theirs.covering(file))}


# Completing


def complete(context: Context, given: str, made: Sequence[str], body: str, token: str | None, no_change: bool) -> Task:
    """A task that `run` works on is only handed in."""
    refuse_approval_codes(body)

    def branch_under_run(tx: Transaction, _: Actor) -> acceptance.Branch | None:
        board = TaskBoard(tx)
        task = board.find(board.records.id_from(given))
        is_due = task and task.status == CLAIMED and acceptance.is_runs(task) and not task.has_job
        tx.damage.clear()  # the rule reports it
        return acceptance.branch_of(board, task) if task and is_due else None

    branch = context.read(branch_under_run, who="unchecked")
    found = acceptance.look_as_agent(branch) if branch else None

    def rule(board: TaskBoard, actor: Actor) -> Task:
        task = board.get(given)
        artifact_ids = tuple(dict.fromkeys(artifacts.get(board.tx, each).id for each in made))
        is_repeat, is_runs = (
            claims.is_completed_so(board, actor, task, token, body, artifact_ids),
            acceptance.is_runs(task),
        )
        if no_change and is_runs and not (task.no_change or task.finished_at):
            task.no_change, is_repeat = "yes", False
            board.save(task)
        if is_repeat:
            return task_of(board, task).replace(already_done=True)
        if task.has_job:
            return _leave_to_job(board, actor, task, no_change and is_runs)
        if task.job:  # which was given up, and its verdicts with it
            task.caveat = verdicts.NOT_TESTED
        if is_runs:
            acceptance.check(board, actor, task, found)
            acceptance.hand_in(board, task, body, artifact_ids)
            return task_of(board, task)
        claims.keep_result(board, task, body, artifact_ids)
        claims.record_completion(board, task, body)
        return task_of(board, task).replace(opened=claims.open_dependents(board, task))

    read_ahead(context)
    return context.write(with_board(rule))


def _leave_to_job(board: TaskBoard, actor: Actor, task: TaskFile, said_no_change: bool) -> Task:
    """Or `task done` would be a way around QA, and around the verdicts that a workflow requires."""
    jobs.catch_up(board, actor, [task])  # its row may have been edited
    if task.handed_in or said_no_change or task.status == COMPLETED:
        return task_of(board, task, actor)
    handoff = jobs.handoff_of(board, actor, task.job_checkout, task.job)
    if task.question:
        raise Refused(f"{task.id} has the job {task.job}, which waits for the user: {quoted(task.question, 300)}")
    if not jobs.is_unfinished(handoff, task.job):
        cure = actor.command("task", "retry", task.id)
        raise Refused(f"{task.id} has the job {task.job}, which did not end as done. To begin again:\n  {cure}")
    cause = f"{task.id} has the unfinished job {task.job}, whose ending completes it"
    raise Refused(f"{cause}. Finish that job; see:\n  {handoff.resume}")
