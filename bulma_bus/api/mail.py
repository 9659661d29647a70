"""`Bus`'s verbs for messages and topics. Each imports its rules, so that `resume` does not pay for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bulma_bus.agents import identity
from bulma_bus.api.group import Group
from bulma_bus.mail.messages import EVERYONE, Message, check_kind
from bulma_bus.mail.topics import Posted, Topic, Topics
from bulma_bus.store.clock import check_seconds
from bulma_bus.store.names import check_handle
from bulma_bus.text import as_tuple

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from bulma_bus.mail.reading import Acked, Inbox, Waiting
    from bulma_bus.mail.sending import Sent

WAIT_SECONDS = 100  # under the two minutes that Claude Code gives a command


class MailVerbs(Group):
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
        from bulma_bus.mail.sending import Draft
        from bulma_bus.services.outbox import send_once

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

    def read(self, *, peek: bool = False, limit: int | None = None) -> AbstractContextManager[Inbox]:
        """The oldest unread mail. It is marked read only if the block ends cleanly; until then other readers wait."""
        from bulma_bus.services import inbox

        return inbox.read(self._context, peek, limit)

    def reply(self, message_id: str, *, timeout: float = WAIT_SECONDS) -> AbstractContextManager[Message]:
        """Wait for the reply to a message. Like `read`, it is marked read only if the block ends cleanly."""
        from bulma_bus.services import inbox

        return inbox.reply(self._context, message_id, timeout)

    def wait(self, *, timeout: float = WAIT_SECONDS, reply_to: str | None = None) -> Waiting:
        """Block until there is unread mail, or a reply to that message. Nothing is consumed."""
        from bulma_bus.services import inbox

        return inbox.wait(self._context, timeout, reply_to)

    def ack(self, message_id: str) -> Acked:
        """Mark a task or a question as dealt with."""
        from bulma_bus.mail import reading

        return self._context.write(lambda tx, actor: reading.ack(tx, actor, message_id))

    def publish(self, topic: str, body: str, *, kind: str = "note", key: str | None = None) -> Posted:
        """Post for everyone to read. A post wakes nobody."""
        from bulma_bus.services import outbox

        topic, kind = check_handle(topic.removeprefix("#"), "topic"), check_kind(kind)
        return self._context.write(lambda tx, actor: outbox.publish(tx, actor, topic, kind, body, key))

    def topics(self) -> tuple[Topic, ...]:
        caller = self._context.caller()
        return self._context.read(lambda tx, _: Topics(tx).summary(identity.whoever(tx, caller).name), who="unchecked")
