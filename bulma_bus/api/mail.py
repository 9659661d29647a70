"""`Bus`'s methods for messages and topics."""

from __future__ import annotations

import os
from collections.abc import Sequence

from bulma_bus.agents import identity
from bulma_bus.api.group import Group
from bulma_bus.mail import messages, reading, sending, topics
from bulma_bus.services import inbox, outbox
from bulma_bus.store.clock import check_seconds
from bulma_bus.text import as_tuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from bulma_bus.mail.messages import Message
    from bulma_bus.mail.reading import Acked, Inbox, Waiting
    from bulma_bus.mail.sending import Sent
    from bulma_bus.mail.topics import Posted, Topic

WAIT_SECONDS = 100  # under the two minutes that Claude Code gives a command


class MailApi(Group):
    """Messages go to the inboxes of named agents. Posts go to a topic, which everyone reads."""

    def send(
        self,
        target: str,
        body: str,
        *,
        kind: str = "note",
        reply_to: str | None = None,
        refs: Sequence[os.PathLike[str] | str] | str = (),
        task: str | int | None = None,
        key: str | None = None,
        wait: float | None = None,
    ) -> Sent:
        """Send a message, and return its id and its recipients. Mail for an agent that is away is held for it.

            sent = ada.send("bob", "Which port does the API use?", kind="question", wait=60)
            print(sent.reply.body)

        `target` is a name, a nickname, a type of agent, `user` for the person, or `*` for everyone else. To reach
        another repository on this machine, add `@` and its folder's name or its path, as in `ann@shop`. `kind` is
        note, task, question, finding, decision or result. `reply_to` is the id of the message that this one answers,
        and `refs` are files to look at. A message about a `task` costs one turn of that task's budget. With `wait`,
        the call blocks for up to that many seconds, and `Sent.reply` is the reply.

        Raises `BadInput` for an unknown or ambiguous target, an unknown kind, or a text that is empty or too long.
        Raises `Refused` if the thread is full or the task's budget is spent, and `TimedOut` if the message went out
        and no reply came.
        """
        if wait is not None:
            check_seconds(wait)
        draft = sending.Draft(target, body, messages.check_kind(kind), reply_to, as_tuple(refs), task)
        sent = outbox.send(self._context, draft, key)
        if wait is None:
            return sent
        with self.reply(sent.id, timeout=wait) as reply:
            return sent.replace(reply=reply)

    def broadcast(
        self,
        body: str,
        *,
        kind: str = "note",
        refs: Sequence[os.PathLike[str] | str] | str = (),
        key: str | None = None,
    ) -> Sent:
        """Send a message to every other agent. It returns and raises what `send("*", body)` does."""
        return self.send(messages.EVERYONE, body, kind=kind, refs=refs, key=key)

    def read(self, *, peek: bool = False, limit: int | None = None) -> AbstractContextManager[Inbox]:
        """Return a context manager that gives the caller's oldest unread messages and posts.

            with bob.read() as inbox:
                for message in inbox.messages:
                    print(message.sender, message.body)

        The mail is marked read only if the block ends cleanly, and never with `peek`. Without a `limit`, it gives
        as much as a host shows of one command's output, and `Inbox.more` counts the rest.

        Entering raises `TimedOut` if another reader of the same inbox stays in its block for too long.
        """
        return inbox.read(self._context, peek, limit)

    def reply(self, message_id: str, *, timeout: float = WAIT_SECONDS) -> AbstractContextManager[Message]:
        """Return a context manager that waits for the reply to a message, and gives the newest one.

        As with `read`, the reply is marked read only if the block ends cleanly. To write a reply, use
        `send(..., reply_to=...)`. Entering raises `TimedOut` after `timeout` seconds, or `BadInput` for an unknown id.
        """
        return inbox.reply(self._context, message_id, timeout)

    def wait(self, *, timeout: float = WAIT_SECONDS, reply_to: str | None = None) -> Waiting:
        """Block until the caller has unread mail, or a reply to the message `reply_to`, and return what waits.

        Nothing is marked read. Raises `TimedOut` after `timeout` seconds.
        """
        return inbox.wait(self._context, timeout, reply_to)

    def ack(self, message_id: str) -> Acked:
        """Mark a message as dealt with, and return its id. A task or a question stays in `resume` until then.

        Raises `BadInput` for an unknown id, and `Refused` if the message was sent to someone else.
        """
        return self._context.write(lambda tx, actor: reading.ack(tx, actor, message_id))

    def publish(self, topic: str, body: str, *, kind: str = "note", key: str | None = None) -> Posted:
        """Post to a topic, and return the post's id. Everyone gets it at their next `read`, and nobody is woken.

        Raises `BadInput` for a malformed topic, an unknown kind, or a text that is empty or too long.
        """
        topic, kind = topics.check_topic(topic), messages.check_kind(kind)
        return self._context.write(lambda tx, actor: topics.Topics(tx).publish(actor, topic, kind, body, key))

    def topics(self) -> tuple[Topic, ...]:
        """Return the topics whose posts have not all expired, in the order of their names."""
        return self._context.read(
            lambda tx, caller: topics.Topics(tx).summary(identity.whoever(tx, caller).name), who="unchecked"
        )
