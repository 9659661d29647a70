"""What is known about each agent host. Nothing here knows the bus."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
