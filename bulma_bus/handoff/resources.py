"""A job's claim on a resource that has a file of its own."""

from __future__ import annotations

from functools import partial

from bulma_bus.core import machine
from bulma_bus.core.lease import FRAME, RUN, TAKE, Claim, Holding, new_token
from bulma_bus.core.pool import Pool
from bulma_bus.core.table import cell_text
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import Resource


class FileClaim:
    """On a repository's resource. It changes with the hand-off, in one commit."""

    def __init__(self, handoff: HandOff, resource: Resource, job: str, graph: str) -> None:
        self._tx, self._name = handoff.tx, resource.name
        self._claim = Claim(job, cell_text(str(handoff.checkout)), FRAME, new_token(), graph).replace(
            session=handoff.actor.session, slots=resource.slots, lease_seconds=handoff.jobs.lease_minutes * 60
        )

    def state(self) -> Holding | None:
        """None if the job neither holds nor waits, as after its expired claim was taken over."""
        return self._state(self._tx)

    def ask(self) -> Holding:
        """Take a slot if it is the job's turn, or else queue. Asking again keeps the place, or renews the claim."""
        return Pool(self._tx, self._name).ask(self._claim)

    def renew(self) -> bool:
        """Start the lease afresh. False if the job holds no slot; `ask` then queues it again."""
        return self._renew(self._tx)

    def release(self) -> None:
        """Give up the slot or the place, if the job has one."""
        self._release(self._tx)

    def _state(self, tx: Transaction) -> Holding | None:
        pool = Pool(tx, self._name)
        claim = pool.find(self._claim)
        return pool.holding(claim) if claim else None

    def _renew(self, tx: Transaction) -> bool:
        pool = Pool(tx, self._name)
        claim = pool.find(self._claim)
        return bool(claim and claim.slot and pool.join(self._claim))

    def _release(self, tx: Transaction) -> None:
        Pool(tx, self._name).remove(self._claim)


class MachineFileClaim(FileClaim):
    """On a machine's resource. It is taken before the hand-off's commit, and given up after it."""

    def __init__(self, handoff: HandOff, resource: Resource, job: str, graph: str, run: str | None = None) -> None:
        """`run` is the token of the `lock run` that the job stands for, with whose processes the claim ends."""
        super().__init__(handoff, resource, job, graph)
        # A new place lapses until the hand-off's commit is made, or a crash would leave it there for good.
        self._unconfirmed = self._claim.replace(kind=TAKE)
        if run:
            self._claim = self._unconfirmed = self._claim.replace(token=run, kind=RUN)

    def state(self) -> Holding | None:
        if self._key("release") in machine.planned(self._tx):
            return None
        # A rule that saw the claim made for its own `ask` would skip that, and the claim would be undone.
        if machine.is_ahead(self._tx, self._key("ask 0")) and machine.look(self._tx, self._is_unconfirmed):
            return None
        return machine.look(self._tx, self._state)

    def foresee(self) -> Holding:
        """What `ask` would find."""
        return machine.look(self._tx, self._ask)

    def ask(self, attempt: int = 0) -> Holding:
        holding = machine.before(
            self._tx, self._key(f"ask {attempt}"), partial(self._ask, leaving=self._leaving()), self._undo
        )
        machine.forget(self._tx, self._key("release"))
        machine.after(self._tx, self._key("confirm"), self._confirm)
        return holding

    def take(self) -> None:
        """For a rule that has just foreseen a slot. If another is quicker, the rule runs again and sees that."""
        attempt = 0
        while not self.ask(attempt).held and self._tx.writing:
            attempt += 1

    def join(self, *, lapses: bool) -> None:
        """Queue, without taking a slot."""
        claim = self._unconfirmed if lapses else self._claim
        machine.after(self._tx, self._key("join"), lambda tx: Pool(tx, self._name).join(claim))

    def renew(self) -> bool:
        return self.state() is not None and machine.before(self._tx, self._key("renew"), self._renew)

    def release(self) -> None:
        machine.after(self._tx, self._key("release"), self._release)

    def _key(self, step: str, graph: str = "") -> tuple[str, ...]:
        return step, self._name, self._claim.checkout, self._claim.who, graph or self._claim.graph

    def _leaving(self) -> Claim | None:
        """The claim that another frame of the job gives up in this commit."""
        for key in machine.planned(self._tx):
            if key == self._key("release", key[-1]) and key[-1] != self._claim.graph:
                return self._claim.replace(graph=key[-1])
        return None

    def _ask(self, tx: Transaction, leaving: Claim | None = None) -> Holding:
        pool = Pool(tx, self._name)
        if (found := pool.find(self._claim)) and found.kind == TAKE:
            pool.change(found, token=new_token())  # so that the command that made it can no longer undo it
        return pool.ask(self._unconfirmed, leaving)

    def _is_unconfirmed(self, tx: Transaction) -> bool:
        claim = Pool(tx, self._name).find(self._claim)
        return claim is not None and claim.kind == TAKE

    def _undo(self, tx: Transaction) -> None:
        pool = Pool(tx, self._name)
        if (claim := pool.with_token(self._claim.token)) and claim.kind == TAKE:
            pool.remove(claim)

    def _confirm(self, tx: Transaction) -> None:
        pool = Pool(tx, self._name)
        if claim := pool.find(self._claim):
            pool.change(claim, kind=self._claim.kind)
