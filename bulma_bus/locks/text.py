"""What the commands for resources print."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.core.text import Step, joined, lines, paragraphs, repeat, steps, table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.core.pool import Claimant, ResourceStatus
    from bulma_bus.locks.rules import Released, Taken


def taken_text(found: Taken) -> str:
    if found.queued:
        news = f"Queued at position {found.position}. It waits for {found.waits_for or 'its turn to be taken'}."
        renew = "Do not use it yet. Ask again within a minute, or the place lapses; --wait SECONDS keeps asking"
    else:
        news = f"Holding slot {found.slot} of {found.resource}."
        renew = f"To keep it for more than {found.lease_seconds / 60:g} minutes"
    choices = [Step(renew, (found.renew,)), Step("To give it up", (found.release,))]
    return paragraphs(lines(news, f"claim: {found.claim}"), steps(choices))


def released_text(found: Released) -> str:
    return repeat(found.already_done, f"Released {found.resource}.")


def listing(found: Sequence[ResourceStatus]) -> str:
    rows = []
    for each in found:
        rows += [_row(each, f"holds slot {one.slot} of {each.slots}", one) for one in each.holders]
        rows += [_row(each, f"waits, position {at}", one) for at, one in enumerate(each.waiting, 1)]
    titles = ("resource", "scope", "state", "who", "claim", "renewed", "checkout")
    return table(titles, rows) or "Nobody holds a resource or waits for one."


def _row(resource: ResourceStatus, state: str, one: Claimant) -> tuple[str, ...]:
    who = joined(" in ", one.who, one.graph)
    state = joined(", ", state, one.expired and "expired")
    return resource.name, resource.scope, state, who, one.claim or "", one.renewed_at or "", one.checkout
