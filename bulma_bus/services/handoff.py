"""The hand-off's verbs, as `Bus` and the runner both use them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from bulma_bus.errors import BadInput
from bulma_bus.handoff import progress, state, switching, workers
from bulma_bus.handoff.workflow import in_force
from bulma_bus.services.transitions import saving, transition, viewing, with_git
from bulma_bus.store.formats.document import check_fields
from bulma_bus.views import briefing

if TYPE_CHECKING:
    from bulma_bus.context import Context
    from bulma_bus.handoff.hop import Hop
    from bulma_bus.handoff.requests import Request
    from bulma_bus.handoff.state import State
    from bulma_bus.views.briefing import Briefing


def start(context: Context, request: Request) -> Hop:
    return with_git(context, switching.start, _checked(context, request))


def switch(context: Context, request: Request, *, worker: bool = False) -> Hop:
    return with_git(context, workers.switch if worker else switching.switch, _checked(context, request), worker=worker)


def finish(context: Context, request: Request, status: str | None, *, worker: bool = False) -> Hop:
    request = _checked(context, request)
    verdict = in_force(context.location.checkout)[request.graph].status(status)
    if worker:
        return with_git(context, partial(workers.finish, status=verdict), request, worker=True)
    return transition(context, lambda handoff: switching.finish(handoff, request, verdict))


def set_state(
    context: Context,
    graph: str | None,
    fields: Mapping[str, object],
    job: str | None,
    claim: str | None,
    worker: bool = False,
) -> State:
    checked = check_fields(fields, state.RESERVED)
    rule = saving(lambda handoff: progress.update_state(handoff, graph, job, claim, checked), worker=worker)
    return context.write(rule, who="anyone")


def resume(context: Context, job: str | None = None, *, worker: bool = False) -> Briefing:
    if job and not worker:
        raise BadInput("resume takes --job only with --worker. To take a job up on the main thread, use job continue.")
    return context.read(viewing(lambda handoff: briefing.briefing_of(handoff, job), worker=worker), who="unchecked")


def _checked(context: Context, request: Request) -> Request:
    return request.checked(in_force(context.location.checkout))
