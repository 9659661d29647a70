"""Whose server this is. No host tells a server its session as plainly as it tells a shell."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from bulma_bus.api.bus import Bus
from bulma_bus.api.sessions import HostSession
from bulma_bus.errors import BadInput, BusError, Refused
from bulma_bus.hosts.session import current_session, same_session
from bulma_bus.mcp.folder import Folder
from bulma_bus.store.disk import unique
from bulma_bus.store.waking import Cancellation, Cancelled, raise_if_cancelled

RETRY_SECONDS = 2
_OWN = "mcp:"


class Caller:
    def __init__(self, folder: Folder, agent: str | None) -> None:
        self._folder, self._agent = folder, agent
        self._used: list[str | None] = []  # the folders so far, the present one last
        self._attending = Cancellation()
        named = agent or os.environ.get("BULMA_AGENT")
        # With neither, the server is a session of its own, so that `join` binds a name to it.
        self._session = current_session() or ("" if named else _OWN + unique())

    def bus(self, warn: Callable[[str], None], meta: Mapping[str, Any] | None = None) -> Bus:
        folder = self._choose_folder()
        if isinstance(thread := (meta or {}).get("threadId"), str) and thread:
            self._session = f"codex:{thread}"
        session = self._session
        if session.startswith("claude:"):  # this goes stale at /clear, and the agent's record has the newer one
            agents = Bus(folder, on_warning=warn).agents()
            ours = (
                a.session for a in agents if any(same_session(session, s or "") for s in (a.session, a.first_session))
            )
            session = next(filter(None, ours), session)
        return Bus(folder, agent=self._agent, session=session, clock=_time_unless_cancelled, on_warning=warn)

    def end(self) -> None:
        """No hook ends a session that is the server's own, and its name should be free for the next server."""
        if self._session.startswith(_OWN):
            for folder in set(self._used):
                with suppress(BusError):
                    HostSession(folder or os.curdir, self._session).end(cleared=False)

    def attend(self, bell: Mapping[str, Any], stop: threading.Event, warn: Callable[[str], None]) -> None:
        """Whenever the agent has a name, which it may take long after the server has started."""
        told = ""
        while True:
            try:
                self._attending = Cancellation()
                bus = self.bus(warn)
                try:
                    bus.whoami()
                except (Refused, BadInput):
                    pass
                else:
                    with self._attending.applied():
                        bus.attend(**bell, stop=stop)
            except Cancelled:
                continue
            except BusError as error:
                if told != (told := str(error)):
                    warn(told)
            if stop.wait(RETRY_SECONDS):
                return

    def _choose_folder(self) -> str | None:
        folder = self._folder.choose()
        if self._used[-1:] != [folder]:
            self._used.append(folder)
            self._attending.cancel()  # the bell moves along
        return folder


def _time_unless_cancelled() -> float:
    """A transaction reads the clock once it has the lock, so a call that was cancelled before then commits nothing."""
    raise_if_cancelled()
    return time.time()
