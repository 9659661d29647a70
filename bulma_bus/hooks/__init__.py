"""`bulma-bus hook`: what the hosts run at each event. docs/hosts.md is its reference."""

from __future__ import annotations

import os
import sys


def main(wait: bool) -> int:
    """Exit 2 would block the user's prompt, so whatever goes wrong is exit 0. Only a waiter that has mail exits 2."""
    try:
        from bulma_bus.hooks.event import Event, is_quiet

        event = None if os.isatty(0) else Event.read(sys.stdin.buffer.read())
        if event is None or (not wait and is_quiet(event)):
            return 0
        from bulma_bus.hooks import handlers

        return handlers.wait(event) if wait else handlers.answer(event)
    except BaseException:
        if os.environ.get("BULMA_HOOK_DEBUG"):
            sys.excepthook(*sys.exc_info())
        return 0
