"""`inbox` and `status --all`: what needs a person and what was finished, in this repository or in every one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.core import git
from bulma_bus.core.clock import check_time, parse_time, stamp
from bulma_bus.core.errors import BusError
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.lease import HELD
from bulma_bus.core.repository import commit_of
from bulma_bus.core.text import Step
from bulma_bus.handoff import verdicts, waits
from bulma_bus.handoff.envelopes import same_commit
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.handoff.graph import DONE, DONE_STATUSES
from bulma_bus.handoff.job_table import KEEP_FINISHED, STOPPED, Job
from bulma_bus.overview import needs, repositories
from bulma_bus.overview.needs import InboxItem
from bulma_bus.overview.repositories import Repository
from bulma_bus.overview.status import Status, held_in, status_of
from bulma_bus.tasks import story
from bulma_bus.tasks.files import CANCELLED, COMPLETED, EXHAUSTED, FINISHED, TaskBoard, TaskFile, finished_since
from bulma_bus.tasks.story import TaskStep

DEFAULT_SINCE = "24h"


class FinishedWork(Frozen):
    """A task or a job that is over. A task and its job are one entry."""

    id: str  # the task's, or else the job's
    kind: str  # task or job
    title: str
    verdict: str  # the last that its job gave; else completed, cancelled, aborted or the job's status
    branch: str | None  # where its work is
    at: str  # when, in UTC
    checkout: Path | None  # where it was done; for a task, the repository's main one
    result: str = ""  # what its agent said at the end
    job: str | None = None  # the one that it was done as
    checks: tuple[str, ...] = ()  # the last verdict of each graph that judged it before the end, such as `qa PASS`
    pr: str | None = None  # the URL of its job's pull request
    caveat: str | None = None  # what to know about a completed task's work: not tested, waived or no change
    commit: str | None = None  # the one that was accepted, or that its job ended on
    checked: bool = False  # it has passed the check of `run` or `land`
    landed_on: str | None = None  # the branch that it has landed on, or was merged into
    tokens: int | None = None  # those of its launches; None if none were measured
    cost: float | None = None  # in US dollars, as far as that was reported
    seconds: float | None = None  # how long its launches and checks ran, or else it was held
    evidence: tuple[TaskStep, ...] = ()  # each judge's last verdict, and the check that it passed, with their commits
    sent_back: int = 0  # how often
    added: int | None = None  # lines
    removed: int | None = None  # lines
    diff: str | None = None  # the git command that shows its own changes

    @property
    def doubts(self) -> list[str]:
        """Why its being done should not be taken on trust: not tested, waived or no change."""
        if self.kind == "job":
            return [each for each in self.checks if each in (verdicts.NOT_TESTED, verdicts.WAIVED)]
        if self.caveat:
            return self.caveat.split(", ")
        return [] if self.evidence or self.checks or self.verdict == CANCELLED else [verdicts.NOT_TESTED]


class UserInbox(Frozen):
    """What needs a person, and what was finished."""

    items: tuple[InboxItem, ...]  # by repository, and in each the oldest first; however old they are
    finished: tuple[FinishedWork, ...]  # oldest first
    since: str  # the time from which finished work is listed, in UTC
    now: str  # when it was read, in UTC
    checkout: Path | None  # the caller's
    all: bool = False  # whether it covers the whole machine
    left_out: tuple[str, ...] = ()  # what is not listed, and how to see it
    unreadable: tuple[str, ...] = ()  # the files and buses that could not be read, with the cause and the cure
    unfinished_tasks: int = 0  # all that are on the board, whether they need a person or not
    next: tuple[Step, ...] = ()  # what can be done about the finished tasks


class Overview(Frozen):
    """Every checkout under a home."""

    home: Path  # the folder that holds their buses
    checkouts: tuple[Status, ...]  # the status of each
    unreadable: tuple[str, ...]  # why each of the others could not be read
    first_graph: str = ""  # of the caller's workflow; not in the JSON
    needs_you: tuple[InboxItem, ...] = ()  # what `inbox --all` lists; not in the JSON
    finished: int = 0  # how many tasks and jobs have ended in the last day; not in the JSON

    def to_json(self) -> dict[str, Any]:
        """The record as `--json` prints it."""
        return {key: value for key, value in super().to_json().items() if key in ("home", "checkouts", "unreadable")}


def inbox_for(context: Context, whole_machine: bool, since: str | None) -> UserInbox:
    now = context.store.clock()
    start = check_time(since or DEFAULT_SINCE, now)
    if not whole_machine:
        found = _inbox_of(repositories.own(context), start)
        if context.location.project.bus.is_dir():
            return found.replace(next=tuple(_choices(context.caller().replace(voice=""), found.finished)))
        command = context.caller().at("").command("inbox", "--all")
        return found.replace(left_out=(f"the rest of this machine, as this folder has no bus. See {command}",))
    unreadable: list[str] = []
    parts = list(repositories.each_repository(context, True, lambda each: _inbox_of(each, start), unreadable))
    return UserInbox(
        items=tuple(item for each in parts for item in each.items),
        finished=_oldest_first(work for each in parts for work in each.finished),
        since=stamp(start),
        now=stamp(now),
        checkout=context.location.checkout.path,
        all=True,
        left_out=tuple(what for each in parts for what in each.left_out),
        unreadable=(*unreadable, *(why for each in parts for why in each.unreadable)),
        unfinished_tasks=sum(each.unfinished_tasks for each in parts),
    )


def status_all(context: Context) -> Overview:
    """A repository's mail and tasks count for its main checkout, and not again for each worktree."""
    inbox, unreadable = inbox_for(context, True, None), list[str]()

    def look(handoff: HandOff) -> Status:
        return status_of(handoff, items=[each for each in inbox.items if each.checkout == handoff.checkout.path])

    checkouts = _with_shared_slots(tuple(repositories.each_bus(context, look, unreadable)))
    found = Overview(context.location.home, checkouts, tuple(unreadable), "", inbox.items, len(inbox.finished))
    if checkouts or unreadable:
        return found
    return found.replace(first_graph=context.read(viewing(lambda here: here.workflow.default_sender), who="unchecked"))


def _with_shared_slots(checkouts: tuple[Status, ...]) -> tuple[Status, ...]:
    """Tell each checkout of a claim in another worktree. A bus that is read from afar does not know its worktrees."""
    holders = {each.project: each for each in checkouts if each.qa.state == HELD}
    told = []
    for each in checkouts:
        holder, qa = holders.get(each.project, each), each.qa
        if holder is not each:
            qa = qa.replace(elsewhere=held_in(holder.qa.active, holder.checkout))
        told.append(each.replace(qa=qa))
    return tuple(told)


def _choices(actor: Actor, finished: Sequence[FinishedWork]) -> Iterator[Step]:
    work = [each for each in finished if each.kind == "task" and each.commit and each.verdict != CANCELLED]
    if work:
        yield Step("To have one reworked", (actor.command("task", "retry", "ID", "--body", "FEEDBACK"),))
    if not all(each.landed_on for each in work):
        yield Step("To reject one that has not landed", (actor.command("task", "cancel", "ID"),))
        yield Step("To check the rest, and merge it here", (actor.command("land", "--check", "COMMAND"),))


def _oldest_first(finished: Iterable[FinishedWork]) -> tuple[FinishedWork, ...]:
    return tuple(sorted(finished, key=lambda each: each.at))


def _inbox_of(repository: Repository, since: float) -> UserInbox:
    def look(here: HandOff) -> UserInbox:
        tx, board, start = here.tx, TaskBoard(here.tx), stamp(since)
        inbox = UserInbox((), (), start, stamp(tx.now), tx.location.checkout.path)
        ended: list[TaskFile] = []
        with suppress(BusError):  # the needs say what cannot be read
            inbox = inbox.replace(unfinished_tasks=len(board.live))
            ended = _ended_since(board, since)
        found = needs.needs_of(here, board, checkouts=repository.checkouts, past_tasks=ended)
        finished, left_out, unreadable = list[FinishedWork](), list[str](), list(found.unreadable)
        try:
            for handoff in found.handoffs:
                jobs = _finished_jobs(handoff)
                finished += [job for job in jobs if job.at >= start]
                left_out += _archived(handoff, jobs, start)
            finished += [_finished_task(board, task, found.handoffs) for task in ended if task.status != EXHAUSTED]
        except BusError as error:
            unreadable.append(str(error))
        return inbox.replace(
            items=found.items,
            finished=_oldest_first(finished),
            left_out=tuple(left_out),
            unreadable=tuple(dict.fromkeys((*unreadable, *map(str, tx.damage)))),
        )

    return _with_merges(repository.context.read(viewing(look), who="unchecked"), repository.context)


# What was finished


def _archived(handoff: HandOff, jobs: Sequence[FinishedWork], start: str) -> Iterator[str]:
    if jobs and all(job.at >= start for job in jobs) and handoff.tx.exists(handoff.jobs.archive):
        command = handoff.command("job", "list", "--all")
        yield f"the jobs that ended before a checkout's latest {KEEP_FINISHED}. See {command}"


def _finished_jobs(handoff: HandOff) -> list[FinishedWork]:
    """Of the rows that JOBS.md still has. A job that waits for the user is an item, and a task stands for its job."""
    rows = [row for row in handoff.jobs.all() if row.finished and not handoff.file(row.id).task]
    rows = [row for row in rows if row.status not in STOPPED or handoff.file(row.id).aborted]
    return [_finished_job(handoff, row) for row in rows if not verdicts.doubt(handoff, row)]


def _finished_job(handoff: HandOff, row: Job) -> FinishedWork:
    file, (verdict, said, moment) = handoff.file(row.id), _ending(handoff, row)
    given = file.verdicts()
    latest = {each.graph: each.status for each in given}
    if given and given[-1].status == verdict:
        del latest[given[-1].graph]
    caveat = verdicts.caveat(handoff, row.id)
    graphs = handoff.workflow_of(row.id).graphs
    # A pass that needed a waiver was for other work.
    checks = [
        f"{name} {word}"
        for name, word in latest.items()
        if not (caveat == verdicts.WAIVED and graphs[name].is_pass(word))
    ]
    return FinishedWork(
        row.id,
        "job",
        needs.title_of(handoff, row.id),
        verdict,
        file.branch or _branch_of_results(handoff, row.id) or None,
        stamp(moment),
        handoff.checkout.path,
        said,
        row.id,
        tuple(filter(None, (*checks, caveat, _later_commits(handoff, row)))),
        row.pr or None,
        commit=file.sha or None,
        **_used(story.read(handoff.tx, story.path_of_job(handoff.checkout, row.id))),
    )


def _used(steps: Sequence[TaskStep]) -> dict[str, Any]:
    ran = [each for each in steps if each.exit_status is not None]
    amounts = {key: sum(getattr(each, key) or 0 for each in ran) for key in ("tokens", "cost", "seconds")}
    return {key: round(amount, 6) or None for key, amount in amounts.items()}


def _ending(handoff: HandOff, row: Job) -> tuple[str, str, float]:
    """Its verdict, what was said with that, and when."""
    file, result = handoff.file(row.id), waits.last_result(handoff, row.id)
    changed = handoff.tx.modified(file.document.path) or handoff.tx.modified(file.folder) or 0
    if reason := file.aborted:
        return "aborted", reason, changed
    if result is None or result.to:  # its row was set
        return row.status, "", changed
    return result.get("verdict") or result.status, result.body, parse_time(result.get("created_at")) or changed


def _later_commits(handoff: HandOff, row: Job) -> str:
    """People merge by the branch's name, so they must know if it has more than was judged."""
    file, folder = handoff.file(row.id), handoff.tx.location.project.path
    tip = commit_of(str(folder), file.branch) if folder and file.branch and file.sha else ""
    has_moved = tip and row.status in DONE_STATUSES and not same_commit(tip, file.sha)
    return f"at {file.sha[:10]}, and the branch has moved since" if has_moved else ""


def _branch_of_results(handoff: HandOff, job: str) -> str:
    """A job is often started on main and then gets its branch, so a hop knows better than its last result."""
    file = handoff.file(job)
    results = [handoff.envelopes.read(file.result_path(each.graph)) for each in reversed(file.verdicts())]
    known = [each for each in (*results, waits.last_result(handoff, job)) if each and each.get("branch")]
    return min(known, key=lambda each: not each.to).get("branch") if known else ""


def _finished_task(board: TaskBoard, task: TaskFile, handoffs: Sequence[HandOff]) -> FinishedWork:
    result = (board.tx.read(board.result_path(task.id)) or b"").decode(errors="replace")
    checkout, branch = board.tx.location.project.path, task.branch or None
    found = FinishedWork(
        task.id, "task", task.title, task.status, branch, task.finished_at, checkout, result or task.reason
    )
    found = found.replace(caveat=task.caveat or None, **_evidence(board, task))
    handoff = next((each for each in handoffs if each.checkout.root.name == task.job_checkout), None)
    row = handoff.jobs.get(task.job) if handoff else None
    if not (handoff and row and row.finished) or row.status in STOPPED or task.reason:  # its job did not end it
        was_pruned = task.job and not row and task.status == COMPLETED and found.checks
        return found.replace(job=task.job or None, verdict=DONE if was_pruned else found.verdict)
    job = _finished_job(handoff, row)
    return found.replace(verdict=job.verdict, branch=branch or job.branch, job=job.id, checks=job.checks, pr=job.pr)


def _evidence(board: TaskBoard, task: TaskFile) -> dict[str, Any]:
    """From the task's own files, which outlast its worktree."""
    steps, spent = story.steps_of(board, task.id), board.spent(task)
    checks = [each for each in steps if each.step == story.CHECK and each.passed and task.checked][-1:]
    judged = story.verdicts(steps) if task.status == COMPLETED else []
    commits = task.diff.split() or [task.branch_start, task.commit]
    counted = re.fullmatch(r"\+(\d{1,15}) -(\d{1,15})", task.lines)
    has_diff = all(each.isalnum() for each in commits) and len(set(commits)) == 2
    return {
        "checks": tuple(f"{each.graph} {each.text}" for each in judged if not task.caveat),
        "commit": task.commit or None,
        "checked": bool(task.checked),
        "landed_on": task.onto if task.landed else None,
        "tokens": int(spent["tokens"]) or None,
        "cost": spent["cost"] or None,
        "seconds": _used(steps)["seconds"] or spent["seconds"] or None,
        "evidence": (*judged, *checks),
        "sent_back": sum(each.step == story.SENT_BACK for each in steps),
        "added": counted and int(counted[1]),
        "removed": counted and int(counted[2]),
        "diff": f"git diff {commits[0][:10]} {commits[1][:10]}" if has_diff else None,
    }


def _with_merges(found: UserInbox, context: Context) -> UserInbox:
    """Git knows what the user has merged by hand."""
    checkout = context.location.project.path
    due = {each.id for each in found.finished if each.diff and each.verdict != CANCELLED and not each.landed_on}
    if not (due and checkout and (onto := git.head(checkout)[0])):
        return found
    ok, merged = git.run(checkout, "for-each-ref", "--merged", "HEAD", "--format=%(refname:lstrip=2)", "refs/heads")
    tips = git.branches(checkout) if ok else {}

    def is_merged(work: FinishedWork) -> bool:
        return (
            work.branch in merged.split() if work.branch in tips else git.contains(checkout, "HEAD", work.commit or "")
        )

    finished = (each.replace(landed_on=onto) if each.id in due and is_merged(each) else each for each in found.finished)
    return found.replace(finished=tuple(finished))


def _ended_since(board: TaskBoard, moment: float) -> list[TaskFile]:
    found = filter(None, map(board.read, finished_since(board.records, moment)))
    return [task for task in found if task.status in FINISHED and (parse_time(task.finished_at) or 0) >= int(moment)]
