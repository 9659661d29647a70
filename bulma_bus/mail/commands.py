"""The commands for agents' names, messages and topics."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bulma_bus.core.clock import check_seconds
from bulma_bus.core.names import check_handle
from bulma_bus.core.text import as_tuple
from bulma_bus.mail import agents, files, text
from bulma_bus.verbs import (
    ALL,
    KEY,
    PERSON_ONLY,
    READS,
    READS_AS_AGENT,
    TASK,
    TEXT,
    WRITES_AS_AGENT,
    Group,
    Param,
    command,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from typing import Any

    from bulma_bus.mail.agents import Agent, Me
    from bulma_bus.mail.delivery import Sent
    from bulma_bus.mail.files import Message
    from bulma_bus.mail.reading import Acked, Inbox, Waiting
    from bulma_bus.mail.topics import Posted, Topic


WAIT_SECONDS = 100  # under the two minutes that Claude Code gives a command
_KIND = Param("kind", "--kind KIND", "note (default), task, question, finding, decision or result")
_REFS = Param("refs", "--ref PATH", "a file that this is about; repeatable")


@contextmanager
def _send(bus: MailApi, wait: float | None = None, **message: Any) -> Iterator[object]:
    """`Bus.send`, but a reply is marked read only once it is printed."""
    check_seconds(wait or 0)
    sent = bus.send(**message)
    if wait is None:
        yield sent
    else:
        with bus.reply(sent.id, timeout=wait) as reply:
            yield sent.replace(reply=reply)


class AgentApi(Group):
    """Who is on the bus. An agent joins under a name before it sends mail or claims a task."""

    @command(
        "join",
        WRITES_AS_AGENT,
        "Take a name for this agent",
        Param("name", "NAME", "letters, digits, '.', '_' and '-', in any case"),
        Param("type", "--type TYPE", "mail to a type reaches all its agents (default: the host's name)"),
        Param("role", "--role TEXT", "what this agent does"),
        Param("nickname", "--nickname N", "a second address"),
        Param("host_version", "--host-version V", "for the record", in_tools=False),
        Param("pid", "--pid N", "the agent's process; while it is seen running, the agent is present", in_tools=False),
        Param("takeover", "--takeover", "take the name from a present session"),
        example="ada --role 'builds the API'",
        text=text.me,
    )
    def join(
        self,
        name: str,
        *,
        type: str | None = None,
        role: str | None = None,
        nickname: str | None = None,
        host_version: str | None = None,
        pid: int | None = None,
        takeover: bool = False,
    ) -> Me:
        """Take a name, and return the caller as the bus now sees it. Joining again updates the details given.

            ada = Bus(agent="ada")
            ada.join("ada", type="reviewer", role="Reviews the API")

        Inside a host, such as Claude Code, the name is bound to that session. Mail can be addressed to `type` and
        `nickname` as well as to the name. With `pid`, the agent counts as present while that process runs, and
        as away, with its tasks free to claim, once it has ended.

        Raises `Refused` if the name is reserved, if this session has another name, or if a session that is present
        holds it and `takeover` is not given. Raises `BadInput` if the name or nickname already means another agent.
        """
        details = {"type": type, "role": role, "nickname": nickname, "host_version": host_version}
        return agents.join(self._context, name, details, pid=pid, takeover=takeover)

    @command("leave", WRITES_AS_AGENT, "Give your name up; its mail is kept", text=text.left)
    def leave(self) -> Agent:
        """Give the name up, and return the agent as others now see it. Its mail is kept, and later mail is held.

        Raises `Refused` if another session that is present holds the name.
        """
        return agents.leave(self._context)

    @command("whoami", READS_AS_AGENT, "Show your name and your waiting mail", text=text.me)
    def whoami(self) -> Me:
        """Return the caller's name, how far the bus trusts it, and the mail that waits for it.

        Raises `Refused` if nothing says who is calling, and `BadInput` if the name given has not joined.
        """
        return self._context.read(agents.me_of)

    @command(
        "agents",
        READS,
        "List the agents",
        ALL.replace(help="those of every repository on this machine, with their addresses"),
        text=text.listing,
        key="agents",
    )
    def agents(self, *, all: bool = False) -> tuple[Agent, ...]:
        """Return every agent that has joined, those that have left included, in the order of their names.

        With `all`, return those of every repository on this machine, each with the `address` that `send` takes.
        """
        if all:
            from bulma_bus.mail import repositories

            return repositories.every_agent(self._context)
        return self._context.read(lambda tx, _: agents.agents_of(tx), who="unchecked")

    @command(
        "confirm",
        PERSON_ONLY,
        "Vouch for the session that holds a name",
        Param("name", "NAME", "the agent"),
        Param("session", "--session ID", "refuse unless this very session holds it"),
        example="ada",
        text=lambda agent: f"Confirmed {agent.name}: the session {agent.session} in {agent.folder}.",
    )
    def confirm(self, name: str, *, session: str | None = None) -> Agent:
        """As a person, vouch for the session that holds `name`, and return that agent.

        With the setting `require_bound`, a session may write only once it is confirmed. Raises `Refused` if the
        caller is no person at a terminal, if no session holds the name, or if it is not the `session` given.
        """
        from bulma_bus.agents import membership

        return self._context.write(
            lambda tx, actor: agents.agent_of(tx, membership.confirm(tx, actor, name, session)), who="anyone"
        )


class MailApi(Group):
    """Messages go to the inboxes of named agents. Posts go to a topic, which everyone reads."""

    @command(
        "send",
        WRITES_AS_AGENT,
        "Send a message",
        Param("target", "TARGET", "a name, a nickname, a type, or * for everyone; NAME@FOLDER in another repository"),
        TEXT,
        _KIND,
        Param("reply_to", "--reply-to ID", "the message that this answers"),
        _REFS,
        TASK.replace(help="the task that this is about; it costs one of its turns"),
        KEY,
        Param("wait", "--wait SECONDS", "wait this long for the reply, then exit 4"),
        example="bob 'The tests are green; the tag is yours.' --kind task",
        text=text.sent,
        through=_send,
    )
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
        from bulma_bus.mail import delivery, sending

        check_seconds(wait or 0)
        draft = delivery.Draft(target, body, files.check_kind(kind), reply_to, as_tuple(refs), task)
        sent = sending.send(self._context, draft, key)
        if wait is None:
            return sent
        with self.reply(sent.id, timeout=wait) as reply:
            return sent.replace(reply=reply)

    @command(
        "broadcast",
        WRITES_AS_AGENT,
        "Send to everyone but yourself",
        TEXT,
        _KIND,
        _REFS,
        KEY,
        example="'main is frozen until the release.'",
        text=text.sent,
    )
    def broadcast(
        self,
        body: str,
        *,
        kind: str = "note",
        refs: Sequence[os.PathLike[str] | str] | str = (),
        key: str | None = None,
    ) -> Sent:
        """Send a message to every other agent. It returns and raises what `send("*", body)` does."""
        return self.send(files.EVERYONE, body, kind=kind, refs=refs, key=key)

    @command(
        "read",
        WRITES_AS_AGENT,
        "Print unread messages and posts, then mark them read",
        Param("peek", "--peek", "leave them unread"),
        Param("limit", "--limit N", "how many (default: 20, or fewer if they are long)"),
        text=text.inbox,
    )
    def read(self, *, peek: bool = False, limit: int | None = None) -> AbstractContextManager[Inbox]:
        """Return a context manager that gives the caller's oldest unread messages and posts.

            with bob.read() as inbox:
                for message in inbox.messages:
                    print(message.sender, message.body)

        The mail is marked read only if the block ends cleanly, and never with `peek`. Without a `limit`, it gives
        as much as a host shows of one command's output, and `Inbox.more` counts the rest.

        Entering raises `TimedOut` if another reader of the same inbox stays in its block for too long.
        """
        from bulma_bus.mail import reading

        return reading.read(self._context, peek, limit)

    def reply(self, message_id: str, *, timeout: float = WAIT_SECONDS) -> AbstractContextManager[Message]:
        """Return a context manager that waits for the reply to a message, and gives the newest one.

        As with `read`, the reply is marked read only if the block ends cleanly. To write a reply, use
        `send(..., reply_to=...)`. Entering raises `TimedOut` after `timeout` seconds, or `BadInput` for an unknown id.
        """
        from bulma_bus.mail import reading

        return reading.reply(self._context, message_id, timeout)

    @command(
        "wait",
        READS_AS_AGENT,
        "Block until there is mail; consume nothing",
        Param("timeout", "--wait SECONDS", "wait this long, then exit 4 (default: 100)"),
        Param("reply_to", "--reply-to ID", "wait for the reply to this message, and show it"),
        text=text.waiting,
    )
    def wait(self, *, timeout: float = WAIT_SECONDS, reply_to: str | None = None) -> Waiting:
        """Block until the caller has unread mail, or a reply to the message `reply_to`, and return what waits.

        Nothing is marked read. Raises `TimedOut` after `timeout` seconds.
        """
        from bulma_bus.mail import reading

        return reading.wait(self._context, timeout, reply_to)

    @command(
        "ack",
        WRITES_AS_AGENT,
        "Mark a task or question in your mail as dealt with",
        Param("message_id", "ID", "the message"),
        example="msg-mjl3k2x9",
        text=text.acked,
    )
    def ack(self, message_id: str) -> Acked:
        """Mark a message as dealt with, and return its id. A task or a question stays in `resume` until then.

        Raises `BadInput` for an unknown id, and `Refused` if the message was sent to someone else.
        """
        from bulma_bus.mail import reading

        return self._context.write(lambda tx, actor: reading.ack(tx, actor, message_id))

    @command(
        "publish",
        WRITES_AS_AGENT,
        "Post to a topic, waking nobody",
        Param("topic", "TOPIC", "any name; the first post creates it"),
        TEXT,
        _KIND,
        KEY,
        example="builds 'The nightly is green. @bob, it is yours.'",
        text=text.posted,
    )
    def publish(self, topic: str, body: str, *, kind: str = "note", key: str | None = None) -> Posted:
        """Post to a topic, and return the post's id. Everyone gets it at their next `read`, and nobody is woken.

        Raises `BadInput` for a malformed topic, an unknown kind, or a text that is empty or too long.
        """
        from bulma_bus.mail.topics import Topics

        topic, kind = check_handle(topic.removeprefix("#"), "topic"), files.check_kind(kind)
        return self._context.write(lambda tx, actor: Topics(tx).publish(actor, topic, kind, body, key))

    @command("topics", READS, "List the topics", text=text.topics, key="topics")
    def topics(self) -> tuple[Topic, ...]:
        """Return the topics whose posts have not all expired, in the order of their names."""
        from bulma_bus.mail.topics import Topics

        return self._context.read(lambda tx, caller: Topics(tx).summary(caller), who="unchecked")
