"""The user's answer to a job that waits for them. It may be given from any folder."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bulma_bus.agents.roster import Roster
from bulma_bus.context import Context
from bulma_bus.errors import BadInput
from bulma_bus.handoff import answering, homes
from bulma_bus.mail import sending
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.services import everywhere
from bulma_bus.services.transitions import transition, viewing
from bulma_bus.store.location import Location
from bulma_bus.store.names import check_name, is_handle
from bulma_bus.store.store import Store
from bulma_bus.text import PATH_SHOWN, quoted

if TYPE_CHECKING:
    from bulma_bus.handoff.handoff import HandOff
    from bulma_bus.handoff.hop import Hop


def answer(context: Context, job: str, text: str) -> Hop:
    check_name(job, "job id")
    refuse_approval_codes(text)

    def rule(handoff: HandOff) -> Hop:
        hop = answering.answer(handoff, job, text)
        if not hop.already_done:
            _wake(handoff, handoff.spelling(job))
        return hop

    return transition(_where(context, job), rule, job=job)


def _wake(handoff: HandOff, job: str) -> None:
    """Mail the agent that runs the job. The answer itself stays with the job, which says who gave it."""
    agent = handoff.stack.agent if handoff.has_frame(job) else ""
    if agent != handoff.actor.name and is_handle(agent) and Roster(handoff.tx).get(agent):
        sending.send_notice(handoff.tx, agent, f"The question of {job} has been answered. resume shows the answer.", "")


def _where(context: Context, job: str) -> Context:
    """This checkout if it has the job, or else the only one under the home in which it is unfinished."""
    if context.read(viewing(lambda here: _has(homes.home_of(here, job), job)), who="unchecked"):
        return context

    def location_if_open(handoff: HandOff) -> Location | None:
        return handoff.tx.location if _has(handoff, job) and not handoff.jobs.is_finished(job) else None

    found = list(filter(None, everywhere.each_bus(context, location_if_open, [])))
    if len(found) > 1:
        places = " and ".join(quoted(str(each.checkout), PATH_SHOWN) for each in found)
        raise BadInput(f"{places} each have a job {job}. Name the right checkout with -C.")
    if not found:
        return context
    store = Store(found[0], context.store.clock, context.store.warn)
    return Context(store, context.caller().at(str(found[0].checkout.path or "")))


def _has(handoff: HandOff, job: str) -> bool:
    return handoff.spelling(job) in handoff.job_ids()
