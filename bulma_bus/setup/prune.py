"""Removing finished records. What is unread, open, pending or needed by something that stays is kept.

The plan is made without the lock, since it reads the whole history. Each commit checks its part against the live work.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.core import logs, records
from bulma_bus.core import names as core_names
from bulma_bus.core.clock import DAY, parse_span, parse_time, stamp
from bulma_bus.core.document import Document
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.names import is_name
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import jobs, waits, workflow
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.job_table import Job
from bulma_bus.knowledge import history
from bulma_bus.mail import files as mail_files
from bulma_bus.mail.files import DONE, OPEN, STATES, UNREAD, Message, mailboxes, state_of
from bulma_bus.mail.topics import Topics
from bulma_bus.runner import outputs
from bulma_bus.setup import leftovers
from bulma_bus.tasks import approvals, artifacts, story
from bulma_bus.tasks.files import SETTLED, TaskBoard

FILES_PER_COMMIT = 200  # so that others get the lock in between
LONGEST_PAUSE = 365 * DAY  # after a longer one, it may be the clock that has jumped


class Pruned(Frozen):
    """What `prune` removed."""

    dry_run: bool  # if so, it only counted
    removed: Mapping[str, int]  # files, by kind; of jobs, their number
    kept: Mapping[str, str] = {}  # the finished jobs that are old enough and yet stay, each with the reason
    unmerged: Mapping[str, str] = {}  # the finished tasks that keep their branch and their record, each with the reason


def prune(context: Context, older_than: float | str | None, dry_run: bool, jobs: bool = False) -> Pruned:
    age = None if older_than is None else parse_span(str(older_than))
    if age is None and older_than is not None:
        raise BadInput(f"Cannot prune what is older than {older_than}. Give a number of days, zero or more.")
    if age is None and jobs:
        raise BadInput("--jobs needs --older-than DAYS, which says how many days' jobs to keep.")
    removed, unmerged = leftovers.remove_merged(context, dry_run)
    removed["worktree buses"] += leftovers.remove_buses(
        context, None if age is None else context.store.clock() - age, dry_run
    )
    if age is None:
        return Pruned(dry_run, dict(+removed), {}, unmerged)
    plan = context.read(lambda tx, actor: _plan(tx, actor, age, jobs, unmerged), who="unchecked", scan=True)
    units = list(plan.units.values()) if dry_run else _carry_out(context, list(plan.units.values()))
    removed.update(kind for unit in units for kind in unit.kinds)
    return Pruned(dry_run, dict(+removed), plan.kept_jobs, unmerged)


def rebuild_events(context: Context) -> None:
    """The records are listed without the lock, and the lines that were added meanwhile are carried over under it."""
    tail = logs.EventTail(context.location)
    listed = context.store.scan(history.listed)
    context.store.replace_events(lambda: [*listed, *tail.more()[0]])


# Planning


class _Unit:
    """The files of one record, which go together or not at all."""

    def __init__(self, record: str) -> None:
        self.record = record
        self.named = {record}  # it stays if one of these does
        self.kinds: list[str] = []
        self.files: dict[Path, float | None] = {}  # with the time of their last change
        self.job = ""


def _plan(tx: Transaction, caller: Actor, age: float, jobs: bool, kept: Collection[str]) -> _Plan:
    plan = _Plan(tx, caller, age, jobs, kept)
    # The last day does not count, since its records may have been stamped by the same wrong clock.
    last_used = max((moment for moment in plan.times if moment < tx.now - DAY), default=tx.now)
    if plan.units and tx.now - last_used > LONGEST_PAUSE:
        tx.warnings.append(
            f"The clock says {stamp(tx.now)}, over a year after this bus was last used. "
            f"In case it is wrong, ages are counted back from {stamp(last_used)}."
        )
        tx.now = last_used
        plan = _Plan(tx, caller, age, jobs, kept)
    return plan


class _Plan:
    def __init__(self, tx: Transaction, caller: Actor, age: float, jobs: bool, kept: Collection[str]) -> None:
        self._tx, self._cutoff = tx, tx.now - age
        self._handoff = HandOff(tx, caller)
        self._live = _in_use(self._handoff)
        self._kept = {*self._live, *kept}  # ids of the records and threads that stay
        self.units: dict[str, _Unit] = {}
        self.kept_jobs: dict[str, str] = {}
        self.times: list[float] = []  # every one that was looked at
        self._messages()
        self._posts()
        if not self._handoff.is_damaged(self._handoff.jobs.path):
            self._hand_off(jobs)
        self._tasks()
        self._approvals()
        self._launches()
        self._threads_and_keys()

    def _add(self, record: str, kind: str, path: Path, named: Iterable[str] = ()) -> None:
        unit = self.units.setdefault(record, _Unit(record))
        unit.kinds.append(kind)
        unit.files[path] = self._tx.modified(path)
        unit.named.update(named)

    def _messages(self) -> None:
        old = []
        for box in mailboxes(self._tx):
            for message in filter(None, (box.get(state, each) for state in STATES for each in box.ids(state))):
                if self._is_old(message.created_at) and state_of(message) == DONE:
                    old.append(message)
                else:
                    self._kept |= _referred_to(message)
        # A broadcast stays until every copy is done, and a message as long as a reply to it does.
        for message in old:
            if message.id not in self._kept:
                self._add(message.id, "messages", message.path)

    def _posts(self) -> None:
        topics = Topics(self._tx)
        for post in filter(None, (self._tx.read_or_report(path, Message.parse) for path in topics.records.paths())):
            self._time(post.created_at)
            if topics.is_expired(post):
                self._add(post.id, "posts", post.path)
            else:
                self._kept.add(post.id)

    def _tasks(self) -> None:
        board = TaskBoard(self._tx)
        for live in board.live:
            self._time(live.document.get("created_at"))
        for task in filter(None, map(board.read, board.records.paths(finished=True))):
            if self._is_old(task.finished_at) and task.status in SETTLED and task.id not in self._kept:
                self._add(task.id, "tasks", task.document.path)
                if self._tx.exists(board.result_path(task.id)):
                    self._add(task.id, "results", board.result_path(task.id))
                if self._tx.exists(story.path_of(board, task.id)):
                    self._add(task.id, "stories", story.path_of(board, task.id))
                for path in self._files(board.answers_folder(task.id)):
                    self._add(task.id, "answers", path)
        self._kept |= {*board.records.ids(), *board.records.ids(finished=True)} - self.units.keys()
        for each in artifacts.records(self._tx).documents():
            if each.get("task") in self.units:
                self._add(each.get("task"), "artifacts", each.path)

    def _approvals(self) -> None:
        for each in (each for used in (False, True) for each in approvals.records(self._tx).documents(finished=used)):
            granted = self._time(each.get("granted_at"))
            if granted and granted + approvals.VALID_SECONDS <= self._cutoff:
                self._add(each.path.stem, "approvals", each.path)

    def _launches(self) -> None:
        others = (_unfinished_jobs(each) | _waiting_jobs(each) for each in self._handoff.neighbours())
        live = self._live | {_job_record(job) for jobs in others for job in jobs}
        for path in outputs.kept(self._tx):
            subject, written = outputs.subject_of(path), self._tx.modified(path)
            if written and int(written) <= self._cutoff and live.isdisjoint((subject, _job_record(subject))):
                self._add(f"launch {path.name}", "launches", path)

    def _hand_off(self, jobs: bool) -> None:
        latest, envelopes = self._handoff.envelopes.latest(), self._handoff.envelopes.kept()
        old = {each.path for each in envelopes if self._is_old(each.get("created_at"))}
        if jobs:
            self._jobs(but={each.job for each in envelopes if each.path not in old})
        if latest:
            old.discard(self._handoff.envelopes.records.folder / f"{latest.id}.md")
        for envelope in envelopes:
            job = _job_record(envelope.job)
            if envelope.path not in old or job in self._kept:
                continue
            if not envelope.get("payload_path"):
                self._add(envelope.path.stem, "envelopes", envelope.path, [job])
            elif job in self.units:  # the job's copy of it points to the same payload
                self._add(job, "envelopes", envelope.path)
                self._add(job, "payloads", envelope.path.with_suffix(".payload.md"))

    def _jobs(self, but: set[str]) -> None:
        """Not every ending is stamped, so the times of a job's files count too."""
        finished = _finished_jobs(self._handoff)
        for job in sorted(finished.keys() - but):
            files = {path: self._tx.modified(path) for path in _files_in(self._handoff.file(job).folder)}
            times = [int(when) for when in files.values() if when]
            self.times += times
            if not (files or self._handoff.jobs.get(job)) or max(times, default=0) > self._cutoff:
                continue
            if finished[job]:
                self.kept_jobs[job] = finished[job]
            else:
                unit = self.units[_job_record(job)] = _Unit(_job_record(job))
                unit.job, unit.kinds, unit.files = job, ["jobs"], files

    def _threads_and_keys(self) -> None:
        bus = self._tx.location.project.bus
        for path in self._files(bus / mail_files.THREADS):
            if path.stem not in self._kept:
                self._add(path.stem, "threads", path)
        for key in filter(
            None, (self._tx.read_or_report(path, Document.parse) for path in self._files(bus / records.KEYS_FOLDER))
        ):
            mail_or_task = key.get("scope").startswith(("send ", "publish ", "task "))
            if mail_or_task and self._is_old(key.get("created_at")) and self._kept.isdisjoint(key.names("record")):
                self._add(key.path.name, "keys", key.path, key.names("record"))

    def _files(self, folder: Path) -> list[Path]:
        return [folder / name for name in self._tx.names(folder) if name.endswith(".md")]

    def _is_old(self, written: str) -> bool:
        return (moment := self._time(written)) is not None and moment <= self._cutoff

    def _time(self, written: str) -> float | None:
        if (moment := parse_time(written)) is not None:
            self.times.append(moment)
        return moment


def _unfinished_jobs(handoff: HandOff) -> set[str]:
    found = {job for job in handoff.job_ids() if not handoff.jobs.is_finished(job)}
    return found | {handoff.slot.holder, *handoff.slot.waiting, *(frame.job for frame in handoff.frames)} - {""}


def _waiting_jobs(handoff: HandOff) -> set[str]:
    """The jobs that wait for the user."""
    return {row.id for row in handoff.jobs.all() if waits.may_wait(handoff, row.id)}


def _finished_jobs(handoff: HandOff) -> dict[str, str]:
    """Each finished job, with why it must stay if it must."""
    rows = {row.id: row for row in (*handoff.jobs.archived(), *handoff.jobs.all())}
    live, latest = _unfinished_jobs(handoff), handoff.envelopes.latest()
    found = {job: _why_it_stays(handoff, row) for job, row in rows.items() if is_name(job) and job not in live}
    for job in found.keys() & {*_waiting_jobs(handoff), *(row.id for row in waits.archived(handoff))}:
        found[job] = "it waits for you. See inbox."
    if latest and latest.get("payload_path") and latest.job in found:
        found[latest.job] = found[latest.job] or "ENVELOPE.md still points to its payload, until the next hop."
    return found


def _why_it_stays(handoff: HandOff, row: Job) -> str:
    if os.path.isdir(row.worktree):  # only its row leads there
        command = shlex.join(("git", "worktree", "remove", row.worktree))
        return f"its worktree still exists. When you no longer need that, run: {command}"
    for top, folders, names in os.walk(handoff.file(row.id).folder):
        if found := core_names.sync_copies([*folders, *names]):
            copy = Path(top, min(found))
            return f"{copy} is a copy, such as a sync tool makes. Take from it what you need, then delete it."
    return ""


def _files_in(folder: Path) -> list[Path]:
    if folder.is_symlink():
        return []
    return sorted(Path(top, name) for top, _, names in os.walk(folder) for name in names)


def _in_use(handoff: HandOff) -> set[str]:
    """The records that unfinished work, or what waits for the user, refers to."""
    found = {_job_record(job) for job in _unfinished_jobs(handoff) | _waiting_jobs(handoff)}
    board = TaskBoard(handoff.tx)
    for task in (*board.live, *board.exhausted):
        found |= {task.id, *task.needs}
    for box in mailboxes(handoff.tx):
        for message in filter(None, (box.get(state, each) for state in (UNREAD, OPEN) for each in box.ids(state))):
            found |= _referred_to(message)
    return found


def _referred_to(message: Message) -> set[str]:
    return {message.id, message.thread, message.reply_to or ""} - {""}


def _job_record(job: str) -> str:
    """A job may be called anything, such as `task-0001`."""
    return f"job {job.lower()}"


# Removing


def _carry_out(context: Context, plan: list[_Unit]) -> list[_Unit]:
    removed: list[_Unit] = []
    spared: set[str] = set()
    for batch in _batches(plan):
        if pinned := [unit.job for unit in batch if unit.job and _has_own_workflow(unit.files)]:
            context.write(partial(_free_resources, finished=pinned), who="anyone")
        gone = context.write(partial(_remove, batch=batch, spared=spared), who="anyone")
        spared |= {unit.record for unit in batch if unit not in gone}
        removed += gone
    if folders := [context.location.checkout.bus / "jobs" / unit.job for unit in removed if unit.job]:
        context.store.remove_empty(folders)
    if removed:
        rebuild_events(context)
    return removed


def _batches(plan: list[_Unit]) -> Iterator[list[_Unit]]:
    batch: list[_Unit] = []
    files = 0
    for unit in plan:
        batch.append(unit)
        files += len(unit.files)
        if files >= FILES_PER_COMMIT:
            yield batch
            batch, files = [], 0
    if batch:
        yield batch


def _remove(tx: Transaction, actor: Actor, batch: list[_Unit], spared: set[str]) -> list[_Unit]:
    tx.seal()  # damaged files stay where they are
    handoff, gone = HandOff(tx, actor), []
    in_use = spared | _in_use(handoff)
    for unit in batch:
        if in_use.isdisjoint(unit.named) and all(tx.modified(path) == when for path, when in unit.files.items()):
            gone.append(unit)
            for path in unit.files:
                tx.delete(path)
        else:
            in_use.add(unit.record)
    _archive_rows(handoff, [unit.job for unit in gone if unit.job])
    return gone


def _free_resources(tx: Transaction, actor: Actor, finished: Collection[str]) -> None:
    """A job whose row was finished by hand may still have a place, which nothing could give up once the job is gone."""
    handoff = HandOff(tx, actor)
    for job in sorted(set(finished) - _unfinished_jobs(handoff)):
        jobs.free_resources(handoff, job)


def _archive_rows(handoff: HandOff, jobs: Collection[str]) -> None:
    """Their rows go to JOBS.archive.md, so that their ids are not given out again."""
    table = handoff.jobs
    if rows := [row for row in table.all() if row.id in jobs]:
        for row in rows:
            table.move_to_archive(row)
        handoff.tx.write(table.path, table.normalised(), urgent=True)


def _has_own_workflow(files: Collection[Path]) -> bool:
    return any(path.name == workflow.FILE for path in files)
