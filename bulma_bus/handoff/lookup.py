"""Finding the job that a caller means, and the checkout that has it."""

from __future__ import annotations

import os

from bulma_bus import seam
from bulma_bus.agents.context import Context
from bulma_bus.core.bus_file import location_of
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.location import Checkout, Location, Origin
from bulma_bus.core.names import check_name
from bulma_bus.core.store import Store
from bulma_bus.core.text import PATH_SHOWN, did_you_mean, quoted
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.handoff.job_table import WORKER, Job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, TypeVar

    Given = TypeVar("Given", str, str | None)
    # What the command does with the job. One that `may begin` a job takes an id that leads to none for a new one's.
    Use = Literal["changes", "reads", "may begin"]


def named(context: Context, job: Given, use: Use = "changes") -> tuple[Context, Given]:
    """The job's own id, and the context in which to act on it. A task's id stands for its job, in any checkout."""
    if not (job and job.lower().removeprefix("#").removeprefix("task-").isdecimal()):
        return context, job
    given = job
    found = context.read(viewing(lambda here: _job_of_task(here, given, use)), who="unchecked")
    if found is None:
        return context, job
    return _moved(context, found[1]) if found[1] else context, found[0]


def meant(context: Context, job: str | None, worker: bool, *, finished_too: bool = False) -> tuple[str | None, bool]:
    """A caller's `job` and `worker`. In a job's own worktree, they default to that job and its lane."""
    if context.location.checkout.root == context.location.project.root:
        return job, worker
    view = viewing(lambda here: _implied(here, job, worker, finished_too=finished_too))
    return context.read(view, who="unchecked")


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


def _implied(here: HandOff, job: str | None, worker: bool, *, finished_too: bool = False) -> tuple[str | None, bool]:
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


def find_worker(here: HandOff, job: str | None) -> tuple[HandOff, Job]:
    """The hand-off of the checkout that admitted a worker's job, and the job's row."""
    if not job:
        raise BadInput("--worker needs --job ID. The worker's brief names it.")
    found = _rows_everywhere(here, check_name(job, "job id"))
    live = [(handoff, row) for handoff, row in found if row.lane == WORKER and not row.finished]
    if len(live) > 1 and live[0][0] is not here:
        places = " and ".join(quoted(str(handoff.checkout), PATH_SHOWN) for handoff, _ in live)
        raise BadInput(f"{places} each have a worker {job}. Name the right checkout with -C.")
    return (live or found)[0]


def _rows_everywhere(here: HandOff, job: str) -> list[tuple[HandOff, Job]]:
    handoffs = [here, *here.neighbours()]
    found = [(handoff, row) for handoff in handoffs if (row := handoff.jobs.get(job))]
    if not found:
        known = (row.id for handoff in handoffs for row in handoff.jobs.all() if row.lane == WORKER)
        raise BadInput(f"No checkout of this repository has a job {job}. {did_you_mean(job, known)}")
    return found


def _job_of_task(here: HandOff, given: str, use: Use) -> tuple[str, Location | None] | None:
    """The job, and where it is if the caller's checkout does not reach it. None if `given` stands as it is."""
    if any(_has_job(each, given) for each in (here, *here.neighbours())):
        return None
    if not (found := seam.tasks().job_of(here, given)):
        return None
    task, job, checkout = found
    is_kept = bool(job) and _has_job(HandOff(here.tx, here.actor, checkout), job)
    if is_kept and (checkout.root == here.checkout.root or admitted(here, job)):
        return job, None
    if is_kept and ((there := _location(here.tx.location, checkout)).layout or use == "reads"):
        return job, there
    if use == "may begin":
        return None
    see = f"See:\n  {here.command('task', 'show', task)}"
    if is_kept:
        raise Refused(f"The worktree of {task} has been removed, so its job {job} can only be read. {see}")
    raise BadInput(f"The files of {job}, the job of {task}, are gone. {see}" if job else f"{task} has no job. {see}")


def _has_job(handoff: HandOff, job: str) -> bool:
    ids = (*handoff.job_ids(), *handoff.tx.names(handoff.bus / "jobs"))
    return job.lower() in map(str.lower, ids)


def _location(here: Location, checkout: Checkout) -> Location:
    """It has no layout if the checkout's folder is gone."""
    if checkout.path and checkout.path.is_dir():
        found = Location.find(checkout.path, here.home)
        if (found.checkout.root, found.project.root) == (checkout.root, here.project.root):
            return found
    return Location(here.home, location_of(here.home, Origin(checkout.root)).checkout, here.project)


def _moved(context: Context, there: Location) -> Context:
    """As if the caller had given that checkout as -C."""
    folder = str(there.checkout) if there.layout else ""
    if context.reach and folder:
        context.reach.check_checkout(folder)
    there.workflow = context.location.workflow
    moved = Context(Store(there, context.store.clock, context.store.warn), context.caller().at(folder))
    moved.reach = context.reach
    return moved
