"""The hosts that the bus knows, and where they keep their skills."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from pathlib import Path

from bulma_bus.core.frozen import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.hosts.host import Host
    from bulma_bus.hosts.transcripts import Transcripts


_CLASSES = {
    "claude": ("claude", "Claude"),
    "codex": ("codex", "Codex"),
    "cursor": ("cursor", "Cursor"),
    "gemini": ("others", "Gemini"),
    "copilot": ("others", "Copilot"),
    "opencode": ("others", "Opencode"),
    "grok": ("others", "Grok"),
}


class _Hosts(Mapping[str, "Host"]):
    """By name. Each is loaded when it is first asked for, since most commands that import this need none."""

    def __init__(self) -> None:
        self._loaded: dict[str, Host] = {}

    def __getitem__(self, name: str) -> Host:
        if name not in self._loaded:
            module, host = _CLASSES[name]
            self._loaded.setdefault(name, getattr(import_module(f"bulma_bus.hosts.{module}"), host)())
        return self._loaded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_CLASSES)

    def __len__(self) -> int:
        return len(_CLASSES)


HOSTS = _Hosts()


def transcript_files(since: float = 0) -> list[tuple[Transcripts, list[Path]]]:
    """For each host that keeps transcripts, their reader and their files."""
    readers = ((host, host.transcripts()) for host in HOSTS.values())
    return [(reader, reader.files(host.folder(), since)) for host, reader in readers if reader]


class GraphFiles(Frozen):
    """A graph's instructions. A path is None if that file is not installed."""

    name: str
    skill: Path | None  # the skill's SKILL.md
    graph: Path | None  # the GRAPH.md beside it, which has the steps
    instructions: Path | None = None  # the workflow's own file for this graph, which is loaded in place of a skill
    expected: Path | None = None  # where that file would be, if the workflow is a team's own and it is missing


def skill_folders(checkout: Path | None = None, session: str = "") -> list[Path]:
    """Where graphs are looked for, in order: the checkout's folders, then the user's; the session's own host first."""
    hosts = sorted(HOSTS.values(), key=lambda host: not session.startswith(f"{host.name}:"))
    folders = [host.skills_folder(checkout) for host in hosts] if checkout else []
    for host in hosts:
        folders += [host.skills_folder(), *host.other_skills_folders()]
    return list(dict.fromkeys(folders))


def graph_files(graph: str, checkout: Path | None, session: str, may_load: Callable[[Path], bool]) -> GraphFiles:
    name = f"bulma-{graph}"
    for folder in filter(os.path.isdir, skill_folders(checkout, session)):
        paths = (folder / name / "SKILL.md", folder / name / "GRAPH.md")
        skill, steps = (path if os.path.isfile(path) and may_load(path) else None for path in paths)
        if skill or steps:
            return GraphFiles(name, skill, steps)
    return GraphFiles(name, None, None)
