"""Finding a folder's checkout and repository from git's own files, without starting git.

Plain strings and `os` only: every command starts here, and some cannot afford to import more.
"""

from __future__ import annotations

import os

BUS = ".bulma-bus"
MACHINERY = ".store"


def default_home() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("BULMA_HOME") or "~/.bulma"))


def slug(path: str) -> str:
    return path.removeprefix(os.sep).replace(os.sep, "-") or "-"


def locate(folder: str) -> tuple[str, str, str | None]:
    """The checkout, the project and the shared git folder of `folder`. Outside git, the folder is both."""
    start = top = os.path.realpath(folder)
    while True:
        if git := _git_folder(top):
            common = os.path.realpath(os.path.join(git, _read(git, "commondir")))
            return top, _main_worktree(common), common
        if (parent := os.path.dirname(top)) == top:
            return start, start, None
        top = parent


def linked_worktrees(common: str) -> list[str]:
    folder = os.path.join(common, "worktrees")
    entries = [os.path.join(folder, name) for name in sorted(os.listdir(folder))] if os.path.isdir(folder) else []
    links = [(entry, _read(entry, "gitdir")) for entry in entries]
    return [os.path.dirname(os.path.realpath(os.path.join(entry, link))) for entry, link in links if link]


def _git_folder(top: str) -> str | None:
    dot_git = os.path.join(top, ".git")
    if os.path.isfile(os.path.join(dot_git, "HEAD")):
        return dot_git
    link = _read(dot_git)
    return os.path.join(top, link.removeprefix("gitdir:").strip()) if link.startswith("gitdir:") else None


def _main_worktree(common: str) -> str:
    core, section = {}, ""
    for line in _read(common, "config").splitlines():
        key, _, value = line.partition("=")
        if key.strip().startswith("["):
            section = key.strip().lower()
        elif section == "[core]":
            core[key.strip().lower()] = value.strip().strip('"')
    if core.get("bare") == "true":
        return common
    if "worktree" in core:  # a submodule
        return os.path.realpath(os.path.join(common, core["worktree"]))
    return os.path.dirname(common) if os.path.basename(common) == ".git" else common


def _read(*parts: str) -> str:
    try:
        with open(os.path.join(*parts), "rb") as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""
