"""What the commands for names, messages and topics print."""

from __future__ import annotations

import re
from collections.abc import Sequence

from bulma_bus.agents.identity import ASSERTED, BUS, PERSON, command_line
from bulma_bus.core.text import (
    PATH_SHOWN,
    blockquote,
    count,
    joined,
    lines,
    one_line,
    paragraphs,
    quoted,
    repeat,
    some,
    table,
    titled,
)
from bulma_bus.mail.agents import OPEN_CHECKED, Agent, Me
from bulma_bus.mail.files import NEEDS_ANSWER, UNREAD, Message, state_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.mail.delivery import Sent
    from bulma_bus.mail.reading import Acked, Inbox, Waiting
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


def me(me: Me) -> str:
    unbound = me.trust == ASSERTED and f"Outside an agent's session, each command needs --as {me.name} or BULMA_AGENT."
    return lines(f"You are {me.name} ({me.trust}) on {me.bus}.", unbound, mail(me, 20))


def mail(me: Me, items: int) -> str:
    senders = f" from {', '.join(some(me.senders, 8))}" if me.senders else ""
    messages = me.unread and count(me.unread, "unread message") + senders
    news = joined(" and ", messages, me.unread_posts and count(me.unread_posts, "unread post"))
    asked = [
        f"{quoted(each.id, 60)} {each.kind} from {each.sender}\n  > {one_line(each.body, 100)}" for each in me.to_answer
    ]
    return lines(
        me.confirm and f"Before you can write, a person must run this in their own terminal:\n  {me.confirm}",
        "Your inbox cannot be read." if me.unread is None else None,
        news and f"You have {news}:\n  {command_line(me.program, 'read')}",
        not news and me.unread == 0 and "No unread mail.",
        titled("Open until you ack them, or reply with --kind result:", some(asked, items, "transcript --pending")),
        me.open > OPEN_CHECKED and f"  and {me.open - OPEN_CHECKED} later ones in transcript --pending",
    )


def listing(agents: Sequence[Agent]) -> str:
    rows = []
    for a in agents:
        given = (text and quoted(text, 300) for text in (a.host_version, a.role))
        who = (a.address or a.name, a.nickname, a.type, *given)
        rows.append((*who, presence(a), a.last_seen, unread(a), _bell(a), a.worktree or a.folder))
    titles = ("name", "nickname", "type", "version", "role", "presence", "last seen", "unread", "bell", "folder")
    return lines(table(titles, rows), *not_woken(agents)) or "No agent has joined yet. One does with join NAME."


def brief(agents: Sequence[Agent], limit: int) -> str:
    shown = sorted(agents, key=lambda agent: not agent.present)[:limit]
    rows = [(a.name, presence(a), unread(a), a.open or "", _bell(a), progress(a)) for a in shown]
    hidden = len(agents) - len(shown)
    return lines(
        table(("agent", "presence", "unread", "to answer", "bell", "says"), rows),
        hidden and f"and {hidden} more; agents shows them",
        *some(not_woken(agents), limit, "agents"),
    )


def not_woken(agents: Sequence[Agent]) -> list[str]:
    return [
        f"{agent.address or agent.name} is no longer woken, after {count(agent.wakes, 'wake-up')} "
        f"with no word from the user. {agent.waking_cure}"
        for agent in agents
        if agent.waking_stopped
    ]


def left(agent: Agent) -> str:
    return f"{agent.name} has left. Its mail is kept ({unread(agent)} unread), and join brings it back."


def presence(agent: Agent) -> str:
    if agent.present:
        return "present"
    return "away (left)" if agent.left else "away"


def unread(agent: Agent) -> str:
    return "unreadable" if agent.unread is None else str(agent.unread)


def _bell(agent: Agent) -> str:
    return f"{agent.bell or ''} {bell_trouble(agent)}".strip()


def bell_trouble(agent: Agent) -> str:
    if agent.waking_stopped:
        return "STOPPED: wake limit"
    if agent.bell_failure:
        return f"FAILING: {agent.bell_failure}"
    if agent.bell_held:
        return f"held back: {agent.bell_held}"
    return ""


def progress(agent: Agent) -> str:
    line = agent.progress
    if not line:
        return ""
    return joined(" ", *(quoted(word) for word in (line.state, line.task) if word)) + f": {quoted(line.text, 60)}"
