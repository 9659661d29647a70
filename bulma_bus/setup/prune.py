"""`prune`: removing merged worktrees and finished records. What is unread, open, pending or still needed is kept."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.core import bus_file, disk, file_locks, git, logs, records
from bulma_bus.core.clock import DAY, parse_span, parse_time, stamp
from bulma_bus.core.document import Document
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout
from bulma_bus.core.names import is_name, sync_copies
from bulma_bus.core.text import quoted
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import jobs, waits, workflow
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.job_table import Job
from bulma_bus.knowledge import history
from bulma_bus.mail.files import DONE, OPEN, STATES, THREADS, UNREAD, Message, mailboxes, state_of
from bulma_bus.mail.topics import Topics
from bulma_bus.runner import outputs, places
from bulma_bus.runner.claim import CompletedClaim
from bulma_bus.tasks import approvals, artifacts, story
from bulma_bus.tasks.files import CANCELLED, COMPLETED, SETTLED, TaskBoard, TaskFile

FILES_PER_COMMIT = 200  # so that others get the lock in between
LONGEST_PAUSE = 365 * DAY  # after a longer one, it may be the clock that has jumped


class Pruned(Frozen):
    """What `prune` removed."""

    dry_run: bool  # if so, it only counted
    removed: Mapping[str, int]  # files, by kind; of jobs, their number
    kept: Mapping[str, str] = {}  # the finished jobs that are old enough and yet stay, each with the reason
    unmerged: Mapping[str, str] = {}  # the finished tasks that keep their branch and their record, each with the reason


def prune(context: Context, older_than: float | str | None, dry_run: bool, jobs: bool) -> Pruned:
    age = None if older_than is None else parse_span(str(older_than))
    if age is None and older_than is not None:
        raise BadInput(f"Cannot prune what is older than {older_than}. Give a number of days, zero or more.")
    if age is None and jobs:
        raise BadInput("--jobs needs --older-than DAYS, which says how many days' jobs to keep.")
    removed, unmerged = _remove_merged(context, dry_run)
    removed["worktree buses"] += _remove_buses(context, None if age is None else context.store.clock() - age, dry_run)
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


# The worktrees of tasks that were merged by hand, and the buses of those that are gone


def _remove_merged(context: Context, dry_run: bool) -> tuple[Counter[str], dict[str, str]]:
    """Returns how many worktrees and branches were removed, and why each other finished task keeps its own."""
    removed, kept, checkout = Counter[str](), dict[str, str](), context.location.project.path
    if not (checkout and context.location.git):
        return removed, kept
    tips = git.branches(checkout)
    tasks = context.read(lambda tx, _: places.with_branches(TaskBoard(tx), tips), who="unchecked", scan=True)
    users = sorted(tips.keys() - {task.branch for task in tasks})
    for task in (each for each in tasks if each.status in SETTLED and each.branch in tips and not each.landing):
        place = places.place_of(context.location, task)
        kinds = ("worktrees", "branches") if place.worktree.is_dir() else ("branches",)
        if not (onto := _merged_into(checkout, tips[task.branch], users)):
            kept[task.id] = f"{task.branch} is not merged."
        elif places.has_other_work(place, checkout):
            kept[task.id] = f"{quoted(str(place.worktree), 300)} has work that its branch lacks."
        elif dry_run or _remove_worktree(context, task, onto, tips):
            removed.update(kinds)
    return removed, kept


def _merged_into(checkout: Path, tip: str, branches: list[str]) -> str:
    """One of these that has all of its work. The one that is checked out may have it as a squashed commit."""
    listed = git.answer(checkout, "for-each-ref", "--contains", tip, "--format=%(refname:lstrip=2)", "refs/heads")
    having, own = [name for name in listed.split() if name in branches], git.head(checkout)[0]
    if having or own not in branches:
        return own if own in having else "".join(having[:1])
    is_clean, tree = git.run(checkout, "merge-tree", "--write-tree", "HEAD", tip)
    return own if is_clean and tree == git.answer(checkout, "rev-parse", "HEAD^{tree}") else ""


def _remove_worktree(context: Context, task: TaskFile, onto: str, tips: Mapping[str, str]) -> bool:
    """False if a run has the task, or it has been reopened just now."""
    place = places.place_of(context.location, task)
    context.store.make_folder(place.lock.parent)
    with suppress(Refused), file_locks.held(place.lock, 0, Refused("A run has the task.")):
        claim = CompletedClaim(context, place)
        if claim.file().status != task.status:
            return False
        if task.status == COMPLETED and not task.landed:
            claim.note(onto=onto, commit=task.commit or tips[task.branch])
            claim.complete({}, tips[onto])
        places.remove(context, place.worktree, place.branch)
        return True
    return False


def _remove_buses(context: Context, cutoff: float | None, dry_run: bool) -> int:
    """Of worktrees that git no longer has."""
    location = context.location
    going = location.home / ".pruned"  # a bus is first moved there, so that a kill leaves no half of one
    ours = (each for each in bus_file.every_location(location.home) if each.project.root == location.project.root)
    known = {each.root for each in location.worktrees()}
    gone = [each.checkout for each in ours if each.checkout.path and each.checkout.root not in known]

    def due(tx: Transaction, actor: Actor) -> list[Checkout]:
        return [each for each in gone if _bus_may_go(HandOff(tx, actor), each, cutoff)]

    gone = context.read(due, who="unchecked", scan=True)
    if dry_run:
        return len(gone)
    disk.delete_tree(going)
    if gone:
        context.store.make_folder(going)
        with file_locks.locked(location.lock, context.store.lock_seconds):  # which every writer of those buses holds
            gone = context.read(due, who="unchecked", scan=True)
            for each in gone:
                each.root.rename(going / each.root.name)
        disk.delete_tree(going)
    return len(gone)


def _bus_may_go(here: HandOff, checkout: Checkout, cutoff: float | None) -> bool:
    """That of a worktree which `run` did not make stays until it is as old as `cutoff`."""
    there, tasks = HandOff(here.tx, here.actor, checkout), TaskBoard(here.tx).live
    if os.path.lexists(str(checkout)) or any(task.job_checkout == checkout.root.name for task in tasks):
        return False
    if waits.any_in(here, checkout) or not all(map(there.jobs.is_finished, there.job_ids())):
        return False
    if Path(str(checkout)).parent == places.worktree_for(here.tx.location, "").parent:
        return True
    return cutoff is not None and all(int(each.lstat().st_mtime) <= cutoff for each in checkout.root.rglob("*"))


# Planning which records go. That reads the whole history, so it is done without the lock


class _Unit:
    """The files of one record, which go together or not at all."""

    def __init__(self, record: str) -> None:
        self.record = record
        self.named = {record}  # it stays if one of these does
        self.kinds: list[str] = []
        self.files: dict[Path, float | None] = {}  # with the time of their last change
        self.job = ""  # if the record is a job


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
        for message in _messages(self._tx, STATES):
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
        finished = list(filter(None, map(board.read, board.records.paths(finished=True))))
        for task in (*board.live, *board.ended_in_sight, *finished):
            if task.id in self._kept and task.status != CANCELLED and not task.landed:
                self._kept |= task.builds_on.keys()  # only their records can say that its branch has rejected work
        for task in finished:
            if self._is_old(task.finished_at) and task.status in SETTLED and task.id not in self._kept:
                self._add(task.id, "tasks", task.document.path)
                for kind, path in (("results", board.result_path(task.id)), ("stories", story.path_of(board, task.id))):
                    if self._tx.exists(path):
                        self._add(task.id, kind, path)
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
        live = self._live.union(*map(_jobs_in_use, self._handoff.neighbours()))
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
            files = {path: self._tx.modified(path) for path in files_in(self._handoff.file(job).folder)}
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
        for path in self._files(bus / THREADS):
            if path.stem not in self._kept:
                self._add(path.stem, "threads", path)
        keys = (self._tx.read_or_report(path, Document.parse) for path in self._files(bus / records.KEYS_FOLDER))
        for key in filter(None, keys):
            mail_or_task = key.get("scope").startswith(("send ", "publish ", "task "))
            if mail_or_task and self._is_old(key.get("created_at")) and self._kept.isdisjoint(key.names("record")):
                self._add(key.path.name, "keys", key.path, key.names("record"))

    def _files(self, folder: Path) -> list[Path]:
        return [folder / name for name in self._tx.names(folder, ".md")]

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
        if found := sync_copies([*folders, *names]):
            copy = Path(top, min(found))
            return f"{copy} is a copy, such as a sync tool makes. Take from it what you need, then delete it."
    return ""


def files_in(folder: Path) -> list[Path]:
    if folder.is_symlink():
        return []
    return sorted(Path(top, name) for top, _, names in os.walk(folder) for name in names)


def _jobs_in_use(handoff: HandOff) -> set[str]:
    return set(map(_job_record, _unfinished_jobs(handoff) | _waiting_jobs(handoff)))


def _in_use(handoff: HandOff) -> set[str]:
    """The records that unfinished work, or what waits for the user, refers to."""
    found, board = _jobs_in_use(handoff), TaskBoard(handoff.tx)
    for task in (*board.live, *board.ended_in_sight):
        found |= {task.id, *task.needs}
    for message in _messages(handoff.tx, (UNREAD, OPEN)):
        found |= _referred_to(message)
    return found


def _messages(tx: Transaction, states: Collection[str]) -> Iterator[Message]:
    return (message for box in mailboxes(tx) for state in states for message in box.messages(state))


def _referred_to(message: Message) -> set[str]:
    return {message.id, message.thread, message.reply_to or ""} - {""}


def _job_record(job: str) -> str:
    """A job may be called anything, such as `task-0001`."""
    return f"job {job.lower()}"


# Removing them. Each commit checks its part against the live work


def _carry_out(context: Context, plan: list[_Unit]) -> list[_Unit]:
    removed: list[_Unit] = []
    spared: set[str] = set()
    for batch in _batches(plan):
        if pinned := [unit.job for unit in batch if unit.job and workflow.FILE in (path.name for path in unit.files)]:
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
    table, removed = handoff.jobs, {unit.job for unit in gone}
    if rows := [row for row in table.all() if row.id in removed]:
        for row in rows:
            table.move_to_archive(row)  # so that its id is not given out again
        tx.write(table.path, table.normalised(), urgent=True)
    return gone


def _free_resources(tx: Transaction, actor: Actor, finished: Collection[str]) -> None:
    """A job whose row was finished by hand may still have a place, which nothing could give up once the job is gone."""
    handoff = HandOff(tx, actor)
    for job in sorted(set(finished) - _unfinished_jobs(handoff)):
        jobs.free_resources(handoff, job)
