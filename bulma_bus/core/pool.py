"""A resource with numbered slots, whose queue is kept in `resources/<name>.md`."""

from __future__ import annotations

import math
from functools import cached_property, lru_cache, partial
from itertools import count
from pathlib import Path

from bulma_bus.core import disk, keepalive, machine
from bulma_bus.core.clock import parse_time, stamp_or_blank
from bulma_bus.core.document import Document
from bulma_bus.core.errors import BusError, DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.lease import FRAME, MACHINE, REPOSITORY, RUN, TAKE, Claim, Holding, Queue
from bulma_bus.core.location import Location
from bulma_bus.core.names import is_handle, is_name
from bulma_bus.core.repository import RESOURCES
from bulma_bus.core.table import Row, Table, cells_of
from bulma_bus.core.text import PATH_SHOWN, one_line, quoted
from bulma_bus.core.transaction import Transaction

_RELEASES_KEPT = 20
_NAMES_SHOWN = 3
_TEXTS = ("kind", "who", "graph", "checkout", "session")
_NUMBERS = ("slot", "slots", "lease_seconds")
_TIMES = ("renewed_at", "turn_at", "doubted_at")
_COLUMNS = ("claim", "slot", "who", "graph", "checkout", "kind", "slots", "lease_seconds", *_TIMES, "session")


class Pool(Queue):
    """One resource in one transaction. Each method that changes it also saves it."""

    def __init__(self, tx: Transaction, name: str, *, alone: bool = False) -> None:
        """`alone` is for a look from the other scope."""
        self.name, self._tx = name, tx
        self._path = path = path_of(tx.location, name)
        self._document = tx.document(path) or Document(path, {"resource": name})
        self._table = Table(path, self._document.body, _COLUMNS, first=self._document.body_line)
        if tx.exists(path) and not self._table.has_header:
            cure = f"Undo that in your editor, or delete the file once nobody uses {name}."
            raise DamagedFile(path, 0, "it is empty or cut short, so it does not say who holds the resource", cure)
        self._rows: dict[str, tuple[Row, Claim]] = {}
        self._clocks = partial(keepalive.clocks, tx.location)
        super().__init__(map(self._read, self._table.rows), tx.now)
        if not alone and any(map(self.has_expired, self.claims)) and self._held_in_other_scope:
            self.claims = [claim for claim in self.claims if not self.has_expired(claim)]  # they were taken over

    def find(self, wanted: Claim) -> Claim | None:
        """The claim that stands for the same request. A job's is known by its frame, and any other by its token."""
        if not wanted.graph:
            return self.with_token(wanted.token)
        frame = (wanted.who, wanted.graph, wanted.checkout)
        return next((claim for claim in self.claims if (claim.who, claim.graph, claim.checkout) == frame), None)

    def with_token(self, token: str) -> Claim | None:
        return next((claim for claim in self.claims if claim.token == token), None)

    def was_released(self, token: str) -> bool:
        return token in self._document.names("released")

    def holding(self, claim: Claim) -> Holding:
        if claim.slot:
            return Holding(self.name, claim.token, claim.slot)
        return Holding(self.name, claim.token, position=self.position(claim), waits_for=self._obstacle(claim))

    def free_slots(self) -> int:
        return 0 if self.waiters and self._held_in_other_scope else super().free_slots()

    def join(self, wanted: Claim) -> Claim:
        """Put a request last in the queue. One that is there already keeps its token, and its place or slot."""
        if found := self.find(wanted):
            return self.renew(found, slots=wanted.slots, session=wanted.session or found.session)
        self.append(wanted.replace(renewed_at=self.now))
        return self.claims[-1]

    def ask(self, wanted: Claim, leaving: Claim | None = None) -> Holding:
        """`join`, and take a slot if it is this request's turn.

        `leaving` is a holder that the caller is about to remove. If nobody else waits, its slot is passed on.
        """
        claim = self.join(wanted)
        if not claim.slot and self.may_take(claim):
            claim = self.change(claim, slot=self._make_room(), renewed_at=self.now)
        elif self.waiters == [claim] and leaving and (old := self.find(leaving)):
            claim = self.change(claim, slot=old.slot)
        return self.holding(claim)

    def renew(self, claim: Claim, **changes: object) -> Claim:
        if claim.kind == TAKE or (claim.slot and claim.kind != RUN):  # no other depends on its stamp
            changes["renewed_at"] = self.now
        return self.change(claim, **changes)

    def change(self, claim: Claim, **changes: object) -> Claim:
        at = [each.token for each in self.claims].index(claim.token)
        self.claims[at] = claim.replace(**changes)
        self.save()
        return self.claims[at]

    def remove(self, wanted: Claim, *, remember: bool = False) -> None:
        """With `remember`, a repeat can be told from a claim that was lost."""
        if remember:
            released = [*self._document.names("released"), wanted.token]
            self._document.set("released", ",".join(released[-_RELEASES_KEPT:]))
        while found := self.find(wanted):
            self.claims.remove(found)
        self.save()

    @cached_property
    def _held_in_other_scope(self) -> str | None:
        """Who holds this name in the other scope. A forgotten --machine must not make it another resource."""
        for location in machine.other_scope(self._tx.location, self.name):
            try:
                holders = Pool(Transaction(location, self.now, writing=False), self.name, alone=True).live_holders
            except DamagedFile as error:
                return f"{self.name}, which may be held, as {quoted(error.path, PATH_SHOWN)} is damaged"
            if holders:
                how = "machine-wide" if machine.is_own(location) else "without --machine"
                return f"{self.name}, which is held {how} by {_named(holders, '')}"
        return None

    def _obstacle(self, claim: Claim) -> str | None:
        if self.may_take(claim):
            return None
        if self.free_slots():
            first = _named(self.ahead_of(claim), claim.checkout)
            return f"{self.name}, which is offered first, for two minutes, to {first}"
        holders = _named(self.live_holders, claim.checkout)
        return self._held_in_other_scope or f"{self.name}, which is held by {holders}"

    def _make_room(self) -> int:
        """End as many expired claims as need be, oldest first. Returns the lowest number that is free."""
        slots = self.slots
        for claim in sorted(filter(self.has_expired, self.holders), key=lambda each: each.lease(self.now).renewed_at):
            if len({each.slot for each in self.holders}) >= slots:
                self.claims.remove(claim)
                self._tx.warnings.append(f"Ended the claim of {quoted(claim.who, 100)} on {self.name}: it expired.")
        used = {claim.slot for claim in self.holders}
        return next(number for number in count(1) if number not in used)

    def _read(self, row: Row) -> Claim:
        try:
            claim = _claim_in(tuple(map(row.cells.get, _COLUMNS)))
        except ValueError as error:
            raise DamagedFile(
                self._path, row.number, str(error), "Correct it, or delete the row to end that claim."
            ) from None
        if claim.token in self._rows:
            raise DamagedFile(self._path, row.number, "this claim is listed twice", "Delete one of the rows.")
        is_abandoned = claim.kind == RUN and not keepalive.is_alive(self._tx.location, claim.token)
        claim = claim.replace(is_abandoned=is_abandoned, clocks=self._clocks)
        self._rows[claim.token] = row, claim
        return claim

    def _write(self) -> None:
        before = [row.cells for row in self._table.rows]
        self._table.rows[:] = map(self._row_of, self.claims)
        if before != [row.cells for row in self._table.rows]:
            self._document.body = self._table.render()
            self._tx.save(self._document)

    def _row_of(self, claim: Claim) -> Row:
        row, as_read = self._rows.get(claim.token) or (Row({}), None)
        if claim is not as_read:
            row = Row(row.cells, row.text)
            row["claim"] = claim.token
            for column in _TEXTS:
                row[column] = getattr(claim, column)
            for column in _NUMBERS:
                row[column] = str(math.ceil(getattr(claim, column)) or "")
            for column in _TIMES:
                row[column] = stamp_or_blank(getattr(claim, column))
        return row


@lru_cache(maxsize=1024)  # most rows are as they were at the last look
def _claim_in(cells: tuple[str | None, ...]) -> Claim:
    """Raises ValueError with the cause."""
    row = {column: cell or "" for column, cell in zip(_COLUMNS, cells, strict=True)}
    for column, is_sound in (
        ("claim", is_name(row["claim"])),
        ("kind", row["kind"] in (RUN, TAKE, FRAME)),
        ("renewed_at", parse_time(row["renewed_at"]) is not None),
        ("slot", _is_number(row["slot"] or "0", 0)),
        ("slots", _is_number(row["slots"], 1)),
        ("lease_seconds", _is_number(row["lease_seconds"], 1)),
    ):
        if not is_sound:
            raise ValueError(f"{column} is '{one_line(row[column], 40)}'")
    return Claim(row["who"], row["checkout"], row["kind"], row["claim"], row["graph"], row["session"]).replace(
        **{column: int(row[column] or 0) for column in _NUMBERS},
        **{column: parse_time(row[column]) for column in _TIMES},
    )


def path_of(location: Location, name: str) -> Path:
    return location.project.bus / RESOURCES / f"{name}.md"


def is_behind(path: Path, token: str) -> bool:
    """Whether the claim's own row shows neither a slot nor a turn. False if that row is not as the bus writes it."""
    try:
        data = disk.read(path) or b""
    except (BusError, OSError):
        return False
    if (start := data.find(f"\n| {token} | |".encode())) < 0:
        return False
    cells = cells_of(data[start : data.find(b"\n", start + 1)].decode(errors="replace"))
    return dict(zip(_COLUMNS, cells, strict=False)).get("turn_at") == ""


def _is_number(text: str, least: int) -> bool:
    return text.isdecimal() and len(text) < 16 and int(text) >= least


def _named(claims: list[Claim], here: str) -> str:
    names = []
    for claim in claims[:_NAMES_SHOWN]:
        where = "" if claim.checkout == here else f" in {quoted(claim.checkout, PATH_SHOWN)}"
        names.append(quoted(claim.who, 100) + where)
    if len(claims) > _NAMES_SHOWN:
        names.append(f"{len(claims) - _NAMES_SHOWN} more")
    return " and ".join(names)


class Claimant(Frozen):
    """A holder of a resource, or a waiter for it."""

    who: str  # a job, an agent or a program
    graph: str | None  # whose frame it is, if `who` is a job
    checkout: str  # where it asked
    claim: str | None  # its token
    slot: int | None  # from 1; None while it waits
    renewed_at: str | None  # when it came, took its slot or last renewed
    expired: bool  # its slot goes to the next who needs it


class ResourceStatus(Frozen):
    """A resource that is in use."""

    name: str  # in lower case
    scope: str  # repository or machine
    slots: int  # the smallest number that a holder or waiter gave
    holders: tuple[Claimant, ...]  # by slot
    waiting: tuple[Claimant, ...]  # first in first


def status_of(name: str, scope: str, queue: Queue) -> ResourceStatus:
    def shown(claim: Claim) -> Claimant:
        graph, token, renewed_at = claim.graph or None, claim.token or None, stamp_or_blank(claim.renewed_at) or None
        expired = queue.has_expired(claim)
        return Claimant(claim.who, graph, claim.checkout, token, claim.slot or None, renewed_at, expired)

    return ResourceStatus(name, scope, queue.slots, tuple(map(shown, queue.holders)), tuple(map(shown, queue.waiters)))


def listing(tx: Transaction) -> tuple[ResourceStatus, ...]:
    """The repository's, and then the machine's. The repository's QA slot is in JOBS.md, and not among them."""
    found = _in_use(tx, REPOSITORY)
    if machine.is_in_use(tx.location.home):
        found += machine.look(tx, lambda shared: _in_use(shared, MACHINE))
    return found


def pools(tx: Transaction) -> list[Pool]:
    """Those of this transaction's own store. A damaged one is reported and left out."""
    found = []
    try:
        names = [name.removesuffix(".md") for name in tx.names(tx.location.project.bus / RESOURCES, ".md")]
    except DamagedFile as error:
        tx.damage.append(error)
        return []
    for name in filter(is_handle, names):
        try:
            found.append(Pool(tx, name))
        except DamagedFile as error:
            tx.damage.append(error)
    return found


def _in_use(tx: Transaction, scope: str) -> tuple[ResourceStatus, ...]:
    return tuple(status_of(each.name, scope, each) for each in pools(tx) if each.claims)
