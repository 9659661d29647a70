"""Which folder's bus a server uses. Some hosts start it in the home folder, wherever the work is."""

from __future__ import annotations

import os
from collections.abc import Iterable

from bulma_bus.errors import BadInput
from bulma_bus.store.location import Location

_CURE = "Add -C DIR to the MCP server's arguments in the host's settings, or open the project's folder alone."


class Folder:
    """`-C` if it was given, else one of the client's roots, else the folder that the server started in."""

    def __init__(self, given: str | None) -> None:
        self._given = given
        self._roots: list[str] = []
        self._chosen = ""

    @property
    def is_fixed(self) -> bool:
        return bool(self._given)

    def set_roots(self, roots: Iterable[str]) -> None:
        self._roots = [os.path.realpath(root) for root in roots]

    def choose(self) -> str | None:
        """None stands for the current folder, which printed commands need not name."""
        if self._given:
            return self._given
        current, roots = _current_folder(), self._roots
        if not roots:
            _check(os.curdir)
            return None
        usable = [root for root in roots if os.path.isdir(root) and not _is_too_wide(root)]
        if not usable:
            _check(roots[0])
        self._chosen = self._one_of(usable, current)
        if current and _checkout(self._chosen) == _checkout(current):
            return None
        return self._chosen

    def _one_of(self, roots: list[str], current: str | None) -> str:
        if self._chosen in roots:  # a root that is added later must not move the agent to another bus
            return self._chosen
        if current and any(os.path.commonpath([root, current]) == root for root in roots):
            return current
        return _evident_root(roots, current)


def _evident_root(roots: list[str], current: str | None) -> str:
    """The only checkout among the roots, else the only one of the server's repository, else the only one with a bus."""
    places = [Location.find(root, None) for root in roots]
    own = Location.find(current, None).project.root if current else None
    in_own_repository = [place for place in places if place.project.root == own]
    with_a_bus = [place for place in places if place.project.bus.is_dir()]
    for candidates in (places, in_own_repository, with_a_bus):
        if len({place.checkout.root for place in candidates}) == 1:
            return candidates[0].start
    raise BadInput(f"The host has several folders open, and any could be meant: {', '.join(roots)}. {_CURE}")


def _current_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def _checkout(folder: str) -> str:
    return str(Location.find(folder, None).checkout)


def _is_too_wide(folder: str) -> bool:
    return _checkout(folder) in (os.sep, os.path.realpath(os.path.expanduser("~")))


def _check(folder: str) -> None:
    if _is_too_wide(folder):
        raise BadInput(f"The host named no project, and the server will not use a bus for {_checkout(folder)}. {_CURE}")
