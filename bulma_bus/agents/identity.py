"""Who is speaking. The bus never guesses."""

from __future__ import annotations

from bulma_bus.agents import presence
from bulma_bus.agents.actor import ASSERTED, BOUND, BUS, PERSON, USER, Actor
from bulma_bus.agents.roster import Member, Roster
from bulma_bus.errors import BadInput, Refused
from bulma_bus.hosts.session import same_session, session_id
from bulma_bus.store.clock import stamp
from bulma_bus.store.names import check_handle
from bulma_bus.store.transaction import RecordedRefusal, Transaction
from bulma_bus.text import did_you_mean, one_line


def identify(tx: Transaction, caller: Actor, *, named: bool = True) -> Actor:
    """The caller with its checked name and trust. Unless it has to be `named`, it may have neither."""
    return _identify(tx, caller, named)[0]


def admit(tx: Transaction, caller: Actor, *, named: bool) -> Actor:
    """Identify a writer."""
    actor, member = _identify(tx, caller, named)
    if tx.settings.require_bound and actor.trust != PERSON:
        if not member or actor.trust != BOUND:
            raise Refused("With require_bound, only a session that has joined, and was confirmed, may write. Run join.")
        if not member.confirmed:
            raise Refused(f"A person has yet to confirm {actor.name}, in their own terminal:\n  {confirmation(actor)}")
    if member and actor.trust == BOUND and _has_moved_on(member.session, actor.session):
        member.follow(actor.session)
        Roster(tx).save(member)
    return actor


def whoever(tx: Transaction, caller: Actor) -> Actor:
    """For views, which refuse nobody: the caller, without its name if that does not hold."""
    try:
        return identify(tx, caller, named=False)
    except (RecordedRefusal, Refused, BadInput):
        return caller.replace(name="", voice="")


def why_nameless(tx: Transaction, caller: Actor) -> str | None:
    try:
        identify(tx, caller)
    except RecordedRefusal as refusal:
        return str(refusal.error)
    except (Refused, BadInput) as error:
        return str(error)
    return None


def require_person(actor: Actor, what: str) -> None:
    if actor.trust != PERSON:
        raise Refused(f"Only a person may {what}, from their own terminal and with no --as. Ask the user to.")


def check_own_name(name: str) -> str:
    if (name := check_handle(name, "agent name")) in (USER, BUS):
        raise Refused(f"The name {name} is reserved. A person's own terminal speaks as {USER} with no --as.")
    return name


def confirmation(actor: Actor) -> str:
    return actor.replace(voice="").command("confirm", actor.name, "--session", actor.session)


def impostor(caller: Actor, name: str, message: str) -> RecordedRefusal:
    def log(tx: Transaction) -> None:
        line = f"{stamp(tx.now)} refused identity: session {one_line(caller.session, 100)} tried to act as {name}"
        tx.append(tx.location.project.bus / "log.md", line)

    return RecordedRefusal(Refused(message), log, essential=False)


def _identify(tx: Transaction, caller: Actor, named: bool) -> tuple[Actor, Member | None]:
    if caller.trust == PERSON:
        return caller.replace(name=USER), None
    if not (caller.name or caller.session or named):
        return caller, None
    roster, name = Roster(tx), check_own_name(caller.name) if caller.name else ""
    claimed = roster.get(name) if name else None
    own = claimed if claimed and claimed.is_session(caller.session) else roster.of_session(caller.session)
    if own and name not in ("", own.name):
        raise impostor(caller, name, f"This session joined as {own.name}, and cannot act as {name}. Use its own name.")
    if own:
        return caller.replace(name=own.name, trust=BOUND, joined=True), own
    if claimed and caller.session and _is_someone_elses(tx, claimed, caller.session):
        if not named:
            return caller.replace(name="", voice=""), None
        takeover = f"If they say that it is over:\n  {caller.command('join', name, '--takeover')}"
        cause = f"{name} belongs to another session. Stop acting as {name}, and tell the user."
        raise impostor(caller, name, cause if same_session(caller.session, claimed.ousted) else f"{cause} {takeover}")
    if named and not name:
        raise Refused(_nameless(roster, caller))
    if named and not claimed:
        nearest = did_you_mean(name, roster.names())
        raise BadInput(f"No agent has joined as {name}. {nearest} To join:\n  {caller.command('join', name)}")
    return caller.replace(name=name, trust=ASSERTED if name else "", joined=bool(claimed)), claimed


def _has_moved_on(recorded: str, session: str) -> bool:
    """Cleared or resumed since. A hook may know the id without the pid, which is no news."""
    return session_id(recorded) != session_id(session) or session.partition("@")[2] not in (
        "",
        recorded.partition("@")[2],
    )


def _is_someone_elses(tx: Transaction, member: Member, session: str) -> bool:
    return same_session(session, member.ousted) or (bool(member.session) and presence.is_present(tx, member))


def _nameless(roster: Roster, caller: Actor) -> str:
    if lost := next((member for member in roster.all() if same_session(caller.session, member.ousted)), None):
        return f"Another session has taken over the name {lost.name}. Stop acting as {lost.name}; tell the user."
    if caller.session:
        return "This session has no name on this bus. Run join NAME, with the name that the user gave you."
    return "Nothing says who is speaking. Run join NAME once, then give --as NAME or set BULMA_AGENT."
