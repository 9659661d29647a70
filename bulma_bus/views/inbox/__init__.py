"""The person's inbox: what needs them, and what was finished."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
