"""Keeping a task and its job in step, in the commit that changes either.

A task follows its job: it is renewed while the job moves, kept while the job waits for the user, and completed or
blocked when the job ends. If `run` works on it, it is handed in rather than completed. A job whose task is given up,
or goes to someone else, is aborted.
"""

from __future__ import annotations

from collections.abc import Iterable

from bulma_bus.agents.identity import BUS, PERSON, Actor
from bulma_bus.core import repository
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import DamagedFile, Refused
from bulma_bus.core.lease import HELD
from bulma_bus.core.location import Checkout
from bulma_bus.core.text import check_body, one_line, quoted
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import answers, jobs, lap_caps, requests, switching, transitions, verdicts, waits
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.files import HandOff, states_of
from bulma_bus.handoff.graph import DONE_STATUSES, graph_name
from bulma_bus.handoff.job_table import PAUSED, RUNNING, WORKER, Job
from bulma_bus.handoff.records import Hop
from bulma_bus.handoff.requests import Request
from bulma_bus.tasks import acceptance, claims, files, story, text
from bulma_bus.tasks.files import CLAIMED, COMPLETED, OPEN, RUN_PREFIX, TaskBoard, TaskFile
from bulma_bus.tasks.records import task_of

# Finding a task's job


def handoff_of(board: TaskBoard, actor: Actor, task: TaskFile) -> HandOff:
    """The home still holds a checkout's bus after its worktree is removed."""
    tx, worktrees = board.tx, board.tx.location.worktrees()
    found = next((each for each in worktrees if each.root.name == task.job_checkout), _checkout_of(tx, task))
    if not _has_job(tx, found, task):
        found = next((each for each in worktrees if _has_job(tx, each, task)), found)
    return HandOff(tx, actor.replace(worker=False), found)


def is_unfinished(handoff: HandOff, job: str) -> bool:
    row = handoff.jobs.get(job)
    return row is not None and (not row.finished or bool(verdicts.doubt(handoff, row)))


def _is_in(task: TaskFile, handoff: HandOff) -> bool:
    """Whether the task's job is that checkout's. A bus gets another folder when its checkout is moved."""
    if task.job_checkout == handoff.checkout.root.name:
        return True
    tx = handoff.tx
    return _has_job(tx, handoff.checkout, task) and not _has_job(tx, _checkout_of(tx, task), task)


def _checkout_of(tx: Transaction, task: TaskFile) -> Checkout:
    return Checkout(tx.location.home / task.job_checkout, None)


def _has_job(tx: Transaction, checkout: Checkout, task: TaskFile) -> bool:
    return tx.is_folder(checkout.bus / "jobs" / task.job)


# Starting it


def start(board: TaskBoard, task: TaskFile, handoff: HandOff, request: Request) -> Hop:
    """Claim the task, and start its job."""
    # The hand-off needs no name, so the bus holds the task for a caller who has none.
    holder, folder = handoff.actor.replace(name=handoff.actor.name or BUS), str(handoff.checkout)
    is_own = task.has_job and task.job_holder == holder.name
    is_repeat = is_own and _is_in(task, handoff) and is_unfinished(handoff, task.job)
    if is_own and not is_repeat:
        there = handoff_of(board, holder, task)
        if board.is_held(task) and is_unfinished(there, task.job):
            raise Refused(f"{task.id} already has the job {task.job}, in another checkout. Continue:\n  {there.resume}")
        claims.drop_job(board, task, "was started again")
    claims.claim(board, holder, task, (folder, repository.commit_of(folder)))
    if is_repeat:
        return _started_already(task, handoff, request)
    aborted = f"The earlier job of {task.id}, {task.job}, is aborted." if board.dropped_jobs else None
    abort_dropped(board, handoff.actor, handoff)  # first, since such a job may be on this stack
    job, body = _new_job(task, handoff, request), text.request(task_of(board, task), request.body)
    check_body(body)
    file = handoff.file(job)
    file.task = ""  # an earlier attempt's
    hop = switching.start(handoff, requests.for_start(handoff, request.replace(job=job, body=body)))
    file.task, file.task_since = task.id, stamp(board.tx.now)
    file.aborted = ""
    task.job, task.job_checkout, task.job_holder = job, handoff.checkout.root.name, task.holder
    task.edited = task.verdicts_told = ""
    board.save(task)
    file.unattended = "yes" if acceptance.belongs_to_run(task) else ""
    return hop.replace(task_change=aborted)


def _started_already(task: TaskFile, handoff: HandOff, request: Request) -> Hop:
    graph = handoff.row(task.job, request.graph).kind
    if graph_name(request.graph) != graph or (request.job or task.job).lower() != task.job.lower():
        raise Refused(f"{task.id} already has the job {task.job}, started in {graph}. Continue:\n  {handoff.resume}")
    opening = handoff.envelopes.read(handoff.file(task.job).request_path(graph))
    return Hop(f"{graph} started", task.job, opening, already_done=True)


def _new_job(task: TaskFile, handoff: HandOff, request: Request) -> str:
    """The id that is named, or else an unused one, so that each attempt has its own laps and its own story."""
    if request.job:
        job = handoff.spelling(request.job)
        if is_unfinished(handoff, job) or handoff.has_frame(job):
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


# Following it


def follow(board: TaskBoard, handoff: HandOff, job: str, *, moved: bool, caller: HandOff | None = None) -> str:
    """Bring a job's task up to date, once the job is saved. Returns what to say if that has ended the task.

    `caller` is the hand-off of the command that has changed the job.
    """
    task_id, row = handoff.file(job).task, handoff.jobs.get(job)
    task = board.find(task_id)
    if not (task and row and _is_served_by(task, handoff, job)):
        if row and not row.finished and moved and not (task and task.status == COMPLETED):
            warning = f"{job} no longer counts for {quoted(task_id)}. task show says what became of that task."
            board.tx.warnings.append(warning)
        return ""
    task = board.get(task.id)
    _copy_answers(board, task, handoff, job)
    _copy_verdicts(board, task, handoff, job)
    doubt = verdicts.doubt(handoff, row) if row.finished else ""
    if row.finished and not doubt:
        _note_question(board, task, "")
        return _end(board, task, handoff, row, caller)
    if task.handed_in:  # the job was taken up again
        acceptance.withdraw(board, task)
    was_waiting = bool(task.question)
    _note_question(board, task, files.as_kept(doubt or _question(handoff, job)))
    if moved and task.status == CLAIMED and not (was_waiting or task.question):
        # Any session may do a graph of the job, so this is done in the holder's name.
        claims.renew(board, handoff.actor.replace(name=task.holder, session=task.session), task, None)
    return ""


def catch_up(board: TaskBoard, actor: Actor, tasks: Iterable[TaskFile]) -> None:
    """Follow jobs that were changed in another way than by a hop: by hand, or by a refusal that left a record."""
    for task in [each for each in tasks if each.has_job]:
        try:
            handoff = handoff_of(board, actor, task)
            if handoff.jobs.get(task.job):
                follow(board, handoff, task.job, moved=False)
                _keep_in_queue(board, handoff, board.get(task.id))
            else:
                _note_question(board, board.get(task.id), "")
        except DamagedFile as error:  # the other tasks do not depend on that file
            board.tx.warnings.append(str(error))


def _is_served_by(task: TaskFile, handoff: HandOff, job: str) -> bool:
    return task.has_job and task.status in (OPEN, CLAIMED) and task.job.lower() == job.lower() and _is_in(task, handoff)


def _question(handoff: HandOff, job: str) -> str:
    asked = [state.question for state in states_of(handoff, job) if state.question]
    if graph := lap_caps.capped(handoff, job):
        asked.append(lap_caps.cap_question(handoff, job, graph))
    return asked[0] if asked else ""


def _note_question(board: TaskBoard, task: TaskFile, question: str) -> None:
    """While its job waits for the user, a claim does not expire and spends no seconds. Then its lease starts afresh."""
    if question != task.question:
        if task.status == CLAIMED:
            claims.restart_lease(board, task)
        task.question = question
        board.save(task)


def _copy_answers(board: TaskBoard, task: TaskFile, handoff: HandOff, job: str) -> None:
    """The task outlasts the job's worktree, and its next job may be in another."""
    if given := answers.answers(handoff, job):
        known = {(each.at, each.question, each.text) for each in files.answers_of(board, task)}
        for each in given:
            if (each.at, files.as_kept(each.question), each.text) not in known:
                asked, said = each.question, each.text
                files.add_answer(board, task, question=asked, text=said, relayed=each.relayed, item=job, at=each.at)


def _copy_verdicts(board: TaskBoard, task: TaskFile, handoff: HandOff, job: str) -> None:
    endings, workflow = handoff.file(job).endings(), handoff.workflow_of(job)
    for each in endings[int(task.document.number("verdicts_told")) :]:
        if each.graph in workflow and workflow.is_judging(each.graph) and workflow[each.graph].is_verdict(each.status):
            step = story.TaskStep(story.VERDICT, graph=each.graph, commit=each.sha, text=each.status)
            story.add(board, task.id, step)
            task.verdicts_told = str(len(endings))
            board.save(task)


def _keep_in_queue(board: TaskBoard, handoff: HandOff, task: TaskFile) -> None:
    """A job that waits for the QA slot behind a live claim cannot move, so its silence proves nothing."""
    is_behind = task.job in handoff.slot.waiting and (handoff.slot.condition() == HELD or waits.live_elsewhere(handoff))
    if is_behind and task.status == CLAIMED and not board.is_held(task) and not claims.clash_with_others(board, task):
        claims.restart_lease(board, task)
        board.save(task)


# Its ending


def _end(board: TaskBoard, task: TaskFile, handoff: HandOff, row: Job, caller: HandOff | None) -> str:
    """A budget that has run out exhausts the task, and does not keep the job from ending."""
    result = _final_result(handoff, row)
    task.branch = task.branch or _branch(handoff, row, result)
    account, under_run = _account(handoff, row, result), acceptance.belongs_to_run(task)
    if row.status not in DONE_STATUSES:
        _take_from_job(task)
        claims.record_block(board, task, _as_reason(account, row.id))
        return f"{task.id} is blocked. Once that is put right, task retry {task.id} reopens it."
    handed_in = f"{task.id} is handed in, for run to accept."
    if task.handed_in:
        return handed_in
    if under_run:
        _check_acceptable(board, task, handoff, row, caller)
    file = handoff.file(row.id)
    file.outcome, file.marked = row.status, ""  # so that a later commit casts no doubt on a row set by hand
    file.save()
    task.caveat = verdicts.caveat(handoff, row.id)
    try:
        if under_run:
            commit = (result and result.get("sha")) or (task.worktree and repository.commit_of(task.worktree))
            acceptance.hand_in(board, task, account, commit=commit)
            return handed_in
        _take_from_job(task)
        claims.keep_result(board, task, account)
    except claims.Overspent as overspent:
        claims.exhaust(board, overspent)
        return f"{task.id} is exhausted: {one_line(task.reason)}. Its result is kept."
    opened = claims.complete(board, task)
    caveat = f" ({task.caveat})" if task.caveat else ""
    return f"{task.id} is completed{caveat}." + (f" Now open: {', '.join(opened)}" if opened else "")


def _take_from_job(task: TaskFile) -> None:
    """So that it ends in the name of whoever began the job, and has no job left to abort."""
    task.holder, task.job_holder = task.job_holder, ""


def _check_acceptable(board: TaskBoard, task: TaskFile, handoff: HandOff, row: Job, caller: HandOff | None) -> None:
    """Refuse the agent's command that ends the job, if `run` would send its task back."""
    if (first := handoff.workflow_of(row.id).graphs.get(row.kind)) and first.passes and not first.delivers:
        task.no_change = "yes"  # a job such as a review is not there to make commits
    if caller and caller.may_ask_git and caller.actor.trust != PERSON and row.id in handoff.jobs.changed:
        found = caller.ask_git(acceptance.look_as_agent, acceptance.branch_of(board, task))
        acceptance.check(board, caller.actor, task, found)


def _final_result(handoff: HandOff, row: Job) -> Envelope | None:
    """The result that ended the job. There is none if it was aborted, or its row was set."""
    file = handoff.file(row.id)
    paths = [file.result_path(each.graph) for each in file.verdicts()[-1:]]
    if row.lane == WORKER:
        paths.append(file.worker_result)
    for result in filter(None, map(handoff.envelopes.read, paths)):
        if not result.to and result.get("created_at") >= file.task_since and not file.aborted:
            return result
    return None


def _account(handoff: HandOff, row: Job, result: Envelope | None) -> str:
    """The task's result, or why it is blocked."""
    if result is None:
        if reason := handoff.file(row.id).aborted:
            return f"Its job {row.id} was aborted: {reason}"
        return f"Its job {row.id} was set to {row.status}."
    verdict, said = result.get("verdict") or result.status, handoff.envelopes.text(result)
    if verdict.lower() == row.status and said.strip():
        return said
    ending = f"Its job {row.id} ended with {quoted(verdict, 40)} from {result.sender}."
    return f"{ending}\n\n{said}" if said.strip() else ending


def _as_reason(reason: str, job: str) -> str:
    rest = f"\n(cut; job show {job} has the rest)"
    if len(reason) <= claims.MAX_REASON:
        return reason.strip()
    return reason[: claims.MAX_REASON - len(rest)].strip() + rest


def _branch(handoff: HandOff, row: Job, result: Envelope | None) -> str:
    """A job is often started on main and then gets its branch, so what is checked out outranks its request."""
    folder = row.worktree or handoff.checkout.path
    checked_out = repository.branch_of(str(folder)) if folder else ""
    return handoff.file(row.id).branch or checked_out or (result.get("branch") if result else "")


# When the task changes its job


def abort_dropped(board: TaskBoard, actor: Actor, here: HandOff | None) -> None:
    """`here` is a hand-off that the caller has open and will save, which must not be opened twice."""
    while board.dropped_jobs:
        task_id, why = board.dropped_jobs.popitem()
        task = board.get(task_id)
        try:
            handoff = handoff_of(board, actor, task)
            opened = {each.bus: each for each in (here, *here.neighbours())} if here else {}
            _abort(opened.get(handoff.bus, handoff), task, why)
            if handoff.bus not in opened:
                transitions.save_all(handoff)
        except DamagedFile as error:
            board.tx.warnings.append(f"The job {task.job} could not be aborted. {error}")


def _abort(handoff: HandOff, task: TaskFile, why: str) -> None:
    row = handoff.jobs.get(task.job)
    if row and handoff.file(row.id).task == task.id:
        if row.status in DONE_STATUSES:  # it was not accepted, or not believed, and must not be shown as done
            handoff.jobs.put(row.id, status=PAUSED)
        jobs.abort(handoff, row.id, f"{task.id} {why}")


def reopen(board: TaskBoard, actor: Actor, task: TaskFile) -> None:
    """Take the job of a task that is sent back to the graph that made its commits, if that job has handed it in."""
    handoff = handoff_of(board, actor, task)
    if not ((row := handoff.jobs.get(task.job)) and row.status in DONE_STATUSES):
        return
    task.job_holder = RUN_PREFIX + acceptance.name_for(task.id)
    board.save(task)
    file, graph = handoff.file(task.job), _author(handoff, task)
    if handoff.has_frame(task.job):  # it was ended by setting its row
        file.outcome = ""
        handoff.jobs.put(task.job, status=RUNNING)
    else:
        if file.frame not in ("", graph):
            file.frame, file.frame_request = graph, ""
        answers.reopen(handoff, task.job, graph)
    transitions.save_all(handoff)


def _author(handoff: HandOff, task: TaskFile) -> str:
    """The latest graph that delivers commits or that ended on a new one. A judge is no author."""
    workflow, found, before = handoff.workflow_of(task.job), handoff.row(task.job, "").kind, task.branch_start
    for ending in handoff.file(task.job).endings():
        graph = workflow.graphs.get(ending.graph)
        if graph and (graph.delivers or (ending.sha not in ("", before) and not graph.passes)):
            found = graph.name
        before = ending.sha or before
    return found
