"""Where a checkout's bus lives, and where the bus that its whole repository shares lives."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from pathlib import Path

from bulma_bus.errors import BadInput
from bulma_bus.store import origins, repository
from bulma_bus.store.repository import BUS, BUS_FILE, MACHINERY, Layout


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
        return cls(home / repository.slug(path), Path(path))

    def __str__(self) -> str:
        return str(self.path or self.root.name)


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
        project = Checkout.of(base, origins.project_of(base, layout))
        return cls(base, Checkout.of(base, layout.top), project, layout, os.path.realpath(start))

    def worktrees(self) -> list[Checkout]:
        """Every checkout of the repository, this one first. One that was moved also counts under its old path."""
        paths = origins.worktrees(self.home, self.layout, str(self.project)) if self.layout else []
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
