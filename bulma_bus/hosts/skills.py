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


def skill_folders() -> dict[str, Path]:
    hosts = host_folders()
    return {
        "claude": hosts["claude"] / "skills",
        "codex": Path.home() / ".agents" / "skills",
        "cursor": hosts["cursor"] / "skills",
    }


def graph_files(graph: str, checkout: Path | None) -> GraphFiles:
    name = f"bulma-{graph}"
    folders = [checkout / ".claude" / "skills", checkout / ".agents" / "skills"] if checkout else []
    for folder in (*folders, *skill_folders().values(), Path.home() / ".grok" / "skills"):
        skill, steps = (
            path if os.path.isfile(path) else None for path in (folder / name / "SKILL.md", folder / name / "GRAPH.md")
        )
        if skill or steps:
            return GraphFiles(name, skill, steps)
    return GraphFiles(name, None, None)
