"""The life of a git worktree: making it, seeing and undoing what was left in it, and removing it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bulma_bus.core import disk, git, repository
from bulma_bus.core.errors import Refused
from bulma_bus.core.text import quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from threading import Event

_IGNORED, _ASIDE = "bulma-ignored", "bulma-set-aside"  # in a worktree's own git folder
_BEING_MADE = "being made by bulma-bus"  # the reason for a worktree's lock
_RESET = ("reset", "--quiet", "--no-recurse-submodules")
# What git keeps in a worktree's own folder while one of its commands is unfinished.
_BEGUN = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or git am",
    "MERGE_HEAD": "merge",
    "REVERT_HEAD": "revert",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "sequencer": "cherry-pick or git revert",
}


def is_vacant(target: Path) -> bool:
    """Whether there is nothing at `target` but at most an empty folder."""
    if target.is_dir():
        return not any(target.iterdir())
    return not os.path.lexists(target)


def is_worktree(checkout: Path, target: Path) -> bool:
    top, _, common = repository.locate(str(target))
    return top == os.path.realpath(target) and common == common_folder(checkout)


def common_folder(checkout: Path) -> str:
    """The git folder that all worktrees share."""
    return repository.locate(str(checkout))[2] or str(checkout / ".git")


def _own_folder(target: Path) -> str:
    """The git folder of the checkout whose top is `target`, if there is one."""
    layout = repository.Layout.of(str(target))
    return layout.git if layout.git and layout.top == os.path.realpath(target) and os.path.isdir(layout.git) else ""


# Making and removing it


def restore(checkout: Path, target: Path, branch: str, start: str, lock: int, stop: Event | None = None) -> None:
    """See that `branch` exists, from `start` if it is new, and has a whole worktree at `target`. Both are the caller's.

    Without a branch, the worktree is detached at `start`. It runs no hook, and can be repeated after a kill at any
    point. Git keeps the file `lock` open, in case it outlives this process. Raises Refused, also if it is stopped.
    """

    def must(ok: bool, output: str) -> None:
        if not ok:
            raise Refused(f"git could not create {target}: {git.last_line(output)}.")

    records = _records(checkout, target)
    if _is_empty(target) or any(map(_is_half_made, records)):
        remove(checkout, target)
    has_worktree = is_worktree(checkout, target)
    if has_worktree and not _own_folder(target):
        raise Refused(f"git no longer knows the worktree {target}. Save what you need of it, and move it away.")
    if branch and not has_worktree:  # so nobody is at work on the branch, and a lock on it is a killed git's
        _unlock_branch(common_folder(checkout), branch)
    if branch and not git.tip(checkout, branch):
        must(*git.to_the_end(checkout, "branch", "--no-track", "--", branch, start, inherited=[lock]))
    if not has_worktree:
        where = ("--", str(target), branch) if branch else ("--detach", "--", str(target), start)
        add = ("worktree", "add", "--quiet", "--no-checkout", "--lock")
        must(*git.to_the_end(checkout, *add, *where, inherited=[lock]))
        Path(_own_folder(target), "locked").write_text(_BEING_MADE)
        must(*git.stoppable(target, ("git", *git.NO_HOOKS, *_RESET, "--hard"), stop, inherited=[lock]))
        Path(_own_folder(target), "locked").unlink()
    elif not branch:
        tidy(target, "", git.commit_id(checkout, start), [lock])


def _is_half_made(record: Path) -> bool:
    """Then it holds nobody's work. An index proves nothing, since git carries on if only a filter was stopped."""
    lock = record / "locked"
    return lock.exists() and (repository.read(str(lock)) == _BEING_MADE or not (record / "index").exists())


def remove(checkout: Path, target: Path) -> None:
    """Remove a worktree with all that is in it, and git's record of it. The branch stays. It can be repeated.

    Raises Refused if `target` is something else, or cannot be removed.
    """
    records = _records(checkout, target)
    if target.is_symlink() or not (_is_empty(target) or any((each / "gitdir").exists() for each in records)):
        raise Refused(f"{target} is not a worktree of this repository, so it is left as it is.")
    aside = target.with_name(f".{target.name}.removed")
    try:
        disk.delete_tree(aside)
        with suppress(FileNotFoundError):
            target.rename(aside)  # at once, so that a kill leaves no worktree with files missing
        for record in records:
            (record / "gitdir").unlink(missing_ok=True)  # from here on git overlooks the rest
            disk.delete_tree(record)
        disk.delete_tree(aside)
    except OSError as error:
        raise Refused(
            f"{target} could not be removed: {quoted(str(error), 300)}. Remove what is left by hand."
        ) from None


def _records(checkout: Path, target: Path) -> list[Path]:
    """The folders in which git keeps a worktree at `target`, or had begun to."""
    common = common_folder(checkout)
    known, own = repository.linked_worktrees(common), _own_folder(target)
    found = [
        Path(common, "worktrees", name)
        for name, folder in known.items()
        if folder == os.path.realpath(target)
        or (own == os.path.join(common, "worktrees", name) and not os.path.exists(folder))  # it was moved here
    ]
    unfinished = Path(common, "worktrees", target.name)
    return found or ([unfinished] if target.name not in known and unfinished.is_dir() and _is_empty(target) else [])


def _is_empty(target: Path) -> bool:
    """Vacant, or with only a link to a git folder that has no index: the first thing that a worktree gets."""
    if is_vacant(target):
        return True
    own = _own_folder(target)
    return (target / ".git").is_file() and len(os.listdir(target)) == 1 and not (own and Path(own, "index").exists())


# Seeing what was left in it


def half_done(worktree: Path) -> str:
    """The git command that was begun there and not concluded, if any."""
    own = repository.Layout.of(str(worktree)).git
    return next((command for name, command in _BEGUN.items() if own and Path(own, name).exists()), "")


def is_clean(worktree: Path) -> bool:
    """Whether all is committed or ignored, whatever the user's settings hide from `git status`. Raises NoAnswer."""
    return not _status(worktree)[1]


def is_at_rest(worktree: Path, branch: str, commit: str | None = None) -> bool:
    """Whether it is clean, with nothing half done, on `branch` or detached, and at `commit` if that is given."""
    if not _own_folder(worktree) or half_done(worktree):
        return False
    heads, has_changes = _status(worktree)
    is_on_branch = f"# branch.head {branch or '(detached)'}" in heads
    return is_on_branch and (commit is None or f"# branch.oid {commit}" in heads) and not has_changes


def _status(worktree: Path) -> tuple[set[str], bool]:
    """Git's lines about HEAD, and whether anything is changed or new."""
    form = ("--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames")
    showing_all = ("--untracked-files=all", "--ignore-submodules=none")
    entries = git.listed(worktree, *git.NO_HOOKS, "--no-optional-locks", "status", *form, *showing_all)
    heads = {each for each in entries if each.startswith("#")}
    return heads, not all(
        each in heads or (each[0] == "?" and git.is_placeholder(worktree, each[2:])) for each in entries
    )


def show_hidden_edits(worktree: Path) -> None:
    """Undo `git update-index`'s two ways to keep an edit out of git status. A sparse checkout's gaps stay."""
    entries = git.listed(worktree, "ls-files", "-z", "-v")
    hidden = [each[2:] for each in entries if each[0] in "hsS" and os.path.lexists(worktree / each[2:])]
    for at in range(0, len(hidden), 500):
        for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
            git.to_the_end(worktree, "update-index", flag, "--", *hidden[at : at + 500])


def how_to_clean(worktree: Path) -> str:
    """It names the new files, since a launch's own git status hides those that are named like a placeholder."""
    hidden = [quoted(each) for each in sorted(git.untracked(worktree)) if git.has_placeholder_name(each)]
    more = f" That includes {', '.join(hidden[:5])}, for which git add may need --force." if hidden else ""
    return f"Commit or remove what git status -uall --ignore-submodules=none lists.{more}"


def stranded_submodule(worktree: Path, others: Sequence[str], checkout: Path) -> str:
    """A submodule that the commits beyond `others` move to a commit which neither its remotes nor `checkout` have.

    Each worktree has its own copy of a submodule's repository, which goes when the worktree does. Raises NoAnswer.
    """
    raw = ("--raw", "-z", "--no-abbrev", "--no-renames", "--format=", "--ignore-submodules=none", "--no-show-signature")
    changes = git.answer(worktree, "log", *raw, "HEAD", *(f"^{each}" for each in others), "--")
    for path in dict.fromkeys(re.findall(r":\d+ 160000 \w+ \w+ \w\0([^\0]+)", changes)):
        entry = git.answer(worktree, "--literal-pathspecs", "ls-tree", "HEAD", "--", path).split()
        if entry[1:2] == ["commit"] and not _is_kept(entry[2], worktree / path, checkout / path):
            return str(path)
    return ""


def _is_kept(commit: str, submodule: Path, users: Path) -> bool:
    if (users / ".git").exists() and git.commit_id(users, commit):
        return True
    ok, branches = git.run(submodule, "for-each-ref", "--count=1", "--contains", commit, "refs/remotes")
    return ok and bool(branches)


# Undoing what was left in it


def tidy(target: Path, branch: str, commit: str, inherited: Sequence[int] = ()) -> None:
    """Put a worktree back to `commit` on `branch`, or detached, after a command has run there. Ignored files stay.

    It runs no hook. Raises Refused if git cannot.
    """
    if not (own := _own_folder(target)):  # or git would find a repository further up, and tidy that
        raise Refused(f"{target} is no longer a git worktree. Save what you need of it, and move it away.")
    if is_at_rest(target, branch, commit):
        return
    clear_locks(target, branch)
    for name in _BEGUN:
        disk.delete_tree(Path(own, name))
    if _put_back(target, branch, commit, inherited):
        disk.open_up(target)
        if complaint := _put_back(target, branch, commit, inherited):
            raise Refused(f"git could not put {target} back to {commit[:12]}: {git.last_line(complaint)}.")


def _put_back(target: Path, branch: str, commit: str, inherited: Sequence[int]) -> str:
    """Returns what went wrong, if anything."""
    from bulma_bus.core import submodules

    point = ("symbolic-ref", "HEAD", f"refs/heads/{branch}") if branch else ("update-ref", "--no-deref", "HEAD", commit)
    # The index first, so that an ignored file which the command has added is not deleted.
    for arguments in (point, (*_RESET, commit, "--"), (*_RESET, "--hard")):
        ok, output = git.to_the_end(target, *arguments, inherited=inherited)
        if not ok:
            return output or "it failed"
    for each in submodules.of(target):
        if submodules.reconnect(target, each, inherited):
            tidy(target / each.path, "", each.commit, inherited)
    # It fails on a sandbox's placeholders, so the status decides.
    output = git.to_the_end(target, "clean", "-ffd", "--quiet", inherited=inherited)[1]
    return "" if is_clean(target) else output or "git status still lists files"


def clear_locks(target: Path, branch: str) -> None:
    """Those that a killed git left on a worktree, its submodules and its branch. Nothing may be running there."""
    own = _own_folder(target)
    common = repository.Layout.of(str(target)).common
    if not (own and common) or (target / ".git").is_dir():  # the main checkout's folder has everybody's locks
        return
    for lock in Path(own).rglob("*.lock"):
        with suppress(OSError):
            lock.unlink()
    if branch:
        _unlock_branch(common, branch)


def _unlock_branch(common: str, branch: str) -> None:
    with suppress(OSError):
        Path(common, "refs", "heads", f"{branch}.lock").unlink()


def note_ignored(worktree: Path) -> None:
    """Remember what git ignores there now, as the set-up or a check has left it."""
    with suppress(OSError):
        Path(_own_folder(worktree), _IGNORED).write_bytes(os.fsencode("\0".join(_ignored(worktree))))


def set_aside_ignored(worktree: Path) -> list[Path]:
    """Move what git ignores and has come since `note_ignored`, because a clone would lack it. Returns where it is."""
    import shutil

    own, moved = Path(_own_folder(worktree)), []
    if not (own / _IGNORED).is_file():
        return []
    known = set(map(Path, os.fsdecode((own / _IGNORED).read_bytes()).split("\0"))) - {Path()}
    holding = {parent for each in known for parent in each.parents}
    for name in map(Path, _ignored(worktree)):
        if known.isdisjoint((name, *name.parents)) and name not in holding and os.path.lexists(worktree / name):
            disk.delete_tree(aside := own / _ASIDE / name)
            aside.parent.mkdir(parents=True, exist_ok=True)
            moved.append(Path(shutil.move(worktree / name, aside)))
    return moved


def _ignored(worktree: Path) -> list[str]:
    return git.listed(worktree, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
