"""`Bus`'s verbs for messages and topics."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from bulma_bus.agents import identity
from bulma_bus.agents.actor import Actor
from bulma_bus.api.context import Verbs
from bulma_bus.errors import DamagedFile, TimedOut
from bulma_bus.mail import reading, sending
from bulma_bus.mail.messages import Message, check_kind
from bulma_bus.mail.reading import Acked, Inbox, Waiting
from bulma_bus.mail.sending import EVERYONE, Draft, Sent
from bulma_bus.mail.topics import Posted, Topic, Topics
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.store.keys import once
from bulma_bus.store.locks import LOCK_SECONDS
from bulma_bus.store.names import check_handle
from bulma_bus.store.transaction import Transaction
from bulma_bus.store.waking import check_seconds, wait_for
from bulma_bus.text import as_tuple, check_limit

WAIT_SECONDS = 100  # under the two minutes that Claude Code gives a command


class MailVerbs(Verbs):
    def send(
        self,
        target: str,
        body: str,
        *,
        kind: str = "note",
        reply_to: str | None = None,
        refs: Sequence[str] = (),
        task: str | None = None,
        key: str | None = None,
        wait: float | None = None,
    ) -> Sent:
        """Send to a name, a nickname, a type or `*`. With `wait`, `Sent.reply` is the reply, or TimedOut is raised."""
        if wait is not None:
            check_seconds(wait)
        draft = Draft(target, body, check_kind(kind), reply_to, as_tuple(refs), task)
        sent = self._context.write(lambda tx, actor: send_once(tx, actor, draft, key))
        if wait is None:
            return sent
        with self.reply(sent.id, timeout=wait) as reply:
            return sent.replace(reply=reply)

    def broadcast(self, body: str, *, kind: str = "note", refs: Sequence[str] = (), key: str | None = None) -> Sent:
        return self.send(EVERYONE, body, kind=kind, refs=refs, key=key)

    @contextmanager
    def read(self, *, peek: bool = False, limit: int | None = None) -> Iterator[Inbox]:
        """The oldest unread mail. It is marked read only if the block ends cleanly; until then other readers wait."""
        if limit is not None:
            check_limit(limit)
        context = self._context
        if peek:
            yield context.read(lambda tx, actor: reading.batch(tx, actor, limit))
            return

        def look(tx: Transaction, actor: Actor) -> tuple[Inbox, list[DamagedFile]]:
            inbox = reading.batch(tx, actor, limit)
            damage = [error for error in tx.damage if reading.is_mail(tx, error)]
            tx.damage[:] = [error for error in tx.damage if error not in damage]  # they are reported when set aside
            return inbox, damage

        with self._reading():
            inbox, damage = context.read(look)
            if damage:
                context.write(lambda tx, _: reading.set_aside(tx, damage))
            yield inbox
            if inbox.messages or inbox.posts:
                context.write(lambda tx, _: reading.consume(tx, inbox.agent, inbox.messages, inbox.posts))

    @contextmanager
    def reply(self, message_id: str, *, timeout: float = WAIT_SECONDS) -> Iterator[Message]:
        """Wait for the reply to a message. Like `read`, it is marked read only if the block ends cleanly."""
        reply = self.wait(timeout=timeout, reply_to=message_id).reply
        assert reply
        with self._reading():
            yield reply
            self._context.write(lambda tx, actor: reading.consume(tx, actor.name, [reply]))

    def wait(self, *, timeout: float = WAIT_SECONDS, reply_to: str | None = None) -> Waiting:
        """Block until there is unread mail, or a reply to that message. Nothing is consumed."""
        context = self._context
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

        if has_come(found := wait_for(context.location, attempt, has_come, timeout)):
            return found
        if reply_to and context.read(lambda tx, actor: reading.is_done(tx, actor, reply_to)):
            raise TimedOut(f"{reply_to} was acked with no reply, so none is likely to come.")
        if reply_to:
            again = actor.command("wait", "--reply-to", reply_to)
            raise TimedOut(
                f"{reply_to} is sent, and has no reply after {timeout:g} s. Do not send it again:\n  {again}"
            )
        raise TimedOut(f"No mail came for {actor.name} in {timeout:g} s, on {context.location.project.bus}.")

    def ack(self, message_id: str) -> Acked:
        """Mark a task or a question as dealt with."""
        return self._context.write(lambda tx, actor: reading.ack(tx, actor, message_id))

    def publish(self, topic: str, body: str, *, kind: str = "note", key: str | None = None) -> Posted:
        """Post for everyone to read. A post wakes nobody."""
        topic, kind = check_handle(topic.removeprefix("#"), "topic"), check_kind(kind)
        refuse_approval_codes(body)

        def rule(tx: Transaction, actor: Actor) -> Posted:
            scope, content = f"publish {actor.name}", (topic, kind, body)
            post_id, repeat = once(tx, scope, key, content, lambda: Topics(tx).publish(actor, topic, kind, body))
            return Posted(post_id, topic, repeat)

        return self._context.write(rule)

    def topics(self) -> tuple[Topic, ...]:
        caller = self._context.caller()
        return self._context.look(lambda tx: Topics(tx).summary(identity.whoever(tx, caller).name))

    def _reading(self) -> AbstractContextManager[None]:
        context = self._context
        # Checked as a writer now, or it would be shown mail that it may not mark read.
        actor = context.read(lambda tx, _: identity.admit(tx, context.caller(), named=True))
        context.seen(actor)
        if not context.location.project.bus.is_dir():
            return nullcontext()
        busy = TimedOut(f"Another reader is still printing the mail of {actor.name}. Try again, or add --peek.")
        return context.store.exclusive(f"inbox-{actor.name}", LOCK_SECONDS, busy)


def send_once(tx: Transaction, actor: Actor, draft: Draft, key: str | None) -> Sent:
    refuse_approval_codes(draft.body, *draft.refs)
    fresh: list[Sent] = []

    def add() -> str:
        checked = sending.check(tx, actor, draft)  # first, as a message that is no good costs no turn
        if draft.task:
            from bulma_bus.api.working import take_turn

            checked = checked.replace(task=take_turn(tx, actor, draft.task))
        fresh.append(sending.send(tx, actor, checked))
        return fresh[0].id

    message_id, _ = once(tx, f"send {actor.name}", key, draft.replace(target=draft.target.lower()), add)
    return fresh[0] if fresh else sending.sent_before(tx, actor, message_id)
