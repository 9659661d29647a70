"""The worktree of `job add --worktree`: where it lies, and which code it starts with."""

from __future__ import annotations

import errno
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from bulma_bus.core import furnishing, git, worktrees
from bulma_bus.core.errors import BadInput, DamagedFile, Refused
from bulma_bus.core.location import WORKSPACES
from bulma_bus.core.store import Store
from bulma_bus.core.text import decode, folded, quoted, undecorated
from bulma_bus.core.transaction import Transaction

ASKING_SECONDS = 20  # for a remote to say whether it has a branch
_PREFERENCE = "worktree_root"


def place(tx: Transaction, job: str) -> Path:
    """In the home, unless the skill pack's memory.md prefers another folder. One that is in the home stays there."""
    location = tx.location
    name = f"{Path(str(location.project)).name.removesuffix('.git')}-{job}"
    if (usual := location.home / WORKSPACES / name).is_dir():
        return usual
    folders = (location.checkout.root, location.project.root, location.home)
    return next((root / name for each in folders if (root := _preferred_root(tx, each / "memory.md"))), usual)


def _preferred_root(tx: Transaction, path: Path) -> Path | None:
    data = tx.read(path) or b""
    if _PREFERENCE.encode() not in data.lower().replace(b"\0", b""):  # the rest of the file is the pack's business
        return None
    for number, line in enumerate(decode(path, data).splitlines(), 1):
        key, _, value = line[:2000].partition(":")
        if folded(key) == _PREFERENCE and (value := undecorated(value.partition(" #")[0].partition("<!--")[0])):
            # Agents can write to this file, so it may draw no other variable into a path.
            root = os.path.expanduser(re.sub(r"^\$(HOME|{HOME})(?=/)", "~", value))
            if not (os.path.isabs(root) and root.isprintable()):
                raise DamagedFile(path, number, f"{_PREFERENCE} is not a full path", "Begin it with / or ~/.")
            return Path(os.path.normpath(root))
    return None


def make(store: Store, checkout: Path, target: Path, job: str, branch: str, base: str | None, is_repeat: bool) -> str:
    """Make and furnish it, unless it is there and in use. Returns where its branch starts, if that is new."""
    started_from = ""
    if worktrees.is_vacant(target):
        if branch and not base:
            _fetch_if_unknown(checkout, branch, store.warn)
        started_from = _add(store, checkout, target, branch or job, base)
    elif not worktrees.is_worktree(checkout, target):
        raise Refused(f"{target} exists and is not a worktree of this repository. Move it, or choose another job id.")
    elif is_repeat or not worktrees.is_clean(target):
        return ""
    furnishing.furnish(checkout, target, is_new=True, warn=store.warn)
    return started_from


def _fetch_if_unknown(checkout: Path, branch: str, warn: Callable[[str], None]) -> None:
    """A branch that someone else has just pushed must not be taken for a new one."""
    ref = f"refs/heads/{branch}"
    if git.commit_id(checkout, ref) or git.on_remotes(checkout, branch):
        return
    for remote in git.remotes(checkout):
        ok, output = git.run(checkout, "ls-remote", "--", remote, ref, seconds=ASKING_SECONDS)
        if not ok:
            warn(f"{quoted(remote)} could not be asked whether it has {quoted(branch)}: {quoted(output, 200)}.")
        elif ref in output.split():
            ok, output = git.run(checkout, "fetch", "--quiet", "--", remote, f"{ref}:refs/remotes/{remote}/{branch}")
            if not ok:
                cause = f"{quoted(branch)} is on {quoted(remote)}, and git could not fetch it: {quoted(output, 200)}"
                raise Refused(f"{cause}. Fetch it, and then repeat your command.")
            return


def _add(store: Store, checkout: Path, target: Path, branch: str, base: str | None) -> str:
    """Check `branch` out at `target`. If no remote has it either, it starts from `base`. Returns a new one's start."""
    is_new = not git.tip(checkout, branch)
    start = _given_base(checkout, base) if base else ""
    fetched = git.on_remotes(checkout, branch) if is_new else []
    if base and (fetched or not is_new):
        store.warn(f"The branch {quoted(branch)} exists, so it is checked out as it is and --base is not used.")
    if not is_new:
        base, arguments = "", ["worktree", "add", str(target), branch]
    elif fetched:
        base, arguments = fetched[0], ["worktree", "add", "-b", branch, str(target), fetched[0]]
    else:  # from a commit's id, so that the new branch does not take its base for the place to push to
        base, start = (base, start) if base else _usual_base(checkout)
        arguments = ["worktree", "add", "-b", branch, str(target), *filter(None, [start])]
    _check_writable(checkout, arguments)
    store.make_folder(target.parent)
    ok, output = git.run(checkout, *git.NO_HOOKS, *arguments)
    if not ok:
        if is_new:  # git makes the branch first, and keeps it when the rest fails
            git.run(checkout, "branch", "--delete", "--force", "--", branch)
        raise Refused(
            f"git could not create {target}: {git.last_line(output)}. Put that right, or leave out --worktree."
        )
    return base.removeprefix("refs/heads/").removeprefix("refs/remotes/")


def _given_base(checkout: Path, base: str) -> str:
    for ref in (base, *git.on_remotes(checkout, base)):
        if commit := git.commit_id(checkout, ref):
            return commit
    raise BadInput(f"--base {quoted(base)} is no branch, tag or commit here. Check its spelling, or fetch it first.")


def _usual_base(checkout: Path) -> tuple[str, str]:
    """A ref and its commit, if there is any. HEAD comes last, because it may hold another ticket's commits."""
    refs = git.on_remotes(checkout, "HEAD")
    refs += ["refs/heads/main", "refs/heads/master"]
    refs += [*git.on_remotes(checkout, "main"), *git.on_remotes(checkout, "master"), "HEAD"]
    return next(((ref, commit) for ref in refs if (commit := git.commit_id(checkout, ref))), ("", ""))


def _check_writable(checkout: Path, arguments: list[str]) -> None:
    common = Path(worktrees.common_folder(checkout))
    for folder in (common, common / "worktrees"):
        if _is_read_only(folder):
            raise Refused(
                f"git cannot add a worktree, because {folder} is read-only here, as it is in an agent's sandbox. "
                "Nothing was changed. Leave out --worktree; or run this outside the sandbox, or ask the user to, "
                f"and then repeat your command:\n  {shlex.join(['git', '-C', str(checkout), *arguments])}"
            )


def _is_read_only(folder: Path) -> bool:
    """Found by trying, because some sandboxes refuse a write that the permissions allow."""
    import tempfile

    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        # A sandbox may cover a folder that does not exist yet with a device or an empty file.
        return error.errno in (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR)
    return False
