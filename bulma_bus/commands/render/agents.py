"""Agents, and the caller's own standing."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.agents.actor import ASSERTED, command_line
from bulma_bus.commands.render.layout import joined, lines, some, table, titled
from bulma_bus.text import PATH_SHOWN, count, one_line, quoted
from bulma_bus.views.agents import OPEN_CHECKED, Agent, Me

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.views.colleagues import Colleague


def me(me: Me, items: int = 20) -> str:
    unbound = me.trust == ASSERTED and f"Outside an agent's session, each command needs --as {me.name} or BULMA_AGENT."
    return lines(f"You are {me.name} ({me.trust}) on {me.bus}.", unbound, mail(me, items))


def mail(me: Me, items: int) -> str:
    news = _news(me)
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


def _news(me: Me) -> str:
    senders = f" from {', '.join(some(me.senders, 8))}" if me.senders else ""
    messages = me.unread and count(me.unread, "unread message") + senders
    return joined(" and ", messages, me.unread_posts and count(me.unread_posts, "unread post"))


def colleagues(others: Sequence[Colleague], items: int) -> str:
    return titled("Also at work:", some([_doing(each) for each in others], items, "agents"))


def _doing(agent: Colleague) -> str:
    held = [f"{task} {quoted(title, 60)}" for task, title in agent.tasks.items()]
    doing = joined(
        "; ",
        agent.frame and f"runs {agent.frame.graph} for {agent.frame.job}",
        held and f"holds {', '.join(some(held, 2))}",
        agent.progress and f"said {quoted(agent.progress.text, 100)} at {quoted(agent.progress.at, 30)}",
    )
    where = "this checkout" if agent.here else quoted(agent.folder, PATH_SHOWN)
    return f"{agent.name}, in {where}: {doing or 'has no job or task'}"


def listing(agents: Sequence[Agent]) -> str:
    rows = []
    for a in agents:
        who = (
            a.address or a.name,
            a.nickname,
            a.type,
            *(text and quoted(text, 300) for text in (a.host_version, a.role)),
        )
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
