"""What every bell has in common. A bell carries a count and senders, never a text."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

RING_SECONDS = 10


class BellFailed(Exception):
    pass


class NotNow(Exception):
    """Ringing would disturb the agent. That is no failure; the message is the reason, in a few words."""


class Bell(ABC):
    kind: str

    @abstractmethod
    def ring(self, agent: str, count: int, senders: Sequence[str]) -> None:
        """Returns once the ring has arrived, and else raises BellFailed or NotNow."""

    def gone(self) -> str:
        """Why there is nobody left to ring for, if that is so."""
        return ""
