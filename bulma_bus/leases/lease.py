"""A claim that expires. A process id would prove nothing: sandboxes give each command its own pid namespace."""

from __future__ import annotations

import os

from bulma_bus.errors import LeaseLost
from bulma_bus.frozen import Frozen

FREE, HELD, EXPIRED = "free", "held", "expired"
REPOSITORY, MACHINE = "repository", "machine"  # among whom a resource is shared
FOLDER = "resources"  # of a bus, with a file for each resource


def new_token() -> str:
    return "c" + os.urandom(4).hex()


class Lease(Frozen):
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


class Claim:
    """Something that one holder has at a time. A subclass keeps it in its own files, through the last five methods."""

    def __init__(self, now: float) -> None:
        self.now = now

    def take(self, holder: str, session: str) -> None:
        """Begin a claim with a new token. One that is still there is taken over, so first see that it is not live."""
        if self.lease():
            self.release(EXPIRED)
        self._record_claim(holder, new_token(), session)

    def check(self, holder: str, token: str | None) -> None:
        """Raise LeaseLost unless `holder` has the claim."""
        lease = self.lease()
        if not (lease and lease.held_by(holder, token)):
            raise LeaseLost(self._why_not_held(holder, lease))

    def renew(self, holder: str, token: str | None, session: str) -> None:
        self.check(holder, token)
        self._record_renewal(session)

    def condition(self) -> str:
        lease = self.lease()
        if lease is None:
            return FREE
        return EXPIRED if lease.expired(self.now) else HELD

    def lease(self) -> Lease | None:
        raise NotImplementedError

    def release(self, reason: str) -> None:
        raise NotImplementedError

    def _record_claim(self, holder: str, token: str, session: str) -> None:
        raise NotImplementedError

    def _record_renewal(self, session: str) -> None:
        raise NotImplementedError

    def _why_not_held(self, holder: str, lease: Lease | None) -> str:
        raise NotImplementedError
