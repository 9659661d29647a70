"""Keeping a personal file in a checkout out of git, through the exclude file that is never committed."""

from __future__ import annotations

from pathlib import Path

from bulma_bus.hosts.installing.files import Change, Site, Unusable
from bulma_bus.store import repository
from bulma_bus.system import git


def exclude(site: Site, checkout: Path, path: Path) -> None:
    git_folder = repository.locate(str(checkout))[2]
    if not git_folder:
        return
    is_tracked, _ = git.run(checkout, "ls-files", "--error-unmatch", "--", str(path))
    if is_tracked:
        raise Unusable("git tracks it, and it would hold your own paths. Untrack it with git rm --cached")
    file = Path(git_folder, "info", "exclude")
    text, lines = _read(file), _lines(checkout, path)
    site.excluded[str(path)] = str(file)
    if lines not in text:
        site.put(file, text + lines)
        site.changes.append(Change(file, f"keep {path.relative_to(checkout)} out of git"))


def stop_excluding(site: Site, checkout: Path, path: Path) -> None:
    name = site.excluded.pop(str(path), None)
    if not name or name in site.excluded.values():  # a repository's worktrees share the file
        return
    file = Path(name)
    text, lines = _read(file), _lines(checkout, path)
    if lines not in text:
        return
    if rest := text.replace(lines, b""):
        site.put(file, rest)
    else:
        site.remove(file)
    site.changes.append(Change(file, f"remove {path.relative_to(checkout)}"))


def _lines(checkout: Path, path: Path) -> bytes:
    return f"\n# Added by bulma-bus install\n/{path.relative_to(checkout).as_posix()}\n".encode()


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
