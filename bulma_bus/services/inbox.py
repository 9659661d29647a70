"""Reading mail, and waiting for it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from bulma_bus.agents import identity
from bulma_bus.agents.actor import Actor
from bulma_bus.context import Context
from bulma_bus.errors import DamagedFile, TimedOut
from bulma_bus.mail import reading
from bulma_bus.mail.messages import UNREAD, Message, state_of
from bulma_bus.mail.reading import Inbox, Waiting
from bulma_bus.store.locks import LOCK_SECONDS
from bulma_bus.store.transaction import Transaction
from bulma_bus.store.waiting import undo_if_cancelled, wait_for
from bulma_bus.text import check_limit


@contextmanager
def read(context: Context, peek: bool, limit: int | None) -> Iterator[Inbox]:
    if limit is not None:
        check_limit(limit)
    if peek:
        yield context.read(lambda tx, actor: reading.batch(tx, actor, limit))
        return

    def look(tx: Transaction, actor: Actor) -> tuple[Inbox, list[DamagedFile]]:
        inbox = reading.batch(tx, actor, limit)
        damage = [error for error in tx.damage if reading.is_mail(tx, error)]
        tx.damage[:] = [error for error in tx.damage if error not in damage]  # they are reported when set aside
        return inbox, damage

    with _reading(context):
        inbox, damage = context.read(look, hurried=True)
        if damage:
            context.write(lambda tx, _: reading.set_aside(tx, damage))
        yield inbox
        if inbox.messages or inbox.posts:
            context.write(lambda tx, _: reading.consume(tx, inbox.agent, inbox.messages, inbox.posts))


@contextmanager
def reply(context: Context, message_id: str, timeout: float) -> Iterator[Message]:
    found = wait(context, timeout, message_id).reply
    assert found
    with _reading(context):
        yield found
        context.write(lambda tx, actor: reading.consume(tx, actor.name, [found]))
        if state_of(found) == UNREAD:
            undo_if_cancelled(lambda: context.write(lambda tx, actor: reading.put_back(tx, actor.name, found.id)))


def wait(context: Context, timeout: float, reply_to: str | None) -> Waiting:
    actor = context.read(lambda _, actor: actor)
    keep_present = context.heartbeat(actor)

    def look(tx: Transaction, actor: Actor) -> Waiting:
        found = reading.waiting(tx, actor)
        tx.damage.clear()  # `read` reports it, once
        return found.replace(reply=reading.reply_to(tx, actor, reply_to)) if reply_to else found

    def attempt() -> Waiting:
        keep_present()
        return context.read(look)

    def has_come(found: Waiting) -> bool:
        return bool(found.reply if reply_to else found.count)

    found = wait_for(context.location, attempt, has_come, timeout)
    if has_come(found):
        return found
    if reply_to and context.read(lambda tx, actor: reading.is_done(tx, actor, reply_to)):
        raise TimedOut(f"{reply_to} was acked with no reply, so none is likely to come.")
    if reply_to:
        again = actor.command("wait", "--reply-to", reply_to)
        raise TimedOut(f"{reply_to} is sent, and has no reply after {timeout:g} s. Do not send it again:\n  {again}")
    raise TimedOut(f"No mail came for {actor.name} in {timeout:g} s, on {context.location.project.bus}.")


def _reading(context: Context) -> AbstractContextManager[None]:
    # Checked as a writer now, or it would be shown mail that it may not mark read.
    actor = context.read(lambda tx, _: identity.admit(tx, context.caller(), named=True))
    context.seen(actor)
    if not context.location.project.bus.is_dir():
        return nullcontext()
    busy = TimedOut(f"Another reader is still printing the mail of {actor.name}. Try again, or add --peek.")
    return context.store.exclusive(f"inbox-{actor.name}", LOCK_SECONDS, busy, nests=True, brief=True)
