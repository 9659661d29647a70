"""Joining, leaving, and what an agent holds: its name, a person's confirmation, a worktree."""

from __future__ import annotations

import os
from collections.abc import Mapping

from bulma_bus.agents import identity
from bulma_bus.agents import roster as agent_roster
from bulma_bus.agents.identity import Actor
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import Document, check_title
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.location import Location
from bulma_bus.core.processes import Process
from bulma_bus.core.repository import Layout
from bulma_bus.core.text import duration, quoted
from bulma_bus.core.transaction import Transaction
from bulma_bus.hosts.session import label, process_of


def check_details(given: Mapping[str, str | None], pid: int | None) -> dict[str, str]:
    """What `join` writes into the agent's file. None keeps a detail as it is, and an empty text clears it."""
    details = {key: value and check_title(value, f"The {key}") for key, value in given.items() if value is not None}
    for key in ("type", "nickname"):  # mail can be addressed to these
        if details.get(key):
            details[key] = identity.check_own_name(details[key])
    if pid is not None:
        if pid <= 0:
            raise BadInput(f"{pid} is not a process id. Give that of the agent's own process, or leave it out.")
        details |= {"pid": str(pid), "pid_process": str(Process.find(pid) or "")}
    return details


def join(tx: Transaction, caller: Actor, name: str, details: Mapping[str, str], takeover: bool) -> AgentFile:
    identity.refuse_subagent(caller)
    roster = Roster(tx)
    path = roster.path(name)
    agent = tx.read_or_set_aside(path, AgentFile.parse) or AgentFile(Document(path, {"name": name}))
    own = roster.of_session(caller.session)
    _check_no_other_name(roster, caller, own, name)
    _check_unambiguous(roster, name, details.get("nickname", ""))
    if not own:
        _take_name(tx, caller, agent, takeover)
    if not own or process_of(caller.session):  # or what is known of its process would be lost
        agent.session = caller.session
    agent.folder = str(tx.location.checkout)
    agent.type = agent.type or caller.session.partition(":")[0]
    agent.outlive_process()
    agent.document.update(details)
    roster.save(agent)
    return agent


def leave(tx: Transaction, actor: Actor) -> AgentFile:
    agent = own_record(tx, actor)
    if agent.session and not agent.is_session(actor.session) and agent_roster.is_present(tx, agent):
        raise Refused(f"{agent.name} is held by {describe(tx, agent)}, and only that session can make it leave.")
    return mark_left(tx, agent)


def mark_left(tx: Transaction, agent: AgentFile) -> AgentFile:
    agent.left_at = agent.left_at or stamp(tx.now)
    agent.session = agent.first_session = agent.confirmed = agent.worktree = ""
    agent.forget_process()
    Roster(tx).save(agent)
    return agent


def hand_on(tx: Transaction, earlier: str, session: str, *, restarted: bool) -> None:
    """The same agent goes on under a new session id, or if its host was `restarted`, in a new process."""
    roster = Roster(tx)
    agent = roster.of_session(earlier)
    if agent and (agent.is_session(session) or not roster.of_session(session)):
        agent.follow(session)
        if restarted:
            agent.first_session = ""
        roster.save(agent)


def confirm(tx: Transaction, actor: Actor, name: str, session: str | None) -> AgentFile:
    identity.require_person(actor, "confirm a name")
    agent = Roster(tx).known(name)
    if not agent.session:
        raise Refused(f"No session holds {agent.name}, so there is nothing to confirm. Have the agent run join.")
    if session and not agent.is_session(session):
        raise Refused(f"{agent.name} is now held by {describe(tx, agent)}. Have the right agent run join again.")
    agent.confirmed = agent.confirmed or stamp(tx.now)
    Roster(tx).save(agent)
    return agent


def check_worktree(location: Location, given: os.PathLike[str] | str) -> str:
    """The top of the checkout that `given` lies in."""
    folder = os.path.join(location.start, given)
    there = Layout.of(folder)
    if not (os.path.isdir(folder) and location.layout and there.project == location.layout.project):
        cause = f"{os.path.abspath(folder)} is no checkout of {location.project}."
        raise BadInput(f"{cause} Make one with git worktree add.")
    return there.top


def working_folder(tx: Transaction, actor: Actor) -> str:
    """The worktree that the caller has bound, or else the checkout that it calls from."""
    agent = Roster(tx).get(actor.name) if actor.joined else None
    if not (agent and agent.worktree):
        return str(tx.location.checkout)
    if not os.path.isdir(agent.worktree):
        raise Refused(f"Your worktree, {quoted(agent.worktree, 300)}, is gone. Take another with worktree bind.")
    return agent.worktree


def bind_worktree(tx: Transaction, actor: Actor, folder: str) -> AgentFile:
    roster, agent = Roster(tx), own_record(tx, actor)
    for other in roster.all():
        if other.name != agent.name and other.worktree == folder:
            if agent_roster.is_present(tx, other):
                raise Refused(
                    f"{other.name} is present and holds {quoted(folder, 300)}. Make another with git worktree add."
                )
            other.worktree = ""
            roster.save(other)
    agent.worktree = folder
    roster.save(agent)
    return agent


def own_record(tx: Transaction, actor: Actor) -> AgentFile:
    if not actor.joined:
        raise Refused(f"This is for agents that have joined, and this terminal speaks as {actor.name}. Give --as NAME.")
    return Roster(tx).known(actor.name)


def describe(tx: Transaction, agent: AgentFile) -> str:
    age = duration(tx.now - agent_roster.last_seen(tx, agent))
    return f"the session {quoted(label(agent.session), 80)} in {quoted(agent.folder, 200)}, last seen {age} ago"


def _take_name(tx: Transaction, caller: Actor, agent: AgentFile, takeover: bool) -> None:
    """For a caller whose session does not hold the name yet."""
    if agent.session:
        if agent_roster.is_present(tx, agent) and not takeover:
            raise Refused(
                f"{agent.name} is held by {describe(tx, agent)}. Ask the user for a name of your own. If they say that "
                f"it is over:\n  {caller.command('join', agent.name, '--takeover')}"
            )
        agent.ousted = agent.session
    if agent.session or caller.session or agent.left_at or not agent.joined_at:
        agent.joined_at, agent.left_at, agent.confirmed = stamp(tx.now), "", ""
        agent.first_session = ""
        agent.forget_process()


def _check_unambiguous(roster: Roster, name: str, nickname: str) -> None:
    for other in roster.all():
        taken = {name, nickname} & {other.name, other.nickname.lower()} - {""}
        if taken and other.name != name:
            raise BadInput(f"{taken.pop()} already means the agent {other.name}. Choose another.")


def _check_no_other_name(roster: Roster, caller: Actor, own: AgentFile | None, name: str) -> None:
    if own and own.name != name:
        cure = f"Keep that name, or first run:\n  {caller.replace(voice='').command('leave')}"
        raise identity.impostor(caller, name, f"This session is {own.name}, and cannot also be {name}. {cure}")
    given = caller.name.lower()
    if own or not caller.session or given in ("", name):
        return
    # A host can pass BULMA_AGENT on to a session that it was not meant for.
    holder = next((each for each in roster.all() if each.name == given), None)
    if caller.voice or not (holder and holder.session):
        cause = f"This session is {given}, and cannot also be {name}."
        raise identity.impostor(caller, name, f"{cause} Join under that name.")
