"""Claims that expire, queues for them, and keeping them alive."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
