"""The commands for names, messages and topics."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bulma_bus.commands.access import READS, READS_AS_AGENT, WRITES_AS_AGENT
from bulma_bus.commands.declare import ALL, KEY, TASK, TEXT, Command, Param
from bulma_bus.commands.render import agents, mail
from bulma_bus.store.clock import check_seconds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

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


# The renderers of agents are behind a lambda, so that send and read do not load them.
COMMANDS = (
    Command(
        "join",
        "Take a name for this agent",
        method=lambda bus: bus.join,
        params=(
            Param("name", "NAME", "letters, digits, '.', '_' and '-', in any case"),
            Param("type", "--type TYPE", "mail to a type reaches all its agents (default: the host's name)"),
            Param("role", "--role TEXT", "what this agent does"),
            Param("nickname", "--nickname N", "a second address"),
            Param("host_version", "--host-version V", "for the record", in_tools=False),
            Param(
                "pid",
                "--pid N",
                "the agent's process; while it is seen running, the agent is present",
                "integer",
                in_tools=False,
            ),
            Param("takeover", "--takeover", "take the name from a present session", "switch"),
        ),
        example_args="ada --role 'builds the API'",
        render=lambda result: agents.me(result),
        access=WRITES_AS_AGENT,
    ),
    Command(
        "send",
        "Send a message",
        method=lambda bus: partial(_send, bus),
        params=(
            Param(
                "target", "TARGET", "a name, a nickname, a type, or * for everyone; NAME@FOLDER in another repository"
            ),
            TEXT,
            _KIND,
            Param("reply_to", "--reply-to ID", "the message that this answers"),
            _REFS,
            TASK.replace(help="the task that this is about; it costs one of its turns"),
            KEY,
            Param("wait", "--wait SECONDS", "wait this long for the reply, then exit 4", "number"),
        ),
        example_args="bob 'The tests are green; the tag is yours.' --kind task",
        render=mail.sent,
        access=WRITES_AS_AGENT,
    ),
    Command(
        "read",
        "Print unread messages and posts, then mark them read",
        method=lambda bus: bus.read,
        params=(
            Param("peek", "--peek", "leave them unread", "switch"),
            Param("limit", "--limit N", "how many (default: 20, or fewer if they are long)", "integer"),
        ),
        render=mail.inbox,
        access=WRITES_AS_AGENT,
    ),
    Command(
        "wait",
        "Block until there is mail; consume nothing",
        method=lambda bus: bus.wait,
        params=(
            Param("timeout", "--wait SECONDS", "wait this long, then exit 4 (default: 100)", "number"),
            Param("reply_to", "--reply-to ID", "wait for the reply to this message, and show it"),
        ),
        render=mail.waiting,
        access=READS_AS_AGENT,
    ),
    Command(
        "ack",
        "Mark a task or question in your mail as dealt with",
        method=lambda bus: bus.ack,
        params=(Param("message_id", "ID", "the message"),),
        example_args="msg-mjl3k2x9",
        render=mail.acked,
        access=WRITES_AS_AGENT,
    ),
    Command(
        "broadcast",
        "Send to everyone but yourself",
        method=lambda bus: bus.broadcast,
        params=(TEXT, _KIND, _REFS, KEY),
        example_args="'main is frozen until the release.'",
        render=mail.sent,
        access=WRITES_AS_AGENT,
    ),
    Command(
        "publish",
        "Post to a topic, waking nobody",
        method=lambda bus: bus.publish,
        params=(Param("topic", "TOPIC", "any name; the first post creates it"), TEXT, _KIND, KEY),
        example_args="builds 'The nightly is green. @bob, it is yours.'",
        render=mail.posted,
        access=WRITES_AS_AGENT,
    ),
    Command("topics", "List the topics", method=lambda bus: bus.topics, render=mail.topics, key="topics", access=READS),
    Command(
        "whoami",
        "Show your name and your waiting mail",
        method=lambda bus: bus.whoami,
        render=lambda result: agents.me(result),
        access=READS_AS_AGENT,
    ),
    Command(
        "agents",
        "List the agents",
        method=lambda bus: bus.agents,
        params=(ALL.replace(help="those of every repository on this machine, with their addresses"),),
        render=lambda result: agents.listing(result),
        key="agents",
        access=READS,
    ),
    Command(
        "leave",
        "Give your name up; its mail is kept",
        method=lambda bus: bus.leave,
        render=lambda result: agents.left(result),
        access=WRITES_AS_AGENT,
    ),
)
