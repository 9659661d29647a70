"""The agents of every repository under the home."""

from __future__ import annotations

from bulma_bus.context import Context
from bulma_bus.errors import BusError
from bulma_bus.mail.addresses import address
from bulma_bus.store.projects import Projects
from bulma_bus.store.store import Store
from bulma_bus.views.agents import Agent, agents_of


def everyone(context: Context) -> tuple[Agent, ...]:
    """A bus that cannot be read is warned of, and does not hide the others."""
    projects, found = Projects(context.location), list[Agent]()
    for location in projects.all():
        there = Context(Store(location, context.store.clock, context.store.warn), context.caller())
        try:
            agents = there.read(lambda tx, _: agents_of(tx), who="unchecked")
        except BusError as error:
            context.store.warn(f"The agents of {location.project} are left out. {error}")
            continue
        label, path = projects.label(location.project), str(location.project)
        found += (each.replace(address=address(each.name, label), repository=path) for each in agents)
    return tuple(found)
