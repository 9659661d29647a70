"""Read-only pictures of the bus, drawn across its parts."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
