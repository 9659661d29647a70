"""A checkout's commit and branch, read from git's files, for views, which may not start git."""

from __future__ import annotations

from bulma_bus.store.repository import Layout, read

_LINKS = 5  # as many as git follows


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
