"""A throwaway home and repository."""

import os
import subprocess
from pathlib import Path

_CLEARED = ("CLAUDE", "CODEX_", "CURSOR_", "COPILOT_", "GEMINI_", "GROK_", "OPENCODE", "BULMA_", "GIT_", "TMUX", "XDG_")


def enter(folder: Path) -> Path:
    """Point this process and its children at a new home under `folder`. Returns a repository in it."""
    for name in [name for name in os.environ if name.startswith(_CLEARED)]:
        del os.environ[name]
    os.environ.update(HOME=str(folder), BULMA_HOME=str(folder / ".bulma"))
    return repository(folder / "app")


def repository(path: Path) -> Path:
    path.mkdir(parents=True)
    git(path, "init", "--quiet", "--initial-branch=main")
    git(path, "commit", "--quiet", "--allow-empty", "--message=Begin")
    return path


def git(folder: Path, *words: str) -> None:
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@example.com")
    subprocess.run(["git", "-C", str(folder), *identity, *words], check=True)
