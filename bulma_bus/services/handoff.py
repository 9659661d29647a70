"""The hand-off's verbs, as `Bus` and the runner both use them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from bulma_bus.agents import launched
from bulma_bus.handoff import finishing, homes, progress, requests, state, switching, workers
from bulma_bus.services import finish_warnings, launch_checks, task_start
from bulma_bus.services.transitions import meant, saving, transition, viewing, with_git
from bulma_bus.store.formats.document import check_fields
from bulma_bus.system import git

if TYPE_CHECKING:
    from pathlib import Path

    from bulma_bus.context import Context
    from bulma_bus.handoff.handoff import HandOff
    from bulma_bus.handoff.hop import Hop
    from bulma_bus.handoff.requests import Request
    from bulma_bus.handoff.state import State


def start(context: Context, request: Request, task: str | int | None = None) -> Hop:
    def rule(handoff: HandOff, request: Request) -> Hop:
        return switching.start(handoff, requests.for_start(handoff, request))

    request = request.well_formed()
    if task is not None:
        return task_start.start(context, request, str(task))
    return _hop(context, rule, request.replace(job=meant(context, request.job, False)[0]))


def switch(context: Context, request: Request, *, worker: bool = False) -> Hop:
    def rule(handoff: HandOff, request: Request) -> Hop:
        if worker:
            return workers.switch(handoff, _for_worker(handoff, request))
        return switching.switch(handoff, requests.for_hop(handoff, request))

    request = request.well_formed()
    job, worker = meant(context, request.job, worker)
    return _hop(context, rule, request.replace(job=job), worker=worker)


def finish(context: Context, request: Request, status: str | None, *, worker: bool = False) -> Hop:
    def rule(handoff: HandOff, request: Request) -> Hop:
        if worker:
            request = _for_worker(handoff, request)
            hop = workers.finish(handoff, request, request.workflow[request.graph].status(status))
            handoff = workers.find(handoff, request.job)[0]
        else:
            request = requests.for_hop(handoff, request, handoff.stack.finished)
            verdict = request.workflow[request.graph].status(status)
            if launched.is_launched():
                launch_checks.check_ending(handoff, request.graph, verdict, unsaved)
            hop = finishing.finish(handoff, request, verdict)
        if hop.envelope and not hop.already_done:
            handoff.tx.warnings += finish_warnings.about(handoff, hop.envelope)
        return hop

    request = request.well_formed()
    job, worker = meant(context, request.job, worker, finished_too=True)  # so that a retry is recognised
    request = request.replace(job=job)
    unsaved = launch_checks.uncommitted(context) if launched.is_launched() else {}
    if not worker:
        with suppress(requests.HeadNeeded):  # some results name no commit, and those need not wait for git
            return _hop(context, rule, request, ask_git=False)
    return _hop(context, rule, request, worker=worker)


def _for_worker(here: HandOff, request: Request) -> Request:
    handoff, row = workers.find(here, request.job)
    return request.under(handoff.workflow_of(row.id))


def _hop(
    context: Context,
    rule: Callable[[HandOff, Request], Hop],
    request: Request,
    *,
    worker: bool = False,
    ask_git: bool = True,
) -> Hop:
    """Commit a hop. If a required verdict let it pass, warn of files that the verdict cannot have covered."""
    folder: Path | None = None

    def noting(handoff: HandOff, request: Request) -> Hop:
        nonlocal folder
        hop, folder = rule(handoff, request), None
        for each in handoff.opened():
            if each.commit_checked and not hop.already_done:
                folder = requests.worktree_of(each, each.commit_checked) or context.location.checkout.path
        return hop

    if ask_git:
        hop = with_git(context, noting, request, worker=worker)
    else:
        hop = transition(context, partial(noting, request=request), job=request.job)
    if folder and context.location.git and _has_uncommitted_files(folder):
        context.store.warn(f"{folder} has uncommitted files. The required verdicts cover only its last commit.")
    return hop


def _has_uncommitted_files(folder: Path) -> bool:
    with suppress(git.NoAnswer):
        ok, output = git.run(folder, "--no-optional-locks", "status", "--porcelain")
        return ok and bool(output)
    return False


def set_state(
    context: Context,
    graph: str | None,
    fields: Mapping[str, object],
    job: str | None,
    claim: str | None,
    worker: bool = False,
) -> State:
    checked = check_fields(fields, state.RESERVED)
    job, worker = meant(context, job, worker)
    rule = saving(lambda handoff: progress.update_state(handoff, graph, job, claim, checked), job=job, worker=worker)
    return context.write(rule, who="anyone")


def read_state(context: Context, graph: str | None, job: str | None, worker: bool) -> State:
    job, worker = meant(context, job, worker)
    view = viewing(lambda here: progress.read_state(homes.home_of(here, job), graph, job), worker=worker)
    return context.read(view, who="unchecked")
