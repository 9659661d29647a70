"""Where the hosts keep their skills."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.frozen import Frozen


class GraphFiles(Frozen):
    """A graph's instructions. A path is None if that file is not installed."""

    name: str
    skill: Path | None
    graph: Path | None


def host_folders() -> dict[str, Path]:
    """Each host's own folder, which shows that the host is in use."""
    home = Path.home()
    return {
        "claude": Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude"),
        "codex": Path(os.environ.get("CODEX_HOME") or home / ".codex"),
        "cursor": home / ".cursor",
    }


def skill_folders(project: Path | None = None) -> dict[str, Path]:
    """Where each host's skills are installed, for the user or for one project. Cursor reads Codex's."""
    claude = project / ".claude" if project else host_folders()["claude"]
    shared = (project or Path.home()) / ".agents"
    return {"claude": claude / "skills", "codex": shared / "skills", "cursor": shared / "skills"}


def graph_files(graph: str, checkout: Path | None) -> GraphFiles:
    name = f"bulma-{graph}"
    folders = [*(skill_folders(checkout).values() if checkout else ()), *skill_folders().values()]
    for folder in dict.fromkeys([*folders, *(Path.home() / host / "skills" for host in (".cursor", ".grok"))]):
        skill, steps = (
            path if os.path.isfile(path) else None for path in (folder / name / "SKILL.md", folder / name / "GRAPH.md")
        )
        if skill or steps:
            return GraphFiles(name, skill, steps)
    return GraphFiles(name, None, None)
