"""What a bell is, and the two plain ones: a webhook and a program. tmux.py has the third."""

from __future__ import annotations

import ipaddress
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from bulma_bus.core import child
from bulma_bus.core.errors import BadInput
from bulma_bus.core.text import one_line

RING_SECONDS = 10


class BellFailed(Exception):
    """The ring did not arrive. The message says why."""


class NotNow(Exception):
    """Ringing would disturb the agent. That is no failure; the message is the reason, in a few words."""


class Bell(ABC):
    kind: str

    @abstractmethod
    def ring(self, agent: str, count: int, senders: Sequence[str]) -> None:
        """Returns once the ring has arrived, and else raises BellFailed or NotNow."""

    def gone(self) -> str:
        """Why there is nobody left to ring for, if that is so."""
        return ""


class Webhook(Bell):
    kind = "webhook"

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            # The name is not looked up, so that no resolver can point it elsewhere.
            hosts = ("127.0.0.1", "::1") if parts.hostname == "localhost" else (parts.hostname or "",)
            valid = parts.scheme == "http" and not parts.username and ipaddress.ip_address(hosts[0]).is_loopback
            self._hosts, self._port = hosts, parts.port or 80
        except ValueError:
            valid = False
        if not valid or not url.isascii() or " " in url:
            raise BadInput(f"'{one_line(url, 80)}' is not a loopback URL. Give one like http://127.0.0.1:8080/mail.")
        self._target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")

    def ring(self, agent: str, count: int, senders: Sequence[str]) -> None:
        for host in self._hosts:
            # Unlike urllib, this knows no proxies and follows no redirects.
            connection = HTTPConnection(host, self._port, timeout=RING_SECONDS)
            try:
                headers = {"Content-Type": "application/json"}
                connection.request("POST", self._target, _notice(agent, count, senders), headers)
                status = connection.getresponse().status
            except (OSError, HTTPException) as error:
                if host == self._hosts[-1] or not isinstance(error, ConnectionRefusedError):
                    raise BellFailed(f"port {self._port}: {error}") from None
                continue
            finally:
                connection.close()
            if not 200 <= status < 300:
                raise BellFailed(f"the webhook answered {status}")
            return


class Program(Bell):
    kind = "command"

    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        self._env = env
        self._command = command

    def ring(self, agent: str, count: int, senders: Sequence[str]) -> None:
        told = {"BULMA_MAIL_AGENT": agent, "BULMA_MAIL_COUNT": str(count), "BULMA_MAIL_SENDERS": ",".join(senders)}
        try:
            ended = child.run(
                self._command,
                given=_notice(agent, count, senders),
                stdout=2,  # the caller's own stdout may be JSON, or an MCP connection
                env={**self._env, **told},
                timeout=RING_SECONDS,
                grace=1,
            )
        except (BadInput, OSError) as error:
            raise BellFailed(str(error)) from None
        if ended.cut_short:
            raise BellFailed(f"{self._command[0]} timed out after {RING_SECONDS} seconds")
        if ended.status:
            raise BellFailed(f"{self._command[0]} exited with {ended.status}")


def _notice(agent: str, count: int, senders: Sequence[str]) -> bytes:
    return json.dumps({"agent": agent, "count": count, "senders": list(senders)}).encode() + b"\n"
