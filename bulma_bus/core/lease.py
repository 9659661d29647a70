"""Who holds a resource, who is next, and when a claim runs out. Nothing here reads or writes a file.

A storage gives its claims to a `Queue`, and writes them back: `core/pool.py` in a file for each resource, and
`handoff/slot.py` in JOBS.md for the QA slot. A task has no queue, and uses only the `Lease`.

Sleep takes nothing from a live process: a claim's time is up only once it is up by the clocks of its keepers too.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable
from itertools import count, takewhile

from bulma_bus.core.clock import DAY
from bulma_bus.core.frozen import Frozen

REPOSITORY, MACHINE = "repository", "machine"  # among whom a resource is shared

FREE, WAITING, HELD, EXPIRED, ABANDONED = "free", "waiting", "held", "expired", "abandoned"
# What keeps a claim: its processes; being asked for again; or a job, whose place never lapses.
RUN, TAKE, FRAME = "run", "take", "frame"

PLACE_SECONDS = 60  # how long a place that is kept by asking outlasts the last ask
TURN_SECONDS = 120
BELIEVABLE_SECONDS = 60 * DAY

# Given a claim's names and a length of time, what `keepalive.clocks` yields.
Clocks = Callable[[Iterable[str], float], Iterable[float]]


def new_token() -> str:
    return "c" + os.urandom(4).hex()


def is_far(moment: float, now: float) -> bool:
    return abs(now - moment) > BELIEVABLE_SECONDS


def places_in(checkout: object) -> str:
    """The name of all the places in queues that a checkout's jobs have."""
    return f"places in {checkout}"


class Lease(Frozen):
    """The right to something, for some time after each renewal."""

    holder: str
    token: str
    session: str
    renewed_at: float
    seconds: float

    def age(self, now: float) -> float:
        return max(0.0, now - self.renewed_at)

    def expired(self, now: float) -> bool:
        """A stamp further ahead than one lease counts too, or a clock that jumped back would make it immortal."""
        return abs(now - self.renewed_at) > self.seconds

    def held_by(self, holder: str, token: str | None = None) -> bool:
        """An expired holder may go on until someone takes over. Without a token, only the holder is checked."""
        return holder == self.holder and (not token or token == self.token)


class Claim(Frozen):
    """One holder of a resource, or one waiter for it."""

    who: str  # a job, an agent or a program
    checkout: str
    kind: str
    token: str = ""
    graph: str = ""  # set if `who` is a job, and the claim that graph's
    session: str = ""
    slot: int = 0  # from 1, or 0 while it waits
    slots: int = 1  # how many it believes there are
    lease_seconds: float = 0
    renewed_at: float | None = None
    doubted_at: float | None = None  # when `renewed_at` was found too far from the clock
    is_typed: bool = False  # `renewed_at` came from no clock, and is taken at its word
    is_abandoned: bool = False  # its processes, or its job, are gone
    line: str = ""  # the waiters of one line keep their order, whoever wrote it
    ticket: int | None = None  # decides between lines. It is no time, so that no clock can reorder the queue
    turn_at: float | None = None  # since when it could have taken a free slot
    clocks: Clocks | None = None

    def state(self, now: float) -> str:
        """An expired holder may go on until its slot is needed. A place that has lapsed is abandoned."""
        if self.is_abandoned:
            return ABANDONED
        if self.slot:
            return EXPIRED if self.kind != RUN and self._has_run_out(now) else HELD
        return ABANDONED if self.kind == TAKE and self._has_run_out(now) else WAITING

    def has_let_pass(self, turn_at: float, now: float) -> bool:
        return all(each - turn_at > TURN_SECONDS for each in self._times(now, TURN_SECONDS))

    def _has_run_out(self, now: float) -> bool:
        lease = self.lease(now)
        return all(map(lease.expired, self._times(now, lease.seconds)))

    def _times(self, now: float, seconds: float) -> Iterable[float]:
        """The present by each clock that counts. Keepers come last, so that they are asked only once time seems up."""
        yield now
        if self.clocks:
            place = places_in(self.checkout) if self.kind == FRAME and not self.slot else ""
            yield from self.clocks((self.token, self.who.lower(), self.checkout, place), seconds)

    def lease(self, now: float) -> Lease:
        seconds = self.lease_seconds if self.slot else PLACE_SECONDS
        return Lease(self.who, self.token, self.session, self.doubt(now) or self.renewed_at or 0, seconds)

    def doubt(self, now: float) -> float | None:
        """If its stamp is too far from the clock, the moment from which its age counts instead.

        One command cannot tell a wrong clock from a wrong stamp, or from a bus that lay idle for months. So it ends
        nothing, and notes the time of its doubt. A clock that was wrong for a moment is back before that matters, and
        what is really dead still runs out.
        """
        if self.renewed_at is None or self.is_typed or not is_far(self.renewed_at, now):
            return None
        return now if self.doubted_at is None or is_far(self.doubted_at, now) else self.doubted_at


class Holding(Frozen):
    """Where one request for a resource stands."""

    resource: str  # its name
    claim: str  # the request's token
    slot: int | None = None  # the one that it holds, from 1
    position: int | None = None  # in the queue, from 1
    waits_for: str | None = None  # what keeps it there; None if it holds a slot, or may take one now

    @property
    def held(self) -> bool:
        """Whether it has a slot."""
        return self.slot is not None


class Queue:
    """A resource's holders and waiters, first come first served. A storage adds `_write`.

    As many waiters have their turn at once as there are free slots. One that lets it go by is passed over, with those
    behind it in its line. It keeps its place: it may still take a free slot, and has a new turn after all were taken.
    """

    def __init__(self, claims: Iterable[Claim], now: float) -> None:
        self.now = now
        self.claims = _in_order([claim for claim in claims if claim.state(now) != ABANDONED])

    @property
    def holders(self) -> list[Claim]:
        return sorted((claim for claim in self.claims if claim.slot), key=lambda claim: claim.slot)

    @property
    def live_holders(self) -> list[Claim]:
        return [claim for claim in self.holders if not self.has_expired(claim)]

    @property
    def waiters(self) -> list[Claim]:
        return [claim for claim in self.claims if not claim.slot]

    @property
    def slots(self) -> int:
        """The smallest number that any holder or waiter believes in."""
        live = [claim for claim in self.claims if not self.has_expired(claim)]
        return min((claim.slots for claim in live or self.claims), default=1)

    def free_slots(self) -> int:
        return max(0, self.slots - len({claim.slot for claim in self.live_holders}))

    def has_expired(self, claim: Claim) -> bool:
        return claim.slot > 0 and claim.state(self.now) == EXPIRED

    def position(self, claim: Claim) -> int:
        """From 1."""
        return len(self._before(claim)) + 1

    def ahead_of(self, claim: Claim) -> list[Claim]:
        """The waiters who may take a slot before this one, which need not have joined."""
        passed = {_line(each) for each, began in self._turns().items() if each.has_let_pass(began, self.now)}
        return [each for each in self._before(claim) if _line(each) == _line(claim) or _line(each) not in passed]

    def may_take(self, claim: Claim) -> bool:
        return len(self.ahead_of(claim)) < self.free_slots()

    def append(self, claim: Claim) -> None:
        """Put a newcomer last. Those in a line without a ticket get one now, since they came before it."""
        tickets = count(max((each.ticket or 0 for each in self.claims), default=0) + 1)
        self.claims = [
            each.replace(ticket=next(tickets)) if each.ticket is None and each.line and not each.slot else each
            for each in (*self.claims, claim)
        ]
        if self.claims[-1] in self._turns():
            self.claims[-1] = self.claims[-1].replace(turn_at=self.now)
        self.save()

    def save(self) -> None:
        """Write the claims, with the turns that have begun and the doubts. Call it after every change."""
        turns = {id(claim): began for claim, began in self._turns().items()}
        for at, claim in enumerate(self.claims):
            turn_at, doubted_at = turns.get(id(claim)), claim.doubt(self.now)
            if (turn_at, doubted_at) != (claim.turn_at, claim.doubted_at):
                self.claims[at] = claim.replace(turn_at=turn_at, doubted_at=doubted_at)
        self._write()

    def _write(self) -> None:
        raise NotImplementedError

    def _before(self, claim: Claim) -> list[Claim]:
        own = _line(claim), claim.who
        return list(takewhile(lambda each: (_line(each), each.who) != own, self.waiters))

    def _turns(self) -> dict[Claim, float]:
        """When each turn began. One that nobody recorded began as the one before it ended, or else begins now."""
        turns: dict[Claim, float] = {}
        passed: set[str] = set()
        offered = [self.now] * self.free_slots()  # for each slot that is nobody's turn, since when
        for claim in self.waiters:
            if not offered:
                break
            if _line(claim) in passed:
                continue
            offered.sort()
            if claim.turn_at is None or is_far(claim.turn_at, self.now):
                turns[claim] = offered.pop(0)
            else:
                offered.pop()
                turns[claim] = min(claim.turn_at, self.now)
            if claim.has_let_pass(turns[claim], self.now):
                passed.add(_line(claim))
                offered.append(turns[claim] + TURN_SECONDS)
        return turns


def _line(claim: Claim) -> str:
    """A waiter that is in no line holds up no other when it is passed over."""
    return claim.line or claim.token


def _in_order(claims: list[Claim]) -> list[Claim]:
    """A claim comes no later than those behind it in its line. Without a ticket, it came after all that have one."""
    lowest: dict[str, float] = {}
    ranks = []
    for at, claim in reversed(list(enumerate(claims))):
        lowest[claim.line] = min(lowest.get(claim.line, math.inf), claim.ticket or math.inf)
        ranks.append((lowest[claim.line], claim.line, at))
    return [claims[at] for *_, at in sorted(ranks)]
