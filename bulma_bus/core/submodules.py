"""Filling a worktree's submodules. Each worktree has its own copy of their repositories."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from threading import Event

from bulma_bus.core import disk, git, repository
from bulma_bus.core.errors import Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.text import quoted

# Not --init, which would write a branch's addresses into the settings that all worktrees share.
_UPDATE = ("-c", "submodule.active=.", "--literal-pathspecs", "submodule", "--quiet", "update", "--checkout")
_NO_DIALOGS = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_LOCALLY = ("-c", "protocol.file.allow=always")


class Submodule(Frozen):
    name: str
    path: str
    commit: str  # empty while it is in conflict
    is_optional: bool  # it has `update = none`


def of(worktree: Path) -> list[Submodule]:
    """Those that the index has, and a sparse checkout does not leave out. Raises NoAnswer."""
    if not repository.read(str(worktree), ".gitmodules", limit=1000):
        return []
    entries = git.listed(worktree, "config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\.")
    settings = {key.removeprefix("submodule."): value for key, _, value in (each.partition("\n") for each in entries)}
    names = {path: key.removesuffix(".path") for key, path in settings.items() if key.endswith(".path")}
    found = {}
    for entry in git.listed(worktree, "ls-files", "-z", "--stage"):
        about, _, path = entry.partition("\t")
        if not (path in names and about.startswith("160000")):
            continue
        name, (_, commit, stage), folder = names[path], about.split(), worktree.resolve() / path
        # A branch chooses the name and the path, and neither may lead elsewhere.
        if folder.is_dir() and folder.resolve() == folder and not {"", ".", ".."} & set(name.split("/")):
            is_optional = settings.get(f"{name}.update") == "none"
            found[path] = Submodule(name, path, commit if stage == "0" else "", is_optional)
    return list(found.values())


def fill(checkout: Path, worktree: Path, warn: Callable[[str], None], stop: Event | None) -> None:
    """Bring each to its commit, and those inside it too. The user's copy in `checkout` is asked before any remote."""
    try:
        wanted = of(worktree)
        _drop_others(worktree, wanted)
    except (Refused, OSError) as error:
        warn(f"The submodules of {worktree} are not filled. {error}")
        return
    for each in wanted:
        users = checkout / each.path
        if (stop and stop.is_set()) or not each.commit or (each.is_optional and not _is_filled(users)):
            continue
        try:
            _fill_one(users, worktree, each, stop)
        except (Refused, OSError) as error:
            warn(f"The submodule {quoted(each.path)} could not be filled in {worktree}: {error}")
        else:
            fill(users, worktree / each.path, warn, stop)


def reconnect(worktree: Path, submodule: Submodule, inherited: Sequence[int]) -> bool:
    """Fill it again if its folder was emptied. Returns whether it is filled."""
    folder = worktree / submodule.path
    if not _is_filled(folder) and (_kept(worktree) / submodule.name / "index").exists():
        git.to_the_end(worktree, *_UPDATE, "--force", "--no-fetch", "--", submodule.path, inherited=inherited)
        for inner in of(folder):
            reconnect(folder, inner, inherited)
    return _is_filled(folder)


def _fill_one(users: Path, worktree: Path, submodule: Submodule, stop: Event | None) -> None:
    def must(where: Path, *arguments: str) -> None:
        ok, output = git.stoppable(where, ("git", *git.NO_HOOKS, *arguments), stop, variables=_NO_DIALOGS)
        if not ok:
            raise Refused(f"{git.last_line(output)}.")

    folder, own, commit = worktree / submodule.path, _kept(worktree) / submodule.name, submodule.commit
    if own.is_dir() and not (own / "index").exists():  # git was killed before it had checked anything out
        disk.delete_tree(folder)
        folder.mkdir()
        disk.delete_tree(own)
    if not (_is_filled(folder) and repository.commit_of(str(folder)) == commit):
        source: tuple[str, ...] = ()
        if _is_filled(users) and git.commit_id(users, commit):
            if not own.is_dir():
                source = (*_LOCALLY, "-c", f"submodule.{submodule.name}.url={users}")
            elif _is_filled(folder) and not git.commit_id(folder, commit):
                must(folder, *_LOCALLY, "fetch", "--quiet", "--no-recurse-submodules", "--", str(users), commit)
        # Git fetches a commit that no branch has, even if the repository holds it.
        is_here = _is_filled(folder) and git.commit_id(folder, commit)
        must(worktree, *source, *_UPDATE, *(["--no-fetch"] if is_here else []), "--", submodule.path)
    if repository.setting('[remote "origin"]', "url", str(own), "config") == str(users):
        has_origin, origin = git.run(users, "config", "remote.origin.url")
        if has_origin:  # so that a push does not go into the user's copy
            must(folder, "config", "remote.origin.url", origin)


def _drop_others(worktree: Path, wanted: Sequence[Submodule]) -> None:
    """Git leaves the folder of a submodule that a merge has removed or moved, and it would count as uncommitted."""
    top = worktree.resolve()
    for own in _repositories(_kept(worktree)):
        folder = (own / repository.setting("[core]", "worktree", str(own), "config")).resolve()
        is_its_folder = top in folder.parents and repository.Layout.of(str(folder)).git == str(own)
        if not is_its_folder or any(top / each.path == folder for each in wanted):
            continue
        is_tracked = git.listed(worktree, "--literal-pathspecs", "ls-files", "-z", str(folder))
        if not (is_tracked or git.listed(folder, "status", "--porcelain", "-z", "--untracked-files=all")):
            disk.delete_tree(folder)


def _repositories(folder: Path) -> Iterator[Path]:
    for top, below, names in os.walk(folder):
        if "HEAD" in names:
            below.clear()
            yield Path(top)


def _kept(worktree: Path) -> Path:
    """Where git keeps the repositories of that worktree's submodules."""
    return Path(repository.Layout.of(str(worktree)).git or worktree / ".git", "modules")


def _is_filled(folder: Path) -> bool:
    return (folder / ".git").exists()
