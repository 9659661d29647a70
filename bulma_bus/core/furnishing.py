"""Giving a worktree what git leaves out: submodules, git hooks, and the files that `.worktreeinclude` matches."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from threading import Event

from bulma_bus.core import disk, git, repository, submodules, worktrees
from bulma_bus.core.errors import BusError
from bulma_bus.core.text import decode, quoted

HOOK_SECONDS = 60
FILE = ".worktreeinclude"
_STAGING = ".bulma-copying"  # in the worktree, since only there a rename is sure to work


def furnish(
    checkout: Path, target: Path, *, is_new: bool, warn: Callable[[str], None], stop: Event | None = None
) -> None:
    """From `checkout`. One that `is_new` then has the post-checkout hook run.

    Whatever fails is only warned of. It can be repeated.
    """
    submodules.fill(checkout, target, warn, stop)
    hooks = _hooks(checkout) if is_new else ""
    is_per_worktree = bool(hooks) and not os.path.isabs(hooks) and (checkout / hooks).is_dir()
    _copy(checkout, target, hooks if is_per_worktree else "", warn, stop)
    if is_per_worktree and not (target / hooks).is_dir():
        warn(f"No git hooks apply in {target}, which lacks {quoted(hooks)}. Make core.hooksPath an absolute path.")
    # As with git worktree add, it is the hook of the user's checkout, and not one that the branch brings.
    hook = checkout / hooks / "post-checkout"
    if is_new and hook.is_file() and os.access(hook, os.X_OK) and not (stop and stop.is_set()):
        commit = git.head(target)[1]
        ok, output = git.stoppable(target, (str(hook), "0" * len(commit), commit, "1"), stop, seconds=HOOK_SECONDS)
        if not ok:
            warn(f"The post-checkout hook failed in {target}: {git.last_line(output)}.")


def _hooks(checkout: Path) -> str:
    is_set, path = git.run(checkout, "config", "--path", "core.hooksPath")
    return os.path.normpath(path) if is_set and path else os.path.join(worktrees.common_folder(checkout), "hooks")


def _copy(checkout: Path, target: Path, hooks: str, warn: Callable[[str], None], stop: Event | None) -> None:
    """The included files that `target` lacks, each whole or not at all. `hooks` may name a folder to include too."""
    wanted: set[str] = set()
    try:
        if hooks and hooks.split(os.sep)[0] != os.pardir:
            wanted.update(git.listed(checkout, "--literal-pathspecs", "ls-files", "-z", "--others", "--", hooks))
        wanted.update(_matching(checkout))
    except (BusError, OSError) as error:
        warn(f"Nothing that {FILE} names was copied. {error}")
    try:
        if missing := [path for path in sorted(wanted) if _has_room(target, path)]:
            _copy_all(checkout, target, _ignored(checkout, missing), warn, stop)
    except (BusError, OSError) as error:
        warn(f"The included files were not all copied to {target}. {error}")


def _matching(checkout: Path) -> list[str]:
    """The untracked files that the patterns match."""
    if not (path := checkout / FILE).is_file():
        return []
    with tempfile.NamedTemporaryFile(buffering=0) as patterns:  # git reads only UTF-8
        patterns.write(decode(path, path.read_bytes()).encode())
        return git.listed(checkout, "ls-files", "-z", "--others", "--ignored", f"--exclude-from={patterns.name}")


def _ignored(folder: Path, paths: Iterable[str]) -> list[str]:
    given = (f"./{path}" for path in paths)  # or a colon in front would mean something
    return [each[2:] for each in git.listed(folder, "check-ignore", "-z", "--no-index", "--stdin", given=given)]


def _has_room(target: Path, path: str) -> bool:
    """Whether nothing is there, and the way to it leads through no link or file."""
    above = (target / each for each in Path(path).parents[:-1])
    is_barred = any(each.is_symlink() or (each.exists() and not each.is_dir()) for each in above)
    return not (is_barred or os.path.lexists(target / path))


def _copy_all(checkout: Path, target: Path, paths: list[str], warn: Callable[[str], None], stop: Event | None) -> None:
    tracked = set(git.listed(target, "ls-files", "-z"))  # one may be deleted, left out or a submodule
    paths = [path for path in paths if tracked.isdisjoint((path, *map(str, Path(path).parents)))]
    staging, failed = target / _STAGING, {}

    def copy_each(chosen: Iterable[str]) -> None:
        for path in chosen:
            if stop and stop.is_set():
                return
            try:
                if _has_room(target, path):
                    _copy_one(checkout, target, path, staging / "file")
            except OSError as error:
                failed[path] = "it is a repository of its own" if path.endswith("/") else error.strerror or str(error)

    disk.delete_tree(staging)
    try:
        staging.mkdir(0o700)
        (staging / ".gitignore").write_bytes(b"*\n")
        copy_each(path for path in paths if _hides_its_folder(checkout, path))  # as husky's and a venv's do
        ignored = _ignored(target, paths)
        copy_each(ignored)
    finally:
        disk.delete_tree(staging)
    failed |= dict.fromkeys(sorted(set(paths) - set(ignored)), "git does not ignore it on that branch")
    for path, cause in list(failed.items())[:1]:
        more = f" Nor were {len(failed) - 1} more." if len(failed) > 1 else ""
        warn(f"{quoted(path)} was not copied to {target}: {cause}.{more}")


def _hides_its_folder(checkout: Path, path: str) -> bool:
    return Path(path).name == ".gitignore" and "*" in repository.read(str(checkout), path).splitlines()


def _copy_one(checkout: Path, target: Path, path: str, staged: Path) -> None:
    staged.unlink(missing_ok=True)
    shutil.copy2(checkout / path, staged, follow_symlinks=False)
    for each in reversed(Path(path).parents):
        if not (target / each).is_dir():  # a folder of keys stays private
            (target / each).mkdir(stat.S_IMODE((checkout / each).stat().st_mode) | stat.S_IRWXU)
    staged.rename(target / path)
