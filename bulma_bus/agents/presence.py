"""Whether an agent is there. Activity is kept in a hint, so that being present costs no commit."""

from __future__ import annotations

from pathlib import Path

from bulma_bus.agents.roster import AgentFile
from bulma_bus.frozen import Frozen
from bulma_bus.hosts.session import has_died
from bulma_bus.store import disk
from bulma_bus.store.clock import parse_time, stamp
from bulma_bus.store.location import Location, under
from bulma_bus.store.store import Store
from bulma_bus.store.transaction import Transaction
from bulma_bus.system.processes import is_running

SECONDS = 600
BELL_SECONDS = 120  # a bell that has not reported for this long has died
_GONE = "gone"


class BellState(Frozen):
    kind: str = ""  # empty if no bell attends the agent
    failure: str = ""  # why its last ring failed
    held: str = ""  # why a ring that is due has to wait


def mark_seen(store: Store, name: str, *, gone: bool = False) -> None:
    store.write_hint(_path(store.location, "seen", name), f"{stamp(store.clock())} {_GONE if gone else 'here'}")


def last_seen(tx: Transaction, agent: AgentFile) -> float:
    return _sighting(tx, agent)[0]


def is_present(tx: Transaction, agent: AgentFile) -> bool:
    moment, gone = _sighting(tx, agent)
    if gone or agent.left_at or has_died(agent.session):
        return False
    return abs(tx.now - moment) <= SECONDS or is_running(agent.pid, agent.pid_started)


def report_bell(store: Store, name: str, kind: str, failure: str = "", held: str = "") -> None:
    """An empty `kind` says that the bell has stopped."""
    store.write_hint(_path(store.location, "bells", name), "\t".join((stamp(store.clock()), kind, failure, held)))


def bell(tx: Transaction, name: str) -> BellState:
    moment, *fields = disk.read_hint(_path(tx.location, "bells", name)).split("\t")
    if abs(tx.now - (parse_time(moment) or 0)) > BELL_SECONDS:
        return BellState()
    return BellState(*fields[:3])


def _sighting(tx: Transaction, agent: AgentFile) -> tuple[float, bool]:
    moment, _, state = disk.read_hint(_path(tx.location, "seen", agent.name)).partition(" ")
    return parse_time(moment) or parse_time(agent.joined_at) or 0, state == _GONE


def _path(location: Location, what: str, name: str) -> Path:
    return under(location.machinery, what, name)
