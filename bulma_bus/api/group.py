"""What all of the API's groups of methods share."""

from __future__ import annotations

from bulma_bus.context import Context


class Group:
    """A group of `Bus` methods."""

    def __init__(self, context: Context) -> None:
        self._context = context
