"""Telling the person at a command that it has begun to wait for a resource."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bulma_bus.leases import wait_notice
from bulma_bus.text import printable


def announcing(method: Callable[..., Any]) -> Callable[..., Any]:
    """The same method, which says on stderr when it begins to wait."""
    return wait_notice.told_to(_tell)(method)


def _tell(text: str) -> None:
    with suppress(OSError):  # unbuffered, so that a closed stderr fails neither the wait nor the exit
        if sys.__stderr__:
            os.write(2, f"bulma-bus: {printable(text)}\n".encode(errors="backslashreplace"))
