"""`Bus` and its groups of methods, one file to a group. They translate arguments, and hold no rule."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
