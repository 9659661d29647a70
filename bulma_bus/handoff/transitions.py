"""Committing the hand-off's rules through a `Context`. None of them needs the caller to have a name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from bulma_bus import seam
from bulma_bus.agents.identity import refuse_subagent
from bulma_bus.core import bus_file, machine
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import check_fields
from bulma_bus.core.errors import BadInput
from bulma_bus.core.lease import ABANDONED
from bulma_bus.core.location import Checkout
from bulma_bus.core.transaction import RecordedRefusal
from bulma_bus.handoff import (
    active_frame,
    finishing,
    jobs,
    lookup,
    ownership,
    progress,
    records,
    requests,
    state,
    switching,
    waits,
    workers,
)
from bulma_bus.handoff.claims import evict, tend_queue
from bulma_bus.handoff.files import GitNeeded, HandOff
from bulma_bus.handoff.job_table import PAUSED
from bulma_bus.handoff.lookup import find_worker, meant, named
from bulma_bus.handoff.waits import machine_wide, on_machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    from bulma_bus.agents.context import Context
    from bulma_bus.agents.identity import Actor
    from bulma_bus.core.transaction import Transaction
    from bulma_bus.handoff.records import Eviction, Hop
    from bulma_bus.handoff.requests import Request
    from bulma_bus.handoff.state import State

    T = TypeVar("T")


# What the commands call


def start(context: Context, request: Request, task: str | int | None = None) -> Hop:
    def rule(handoff: HandOff, request: Request) -> Hop:
        return switching.start(handoff, requests.for_start(handoff, request))

    request = request.well_formed()
    if task is not None:
        return seam.tasks().start_job(context, request, str(task))
    return with_git(context, rule, request.replace(job=meant(context, request.job, False)[0]))


def switch(context: Context, request: Request, *, worker: bool = False) -> Hop:
    def rule(handoff: HandOff, request: Request) -> Hop:
        if worker:
            return workers.switch(handoff, _for_worker(handoff, request))
        return switching.switch(handoff, requests.for_hop(handoff, request))

    request = request.well_formed()
    job, worker = meant(context, request.job, worker)
    return with_git(context, rule, request.replace(job=job), worker=worker)


def finish(context: Context, request: Request, status: str | None, *, worker: bool = False) -> Hop:
    def rule(handoff: HandOff, request: Request) -> Hop:
        if worker:
            request = _for_worker(handoff, request)
            return workers.finish(handoff, request, request.workflow[request.graph].status(status))
        request = requests.for_hop(handoff, request, handoff.stack.finished)
        return finishing.finish(handoff, request, request.workflow[request.graph].status(status))

    request = request.well_formed()
    job, worker = meant(context, request.job, worker, finished_too=True)  # so that a retry is recognised
    request = request.replace(job=job)
    return with_git(context, rule, request, worker=worker)


def add_job(context: Context, request: Request, *, worktree: bool, base: str | None = None) -> Hop:
    location = context.location
    request = request.well_formed()
    if base and not worktree:
        raise BadInput("--base says where a new worktree's branch starts. Add --worktree, or leave --base out.")
    if not worktree:
        return with_git(context, partial(jobs.add, worktree=""), request)
    if not (location.git and location.checkout.path and location.project.path):
        raise BadInput(f"--worktree needs a git repository, and {location.checkout} is not in one.")
    from bulma_bus.handoff import job_worktrees

    job, checkout = str(request.job), location.checkout.path
    path = context.store.read(partial(job_worktrees.place, job=job))
    add = partial(jobs.add, worktree=str(path))
    is_repeat = with_git(context, add, request, rehearse=True).already_done  # a refusal must leave no checkout behind
    started_from = job_worktrees.make(context.store, checkout, path, job, request.branch, base, is_repeat)
    hop = with_git(context, add, request)
    return hop.replace(new_branch=request.branch or job, base=started_from) if started_from else hop


def set_state(
    context: Context,
    graph: str | None,
    fields: Mapping[str, object],
    job: str | None,
    claim: str | None,
    worker: bool = False,
) -> State:
    checked = check_fields(fields, state.RESERVED)
    return note(context, job, worker, lambda handoff, job: progress.update_state(handoff, graph, job, claim, checked))


def _for_worker(here: HandOff, request: Request) -> Request:
    handoff, row = find_worker(here, request.job)
    return request.under(handoff.workflow_of(row.id))


# Running a rule


def saving(
    rule: Callable[[HandOff], T], *, job: str | None = None, worker: bool = False, frameless: bool = False
) -> Callable[[Transaction, Actor], T]:
    """A rule that moves no frame, for `Context.write`."""

    def commit(tx: Transaction, actor: Actor) -> T:
        handoff = _for_writing(tx, actor, job, worker, frameless)
        result = rule(handoff)
        save(handoff, job)
        return result

    return commit


def note(context: Context, job: str | None, worker: bool, rule: Callable[[HandOff, str | None], T]) -> T:
    """Commit a graph's note on its own work. The rule gets the job that the caller means."""
    context, job = named(context, job)
    job, worker = meant(context, job, worker)
    return context.write(saving(lambda handoff: rule(handoff, job), job=job, worker=worker), who="anyone")


def change(context: Context, rule: Callable[[HandOff], T]) -> T:
    """Commit a rule that moves no frame, and may ask git."""

    def commit(handoff: HandOff) -> T:
        result = rule(handoff)
        save(handoff, None)
        return result

    return _asking_git(context, partial(_for_writing, job=None, worker=False, frameless=False), commit)


def transition(
    context: Context,
    rule: Callable[[HandOff], Hop],
    *,
    job: str | None = None,
    worker: bool = False,
    frameless: bool = False,
    rehearse: bool = False,
    first: tuple[Any, ...] = (),
) -> Hop:
    """Commit a rule that reports a `Hop`, and add to that where the work then stands.

    `job` is the one that the caller named, if any. `first` is a question that the rule is likely to have for git.
    """

    def commit(handoff: HandOff) -> Hop:
        if worker:
            hop = _saved(handoff, rule(handoff))
            return active_frame.completed(find_worker(handoff, hop.job)[0], hop)
        return _without_frame(handoff, rule) if frameless else _on_the_stack(handoff, rule, job)

    opening = partial(_for_writing, job=job, worker=worker, frameless=frameless)
    return _asking_git(context, opening, commit, first, rehearse=rehearse)


def with_git(
    context: Context, rule: Callable[..., Hop], request: Request, *, worker: bool = False, rehearse: bool = False
) -> Hop:
    """A transition that writes an envelope, which names the work."""
    here = context.location.checkout.path
    first = (requests.look_at, here, "") if here and context.location.git else ()
    rule = partial(rule, request=request)
    return transition(context, rule, job=request.job, worker=worker, rehearse=rehearse, first=first)


def _asking_git(
    context: Context,
    opening: Callable[[Transaction, Actor], HandOff],
    rule: Callable[[HandOff], T],
    question: tuple[Any, ...] = (),
    *,
    rehearse: bool = False,
) -> T:
    """Git may not run under the lock, so a rule that needs an answer is run again with it."""
    answers: dict[tuple[Any, ...], Any] = {}

    def commit(tx: Transaction, actor: Actor) -> T:
        handoff = opening(tx, actor)
        handoff.from_git.update(answers)
        handoff.may_ask_git = True
        return rule(handoff)

    while True:
        if question:
            answers[question] = question[0](*question[1:])
        try:
            return context.write(_following_refusals(commit), who="anyone", rehearse=rehearse)
        except GitNeeded as need:
            question = need.args


def _for_writing(tx: Transaction, actor: Actor, job: str | None, worker: bool, frameless: bool) -> HandOff:
    if not (worker or frameless):
        refuse_subagent(actor)
    here = HandOff(tx, actor.replace(worker=worker))
    if worker or (frameless and not job):
        return here
    home = lookup.home_of(here, job)
    home.from_git = here.from_git
    return home


def _on_the_stack(handoff: HandOff, rule: Callable[[HandOff], Hop], job: str | None) -> Hop:
    """Whatever the rule, it may not push a frame onto a stack that another agent runs."""
    refusal, before = ownership.refusal(handoff, job), list(handoff.frames)
    paused = [row.id for row in handoff.jobs.all() if row.status == PAUSED]
    hop = rule(handoff)
    if refusal and any(frame not in before for frame in handoff.frames):
        raise refusal
    moved = handoff.frames != before
    if moved:
        ownership.take_if_free(handoff)
    hop = active_frame.completed(handoff, _saved(handoff, hop), moved=moved or hop.already_done)
    return active_frame.noted(handoff, hop, [frame.job for frame in before], paused)


def _without_frame(handoff: HandOff, rule: Callable[[HandOff], Hop]) -> Hop:
    """Such a rule need not read the stack first, since it pops a frame only by ending its run."""
    hop = active_frame.completed(handoff, _saved(handoff, rule(handoff)))
    popped = [each.job for each in hop.evicted if each.again and not each.elsewhere]
    hop = active_frame.noted(handoff, hop, [*(frame.job for frame in handoff.frames), *popped], ())
    return hop.replace(claim=handoff.slot.token_of(hop.job))  # its job may have a frame as well, with another token


def _following_refusals(commit: Callable[[Transaction, Actor], T]) -> Callable[[Transaction, Actor], T]:
    """A refusal at a lap cap leaves a job waiting for the user, which its task has to know."""

    def rule(tx: Transaction, actor: Actor) -> T:
        try:
            return commit(tx, actor)
        except RecordedRefusal as refusal:
            refusal.record = partial(_record_and_follow, refusal.record, actor)
            raise

    return rule


def _record_and_follow(record: Callable[[Transaction], object], actor: Actor, tx: Transaction) -> None:
    record(tx)
    seam.tasks().catch_up(tx, actor)


# Saving what it did


def save(handoff: HandOff, job: str | None) -> tuple[tuple[Eviction, ...], str]:
    """Save what a rule did, which was about `job` if one is given, and let the jobs' tasks follow.

    Returns the QA runs that this ended, and what became of the tasks.
    """
    evicted = save_all(handoff)
    while handoff.notices:
        from bulma_bus.mail import delivery

        delivery.send_notice(handoff.tx, *handoff.notices.pop(), "")
    served = [(each, one) for each in handoff.opened() for one in _concerned(each, job) if each.file(one).task]
    return evicted, seam.tasks().follow_jobs(handoff, served, job) if served else ""


def save_all(handoff: HandOff) -> tuple[records.Eviction, ...]:
    """Save every checkout that a rule opened. An abandoned claim that saving would revive is ended, and returned."""
    evicted = []
    changed = [each for each in handoff.opened() if each.changes_jobs()]
    if any(each.jobs.slot_changed() for each in changed):
        tend_queue(handoff)
    for each in changed:  # and no others, so that a command that changes nothing writes nothing
        each.drop_lapsed_places()
    for each in handoff.opened():
        each.save_job_files()  # this may create the holder's missing folder
        if each.slot.abandoned and not each.slot.looks_abandoned():
            evicted.append(evict(each, ABANDONED))
        _follow_on_machine(each)
        each.save(partial(waits.may_wait, each))
        if each.jobs.changed:
            bus_file.forget_removed(each.tx, partial(_has_nothing_waiting, each))
    return tuple(evicted)


def _follow_on_machine(handoff: HandOff) -> None:
    """Have the machine's file follow what this commit does to the checkout's slot and queue."""
    slot = handoff.slot
    for job in slot.left():
        if machine.is_in_use(handoff.tx.location.home) and (claim := on_machine(handoff, job)).state():
            claim.release()
    for job in slot.queue():
        if shared := machine_wide(handoff, job):
            asked_at = handoff.file(job).asked_at
            if asked_at == stamp(slot.now) or shared.state() is None:
                shared.join(lapses=bool(asked_at))


def _has_nothing_waiting(handoff: HandOff, checkout: Checkout) -> bool:
    """`any_in` reads the disk, and so would miss a job that this very commit's migration brings back."""
    return not (handoff.tx.has_changed(checkout.bus / "JOBS.md") or waits.any_in(handoff, checkout))


def _saved(handoff: HandOff, hop: Hop) -> Hop:
    if hop.job and not hop.already_done:
        ownership.take_job_if_free(handoff, hop.job)
    evicted, task_change = save(handoff, hop.job)
    handoff.tx.seal()
    task = handoff.file(hop.job).task if hop.job else ""
    return hop.replace(evicted=hop.evicted + evicted, task=task or None, task_change=task_change or hop.task_change)


def _concerned(handoff: HandOff, job: str | None) -> list[str]:
    """The jobs that a rule may have moved or ended."""
    at_work = [frame.job for frame in handoff.frames_if_read]
    if named := handoff.jobs.get(job or ""):
        at_work.append(named.id)
    return list(dict.fromkeys([*handoff.jobs.changed, *at_work]))
