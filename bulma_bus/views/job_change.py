"""Saying that a transition has made another job the active one, or left none."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.hop import Hop
from bulma_bus.handoff.job_table import PAUSED, QUEUED, UNAPPLIED
from bulma_bus.text import quoted


def noted(handoff: HandOff, hop: Hop, stacked: Sequence[str], paused: Collection[str]) -> Hop:
    """`stacked` has the job of each frame, and `paused` the paused jobs, as they were before the hop."""
    before = stacked[-1] if stacked else None
    now = handoff.active.job if handoff.active else None
    change = _change(handoff, before, stacked, paused) if now != before else None
    return hop.replace(active_job=now, job_change=change)


def _change(handoff: HandOff, was_active: str | None, had_frame: Collection[str], was_paused: Collection[str]) -> str:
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
