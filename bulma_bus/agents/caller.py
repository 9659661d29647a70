"""What the environment says about who is calling, before the bus has checked it."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

from bulma_bus.agents import launched
from bulma_bus.agents.actor import PERSON, Actor
from bulma_bus.agents.sessions import SessionRecord
from bulma_bus.hosts.host import SUBAGENT, Host
from bulma_bus.hosts.session import at_a_terminal, hosts_in, innermost, process_of, session_of
from bulma_bus.system import processes

# Cached, because a process keeps its ancestors and looking them up is slow.
_ancestor = cache(processes.ancestor)


def resolve(home: Path, given: Actor) -> Actor:
    session = given.session or running_session(home)
    if not session:
        is_person = not given.name and at_a_terminal() and not launched.is_launched()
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


def _without_launchers(home: Path, hosts: list[Host]) -> list[Host]:
    """The hook of a session that another host launched has recorded whose variables it inherited."""
    if len(hosts) < 2:
        return hosts
    ids = {host: host.session_id(os.environ) for host in hosts}
    launchers = {each for own in ids.values() if own for each in SessionRecord.read(home, own).launched_from.split()}
    return [host for host in hosts if ids[host] not in launchers] or hosts


def _session_in(home: Path, host: Host) -> str:
    identifier = host.session_id(os.environ)
    if not identifier:
        return ""
    session, pid = with_process(home, host.name, identifier), os.environ.get(host.pid_variable, "")
    process = process_of(session)
    if pid and not (process and str(process.pid) == pid):  # no hook has run for this process
        session = session_of(host.name, identifier, _ancestor(pid))
    return session + SUBAGENT if host.in_subagent(os.environ) else session
