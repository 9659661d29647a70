"""`--notify`: telling the user's command of each new item in the inbox, and of the run's end."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from bulma_bus.agents.context import Context
from bulma_bus.core import child
from bulma_bus.core.errors import BusError
from bulma_bus.handoff.files import viewing
from bulma_bus.overview.needs import InboxItem, needs_of
from bulma_bus.runner import outputs

ENDED = "run_ended"
NOTICE_SECONDS = 20  # for the command
LOOK_SECONDS = 2


class Notifier:
    """It works in a thread of its own, so that the run never waits for the command before its end."""

    def __init__(self, context: Context, command: str, tell: Callable[[str], None]) -> None:
        self._context, self._command, self._tell = context, command, tell
        self._known = {each.id for each in self._items()}
        self._over, self._has_hung = threading.Event(), False
        self._thread = threading.Thread(target=self._watch, name="bulma-bus-notify", daemon=True)
        self._thread.start()

    def end(self, text: str, facts: Mapping[str, object]) -> None:
        self._over.set()
        self._thread.join()
        self._send({**facts, "kind": ENDED, "text": text})

    def _watch(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._over.wait(LOOK_SECONDS)
            for item in (each for each in self._items() if each.id not in self._known):
                self._known.add(item.id)
                self._send(item.to_json() | {"text": f"{item.heading}: {item.text}"})

    def _items(self) -> tuple[InboxItem, ...]:
        with suppress(BusError):  # a busy bus may pass
            return self._context.read(viewing(needs_of), who="unchecked").items
        return ()

    def _send(self, notice: Mapping[str, object]) -> None:
        try:
            with outputs.created(self._context, "notify", "") as (path, output):
                ended = child.run(
                    ["/bin/sh", "-c", self._command],
                    timeout=NOTICE_SECONDS / (10 if self._has_hung and self._over.is_set() else 1),  # the summary waits
                    grace=1,
                    given=f"{json.dumps(notice)}\n".encode(),
                    stdout=output,
                    stderr=output,
                    cwd=self._context.location.start or None,
                    detached=True,
                )
        except BusError as error:
            self._tell(f"--notify could not be run: {error}")
            return
        self._has_hung = ended.cut_short
        if ended.status or ended.cut_short:
            failure = "was stopped at its time limit" if ended.cut_short else f"exited with {ended.status}"
            self._tell(f"--notify {failure}. {outputs.where(path)}")
