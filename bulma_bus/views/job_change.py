"""Saying that a transition has made another job the active one, or left none."""

from __future__ import annotations

from collections.abc import Collection

from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.job_table import PAUSED, QUEUED, UNAPPLIED
from bulma_bus.text import quoted


def describe(handoff: HandOff, was_active: str | None, had_frame: Collection[str], was_paused: Collection[str]) -> str:
    """Whole sentences on one line. `had_frame` and `was_paused` are the jobs of which that was true before."""
    active = handoff.active
    if active is None:
        return f"{_what_became_of(handoff, was_active or '')} No job is active now."
    job = active.job
    if was_active and handoff.has_frame(was_active):
        return (
            f"The active job is now {job}, not {was_active}: this {active.graph} is for {job}. "
            f"Do it first; {was_active} waits beneath it."
        )
    if job in had_frame:
        arrival = f"The active job is {job} again."
    elif job in was_paused:
        arrival = f"The active job is now {job}, which was paused and is restored."
    else:
        arrival = f"The active job is now {job}."
    return f"{arrival} {_what_became_of(handoff, was_active)}" if was_active else arrival


def _what_became_of(handoff: HandOff, job: str) -> str:
    row = handoff.jobs.get(job)
    if row is None:
        return f"{job} has left the stack."
    if row.finished:
        return f"{job} has ended as {row.status}."
    sentences = {
        PAUSED: f"Paused {job}.",
        UNAPPLIED: f"{job} has left the stack, and is not finished.",
        QUEUED: f"{job} has left the stack, and waits in a queue.",
    }
    return sentences.get(row.status, f"{job} has left the stack, and is {quoted(row.status, 40)}.")
