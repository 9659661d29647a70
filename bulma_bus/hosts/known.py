"""The hosts that the bus knows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from bulma_bus.hosts import claude, codex, copilot, cursor, gemini, grok, opencode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.hosts.host import Host
    from bulma_bus.hosts.transcripts import Transcripts

_MAKERS: dict[str, Callable[[], Host]] = {
    "claude": lambda: claude.Claude(),
    "codex": lambda: codex.Codex(),
    "cursor": lambda: cursor.Cursor(),
    "gemini": lambda: gemini.Gemini(),
    "copilot": lambda: copilot.Copilot(),
    "opencode": lambda: opencode.Opencode(),
    "grok": lambda: grok.Grok(),
}


class _Hosts(Mapping[str, "Host"]):
    """By name. Each is loaded when it is first asked for."""

    def __init__(self) -> None:
        self._loaded: dict[str, Host] = {}

    def __getitem__(self, name: str) -> Host:
        return self._loaded.get(name) or self._loaded.setdefault(name, _MAKERS[name]())

    def __iter__(self) -> Iterator[str]:
        return iter(_MAKERS)

    def __len__(self) -> int:
        return len(_MAKERS)


HOSTS = _Hosts()


def transcript_files(since: float = 0) -> list[tuple[Transcripts, list[Path]]]:
    """For each host that keeps transcripts, their reader and their files."""
    readers = ((host, host.transcripts()) for host in HOSTS.values())
    return [(reader, reader.files(host.folder(), since)) for host, reader in readers if reader]
