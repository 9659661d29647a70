"""`bulma-bus hook`: what the hosts run at each event. docs/hosts.md is its reference."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
