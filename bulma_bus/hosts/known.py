"""The hosts that the bus knows."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from bulma_bus.hosts.claude import Claude
from bulma_bus.hosts.codex import Codex
from bulma_bus.hosts.copilot import Copilot
from bulma_bus.hosts.cursor import Cursor
from bulma_bus.hosts.gemini import Gemini
from bulma_bus.hosts.grok import Grok
from bulma_bus.hosts.host import Host
from bulma_bus.hosts.opencode import Opencode

if TYPE_CHECKING:
    from bulma_bus.hosts.transcripts import Transcripts

HOSTS: dict[str, Host] = {
    host.name: host for host in (Claude(), Codex(), Cursor(), Gemini(), Copilot(), Opencode(), Grok())
}


def transcript_files(since: float = 0) -> list[tuple[Transcripts, list[Path]]]:
    """For each host that keeps transcripts, their reader and their files."""
    readers = ((host, host.transcripts()) for host in HOSTS.values())
    return [(reader, reader.files(host.folder(), since)) for host, reader in readers if reader]
