"""Work that spans several parts, or outlasts one commit."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
