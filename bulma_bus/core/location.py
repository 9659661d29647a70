"""Where a checkout's bus lives, and where the bus that its whole repository shares lives."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from pathlib import Path
from urllib.parse import quote, unquote

from bulma_bus.core import disk, repository
from bulma_bus.core.document import Document, Key
from bulma_bus.core.errors import BadInput, DamagedFile
from bulma_bus.core.repository import BUS, BUS_FILE, MACHINERY, Layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


WORKSPACES = "workspaces"  # in the home: the worktrees that the bus makes


def in_home(home: Path, folder: str) -> str:
    """A recorded folder. A worktree that lay in the home has moved with it."""
    parent, name = os.path.split(folder)
    if os.path.basename(parent) != WORKSPACES or os.path.isdir(folder) or not os.path.isdir(home / WORKSPACES / name):
        return folder
    return os.path.realpath(home / WORKSPACES / name)


class FolderKey(Key):
    """A key that records a folder."""

    def __get__(self, instance: Any, owner: type) -> str:
        folder = super().__get__(instance, owner)
        if WORKSPACES not in folder:
            return folder
        return in_home(Path(str(instance.document.path).rpartition(os.sep + BUS)[0]).parent, folder)


class Checkout:
    """One working folder's part of the home. `path` is None for a bus that never recorded its folder."""

    def __init__(self, root: Path, path: Path | None) -> None:
        self.root = root
        self.path = path
        self.bus = root / BUS

    @cached_property
    def bus_file(self) -> Path:
        return self.bus / BUS_FILE

    @classmethod
    def of(cls, home: Path, path: str) -> Checkout:
        path = in_home(home, path)
        return cls(_root_of(home, path), Path(path))

    def __str__(self) -> str:
        return str(self.path or self.root.name)


def _root_of(home: Path, path: str) -> Path:
    """A worktree that has moved with the home keeps its bus, which is named after its old path."""
    root, (parent, name) = home / repository.slug(path), os.path.split(path)
    if os.path.basename(parent) != WORKSPACES or root.is_dir() or parent != os.path.realpath(home / WORKSPACES):
        return root
    earlier = (home / each for each in os.listdir(home) if each.endswith(f"-{WORKSPACES}-{name}"))
    return next((each for each in earlier if in_home(home, Origin(each).checkout) == path), root)


class Location:
    """A checkout, and the project whose lock and journal it shares with the repository's other worktrees."""

    def __init__(
        self, home: Path, checkout: Checkout, project: Checkout, layout: Layout | None = None, start: str = ""
    ) -> None:
        self.home = home
        self.start = start  # the caller's folder, which relative paths are taken from
        self.checkout = checkout
        self.project = project
        self.checkouts = (checkout,) if checkout.root == project.root else (project, checkout)  # each once
        self.layout = layout  # None for a bus that was not reached through its checkout
        self.git = layout.common if layout and layout.git else None  # if git can be asked in this checkout
        self.machinery = project.bus / MACHINERY
        self.bus_depth = str(project.bus).count(os.sep)
        self.settings = (home / "config.yaml", project.bus / "config.yaml")
        self.workflow: object = None  # the one that a program gave, in place of any file
        self.lock = self.machinery / "lock"
        self.token = self.machinery / "token"
        self.staging = self.machinery / "staged"
        self.journal = self.staging / "journal"
        self.events = self.machinery / "events"
        self.last_workflow = self.machinery / "workflow"
        self.wake = self.machinery / "wake"
        self.stamp = self.wake / "stamp"

    @classmethod
    def find(cls, folder: os.PathLike[str] | str | None, home: os.PathLike[str] | str | None) -> Location:
        start = os.fspath(folder or os.curdir)
        try:
            layout = Layout.of(start)
        except FileNotFoundError:
            raise BadInput("The current folder no longer exists. Change to the checkout, or name it with -C.") from None
        if not os.path.isdir(start):
            raise BadInput(f"{start} is not a folder. Name a checkout, or a folder inside one.")
        base = Path(os.path.abspath(os.path.expanduser(home)) if home else repository.default_home())
        project = Checkout.of(base, project_of(base, layout))
        return cls(base, Checkout.of(base, layout.top), project, layout, os.path.realpath(start))

    def not_for_settings(self) -> list[Path]:
        """The folders where a user may expect settings to be read."""
        folders = [folder for each in self.checkouts for folder in (each.root, each.path and each.path / ".bulma")]
        return [folder for folder in (*folders, self.checkout.bus) if folder and folder != self.project.bus]

    def worktrees(self) -> list[Checkout]:
        """Every checkout of the repository, this one first. One that was moved also counts under its old path."""
        paths = worktree_paths(self.home, self.layout, str(self.project)) if self.layout else []
        found = [self.checkout, self.project, *(Checkout.of(self.home, path) for path in paths)]
        first_of_each = {each.root: each for each in reversed(found)}
        return [each for each in found if first_of_each[each.root] is each]


@lru_cache(maxsize=256)
def under(folder: Path, *names: str) -> Path:
    """`folder / name`, for the paths that every command needs. Making them anew was a fifth of a send."""
    return folder.joinpath(*names)


def containing(tops: Iterable[str]) -> Callable[[str], str | None]:
    """A quick way to find the innermost of `tops` that a folder, which need not exist any more, lies in."""
    longest_first = sorted(tops, key=len, reverse=True)

    @cache
    def find(folder: str) -> str | None:
        real = Path(os.path.realpath(folder)) if os.path.isabs(folder) and folder.isprintable() else None
        return next((top for top in longest_first if real and real.is_relative_to(top)), None)

    return find


# What a bus's BUS.md says about its checkout. It is read before any transaction, so a damaged one says nothing.


class Origin:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.bus = root / BUS
        try:
            self.document = Document.parse(self.bus / BUS_FILE, disk.read(self.bus / BUS_FILE) or b"")
        except (DamagedFile, OSError):
            self.document = Document(root)
        self.checkout = path_in(self.document, "checkout")
        self.project = path_in(self.document, "project") or self.checkout
        self.marks = set(self.document.names("marks"))

    @classmethod
    def at(cls, home: Path, path: str) -> Origin:
        return cls(home / repository.slug(path))

    @property
    def is_project(self) -> bool:
        return bool(self.checkout) and self.checkout == self.project

    def slugs(self, key: str) -> list[str]:
        """A list of other buses."""
        return [name for name in slugs_in(self.document, key) if os.sep not in name and "\0" not in name]

    def is_of(self, layout: Layout) -> bool:
        """Whether its checkout is still in place, and part of the same repository."""
        if not os.path.isdir(self.checkout):
            return False
        there = Layout.of(self.checkout)
        return there.top == self.checkout and there.project == layout.project

    def is_abandoned(self) -> bool:
        """Whether no command can lead to it any more."""
        if not os.path.isdir(self.checkout):
            return bool(self.checkout)
        there = Layout.of(self.checkout)
        is_git_folder = os.path.isfile(os.path.join(self.checkout, "HEAD"))
        return there.top != self.checkout and not (is_git_folder and os.path.realpath(self.checkout) == self.checkout)

    def successor(self, common: str, linked: dict[str, str]) -> str | None:
        """The folder that `git worktree move` took its checkout to."""
        if not self.checkout or self.is_project or self.checkout in linked.values():
            return None
        # Git names a worktree after its first folder, and gives the name out again once that worktree is removed.
        name = self.document.get("worktree") or os.path.basename(self.checkout)
        if self.marks:
            return linked.get(name) if worktree_mark(common, name) in self.marks else None
        return linked.get(name) if _added_at(common, name) <= _modified(self.document.path) else None

    def resembles(self, layout: Layout) -> bool:
        """Whether its repository seems to be that of `layout`, under another path."""
        if self.marks & marks_of(layout):
            return True
        if any(mark.startswith(("log-", "remote-", "made-")) for mark in self.marks):
            return False
        if os.path.basename(self.project) == os.path.basename(layout.project):
            return True
        return not self.marks and layout.common is not None and self._fits_history(layout.project, layout.common)

    def _fits_history(self, project: str, common: str) -> bool:
        """For a bus with no marks: it names one of the repository's commits, or lay beside it when it was made."""
        log = repository.read(common, "logs", "HEAD")
        try:
            sha = Document.parse(self.bus, disk.read(self.bus / "ENVELOPE.md") or b"").name("sha")
        except (DamagedFile, OSError):
            sha = ""
        if sha and sha in log:
            return True
        began = "".join(log.partition("\t")[0].partition("\n")[0].split()[-2:-1])
        is_newer = began.isdecimal() and int(began) > _modified(self.document.path)
        return os.path.dirname(self.project) == os.path.dirname(project) and not is_newer


def path_in(document: Document, key: str) -> str:
    """A path that is not UTF-8 has a second key, which is exact."""
    exact = document.get(f"{key}_escaped")
    path = unescaped(exact) if exact else document.get(key)
    return "" if "\0" in path else path


def slugs_in(document: Document, key: str) -> list[str]:
    return [unescaped(name) for name in document.get(key).split(",") if name]


def escaped(text: str) -> str:
    """A path or a slug, with `%XX` for what a list in a UTF-8 file cannot hold."""
    return "".join(char if char.isprintable() and char not in "%," else quote(os.fsencode(char)) for char in text)


def unescaped(text: str) -> str:
    return unquote(text, errors="surrogateescape")


def every_origin(home: Path) -> list[Origin]:
    """This lists the whole home, so it is not for everyday commands."""
    try:
        roots = sorted(home.iterdir())
    except OSError:
        return []
    return [Origin(root) for root in roots if os.path.isdir(root / BUS)]


def project_of(home: Path, layout: Layout) -> str:
    """The folder whose bus is the project's. One that exists is kept, whatever git's settings say today."""
    if layout.common is None:
        return layout.project
    places = layout.project_places()
    with_a_bus = [
        place for place in places if os.path.lexists(os.path.join(home, repository.slug(place), BUS, BUS_FILE))
    ]
    if with_a_bus == places[:1]:
        return places[0]
    for place in with_a_bus:
        if Origin.at(home, place).project in (place, ""):
            return place
    if layout.project != layout.common:
        return layout.project
    # The git folder does not name its main worktree, which may have had the project's bus before it was set apart.
    own = Origin.at(home, layout.top)
    known = [Origin.at(home, own.project)] if own.project else every_origin(home)
    return next((each.checkout for each in known if each.is_project and each.is_of(layout)), layout.project)


def worktree_paths(home: Path, layout: Layout, project: str) -> list[str]:
    """The worktrees that git lists, and then the checkouts that only the project's BUS.md knows of.

    Those are jujutsu workspaces, a main worktree that its git folder does not name, and the old paths of moved ones.
    """
    linked = repository.linked_worktrees(layout.common) if layout.common else {}
    paths = list(linked.values())
    for each in _buses_of(home, project, but=set(map(repository.slug, paths))):
        if each.is_of(layout) or (layout.common and each.successor(layout.common, linked)):
            paths.append(each.checkout)
    return paths


def _buses_of(home: Path, project: str, but: set[str]) -> list[Origin]:
    record = Origin.at(home, project)
    if record.checkout and "marks" not in record.document:  # it has no list until the next write
        return [each for each in every_origin(home) if each.project == project]
    return [Origin(home / name) for name in record.slugs("worktrees") if name not in but]


def marks_of(layout: Layout) -> set[str]:
    """What a repository keeps when it is moved or copied. Any one may be lost, as when git trims the reflog."""
    marks = set()
    if layout.common:
        first_entry = repository.read(layout.common, "logs", "HEAD", limit=4096).partition("\n")[0]
        remote = repository.setting('[remote "origin"]', "url", layout.common, "config")
        made = _modified(os.path.join(layout.common, "description"))  # written by git init, and never again
        facts = {"log": first_entry, "remote": remote, "made": made}
        marks = {_mark(kind, str(fact)) for kind, fact in facts.items() if fact}
    try:
        found = os.stat(layout.common or layout.project)
    except OSError:
        return marks
    return marks | {_mark("folder", f"{found.st_dev} {found.st_ino}")}


def marks_to_record(layout: Layout) -> list[str]:
    """An inode is given out again, so it is only recorded for want of anything better."""
    marks = marks_of(layout)
    chosen = sorted(mark for mark in marks if not mark.startswith("folder-")) or sorted(marks)
    if layout.common and layout.worktree:
        chosen.append(worktree_mark(layout.common, layout.worktree))
    return chosen


def worktree_mark(common: str, name: str) -> str:
    return _mark("worktree", f"{name} {_added_at(common, name)}")


def _added_at(common: str, name: str) -> float:
    """Git writes `commondir` once, when it adds the worktree."""
    return _modified(os.path.join(common, "worktrees", name, "commondir"))


def _mark(kind: str, text: str) -> str:
    """A checksum, since a remote's address may hold a password."""
    from binascii import crc32

    return f"{kind}-{crc32(os.fsencode(text)):08x}"


def _modified(path: Path | str) -> float:
    try:
        return os.stat(path).st_mtime
    except (OSError, ValueError):
        return 0.0
