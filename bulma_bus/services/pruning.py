"""Removing finished records. What is unread, open, pending or needed by something that is stays, as do the counters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from bulma_bus.agents.actor import Actor
from bulma_bus.context import Context
from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.mail import threads
from bulma_bus.mail.messages import DONE, STATES, Message, mailboxes, state_of
from bulma_bus.mail.topics import Topics
from bulma_bus.store import events, keys
from bulma_bus.store.clock import parse_span, parse_time
from bulma_bus.store.formats.document import Document
from bulma_bus.store.transaction import Transaction
from bulma_bus.tasks import approvals, artifacts
from bulma_bus.tasks.board import FINISHED, TaskBoard
from bulma_bus.views import timeline

FILES_PER_COMMIT = 200  # so that others get the lock in between


class Pruned(Frozen):
    """What `prune` removed."""

    dry_run: bool  # if so, it only counted
    removed: Mapping[str, int]  # files, by kind


def prune(context: Context, older_than: float | str, dry_run: bool) -> Pruned:
    if (age := parse_span(str(older_than))) is None:
        raise BadInput(f"Cannot prune what is older than {older_than}. Give a number of days, zero or more.")
    caller = context.caller()
    plan = context.read(lambda tx, _: list(_Plan(tx, caller, tx.now - age)), who="unchecked", scan=True)
    for at in range(0, 0 if dry_run else len(plan), FILES_PER_COMMIT):
        batch = plan[at : at + FILES_PER_COMMIT]

        def delete(tx: Transaction, _: Actor, batch: list[tuple[str, Path]] = batch) -> None:
            for _kind, path in batch:
                tx.delete(path)

        context.write(delete, who="anyone")
    if plan and not dry_run:
        rebuild_events(context)
    return Pruned(dry_run, dict(Counter(kind for kind, _ in plan)))


def rebuild_events(context: Context) -> None:
    """The records are listed without the lock, and the lines that were added meanwhile are carried over under it."""
    tail = events.Tail(context.location)
    listed = context.store.scan(timeline.listed)
    context.store.replace_events(lambda: [*listed, *tail.more()[0]])


class _Plan:
    def __init__(self, tx: Transaction, caller: Actor, cutoff: float) -> None:
        self._tx, self._caller, self._cutoff = tx, caller, cutoff
        self._kept: set[str] = set()  # ids of the records and threads that stay

    def __iter__(self) -> Iterator[tuple[str, Path]]:
        yield from self._messages()
        yield from self._posts()
        yield from self._envelopes()
        yield from self._tasks()
        yield from self._approvals()
        bus = self._tx.location.project.bus
        for path in self._files(bus / threads.FOLDER):
            if path.stem not in self._kept:
                yield "threads", path
        for path in self._files(bus / keys.FOLDER):
            key = self._tx.read_or_report(path, Document.parse)
            mail_or_task = key and key.get("scope").startswith(("send ", "publish ", "task "))
            if (
                key
                and mail_or_task
                and self._is_old(key.get("created_at"))
                and self._kept.isdisjoint(key.names("record"))
            ):
                yield "keys", path

    def _messages(self) -> Iterator[tuple[str, Path]]:
        copies: dict[str, list[Path]] = {}
        for box in mailboxes(self._tx):
            for message in filter(None, (box.get(state, each) for state in STATES for each in box.ids(state))):
                if state_of(message) == DONE and self._is_old(message.created_at):
                    copies.setdefault(message.id, []).append(message.path)
                else:
                    self._kept |= {message.id, message.thread, message.reply_to or ""}
        # A broadcast stays until every copy is done, and a message as long as a reply to it does.
        yield from (("messages", path) for each, paths in copies.items() if each not in self._kept for path in paths)

    def _posts(self) -> Iterator[tuple[str, Path]]:
        topics = Topics(self._tx)
        for post in (self._tx.read_or_report(path, Message.parse) for path in topics.records.paths()):
            if post and topics.is_expired(post):
                yield "posts", post.path
            elif post:
                self._kept.add(post.id)

    def _tasks(self) -> Iterator[tuple[str, Path]]:
        board, gone = TaskBoard(self._tx), set()
        needed = self._kept | {need for task in board.live for need in task.needs}
        for task in filter(None, map(board.read, board.records.paths(finished=True))):
            if task.status in FINISHED and self._is_old(task.finished_at) and task.id not in needed:
                gone.add(task.id)
                yield "tasks", task.document.path
                if self._tx.exists(board.result_path(task.id)):
                    yield "results", board.result_path(task.id)
        self._kept |= {*board.records.ids(), *board.records.ids(finished=True)} - gone
        for each in artifacts.records(self._tx).documents():
            if each.get("task") in gone:
                yield "artifacts", each.path

    def _approvals(self) -> Iterator[tuple[str, Path]]:
        for each in (each for used in (False, True) for each in approvals.records(self._tx).documents(finished=used)):
            granted = parse_time(each.get("granted_at"))
            if granted and granted + approvals.SECONDS <= self._cutoff:
                yield "approvals", each.path

    def _envelopes(self) -> Iterator[tuple[str, Path]]:
        handoff = HandOff(self._tx, self._caller)
        if handoff.is_damaged(handoff.jobs.path):
            return
        unfinished = {job for job in handoff.job_ids() if not handoff.jobs.is_finished(job)}
        unfinished.update(frame.job for frame in handoff.frames)
        latest = handoff.envelopes.latest()
        for envelope in handoff.envelopes.kept():
            in_use = envelope.job in unfinished or (latest and latest.id == envelope.id)
            # One with a payload stays, as the job's copy of it points to the same file.
            if not (in_use or envelope.get("payload_path")) and self._is_old(envelope.get("created_at")):
                yield "envelopes", envelope.path

    def _files(self, folder: Path) -> list[Path]:
        return [folder / name for name in self._tx.names(folder) if name.endswith(".md")]

    def _is_old(self, written: str) -> bool:
        return (moment := parse_time(written)) is not None and moment <= self._cutoff
