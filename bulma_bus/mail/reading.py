"""Taking mail out of an inbox, and waiting for it. It is first looked at, and only later marked read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from pathlib import Path

from bulma_bus.agents import identity
from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.core.errors import DamagedFile, Refused, TimedOut
from bulma_bus.core.file_locks import LOCK_SECONDS
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.text import blockquote, check_limit
from bulma_bus.core.transaction import Transaction
from bulma_bus.core.waiting import undo_if_cancelled, wait_for
from bulma_bus.mail.files import (
    DONE,
    NEEDS_ANSWER,
    OPEN,
    UNREAD,
    Mailbox,
    Message,
    Thread,
    find_anywhere,
    state_of,
    states_abroad,
)
from bulma_bus.mail.topics import Topics

LIMIT = 20
# Under what a host shows of one command's output. Mail that it cut off would be marked read unseen.
BUDGET = 20_000
SENDERS_CHECKED = 50


class Inbox(Frozen):
    """One batch of unread mail, oldest first."""

    agent: str  # whose it is
    bus: Path  # the folder of the bus that it came from
    messages: tuple[Message, ...]
    posts: tuple[Message, ...]  # to topics
    more: int  # how many the limit left unread
    program: str  # how this agent starts a command


class Waiting(Frozen):
    """What unread mail an agent has, without its text."""

    agent: str
    count: int  # of unread messages
    senders: tuple[str, ...]  # of the newest messages
    newest: str | None  # the id of the newest one
    command: str  # the command line that reads it
    reply: Message | None = None  # the reply, if one was waited for


class Acked(Frozen):
    """A message that its reader has marked as dealt with."""

    id: str
    already_done: bool


# Reading


@contextmanager
def read(context: Context, peek: bool, limit: int | None) -> Iterator[Inbox]:
    if limit is not None:
        check_limit(limit)
    if peek:
        yield context.read(lambda tx, actor: _batch(tx, actor, limit))
        return

    def look(tx: Transaction, actor: Actor) -> tuple[Inbox, list[DamagedFile]]:
        inbox = _batch(tx, actor, limit)
        damage = [error for error in tx.damage if _is_mail(tx, error)]
        tx.damage[:] = [error for error in tx.damage if error not in damage]  # they are reported when set aside
        return inbox, damage

    with _turn_to_read(context):
        inbox, damage = context.read(look, hurried=True)
        if damage:
            context.write(lambda tx, _: _set_aside(tx, damage))
        yield inbox
        if inbox.messages or inbox.posts:
            context.write(lambda tx, _: _mark_read(tx, inbox.agent, inbox.messages, inbox.posts))


def ack(tx: Transaction, actor: Actor, message_id: str) -> Acked:
    message = find_anywhere(tx, message_id, actor.name)
    if not Mailbox(tx, actor.name).finish(message):
        raise Refused(f"{message.id} was sent to {', '.join(message.to)}, and only its reader may ack it.")
    return Acked(message.id, state_of(message) == DONE)


def _turn_to_read(context: Context) -> AbstractContextManager[None]:
    # Checked as a writer now, or it would be shown mail that it may not mark read.
    actor = context.read(lambda tx, _: identity.admit(tx, context.caller(), named=True))
    context.seen(actor)
    if not context.location.project.bus.is_dir():
        return nullcontext()
    busy = TimedOut(f"Another reader is still printing the mail of {actor.name}. Try again, or add --peek.")
    return context.store.exclusive(f"inbox-{actor.name}", LOCK_SECONDS, busy, nests=True, brief=True)


def _batch(tx: Transaction, actor: Actor, limit: int | None) -> Inbox:
    """The oldest unread mail. An explicit `limit` replaces both bounds; the first message is always whole."""
    box = Mailbox(tx, actor.name)
    ids, posts = box.ids(UNREAD), list(Topics(tx).unread(actor.name))
    box.messages(OPEN, SENDERS_CHECKED)  # so that damage there is found, and set aside, too
    taken: list[Message] = []
    room, left = BUDGET, len(ids) + len(posts)
    for message in chain((box.get(UNREAD, each) for each in ids), posts):
        if message:
            if not limit:
                room -= 300 + len(blockquote(message.body)) + sum(map(len, message.refs))
            if taken and (len(taken) >= (limit or LIMIT) or room < 0):
                break
            taken.append(message)
        left -= 1
    messages = tuple(each for each in taken if each.path.parent.parent == box.folder)
    return Inbox(actor.name, tx.location.project.bus, messages, tuple(taken[len(messages) :]), left, actor.command())


def _mark_read(tx: Transaction, name: str, messages: Sequence[Message], posts: Sequence[Message] = ()) -> None:
    box = Mailbox(tx, name)
    for message in messages:
        if state_of(message) == UNREAD:
            box.file(message, OPEN if message.kind in NEEDS_ANSWER else DONE)
    if posts:
        Topics(tx).advance(name, posts[-1].id)


def _mark_unread(tx: Transaction, name: str, message_id: str) -> None:
    """Mark it unread again, since its reader never got it."""
    box = Mailbox(tx, name)
    if message := box.find(message_id):
        box.file(message, UNREAD)


def _is_mail(tx: Transaction, error: DamagedFile) -> bool:
    path = Path(error.path)
    return path.suffix == ".md" and (path.parent.name in (UNREAD, OPEN) or path.parent == Topics(tx).records.folder)


def _set_aside(tx: Transaction, damage: Sequence[DamagedFile]) -> None:
    """Of the files that a reader found damaged, those that still are."""
    tx.damage.clear()
    for error in damage:
        tx.read_or_report(Path(error.path), Message.parse)
    for error in tx.damage:
        tx.set_aside(error)
    tx.damage.clear()


# Waiting


def waiting(tx: Transaction, actor: Actor) -> Waiting:
    box = Mailbox(tx, actor.name)
    ids = box.ids(UNREAD)
    newest = filter(None, (box.get(UNREAD, each) for each in ids[-SENDERS_CHECKED:]))
    senders = dict.fromkeys(message.sender for message in newest)
    return Waiting(actor.name, len(ids), tuple(senders), ids[-1] if ids else None, actor.command("read"))


def wait(context: Context, timeout: float, reply_to: str | None) -> Waiting:
    actor = context.read(lambda _, actor: actor)
    keep_present = context.heartbeat(actor)

    def look(tx: Transaction, actor: Actor) -> Waiting:
        found = waiting(tx, actor)
        tx.damage.clear()  # `read` reports it, once
        return found.replace(reply=_reply_for(tx, actor, reply_to)) if reply_to else found

    def attempt() -> Waiting:
        keep_present()
        return context.read(look)

    def has_come(found: Waiting) -> bool:
        return bool(found.reply if reply_to else found.count)

    found = wait_for(context.location, attempt, has_come, timeout)
    if has_come(found):
        return found
    if reply_to and context.read(lambda tx, actor: _is_acked(tx, actor, reply_to)):
        raise TimedOut(f"{reply_to} was acked with no reply, so none is likely to come.")
    if reply_to:
        again = actor.command("wait", "--reply-to", reply_to)
        raise TimedOut(f"{reply_to} is sent, and has no reply after {timeout:g} s. Do not send it again:\n  {again}")
    raise TimedOut(f"No mail came for {actor.name} in {timeout:g} s, on {context.location.project.bus}.")


@contextmanager
def reply(context: Context, message_id: str, timeout: float) -> Iterator[Message]:
    found = wait(context, timeout, message_id).reply
    assert found
    with _turn_to_read(context):
        yield found
        context.write(lambda tx, actor: _mark_read(tx, actor.name, [found]))
        if state_of(found) == UNREAD:
            undo_if_cancelled(lambda: context.write(lambda tx, actor: _mark_unread(tx, actor.name, found.id)))


def _reply_for(tx: Transaction, actor: Actor, message_id: str) -> Message | None:
    """The caller's newest reply to that message, read or not."""
    asked, box = find_anywhere(tx, message_id, actor.name), Mailbox(tx, actor.name)
    found = map(box.find, Thread(tx, asked.thread).replies_to(asked.id))
    replies = [each for each in found if each and not each.to_repository]
    return replies[-1] if replies else None


def _is_acked(tx: Transaction, actor: Actor, message_id: str) -> bool:
    """Whether its readers have acked a task or a question."""
    asked = find_anywhere(tx, message_id, actor.name)
    if asked.kind not in NEEDS_ANSWER:
        return False
    if asked.to_repository:
        return states_abroad(tx, asked) == dict.fromkeys(asked.to, DONE)
    return all(tx.exists(Mailbox(tx, name).path(DONE, asked.path.stem)) for name in asked.to)
