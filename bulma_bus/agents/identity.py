"""Who is calling, which may be one of `run`'s launches. The bus never guesses."""

from __future__ import annotations

import os
import shlex
from functools import cache
from pathlib import Path

from bulma_bus.agents import roster
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.agents.sessions import SessionRecord
from bulma_bus.core import processes
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import BadInput, BusError, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.names import check_handle
from bulma_bus.core.repository import REDIRECTING
from bulma_bus.core.text import did_you_mean, quoted
from bulma_bus.core.transaction import RecordedRefusal, Transaction
from bulma_bus.hosts.session import (
    SUBAGENT,
    Shell,
    at_a_terminal,
    hosts_in,
    innermost,
    label,
    process_of,
    same_session,
    session_id,
    session_of,
)

BOUND, ASSERTED, PERSON = "bound", "asserted", "person"
USER, BUS = "user", "bus"  # the names of the person, and of the bus's own notices


class Actor(Frozen):
    name: str  # empty if it has none
    session: str
    program: tuple[str, ...]  # how this caller starts the command line
    folder: str  # what it must give as -C, if anything
    voice: str  # what it must give as --as, if anything
    trust: str = ""
    joined: bool = False
    worker: bool = False
    subagent: bool = False  # it runs inside `session`, and must not pass for it

    def at(self, folder: str) -> Actor:
        return self.replace(folder=folder)

    def command(self, *words: str) -> str:
        """A command line that this caller can run as it stands. The hosts' allow rules need the command first."""
        folder = ("-C", self.folder) if self.folder else ()
        voice = ("--as", self.voice) if self.voice else ()
        return shlex.join((*self.program, *words, *folder, *voice))


def command_line(program: str, *words: str) -> str:
    """Put a command into a line that `Actor.command` made without one."""
    parts = shlex.split(program)
    at = next((at for at, part in enumerate(parts) if part in ("-C", "--as")), len(parts))
    return shlex.join((*parts[:at], *words, *parts[at:]))


# A launch of `run`


LAUNCH_VARIABLE = "BULMA_LAUNCH"
JOB_VARIABLE, GRAPH_VARIABLE, TASK_VARIABLE = "BULMA_JOB", "BULMA_GRAPH", "BULMA_TASK"
# Besides the hosts' own variables: what would tie a launch to other work, or to its starter's checkout or terminal.
NOT_INHERITED = (
    JOB_VARIABLE,
    GRAPH_VARIABLE,
    TASK_VARIABLE,
    *REDIRECTING,
    "GIT_AUTHOR_DATE",  # git gives these two to a hook, and they describe the commit that was being made
    "GIT_REFLOG_ACTION",
    "TMUX",
    "TMUX_PANE",
    "GPG_TTY",
    "SSH_TTY",
)


def is_launched() -> bool:
    return bool(os.environ.get(LAUNCH_VARIABLE))


def launched_frame() -> tuple[str, str] | None:
    """The job and the graph that this launch was started for. A task that is no job has none."""
    job, graph = os.environ.get(JOB_VARIABLE), os.environ.get(GRAPH_VARIABLE)
    return (job, graph) if is_launched() and job and graph else None


# What the environment shows


def resolve(home: Path, given: Actor) -> Actor:
    session = given.session or running_session(home)
    if not session:
        is_person = not given.name and at_a_terminal() and not is_launched()
        return given.replace(trust=PERSON) if is_person else given
    caller = given.replace(session=session.removesuffix(SUBAGENT), subagent=session.endswith(SUBAGENT))
    if caller.name and not caller.voice:
        record = SessionRecord.read(home, caller.session)
        if caller.name.lower() == record.ignored_name:
            return caller.replace(name="")
    return caller


def running_session(home: Path) -> str:
    """The session whose agent runs this process; empty if there is none."""
    hosts = _without_launchers(home, hosts_in(os.environ))
    if len(hosts) < 2:
        return _session_in(home, hosts[0]) if hosts else ""
    host, process = innermost(hosts)
    if host and host.session_id(os.environ):
        return _session_in(home, host)
    if host and process:
        return session_of(host.name, str(process))
    # It is one of these sessions, and to be taken for the wrong one would be worse than to be taken for a new one.
    return session_of("nested", "+".join(each.session_id(os.environ) or each.name for each in hosts))


def with_process(home: Path, host: str, identifier: str) -> str:
    """The session as its hooks know it."""
    recorded = SessionRecord.read(home, identifier).session
    return session_of(host, identifier, process_of(recorded))


def _without_launchers(home: Path, hosts: list[Shell]) -> list[Shell]:
    """The hook of a session that another host launched has recorded whose variables it inherited."""
    if len(hosts) < 2:
        return hosts
    ids = {host: host.session_id(os.environ) for host in hosts}
    launchers = {each for own in ids.values() if own for each in SessionRecord.read(home, own).launched_from.split()}
    return [host for host in hosts if ids[host] not in launchers] or hosts


# Cached, because a process keeps its ancestors and looking them up is slow.
_ancestor = cache(processes.ancestor)


def _session_in(home: Path, host: Shell) -> str:
    identifier = host.session_id(os.environ)
    if not identifier:
        return ""
    session, pid = with_process(home, host.name, identifier), os.environ.get(host.pid, "")
    process = process_of(session)
    if pid and not (process and str(process.pid) == pid):  # no hook has run for this process
        session = session_of(host.name, identifier, _ancestor(pid))
    return session + SUBAGENT if host.in_subagent(os.environ) else session


# What the bus has checked


SUBAGENT_RULE = (
    "A subagent has no name or mail of its own, and leaves the hand-off to the session that started it. "
    "If you were given a job, add --worker --job ID. Otherwise report back, and let that session do this."
)


def identify(tx: Transaction, caller: Actor, *, named: bool = True) -> Actor:
    """The caller with its checked name and trust. Unless it has to be `named`, it may have neither."""
    return _without_parents_name(_identify(tx, caller, named)[0])


def admit(tx: Transaction, caller: Actor, *, named: bool) -> Actor:
    """Identify a writer."""
    actor, agent = _identify(tx, caller, named)
    if tx.settings.require_bound and actor.trust != PERSON:
        if not agent or actor.trust != BOUND:
            raise Refused("With require_bound, only a session that has joined, and was confirmed, may write. Run join.")
        if not agent.confirmed:
            raise Refused(f"A person has yet to confirm {actor.name}, in their own terminal:\n  {confirmation(actor)}")
    if agent and actor.trust == BOUND and _has_moved_on(agent.session, actor.session):
        agent.follow(actor.session)
        Roster(tx).save(agent)
    if agent and agent.outlive_process():
        Roster(tx).save(agent)
    return _without_parents_name(actor)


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


def is_script(caller: Actor) -> bool:
    """Whether it gives no name, and runs in no agent's session, as under cron. That does not make it a person."""
    return not (caller.name or caller.session or is_launched() or hosts_in(os.environ))


def refuse_subagent(actor: Actor) -> None:
    if actor.subagent:
        raise Refused(SUBAGENT_RULE)


def require_person(actor: Actor, what: str) -> None:
    if actor.trust != PERSON:
        raise Refused(f"Only a person may {what}, from their own terminal and with no --as. Ask the user to.")


def check_own_name(name: str) -> str:
    name = check_handle(name, "agent name")
    if name in (USER, BUS):
        raise Refused(f"The name {name} is reserved. A person's own terminal speaks as {USER} with no --as.")
    return name


def confirmation(actor: Actor) -> str:
    return actor.replace(voice="").command("confirm", actor.name, "--session", actor.session)


def impostor(caller: Actor, name: str, message: str) -> RecordedRefusal:
    def log(tx: Transaction) -> None:
        cause = f"session {quoted(label(caller.session), 100)} tried to act as {name}"
        tx.append(tx.location.project.bus / "log.md", f"{stamp(tx.now)} refused identity: {cause}")

    return RecordedRefusal(Refused(message), log, essential=False)


def _identify(tx: Transaction, caller: Actor, named: bool) -> tuple[Actor, AgentFile | None]:
    if caller.trust == PERSON:
        return caller.replace(name=USER), None
    if named:
        refuse_subagent(caller)
    elif not (caller.name or caller.session):
        return caller, None
    roster, name = Roster(tx), caller.name and check_own_name(caller.name)
    claimed = roster.get(name) if name else None
    own = claimed if claimed and claimed.is_session(caller.session) else roster.of_session(caller.session)
    if not own:
        return _by_name(roster, caller, name, claimed, named)
    if name not in ("", own.name):
        raise impostor(caller, name, f"This session joined as {own.name}, and cannot act as {name}. Use its own name.")
    return caller.replace(name=own.name, trust=BOUND, joined=True), own


def _by_name(
    roster: Roster, caller: Actor, name: str, claimed: AgentFile | None, named: bool
) -> tuple[Actor, AgentFile | None]:
    """For a caller that no session vouches for. `claimed` is the agent of the name that it gives."""
    if claimed and caller.session and _is_someone_elses(roster.tx, claimed, caller.session):
        if named:
            raise impostor(caller, name, _taken(caller, claimed))
        return caller.replace(name="", voice=""), None
    if named and not claimed:
        raise _unknown(roster, caller, name)
    return caller.replace(name=name, trust=ASSERTED if name else "", joined=bool(claimed)), claimed


def _without_parents_name(actor: Actor) -> Actor:
    return actor.replace(name="", voice="", trust="", joined=False) if actor.subagent else actor


def _has_moved_on(recorded: str, session: str) -> bool:
    """Cleared or resumed since. A caller may know the id without the process, which is no news."""
    process = process_of(session)
    return session_id(recorded) != session_id(session) or bool(process and not process.is_same(process_of(recorded)))


def _taken(caller: Actor, agent: AgentFile) -> str:
    cause = f"{agent.name} belongs to another session. Stop acting as {agent.name}, and tell the user."
    if same_session(caller.session, agent.ousted):
        return cause
    takeover = caller.command("join", agent.name, "--takeover")
    return f"{cause} If they give you another name, run join NAME. If they say that it is over:\n  {takeover}"


def _unknown(roster: Roster, caller: Actor, name: str) -> BusError:
    if not name:
        return Refused(_nameless(roster, caller))
    nearest = did_you_mean(name, roster.names())
    advice = _name_elsewhere(roster.tx, caller) or f"{nearest} To join:\n  {caller.command('join', name)}"
    return BadInput(f"No agent has joined as {name}. {advice}")


def _name_elsewhere(tx: Transaction, caller: Actor) -> str:
    """For a session that has changed into another repository, such as a submodule."""
    record = SessionRecord.read(tx.location.home, caller.session) if caller.session else SessionRecord()
    if not record.name or record.folder in map(str, tx.location.worktrees()):
        return ""
    return f"This session is {record.name} on the bus of another checkout. Add -C {shlex.quote(record.folder)}"


def _is_someone_elses(tx: Transaction, agent: AgentFile, session: str) -> bool:
    return same_session(session, agent.ousted) or (bool(agent.session) and roster.is_present(tx, agent))


def _nameless(roster: Roster, caller: Actor) -> str:
    if lost := next((agent for agent in roster.all() if same_session(caller.session, agent.ousted)), None):
        return f"Another session has taken over the name {lost.name}. Stop acting as {lost.name}; tell the user."
    if elsewhere := _name_elsewhere(roster.tx, caller):
        return elsewhere
    if caller.session:
        return "This session has no name on this bus. Run join NAME, with the name that the user gave you."
    return "Nothing says who is speaking. Use a terminal; or run join NAME, then give --as NAME or set BULMA_AGENT."
