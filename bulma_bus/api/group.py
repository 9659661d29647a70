"""What all of the API's groups of methods share."""

from __future__ import annotations

from types import FunctionType

from bulma_bus.context import Context
from bulma_bus.typecheck import checked


class Group:
    """A group of `Bus` methods. Each public one raises BadInput for an argument of the wrong type."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            is_public = name in ("__init__", "__call__") or not name.startswith("_")
            if is_public and isinstance(member, FunctionType):
                setattr(cls, name, checked(member))
