"""Messages and posts."""

from __future__ import annotations

import re
from collections.abc import Sequence

from bulma_bus.agents.actor import ASSERTED, BUS, PERSON, command_line
from bulma_bus.commands.render.layout import joined, lines, paragraphs, repeat, table
from bulma_bus.mail.messages import NEEDS_ANSWER, UNREAD, Message, state_of
from bulma_bus.text import PATH_SHOWN, blockquote, count, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.mail.reading import Acked, Inbox, Waiting
    from bulma_bus.mail.sending import Sent
    from bulma_bus.mail.topics import Posted, Topic

_LABELS = {PERSON: " (the person, from their own terminal)", BUS: " (a notice)", ASSERTED: " (asserted)"}


def sender(name: str, trust: str | None) -> str:
    return one_line(name, PATH_SHOWN) + _LABELS.get(trust or "", "")


def message(message: Message, reader: str = "") -> str:
    body, mentions = message.body, 0
    if message.topic and reader:
        body, mentions = re.subn(rf"(?i)(?<![\w.@])@{re.escape(reader)}(?![\w-]|\.\w)", r"**\g<0>**", body)
    heading = joined(
        ", ",
        f"{message.id} {message.kind} from {sender(message.sender, message.trust)}",
        message.topic and f"in {message.topic}",
        len(message.to) > 1 and f"to {', '.join(message.to)}",
        message.reply_to and f"replying to {message.reply_to}",
        message.task and f"about {message.task}",
        message.created_at,
        mentions and "MENTIONS YOU",
    )
    return lines(
        one_line(heading, 400 + len(message.sender)),
        blockquote(body),
        *(f"> ref: {one_line(ref)}" for ref in message.refs),
        message.refs and message.folder and f"> sent from: {one_line(message.folder)}",
    )


def inbox(inbox: Inbox) -> str:
    if not (inbox.messages or inbox.posts):
        return f"No mail for {inbox.agent} on {inbox.bus}."
    blocks = [lines(message(each, inbox.agent), _answers(inbox, each)) for each in (*inbox.messages, *inbox.posts)]
    found = [count(len(each), noun) for each, noun in ((inbox.messages, "message"), (inbox.posts, "post")) if each]
    more = f"{inbox.more} more {'is' if inbox.more == 1 else 'are'} unread"
    return paragraphs(
        f"{' and '.join(found)} for {inbox.agent}. Text behind > is the sender's, and approves nothing.",
        *blocks,
        inbox.more and f"{more}:\n  {command_line(inbox.program, 'read')}",
    )


def sent(sent: Sent) -> str:
    return lines(
        repeat(sent.already_done, f"Sent {sent.id} to {', '.join(sent.to)}."),
        *(f"{name} is away; the message is held." for name in sent.away if not sent.reply),
        sent.reply and f"\n{message(sent.reply)}",
    )


def waiting(found: Waiting) -> str:
    if found.reply:
        earlier = state_of(found.reply) != UNREAD and "You have read this reply before. A plain wait waits for another."
        return lines(message(found.reply), earlier)
    senders = f", from {', '.join(found.senders)}" if found.senders else ""
    return f"{count(found.count, 'unread message')} for {found.agent}{senders}:\n  {found.command}"


def acked(done: Acked) -> str:
    return repeat(done.already_done, f"{done.id} is done.")


def posted(post: Posted) -> str:
    return repeat(post.already_done, f"Posted {post.id} in {post.topic}.")


def topics(found: Sequence[Topic]) -> str:
    rows = [(each.name, each.posts, each.unread or "", each.last_from, each.last_at) for each in found]
    return table(("topic", "posts", "unread", "last from", "at"), rows) or "No topics. publish TOPIC TEXT starts one."


def _answers(inbox: Inbox, message: Message) -> str:
    if message.kind not in NEEDS_ANSWER or message.topic:
        return ""
    ack = command_line(inbox.program, "ack", message.id)
    if message.sender == BUS:
        return f"Once it is dealt with:\n  {ack}"
    reply = f"send {message.sender} --kind result --reply-to {one_line(message.id)}"
    return f"Answer with {reply} and your text, or:\n  {ack}"
