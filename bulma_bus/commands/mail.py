"""The commands for names, messages and topics."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from bulma_bus.commands.declare import KEY, TASK, TEXT, Command, Param
from bulma_bus.commands.render import agents, mail
from bulma_bus.store.clock import check_seconds

if TYPE_CHECKING:
    from bulma_bus.api.bus import Bus

_KIND = Param("kind", "--kind KIND", "note (default), task, question, finding, decision or result")
_REFS = Param("refs", "--ref PATH", "a file that this is about; repeatable", "list")


@contextmanager
def _send(bus: Bus, wait: float | None = None, **message: Any) -> Iterator[object]:
    """`Bus.send`, but a reply is marked read only once it is printed."""
    check_seconds(wait or 0)
    sent = bus.send(**message)
    if wait is None:
        yield sent
    else:
        with bus.reply(sent.id, timeout=wait) as reply:
            yield sent.replace(reply=reply)


COMMANDS = (
    Command(
        "join",
        "Take a name for this agent",
        "join",
        (
            Param("name", "NAME", "letters, digits, '.', '_' and '-', in any case"),
            Param("type", "--type TYPE", "mail to a type reaches all its agents (default: the host's name)"),
            Param("role", "--role TEXT", "what this agent does"),
            Param("nickname", "--nickname N", "a second address"),
            Param("host_version", "--host-version V", "for the record"),
            Param("pid", "--pid N", "the agent's process; while it is seen running, the agent is present", "integer"),
            Param("takeover", "--takeover", "take the name from a present session", "switch"),
        ),
        "join ada --role 'builds the API'",
        agents.me,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "send",
        "Send a message",
        _send,
        (
            Param("target", "TARGET", "a name, a nickname, a type, or * for everyone"),
            TEXT,
            _KIND,
            Param("reply_to", "--reply-to ID", "the message that this answers"),
            _REFS,
            TASK.replace(help="the task that this is about; it costs one of its turns"),
            KEY,
            Param("wait", "--wait SECONDS", "wait this long for the reply, then exit 4", "number"),
        ),
        "send bob 'The tests are green; the tag is yours.' --kind task",
        mail.sent,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "read",
        "Print unread messages and posts, then mark them read",
        "read",
        (
            Param("peek", "--peek", "leave them unread", "switch"),
            Param("limit", "--limit N", "how many (default: 20, or fewer if they are long)", "integer"),
        ),
        "read",
        mail.inbox,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "wait",
        "Block until there is mail; consume nothing",
        "wait",
        (
            Param("timeout", "--timeout SECONDS", "then exit 4 (default: 100)", "number"),
            Param("reply_to", "--reply-to ID", "wait for the reply to this message, and show it"),
        ),
        "wait --timeout 60",
        mail.waiting,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "ack",
        "Mark a task or question in your mail as dealt with",
        "ack",
        (Param("message_id", "ID", "the message"),),
        "ack msg-mjl3k2x9",
        mail.acked,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "broadcast",
        "Send to everyone but yourself",
        "broadcast",
        (TEXT, _KIND, _REFS, KEY),
        "broadcast 'main is frozen until the release.'",
        mail.sent,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "publish",
        "Post to a topic, waking nobody",
        "publish",
        (Param("topic", "TOPIC", "any name; the first post creates it"), TEXT, _KIND, KEY),
        "publish builds 'The nightly is green. @bob, it is yours.'",
        mail.posted,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command("topics", "List the topics", "topics", (), "topics", mail.topics, key="topics", permission="allowed"),
    Command(
        "whoami",
        "Show your name and your waiting mail",
        "whoami",
        (),
        "whoami",
        agents.me,
        main_thread=True,
        permission="allowed",
    ),
    Command("agents", "List the agents", "agents", (), "agents", agents.listing, key="agents", permission="allowed"),
    Command(
        "leave",
        "Give your name up; its mail is kept",
        "leave",
        (),
        "leave",
        agents.left,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
)
