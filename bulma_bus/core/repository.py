"""A folder's checkout, repository, branch and commit, read from the files of git and jujutsu.

Plain strings and `os` only: every command starts here, and some cannot afford to import more.
"""

from __future__ import annotations

import os

BUS = ".bulma-bus"
BUS_FILE = "BUS.md"
MACHINERY = ".store"
MACHINE_FOLDER = "machine"  # of the home, with the resources that all its repositories share
RESOURCES = "resources"  # the folder of a bus that has a file for each resource
# Inside a git hook these would point git at another checkout than the one that is asked about.
REDIRECTING = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_PREFIX", "GIT_INDEX_FILE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
    *("GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_NAMESPACE", "GIT_CONFIG"),
)

_LONGEST_NAME = 255  # bytes, on every common file system

_LINKS = 5  # as many as git follows


class Layout:
    """A checkout, and how it hangs together with its repository."""

    def __init__(self, top: str, git: str | None = None, common: str | None = None, main: str | None = None) -> None:
        self.top = top
        self.git = git  # its own git folder
        self.common = common  # the git folder that all worktrees share
        self._main = main or top  # in a jujutsu workspace, the first workspace

    @classmethod
    def of(cls, folder: str) -> Layout:
        """Outside any repository, the folder is its own checkout."""
        start = top = os.path.realpath(folder)
        while True:
            if git := _git_folder(top):
                return cls(top, os.path.realpath(git), _common_folder(git))
            if main := _first_workspace(top):
                git = _git_folder(main)
                return cls(top, None, git and _common_folder(git), main)
            if (parent := os.path.dirname(top)) == top:
                return cls(start)
            top = parent

    @property
    def worktree(self) -> str:
        """Git's name for a linked worktree, which stays when it is moved. Empty for any other checkout."""
        return os.path.basename(self.git) if self.git and self.git != self.common else ""

    @property
    def is_cut_off(self) -> bool:
        """Whether it is a linked worktree whose repository is no longer where its link says."""
        return bool(self.worktree) and not os.path.isdir(self.common or "")

    @property
    def project(self) -> str:
        """The folder that a new project's bus is named after."""
        if self.common is None:
            return self._main
        if os.path.basename(self.common) == ".git":
            return os.path.dirname(self.common)
        return _configured_worktree(self.common) or self.common

    def project_places(self) -> list[str]:
        """`project`, and then the folders that other git settings may have led to."""
        others = (_configured_worktree(self.common), self.common) if self.common else ()
        return list(dict.fromkeys([self.project, *filter(None, others)]))


def default_home() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("BULMA_HOME") or "~/.bulma"))


def slug(path: str) -> str:
    """One that is too long for a name keeps its end, behind a digest of the whole path."""
    name = path.removeprefix(os.sep).replace(os.sep, "-") or "-"
    if len(data := os.fsencode(name)) <= _LONGEST_NAME:
        return name
    import hashlib

    return f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}-{data[-100:].decode(errors='ignore')}"


def locate(folder: str) -> tuple[str, str, str | None]:
    """The checkout, the project and the shared git folder of `folder`. Outside git, the folder is both."""
    layout = Layout.of(folder)
    return layout.top, layout.project, layout.common if layout.git else None


def linked_worktrees(common: str) -> dict[str, str]:
    """The folder of each, by git's name for it."""
    folder = os.path.join(common, "worktrees")
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):  # git removes it with the last worktree
        names = []
    links = {name: read(folder, name, "gitdir") for name in names}
    return {
        name: os.path.dirname(os.path.realpath(os.path.join(folder, name, link)))
        for name, link in links.items()
        if link
    }


def setting(section: str, key: str, *file: str) -> str:
    """A value in one of git's config files. `section` is its heading, as in `[core]`."""
    found, current = "", ""
    for line in read(*file).splitlines():
        name, _, value = line.partition("=")
        if name.strip().startswith("["):
            current = name.strip().lower()
        elif current == section and name.strip().lower() == key:
            found = value.strip().strip('"')
    return found


def read(*parts: str, limit: int = -1) -> str:
    """A small file of git's, or nothing if it cannot be read."""
    try:
        with open(os.path.join(*parts), "rb") as file:
            return os.fsdecode(file.read(limit)).strip()
    except (OSError, ValueError):
        return ""


def _git_folder(top: str) -> str | None:
    dot_git = os.path.join(top, ".git")
    if os.path.isfile(os.path.join(dot_git, "HEAD")):
        return dot_git
    link = read(dot_git)
    return os.path.join(top, link.removeprefix("gitdir:").strip()) if link.startswith("gitdir:") else None


def _common_folder(git: str) -> str:
    parent = os.path.dirname(git)
    if os.path.basename(parent) == "worktrees" and not os.path.isdir(git):
        # The repository was moved. Until git repairs their links, its worktrees must still share one lock.
        return os.path.realpath(os.path.dirname(parent))
    return os.path.realpath(os.path.join(git, read(git, "commondir")))


def _first_workspace(top: str) -> str | None:
    """`.jj/repo` is a folder in the first workspace, and in every other a file that names that folder."""
    repo = os.path.join(top, ".jj", "repo")
    if os.path.isdir(repo):
        return top
    link = read(repo)
    return os.path.dirname(os.path.dirname(os.path.realpath(os.path.join(top, ".jj", link)))) if link else None


def _configured_worktree(common: str) -> str:
    """A submodule has one. A sparse checkout moves the setting to config.worktree."""
    for name in ("config.worktree", "config"):
        if worktree := setting("[core]", "worktree", common, name):
            return os.path.realpath(os.path.join(common, worktree))
    return ""


def commit_of(folder: str, branch: str = "") -> str:
    """The commit that is checked out, or the tip of a local `branch`. Empty if the files do not tell (reftable)."""
    layout = Layout.of(folder)
    if not (layout.git and layout.common):
        return ""
    value = f"ref: refs/heads/{branch}" if branch else read(layout.git, "HEAD")
    for _ in range(_LINKS):
        if not value.startswith("ref:"):
            break
        ref = value.removeprefix("ref:").strip()
        value = read(layout.common, ref) or _packed(layout.common, ref)
    return value if value.isalnum() and len(value) in (40, 64) else ""


def branch_of(folder: str) -> str:
    """The branch that is checked out. Empty if there is none, or the files do not tell."""
    git = Layout.of(folder).git
    _, found, branch = (read(git, "HEAD") if git else "").partition("ref: refs/heads/")
    return branch if found and branch != ".invalid" else ""


def _packed(common: str, ref: str) -> str:
    before, found, _ = f"{read(common, 'packed-refs')}\n".partition(f" {ref}\n")
    return before.rpartition("\n")[2] if found else ""
