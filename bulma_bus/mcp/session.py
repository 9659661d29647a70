"""Which session a tool call comes from. No host tells a server that as plainly as it tells a shell."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bulma_bus.agents import caller, presence, sessions
from bulma_bus.agents.sessions import ENDED, IN_TURN, SessionRecord, SessionState
from bulma_bus.api.bus import Bus
from bulma_bus.hosts.known import HOSTS
from bulma_bus.hosts.session import label, process_of, same_session, session_id, session_of
from bulma_bus.store.disk import unique
from bulma_bus.store.location import Location
from bulma_bus.store.repository import default_home


class ServerSession:
    def __init__(self, agent: str | None) -> None:
        self._home = Path(default_home())
        self._latest = ""  # as the last call named it
        self._started_in = label(caller.running_session(self._home))
        host = HOSTS.get(self._started_in.partition(":")[0])
        if host and self._started_in:
            self._started_in = session_of(host.name, session_id(self._started_in), host.server_process())
        # With neither a session nor a name, the server is a session of its own, so that `join` binds a name to it.
        named = agent or os.environ.get("BULMA_AGENT")
        self.own = "" if self._started_in or named else session_of("mcp", unique())

    def of_call(self, folder: str | None, client: str, meta: Mapping[str, Any]) -> str | None:
        """None if it could be any of several."""
        for host in HOSTS.values():
            if named := host.session_of_call(meta):
                self._latest = named
            if host.shares_server and host.name in client.lower() and (calling := self._at_work(host.name, folder)):
                return calling[0] if len(calling) == 1 else None
        if self._latest:
            return self._latest
        return self._after_clear(folder) if self._started_in else self.own

    def _after_clear(self, folder: str | None) -> str:
        """The server outlives the session that it was started in. The hooks or the agent's record have the new one."""
        agents = Bus(folder, on_warning=lambda _: None).agents()
        if process := process_of(self._started_in):
            known = [record.session for record in sessions.all_records(self._home)]
            known += [agent.session or "" for agent in agents]
            return next((each for each in known if process.is_same(process_of(each))), self._started_in)
        for agent in agents:
            if agent.session and same_session(self._started_in, agent.first_session or ""):
                return agent.session
        return self._started_in

    def _at_work(self, host: str, folder: str | None) -> list[str]:
        """The host's sessions in this checkout that could be calling."""
        location, now = Location.find(folder, None), time.time()

        def is_live(record: SessionRecord) -> bool:
            since_renewal = now - SessionState.read(location, record.session).active_at
            age = min(since_renewal, sessions.record_age(self._home, record.session, now))
            return record.turn != ENDED and age < presence.SECONDS

        here = [each for each in sessions.all_records(self._home) if each.folder == str(location.checkout)]
        live = [each for each in here if each.session.startswith(f"{host}:") and is_live(each)]
        return [each.session for each in [each for each in live if each.turn == IN_TURN] or live]
