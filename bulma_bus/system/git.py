"""Asking git. Never call these inside a transaction."""

from __future__ import annotations

import errno
import os
import shlex
from collections.abc import Callable
from pathlib import Path

from bulma_bus.errors import Refused
from bulma_bus.store import repository
from bulma_bus.text import one_line

_NAMES = ("--name-only", "--no-renames")


def head(folder: Path, branch: str = "") -> tuple[str, str]:
    """The branch and commit that are checked out, or the tip of `branch`. What cannot be known is empty."""
    if branch:
        for ref in (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"):
            if sha := commit_id(folder, ref):
                return branch, sha
        return branch, ""
    ok, output = run(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    sha, _, ref = output.partition("\n") if ok else ("", "", "")
    return ("" if ref == "HEAD" else ref.removeprefix("refs/heads/")), sha


def commit_id(folder: Path, ref: str) -> str:
    """In full; empty if there is no such commit."""
    ok, sha = run(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    return sha if ok and sha.isalnum() else ""


def changed_files(folder: Path, base: str, trunk: str) -> tuple[str, ...]:
    """Those not yet committed, and those that commits since `base` have changed for good.

    Commits that are also in `trunk` or the remote's main branch came in by a merge or a rebase, and are someone else's.
    """
    found = _paths(folder, "ls-files", "--others", "--exclude-standard")
    if not commit_id(folder, "HEAD"):
        return tuple(sorted(found | _paths(folder, "ls-files")))
    found |= _paths(folder, "diff", *_NAMES, "HEAD")
    if base and (base := commit_id(folder, base)):
        theirs = filter(None, (base, trunk, commit_id(folder, "origin/HEAD")))
        touched = _paths(folder, "log", *_NAMES, "--no-merges", "--format=", "HEAD", *(f"^{each}" for each in theirs))
        found |= touched & _paths(folder, "diff", *_NAMES, base)
    return tuple(sorted(found))


def _paths(folder: Path, verb: str, *arguments: str) -> set[str]:
    ok, output = run(folder, verb, "-z", *arguments, "--")
    if not ok:
        raise Refused(f"git cannot list the changes in {folder}: {one_line(output, 200)}. Check that worktree.")
    return set(filter(None, output.split("\0")))


def add_worktree(checkout: Path, target: Path, branch: str, make_folder: Callable[[Path], None]) -> None:
    """Check `branch` out at `target`, starting it from HEAD if it is new. Repeating this is harmless."""
    common = repository.locate(str(checkout))[2] or str(checkout / ".git")
    if target.exists() and any(target.iterdir()):
        top, _, its_common = repository.locate(str(target))
        if top == os.path.realpath(target) and its_common == common:
            return
        raise Refused(f"{target} exists and is not a worktree of this repository. Move it, or choose another job id.")
    is_new = not commit_id(checkout, f"refs/heads/{branch}")
    arguments = ["worktree", "add", str(target), branch]
    if is_new:
        arguments = ["worktree", "add", "-b", branch, str(target)]
    for folder in (Path(common), Path(common, "worktrees")):
        if _is_read_only(folder):
            raise Refused(
                f"git cannot add a worktree, because {folder} is read-only here, as it is in an agent's sandbox. "
                "Nothing was changed. Leave out --worktree; or run this outside the sandbox, or ask the user to, "
                f"and then repeat your command:\n  {shlex.join(['git', '-C', str(checkout), *arguments])}"
            )
    make_folder(target.parent)
    ok, output = run(checkout, *arguments)
    if not ok:
        if is_new:  # git makes the branch first, and keeps it when the rest fails
            run(checkout, "branch", "--delete", "--force", "--", branch)
        reason = one_line(output.splitlines()[-1] if output else "it failed", 200)
        raise Refused(f"git could not create {target}: {reason}. Put that right, or leave out --worktree.")


def _is_read_only(folder: Path) -> bool:
    """Found by trying, because some sandboxes refuse a write that the permissions allow."""
    import tempfile

    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        # A sandbox may cover a folder that does not exist yet with a device or an empty file.
        return error.errno in (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR)
    return False


def run(folder: Path, *arguments: str) -> tuple[bool, str]:
    """Whether git succeeded, and its output or else its complaint."""
    import subprocess

    # Inside a git hook these would point git at another checkout than `folder`.
    env = {key: value for key, value in os.environ.items() if key not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments], stdin=subprocess.DEVNULL, capture_output=True, env=env, timeout=600
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return done.returncode == 0, (done.stderr if done.returncode else done.stdout).decode(errors="replace").rstrip()
