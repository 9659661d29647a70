"""Joining, leaving, and what an agent holds: its name, a person's confirmation, a worktree."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.agents import identity, presence
from bulma_bus.agents.actor import Actor
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.errors import BadInput, Refused
from bulma_bus.hosts.session import label, process_of
from bulma_bus.store.clock import stamp
from bulma_bus.store.formats.document import Document
from bulma_bus.store.transaction import Transaction
from bulma_bus.text import duration, one_line


def join(tx: Transaction, caller: Actor, name: str, details: Mapping[str, str], takeover: bool) -> AgentFile:
    identity.refuse_subagent(caller)
    roster = Roster(tx)
    member = tx.read_or_set_aside(roster.path(name), AgentFile.parse) or AgentFile(
        Document(roster.path(name), {"name": name})
    )
    own = roster.of_session(caller.session)
    _check_no_other_name(roster, caller, own, name)
    _check_unambiguous(roster, name, details.get("nickname", ""))
    if member.session and not own:
        if presence.is_present(tx, member) and not takeover:
            raise Refused(
                f"{name} is held by {describe(tx, member)}. Ask the user for a name of your own. If they say that it "
                f"is over:\n  {caller.command('join', name, '--takeover')}"
            )
        member.ousted = member.session
    if not own and (member.session or caller.session or member.left_at or not member.joined_at):
        member.joined_at, member.left_at, member.confirmed = stamp(tx.now), "", ""
        member.pid = member.pid_started = member.first_session = ""
    if not own or process_of(caller.session):  # or what is known of its process would be lost
        member.session = caller.session
    member.folder = str(tx.location.checkout)
    member.type = member.type or caller.session.partition(":")[0]
    member.document.update(details)
    roster.save(member)
    return member


def leave(tx: Transaction, actor: Actor) -> AgentFile:
    member = own_record(tx, actor)
    if member.session and not member.is_session(actor.session) and presence.is_present(tx, member):
        raise Refused(f"{member.name} is held by {describe(tx, member)}, and only that session can make it leave.")
    member.left_at = member.left_at or stamp(tx.now)
    member.session = member.first_session = member.confirmed = member.worktree = member.pid = member.pid_started = ""
    Roster(tx).save(member)
    return member


def hand_on(tx: Transaction, earlier: str, session: str, *, restarted: bool) -> None:
    """The same agent goes on under a new session id, or if its host was `restarted`, in a new process."""
    roster = Roster(tx)
    if (member := roster.of_session(earlier)) and (member.is_session(session) or not roster.of_session(session)):
        member.follow(session)
        if restarted:
            member.first_session = ""
        roster.save(member)


def confirm(tx: Transaction, actor: Actor, name: str, session: str | None) -> AgentFile:
    identity.require_person(actor, "confirm a name")
    member = Roster(tx).known(name)
    if not member.session:
        raise Refused(f"No session holds {member.name}, so there is nothing to confirm. Have the agent run join.")
    if session and not member.is_session(session):
        raise Refused(f"{member.name} is now held by {describe(tx, member)}. Have the right agent run join again.")
    member.confirmed = member.confirmed or stamp(tx.now)
    Roster(tx).save(member)
    return member


def bind_worktree(tx: Transaction, actor: Actor, folder: str) -> AgentFile:
    roster, member = Roster(tx), own_record(tx, actor)
    for other in roster.all():
        if other.name != member.name and other.worktree == folder:
            if presence.is_present(tx, other):
                raise Refused(f"{other.name} is present and holds {folder}. Make another with git worktree add.")
            other.worktree = ""
            roster.save(other)
    member.worktree = folder
    roster.save(member)
    return member


def own_record(tx: Transaction, actor: Actor) -> AgentFile:
    if not actor.joined:
        raise Refused(f"This is for agents that have joined, and this terminal speaks as {actor.name}. Give --as NAME.")
    return Roster(tx).known(actor.name)


def describe(tx: Transaction, member: AgentFile) -> str:
    age = duration(tx.now - presence.last_seen(tx, member))
    return f"the session {one_line(label(member.session), 80)} in {one_line(member.folder, 200)}, last seen {age} ago"


def _check_unambiguous(roster: Roster, name: str, nickname: str) -> None:
    for other in roster.all():
        if other.name != name and (taken := {name, nickname} & {other.name, other.nickname.lower()} - {""}):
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
