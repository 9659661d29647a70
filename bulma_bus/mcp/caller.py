"""The bus that each call gets: in the right folder, and as the right session."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from bulma_bus.api.bus import Bus
from bulma_bus.errors import BadInput, BusError, Refused
from bulma_bus.mcp.folder import Folder
from bulma_bus.mcp.session import ServerSession
from bulma_bus.services.host_session import HostSession
from bulma_bus.store.waiting import Cancellation, Cancelled

RETRY_SECONDS = 2


class Caller:
    def __init__(self, folder: Folder, agent: str | None) -> None:
        self._folder, self._agent = folder, agent
        self._used: list[str | None] = []  # the folders so far, the present one last
        self._attending = Cancellation()
        self._session = ServerSession(agent)
        self._client = ""

    def bus(self, warn: Callable[[str], None], meta: Mapping[str, Any] | None = None, *, as_agent: bool = True) -> Bus:
        """`as_agent` says that it matters which session is calling."""
        folder = self._choose_folder()
        session = self._session.of_call(folder, self._client, meta or {})
        if session is None and as_agent:
            raise Refused("Several of the host's sessions are at work here, and any could be calling. Use the shell.")
        return Bus(folder, agent=self._agent, session=session, on_warning=warn)

    def set_client(self, name: str) -> None:
        self._client = name

    def end(self) -> None:
        """No hook ends a session that is the server's own, and its name should be free for the next server."""
        if self._session.own:
            for folder in set(self._used):
                with suppress(BusError):
                    HostSession(folder or os.curdir, self._session.own).end(cleared=False)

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
                if str(error) != told:
                    told = str(error)
                    warn(told)
            if stop.wait(RETRY_SECONDS):
                return

    def _choose_folder(self) -> str | None:
        folder = self._folder.choose()
        if self._used[-1:] != [folder]:
            self._used.append(folder)
            self._attending.cancel()  # the bell moves along
        return folder
