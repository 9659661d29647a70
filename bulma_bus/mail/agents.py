"""Joining and leaving, the agents as others see them, and the caller as it sees itself."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from bulma_bus.agents import identity, roster, sessions
from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import BOUND, Actor
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import under
from bulma_bus.core.transaction import Transaction
from bulma_bus.mail.files import NEEDS_ANSWER, OPEN, UNREAD, Mailbox, Message

UNREAD_CHECKED, OPEN_CHECKED = 20, 50
WAKING_CURE = "Type a prompt in its session, or send it mail from your own terminal. The setting is wake_limit."


class Progress(Frozen):
    """One line on what an agent is doing."""

    agent: str
    state: str  # start, update, done or error
    text: str
    task: str | None
    at: str


class Agent(Frozen):
    """An agent as others see it."""

    name: str
    type: str  # by default its host, such as claude; mail to a type reaches all its agents
    role: str  # what it does, in its own words
    nickname: str  # a second name that mail can be sent to
    host_version: str  # as it gave it when it joined
    folder: str  # the checkout in which it joined
    worktree: str | None  # the checkout that it has bound
    session: str | None  # the host session that holds the name
    first_session: str | None  # the one that its host began with, if it has moved on since
    pid: int | None  # the process that it joined with
    confirmed: bool  # a person has vouched for its session
    joined_at: str
    last_seen: str  # when it last acted on the bus
    present: bool  # it was seen in the last ten minutes or its process runs, and it has not ended
    left: bool  # it has run `leave`, and not joined again
    bell: str | None  # the kind of bell that `attend` rings for it
    bell_failure: str | None  # why the last ring failed
    unread: int | None  # None if the inbox cannot be read
    open: int  # tasks and questions that it has read, and not dealt with
    progress: Progress | None  # the latest public line
    bell_held: str | None = None  # why a ring that is due has to wait
    wakes: int = 0  # how often it was woken since its user last spoke
    waking_stopped: bool = False  # by the setting wake_limit
    waking_cure: str | None = None  # what a person can do about that
    address: str | None = None  # such as ann@shop; only in a listing of all repositories
    repository: str | None = None  # its repository's path, likewise

    @property
    def needs_person(self) -> bool:
        """Whether it has mail that nothing will wake it for."""
        return self.waking_stopped and bool(self.unread)


class Me(Frozen):
    """The caller as the bus sees it, and the mail that waits for it."""

    name: str
    trust: str  # as in `Message.trust`
    bus: Path  # the bus's folder
    unread: int | None  # None if the inbox cannot be read
    senders: tuple[str, ...]  # of the oldest unread messages
    unread_posts: int  # to topics
    open: int  # tasks and questions that it has read, and not dealt with
    to_answer: tuple[Message, ...]  # tasks and questions, until they are acked or get a result
    program: str  # how this caller starts a command
    confirm: str | None  # what a person must run before this session may write


def join(
    context: Context, name: str, given: Mapping[str, str | None], *, pid: int | None = None, takeover: bool = False
) -> Me:
    from bulma_bus.agents import membership

    name, details = identity.check_own_name(name), membership.check_details(given, pid)
    caller = context.caller().replace(trust="")

    def rule(tx: Transaction, _: Actor) -> Me:
        membership.join(tx, caller, name, details, takeover)
        tx.seal()
        speaker = caller.replace(name=name, voice="" if caller.session else name)
        return me_of(tx, identity.identify(tx, speaker))

    me = context.write(rule, who="unchecked")
    roster.mark_seen(context.store, name)
    sessions.reset_wakes(context.store, name)
    if caller.session:
        inherited = "" if caller.voice or caller.name.lower() == name else caller.name.lower()
        sessions.record_name(context.store, caller.session, name, inherited)
    return me


def leave(context: Context) -> Agent:
    from bulma_bus.agents import membership

    def rule(tx: Transaction, caller: Actor) -> Agent:
        return agent_of(tx, membership.leave(tx, identity.identify(tx, caller)))

    agent = context.write(rule, who="unchecked")
    if session := context.caller().session:
        sessions.record_name(context.store, session, "")
    return agent


def agents_of(tx: Transaction) -> tuple[Agent, ...]:
    return tuple(agent_of(tx, agent) for agent in Roster(tx).all())


def agent_of(tx: Transaction, agent: AgentFile) -> Agent:
    bell = roster.bell(tx, agent.name)
    stopped = not agent.left_at and not sessions.may_wake(tx, agent.name)
    line = Progress(agent.name, agent.progress_state, agent.progress, agent.progress_task or None, agent.progress_at)
    return Agent(
        agent.name,
        agent.type,
        agent.role,
        agent.nickname,
        agent.host_version,
        agent.folder,
        agent.worktree or None,
        agent.session or None,
        agent.first_session or None,
        int(agent.pid) if agent.pid.isdecimal() else None,
        bool(agent.confirmed),
        agent.joined_at,
        stamp(roster.last_seen(tx, agent)),
        roster.is_present(tx, agent),
        bool(agent.left_at),
        bell.kind or None,
        bell.failure or None,
        unread_count(tx, agent.name),
        open_count(tx, agent.name),
        line if line.text else None,
        bell_held=bell.held or None,
        wakes=sessions.wakes(tx.location, agent.name),
        waking_stopped=stopped,
        waking_cure=WAKING_CURE if stopped else None,
    )


def open_count(tx: Transaction, name: str) -> int:
    return unread_count(tx, name, OPEN) or 0


def unread_count(tx: Transaction, name: str, state: str = UNREAD) -> int | None:
    try:
        return len(tx.names(under(Mailbox(tx, name).folder, state), ".md"))
    except DamagedFile as error:
        tx.complain(error)
        return None


def me_of(tx: Transaction, actor: Actor) -> Me:
    from bulma_bus.mail.topics import Topics

    box, count = Mailbox(tx, actor.name), unread_count(tx, actor.name)
    unread = box.messages(UNREAD, UNREAD_CHECKED) if count else []
    opened = box.messages(OPEN, OPEN_CHECKED) if count is not None else []
    unconfirmed = actor.trust == BOUND and tx.settings.require_bound and not Roster(tx).known(actor.name).confirmed
    return Me(
        actor.name,
        actor.trust,
        tx.location.project.bus,
        count,
        tuple(dict.fromkeys(message.sender for message in unread)),
        0 if count is None else Topics(tx).count_unread(actor.name),
        open_count(tx, actor.name),
        (*opened, *(message for message in unread if message.kind in NEEDS_ANSWER)),
        actor.command(),
        identity.confirmation(actor) if unconfirmed else None,
    )
