"""What an agent does with a task, from claiming it to completing it. These ask git, or take more than one commit."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from bulma_bus.agents import membership, sessions
from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.agents.membership import working_folder
from bulma_bus.agents.roster import Roster
from bulma_bus.core import git
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import check_title
from bulma_bus.core.errors import BadInput, LeaseLost, Refused, TimedOut
from bulma_bus.core.masking import refuse_approval_codes
from bulma_bus.core.records import once
from bulma_bus.core.text import did_you_mean, one_line, quoted
from bulma_bus.core.transaction import Transaction, digest
from bulma_bus.core.waiting import RECHECK_SECONDS, undo_if_cancelled, wait_for
from bulma_bus.handoff import verdicts
from bulma_bus.mail import delivery, sending
from bulma_bus.mail.agents import Progress
from bulma_bus.tasks import acceptance, artifacts, claims, jobs
from bulma_bus.tasks.files import CLAIMED, COMPLETED, FOLDER, TaskBoard, TaskFile, signature
from bulma_bus.tasks.paths import PathCheck, PathIndex, claimed_beside
from bulma_bus.tasks.records import Task, task_of
from bulma_bus.tasks.seam import catch_up_with_jobs, with_board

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
    refusal, seen, due = None, None, 0.0  # of the last look

    def attempt() -> Task | Refused:
        nonlocal refusal, seen, due
        keep_present()
        # Most commits change no task. But leases expire and holders die with none, so a look is due now and then.
        current = signature(context.location.project.bus / FOLDER)
        if refusal and current and current == seen and time.monotonic() < due:
            return refusal
        seen, due = current, time.monotonic() + RECHECK_SECONDS
        try:
            catch_up_with_jobs(context)
            if wait:  # idle waiters must not crowd the lock at each commit, and the next one wakes them anyway
                context.read(lambda tx, me: claims.next_for(TaskBoard(tx, ignores_case=ignores_case), me), scan=True)
            return _claim_now(context, task, folder, ignores_case)
        except claims.NothingToClaim as error:
            refusal = error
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


def read_ahead(context: Context) -> None:
    """Before a write that goes through the whole board. Under the lock it then reads only what has changed."""
    context.store.scan(lambda tx: TaskBoard(tx).live)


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

    def rule(board: TaskBoard, actor: Actor) -> Progress:
        tx, agent = board.tx, membership.own_record(board.tx, actor)
        named = board.get(str(task)) if task else None
        line = Progress(actor.name, state, text, named.id if named else None, stamp(tx.now))

        def add() -> str:
            _renew_for_progress(board, actor, named, is_last=state in ("done", "error"))
            if not private:
                agent.progress, agent.progress_state, agent.progress_at = text, state, line.at
                agent.progress_task = line.task or ""
                Roster(tx).save(agent)
            cells = (line.at, state, line.task or "-", "private" if private else "public", one_line(text))
            tx.append(agent.document.path.with_name(f"{agent.name}.progress.log"), " ".join(cells))
            return sending.send_once(tx, actor, _progress_mail(to, line), None).id if to and not is_remote else ""

        once(tx, f"progress {actor.name}", key, (state, text, line.task, private, to), add)
        return line

    if not task:
        read_ahead(context)
    if to and is_remote:
        # The mail is a commit of its own, and goes first, so that a wrong address changes nothing.
        line = context.write(with_board(rule), rehearse=True)
        sending.send(context, _progress_mail(to, line), key and f"progress {digest(ascii(key).encode())}")
    return context.write(with_board(rule))


def _progress_mail(to: str, line: Progress) -> delivery.Draft:
    return delivery.Draft(to, f"{line.state}: {line.text}", "note", task=line.task)


def _renew_for_progress(board: TaskBoard, actor: Actor, named: TaskFile | None, *, is_last: bool) -> None:
    """That task, or else all the caller's. A holder may have its last word on a task that it has just ended."""
    if named:
        if named.status == CLAIMED or named.holder != actor.name or not is_last:
            claims.renew(board, actor, named, None)
        return
    for task in board.held_by(actor.name):
        try:
            claims.renew(board, actor, task, None)
        except LeaseLost as error:
            board.tx.warnings.append(str(error))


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
    allowed = PathIndex(((path, None) for path in paths), ignore_case=ignores_case)
    beyond = [file for file in changed if paths and not allowed.covering(file)]

    def claimed_by_others(tx: Transaction) -> dict[str, str]:
        return claimed_beside(TaskBoard(tx, ignores_case=ignores_case), held[0], folder, beyond)

    others = context.store.scan(claimed_by_others) if beyond else {}
    unclaimed = tuple(file for file in beyond if file not in others)
    return PathCheck(tuple(each.id for each in held), paths, changed, unclaimed, others)


# Completing


def complete(context: Context, given: str, made: Sequence[str], body: str, token: str | None, no_change: bool) -> Task:
    """A task that `run` works on is only handed in."""
    refuse_approval_codes(body)

    def branch_under_run(tx: Transaction, _: Actor) -> acceptance.Branch | None:
        board = TaskBoard(tx)
        task = board.find(board.records.id_from(given))
        is_due = task and task.status == CLAIMED and acceptance.belongs_to_run(task) and not task.has_job
        tx.damage.clear()  # the rule reports it
        return acceptance.branch_of(board, task) if task and is_due else None

    branch = context.read(branch_under_run, who="unchecked")
    found = acceptance.look_as_agent(branch) if branch else None

    def rule(board: TaskBoard, actor: Actor) -> Task:
        task = board.get(given)
        artifact_ids = tuple(dict.fromkeys(artifacts.get(board.tx, each).id for each in made))
        is_repeat = claims.is_done_already(board, actor, task, token, body, artifact_ids)
        under_run = acceptance.belongs_to_run(task)
        if no_change and under_run and not (task.no_change or task.finished_at):
            task.no_change, is_repeat = "yes", False
            board.save(task)
        if is_repeat:
            return task_of(board, task).replace(already_done=True)
        if task.has_job:
            return _leave_to_job(board, actor, task, no_change and under_run)
        if task.job:  # which was given up, and its verdicts with it
            task.caveat = verdicts.NOT_TESTED
        if under_run:
            acceptance.check(board, actor, task, found)
            acceptance.hand_in(board, task, body, artifact_ids)
            return task_of(board, task)
        claims.keep_result(board, task, body, artifact_ids)
        opened = claims.complete(board, task)
        return task_of(board, task).replace(opened=opened)

    read_ahead(context)
    return context.write(with_board(rule))


def merged_by_hand(context: Context, given: Sequence[str]) -> dict[str, str]:
    """For each of these tasks whose work the user has merged into their checkout, the branch there."""
    try:
        tasks = context.read(lambda tx, _: [TaskBoard(tx).get(each) for each in given], who="unchecked")
    except BadInput:  # the change itself says so, once it has checked the caller
        return {}
    unlanded = (task for task in tasks if task.status == COMPLETED and not task.landed)
    changed = [t for t in unlanded if t.commit not in ("", t.branch_start) and acceptance.NO_CHANGE not in t.caveat]
    if not (changed and (checkout := context.location.project.path)):
        return {}
    branch = git.head(checkout)[0] or "HEAD"
    return {task.id: branch for task in changed if git.contains(checkout, "HEAD", task.commit)}


def _leave_to_job(board: TaskBoard, actor: Actor, task: TaskFile, said_no_change: bool) -> Task:
    """Or `task done` would be a way around QA, and around the verdicts that a workflow requires."""
    jobs.catch_up(board, actor, [task])  # its row may have been edited
    if task.handed_in or said_no_change or task.status == COMPLETED:
        return task_of(board, task, actor)
    handoff = jobs.handoff_of(board, actor, task)
    if task.question:
        raise Refused(f"{task.id} has the job {task.job}, which waits for the user: {quoted(task.question, 300)}")
    if not jobs.is_unfinished(handoff, task.job):
        cure = actor.command("task", "retry", task.id)
        raise Refused(f"{task.id} has the job {task.job}, which did not end as done. To begin again:\n  {cure}")
    cause = f"{task.id} has the unfinished job {task.job}, whose ending completes it"
    raise Refused(f"{cause}. Finish that job; see:\n  {handoff.resume}")
