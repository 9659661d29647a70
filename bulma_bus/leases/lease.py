"""A claim that expires. A process id would prove nothing: sandboxes give each command its own pid namespace."""

from __future__ import annotations

import os

from bulma_bus.frozen import Frozen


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


def new_token() -> str:
    return "c" + os.urandom(4).hex()
