"""The hand-off's verbs, as `Bus` and the runner both use them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from bulma_bus.errors import BadInput
from bulma_bus.handoff import homes, progress, state, switching, workers
from bulma_bus.handoff.workflow import in_force
from bulma_bus.services.transitions import meant, saving, transition, viewing, with_git
from bulma_bus.store.formats.document import check_fields
from bulma_bus.views import briefing

if TYPE_CHECKING:
    from bulma_bus.context import Context
    from bulma_bus.handoff.hop import Hop
    from bulma_bus.handoff.requests import Request
    from bulma_bus.handoff.state import State
    from bulma_bus.views.briefing import Briefing


def start(context: Context, request: Request) -> Hop:
    request = _checked(context, request)
    return with_git(context, switching.start, request.replace(job=meant(context, request.job, False)[0]))


def switch(context: Context, request: Request, *, worker: bool = False) -> Hop:
    request = _checked(context, request)
    job, worker = meant(context, request.job, worker)
    return with_git(context, workers.switch if worker else switching.switch, request.replace(job=job), worker=worker)


def finish(context: Context, request: Request, status: str | None, *, worker: bool = False) -> Hop:
    request = _checked(context, request)
    graph = in_force(context.location.checkout)[request.graph]
    verdict = graph.status(status)
    job, worker = meant(context, request.job, worker, finished_too=True)  # so that a retry is recognised
    request = request.replace(job=job)
    if worker:
        return with_git(context, partial(workers.finish, status=verdict), request, worker=True)
    if graph.delivers:
        return with_git(context, partial(switching.finish, status=verdict), request)
    return transition(context, lambda handoff: switching.finish(handoff, request, verdict), job=job)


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


def resume(context: Context, job: str | None = None, *, worker: bool = False) -> Briefing:
    if job and not worker:
        raise BadInput("resume takes --job only with --worker. To take a job up on the main thread, use job continue.")
    job, worker = meant(context, job, worker)
    return context.read(viewing(lambda handoff: briefing.briefing_of(handoff, job), worker=worker), who="unchecked")


def _checked(context: Context, request: Request) -> Request:
    return request.checked(in_force(context.location.checkout))
