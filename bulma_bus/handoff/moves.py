"""What a rule reports back."""

from __future__ import annotations

from bulma_bus.frozen import Frozen
from bulma_bus.handoff.envelopes import Envelope

WHY = {
    "expired": "its claim expired",
    "abandoned": "its claim was abandoned",
    "released": "its claim was released",
    "aborted": "the job was aborted",
    "no_slot": "its frame did not hold the slot",
}


class Eviction(Frozen):
    """A QA claim or frame that was ended from outside its run."""

    job: str
    reason: str  # a key of WHY
    elsewhere: str  # its checkout, if that is another worktree
    again: str  # the command that queues the job again, or aborts it if no PR is known; empty if neither applies

    def __str__(self) -> str:
        return f"Ended the QA run of {self.job}{f' in {self.elsewhere}' if self.elsewhere else ''}: {WHY[self.reason]}."


class Move(Frozen):
    summary: str  # what follows `S: bus`
    job: str | None = None
    envelope: Envelope | None = None
    already_done: bool = False
    queued: bool = False
    position: int | None = None
    waits_for: str | None = None
    unapplied: bool = False
    taken_up: bool = False  # `envelope` was written earlier, and the caller now has to act on it
    evicted: tuple[Eviction, ...] = ()
    paused: str | None = None
    brief: str | None = None


def summary_of(envelope: Envelope, graph: str) -> str:
    if envelope.sender and envelope.to:
        return f"{envelope.sender}→{envelope.to} {envelope.type}"
    return f"{graph} {'finished' if envelope.is_result else 'started'}"
