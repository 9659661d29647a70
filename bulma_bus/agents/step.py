"""What can come next."""

from __future__ import annotations

from bulma_bus.frozen import Frozen


class Step(Frozen):
    """When to act, and the commands to choose from."""

    why: str  # the case in which to take this step
    commands: tuple[str, ...]  # each can be run as it stands
