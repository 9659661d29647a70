"""A job stays on the bus of the checkout that admitted it, also for commands that run in the job's own worktree."""

from __future__ import annotations

import os

from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.job_table import WORKER, Job


def admitted(here: HandOff, job: str | None, *, finished_too: bool = False) -> tuple[HandOff, Job] | None:
    """The hand-off and the row of the job whose worktree this is, unless the caller means work of this bus's own."""
    if here.checkout.root == here.tx.location.project.root or _is_own_work(here, job):
        return None
    for other, row in sorted(_rows_of_this_worktree(here), key=lambda each: each[1].finished):
        if (job or row.id).lower() == row.id.lower() and (job or finished_too or not row.finished):
            return other, row
    return None


def home_of(here: HandOff, job: str | None) -> HandOff:
    found = admitted(here, job)
    return found[0] if found else here


def meant(here: HandOff, job: str | None, worker: bool, *, finished_too: bool = False) -> tuple[str | None, bool]:
    """`--job` and `--worker`, with what the folder implies filled in."""
    found = admitted(here, job, finished_too=finished_too)
    if not found:
        return job, worker
    home, row = found
    worker = worker or (row.lane == WORKER and not home.has_frame(row.id))
    if not worker and home.active and home.active.job == row.id:
        return job, False
    return row.id, worker


def _rows_of_this_worktree(here: HandOff) -> list[tuple[HandOff, Job]]:
    rows = [(other, row) for other in here.neighbours() for row in other.jobs.all() if row.worktree]
    return [(other, row) for other, row in rows if os.path.realpath(row.worktree) == str(here.checkout)]


def _is_own_work(here: HandOff, job: str | None) -> bool:
    if job:
        return job.lower() in map(str.lower, here.job_ids())
    unfinished = any(not row.finished for row in here.jobs.all())
    return bool(here.frames or here.slot.holder or here.slot.waiting or unfinished)
