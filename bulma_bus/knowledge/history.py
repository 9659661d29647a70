"""Hand-offs, messages, posts and people's prompts in one sequence, to search or to follow."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cache
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import USER, Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.core import logs
from bulma_bus.core.clock import check_seconds, parse_time, stamp
from bulma_bus.core.file_locks import LOCK_SECONDS
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import containing
from bulma_bus.core.logs import EventEntry
from bulma_bus.core.masking import learn_secrets, masked
from bulma_bus.core.names import is_handle
from bulma_bus.core.text import check_limit
from bulma_bus.core.transaction import Transaction
from bulma_bus.core.waiting import commits
from bulma_bus.handoff import envelopes
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.hosts.known import transcript_files
from bulma_bus.hosts.transcripts import Reader
from bulma_bus.mail import files as mail_files
from bulma_bus.mail import topics
from bulma_bus.mail.files import DONE, OPEN, STATES, UNREAD, Mailbox, Message, mailboxes, state_of, states_abroad

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PROMPT = "prompt"
TEXT_KEPT = 1000
TEXT_SEARCHED = 100_000
BUDGET = 20_000  # characters
PROMPT_BUDGET, PROMPT_EVENTS = 7000, 40  # for the prompt of an agent that is new here


class Event(Frozen):
    """A hand-off, a message, a post or a person's prompt. In JSON, `sender` is `from`."""

    at: str
    event: str  # hand-off, message, post or prompt
    id: str  # that of the envelope, message or post
    sender: str
    to: tuple[str, ...]  # the agents or the graph that it went to
    kind: str  # a message's kind, or a hand-off's type and status
    body: str
    trust: str | None = None  # as in `Message.trust`
    thread: str | None = None  # a message's thread
    topic: str | None = None  # a post's topic
    job: str | None = None  # a hand-off's job
    read: bool | None = None  # by all its recipients; None for all but messages
    done: bool | None = None  # dealt with by all its recipients; None for all but messages
    states: Mapping[str, str] | None = None  # unread, open or done, by recipient

    def to_json(self) -> dict[str, Any]:
        return {"from" if key == "sender" else key: value for key, value in super().to_json().items()}


class Transcript(Frozen):
    """The newest events on the bus that matched."""

    events: tuple[Event, ...]  # oldest first
    earlier: int  # how many older events the limit left unsearched


class History(Frozen):
    """The newest events on the bus, merged with people's prompts."""

    events: tuple[Event, ...]  # oldest first
    earlier: int  # how many older ones are known to be left out
    skipped: tuple[str, ...]  # what could not be read of the hosts' transcripts


class Filter(Frozen):
    pending: bool = False
    thread: str | None = None
    agent: str | None = None
    since: float | None = None
    words: tuple[str, ...] = ()

    def admits(self, event: Event) -> bool:
        return (
            (not self.pending or event.done is False)
            and (not self.thread or self.thread in (event.thread, event.id))
            and (not self.agent or self.agent.lower() in map(str.lower, (event.sender, *event.to)))
            and (self.since is None or (parse_time(event.at) or 0) >= self.since)
            and self._has_words(event)
        )

    def _has_words(self, event: Event) -> bool:
        text = f"{event.kind} {event.topic or ''} {event.job or ''} {event.body}".casefold()
        return all(word.casefold() in text for word in self.words)


def _resolved(tx: Transaction, wanted: Filter) -> Filter:
    """A nickname stands for its agent, and any message for its thread."""
    if wanted.agent:
        nicknamed = (each.name for each in Roster(tx).all() if each.nickname.lower() == str(wanted.agent).lower())
        wanted = wanted.replace(agent=next(nicknamed, wanted.agent))
    if wanted.thread and wanted.thread.startswith("msg-"):
        wanted = wanted.replace(thread=mail_files.find_anywhere(tx, wanted.thread, USER).thread)
    return wanted


# The newest events


def transcript(context: Context, wanted: Filter, limit: int) -> Transcript:
    check_limit(limit)
    return context.read(lambda tx, _: _newest(tx, _resolved(tx, wanted), limit), who="unchecked", scan=True)


def _newest(tx: Transaction, wanted: Filter, limit: int) -> Transcript:
    entries: Iterator[EventEntry]
    if wanted.pending:
        pending = [*_messages_listed(tx, (UNREAD, OPEN)), *_pending_abroad(tx)]
        pending.sort(key=lambda entry: entry[0])
        entries = reversed(pending)
    else:
        entries = logs.newest_events(tx.location) or reversed(listed(tx))
    found: list[Event] = []
    seen: set[str] = set()
    earlier = 0
    for entry in entries:
        if entry[2] in seen or (wanted.since and entry[0] < int(wanted.since)):
            continue
        seen.add(entry[2])
        if len(found) >= limit:
            earlier += 1
        elif (event := _event_of(tx, entry)) and wanted.admits(event):
            found.append(event)
    return Transcript(tuple(reversed(found)), earlier)


def _event_of(tx: Transaction, entry: EventEntry) -> Event | None:
    """None if the record is not there."""
    moment, kind, path = entry[0], entry[1], tx.location.home / entry[2]
    if kind == envelopes.EVENT:
        envelope = tx.read_or_report(path, Envelope.parse)
        return _hand_off(envelope, moment) if envelope else None
    if kind == topics.EVENT:
        post = tx.read_or_report(path, Message.parse)
        return _mail(post, kind, moment) if post and not topics.Topics(tx).is_expired(post) else None
    return _message(tx, path, moment) if kind == mail_files.EVENT else None


def _message(tx: Transaction, path: Path, moment: float) -> Event | None:
    """`path` is where its first recipient got it. Each recipient's copy has a state of its own."""
    owner = path.parent.parent.name
    first = Mailbox(tx, owner).find(path.stem) if is_handle(owner) else None
    if first is None:
        return None
    if first.to_repository:
        states = states_abroad(tx, first)
    else:
        copies = {name: Mailbox(tx, name).find(first.id) for name in first.to if name != owner and is_handle(name)}
        states = {owner: state_of(first)} | {name: state_of(copy) for name, copy in copies.items() if copy}
    event = _mail(first, mail_files.EVENT, moment)
    if not states:  # the other repository has pruned it, or has moved
        return event
    read, done = UNREAD not in states.values(), set(states.values()) == {DONE}
    return event.replace(to=first.to or (owner,), read=read, done=done, states=states)


def _hand_off(envelope: Envelope, moment: float) -> Event:
    kind = f"{envelope.type} {envelope.status}".strip()
    to = (envelope.to,) if envelope.to else ()
    at = envelope.get("created_at") or stamp(moment)
    return Event(at, envelopes.EVENT, envelope.id, envelope.sender, to, kind, envelope.body, job=envelope.job or None)


def _mail(message: Message, kind: str, moment: float) -> Event:
    at = message.created_at or stamp(moment)
    event = Event(at, kind, message.id, message.sender, message.to, message.kind, message.body)
    return event.replace(trust=message.trust, thread=message.thread, topic=message.topic)


# The records that the log has a line for


def listed(tx: Transaction) -> list[EventEntry]:
    """The event log, rebuilt from the records."""
    found = _messages_listed(tx, STATES)
    found += [_entry(tx, topics.EVENT, post.path, post.created_at) for post in topics.Topics(tx).posts()]
    for checkout in tx.location.worktrees():
        for path in _envelope_paths(tx, checkout.bus):
            envelope = tx.read_or_report(path, Envelope.parse)
            # Beside a job lie copies of envelopes from the trail too, which have the trail's ids.
            if envelope and envelope.id in (path.stem, f"{envelope.job}-request", f"{envelope.job}-result"):
                found.append(_entry(tx, envelopes.EVENT, path, envelope.get("created_at")))
    return sorted(found, key=lambda entry: entry[0])


def _messages_listed(tx: Transaction, states: tuple[str, ...]) -> list[EventEntry]:
    found: dict[str, EventEntry] = {}
    for box in mailboxes(tx):
        for state in states:
            for message_id in box.ids(state):
                if message_id not in found and (message := box.get(state, message_id)):
                    found[message_id] = _entry(tx, mail_files.EVENT, box.path(UNREAD, message_id), message.created_at)
    return [found[message_id] for message_id in sorted(found, key=mail_files.order)]


def _pending_abroad(tx: Transaction) -> Iterator[EventEntry]:
    """The sender's copy of a message to another repository is filed as done, and is known by the tag in its name."""
    for box in mailboxes(tx):
        for copy in (box.get(DONE, each) for each in box.ids(DONE) if mail_files.untagged(each) != each):
            if copy and copy.to_repository and set(states_abroad(tx, copy).values()) - {DONE}:
                yield _entry(tx, mail_files.EVENT, copy.path, copy.created_at)


def _envelope_paths(tx: Transaction, bus: Path) -> Iterator[Path]:
    folders = [bus / "jobs" / job for job in tx.names(bus / "jobs") if not (bus / "jobs" / job).is_file()]
    endings = ("-request.md", "-result.md", "RESULT.md")
    beside_jobs = [folder / name for folder in folders for name in tx.names(folder) if name.endswith(endings)]
    records = envelopes.records_in(tx, bus)
    yield from (path for path in beside_jobs if path.stem.endswith("request"))
    yield from map(records.path, records.ids())
    yield from (path for path in beside_jobs if not path.stem.endswith("request"))


def _entry(tx: Transaction, kind: str, path: Path, created_at: str) -> EventEntry:
    return logs.event_entry(tx.location, parse_time(created_at) or tx.modified(path) or tx.now, kind, path)


# Following them


def watch(context: Context, given: Filter, timeout: float | None) -> Iterator[Event]:
    """Starts from this moment, not from the first `next`."""
    deadline = float("inf") if timeout is None else time.monotonic() + check_seconds(timeout)
    wanted = context.read(lambda tx, _: _resolved(tx, given), who="unchecked")
    return _follow(context, wanted, logs.EventTail(context.location), int(context.store.clock()), deadline)


def _follow(context: Context, wanted: Filter, tail: logs.EventTail, began: int, deadline: float) -> Iterator[Event]:
    shown: set[tuple[int, str]] = set()
    awaited: dict[EventEntry, float] = {}  # a line comes before its record, which may never come

    def look_up(tx: Transaction, _: Actor) -> list[tuple[EventEntry, Event | None]]:
        return [(entry, _event_of(tx, entry)) for entry in awaited]

    with closing(commits(context.location, deadline)) as moments:
        for _ in moments:
            now = time.monotonic()
            entries, rebuilt = tail.more()
            awaited |= {entry: now for entry in entries if not rebuilt or entry[0] >= began}
            for entry, event in context.read(look_up, who="unchecked", scan=True):
                if event or now - awaited[entry] > LOCK_SECONDS:
                    del awaited[entry]
                if event and wanted.admits(event) and (key := (hash((event.at, event.body)), entry[2])) not in shown:
                    shown.add(key)
                    yield event


# Together with people's prompts


def with_prompts(context: Context, words: tuple[str, ...], limit: int, budget: int) -> History:
    wanted, reader = Filter(words=words), Reader()
    bus = transcript(context, wanted, limit)
    learn_secrets(context.location.worktrees())
    on_the_bus = [_cut(event, wanted) for event in map(_masked, bus.events) if wanted.admits(event)]
    found = sorted([*_prompts(context, reader, wanted, limit), *on_the_bus], key=lambda event: event.at)
    kept: list[Event] = []
    for event in reversed(found[-limit:]):
        budget -= 150 + len(event.body) + 2 * event.body.count("\n")  # as printed, with its heading and quote marks
        if budget < 0:
            break
        kept.append(event)
    return History(tuple(reversed(kept)), bus.earlier + len(found) - len(kept), tuple(reader.skipped()))


def _prompts(context: Context, reader: Reader, wanted: Filter, limit: int) -> list[Event]:
    """Newest file first, until the rest are too old to matter."""
    readers = {path: host.prompts for host, paths in transcript_files() for path in paths}
    is_ours, may_read = containing(map(str, context.location.worktrees())), cache(context.may_read_transcripts)
    found: dict[tuple[str, str], Event] = {}
    for changed, path in sorted(((path.stat().st_mtime, path) for path in readers), reverse=True):
        if len(found) >= limit and stamp(changed) < sorted(found)[-limit][0]:
            break
        for prompt in readers[path](path, reader):
            if is_ours(prompt.cwd) and may_read(prompt.cwd):
                event = _masked(Event(stamp(prompt.at), PROMPT, "", USER, (prompt.host,), PROMPT, prompt.text))
                if wanted.admits(event):
                    found[event.at, event.body[:200]] = _cut(event, wanted)  # a resumed session repeats its prompts
    return list(found.values())


def _masked(event: Event) -> Event:
    """Before any cutting or matching, so that neither can give a part of a secret away."""
    return event.replace(body=masked(event.body)[:TEXT_SEARCHED])


def _cut(event: Event, wanted: Filter) -> Event:
    body = event.body
    if len(body) <= TEXT_KEPT:
        return event
    start = max(0, body.lower().find(wanted.words[0].lower()) - TEXT_KEPT // 4) if wanted.words else 0
    opening = "…" if start else ""
    return event.replace(body=opening + body[start : start + TEXT_KEPT] + "…")
