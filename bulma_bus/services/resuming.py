"""`resume`: what the bus has on record."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bulma_bus.errors import BadInput
from bulma_bus.services.transitions import meant, viewing
from bulma_bus.views import briefing

if TYPE_CHECKING:
    from bulma_bus.context import Context
    from bulma_bus.views.briefing import Briefing


def resume(context: Context, job: str | None = None, *, worker: bool = False) -> Briefing:
    if job and not worker:
        raise BadInput("resume takes --job only with --worker. To take a job up on the main thread, use job continue.")
    job, worker = meant(context, job, worker)
    return context.read(viewing(lambda handoff: briefing.briefing_of(handoff, job), worker=worker), who="unchecked")
