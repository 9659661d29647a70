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

SECONDS = 600
BELL_SECONDS = 120  # a bell that has not reported for this long has died
_GONE = "gone"


class BellState(Frozen):
    kind: str = ""  # empty if no bell attends the agent
    failure: str = ""  # why its last ring failed
    held: str = ""  # why a ring that is due has to wait


def mark_seen(store: Store, name: str, *, gone: bool = False) -> None:
    """After a long gap the sighting before it is kept too, in case the gap is only a wrong clock."""
    path, now = _path(store.location, "seen", name), store.clock()
    last, state, earlier = _read(path)
    if (last, state) == (stamp(now), "here") and not gone:
        return
    if abs(now - (parse_time(last) or now)) > SECONDS:
        earlier = last
    store.write_hint(path, f"{stamp(now)} {_GONE}" if gone else f"{stamp(now)} here {earlier}".rstrip())


def last_seen(tx: Transaction, agent: AgentFile) -> float:
    return _sighting(tx, agent)[0]


def is_present(tx: Transaction, agent: AgentFile) -> bool:
    moment, gone = _sighting(tx, agent)
    if gone or agent.left_at or has_died(agent.session) or was_killed(agent):
        return False
    return abs(tx.now - moment) <= SECONDS or agent.is_running()


def was_killed(agent: AgentFile) -> bool:
    """Whether the process that it joined with is surely gone."""
    return agent.process is not None and agent.process.has_ended()


def nearest_time(now: float, *stamps: str) -> float | None:
    """Of stamps that were all written before now, the one to believe: the latest, unless a clock was wrong."""
    return min(filter(None, map(parse_time, stamps)), key=lambda moment: abs(now - moment), default=None)


def report_bell(store: Store, name: str, kind: str, failure: str = "", held: str = "") -> None:
    """An empty `kind` says that the bell has stopped."""
    store.write_hint(_path(store.location, "bells", name), "\t".join((stamp(store.clock()), kind, failure, held)))


def bell(tx: Transaction, name: str) -> BellState:
    moment, *fields = disk.read_hint(_path(tx.location, "bells", name)).split("\t")
    if abs(tx.now - (parse_time(moment) or 0)) > BELL_SECONDS:
        return BellState()
    return BellState(*fields[:3])


def _sighting(tx: Transaction, agent: AgentFile) -> tuple[float, bool]:
    last, state, earlier = _read(_path(tx.location, "seen", agent.name))
    return nearest_time(tx.now, last, earlier) or parse_time(agent.joined_at) or 0, state == _GONE


def _read(path: Path) -> list[str]:
    """The last sighting, whether it was here or gone, and an earlier sighting."""
    return [*disk.read_hint(path).split(), "", "", ""][:3]


def _path(location: Location, what: str, name: str) -> Path:
    return under(location.machinery, what, name)
