"""The files and folders that a task may touch, as paths from the repository's top."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Sequence
from unicodedata import normalize

from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.store.location import Location
from bulma_bus.text import one_line

WHOLE = "."


class PathCheck(Frozen):
    """Whether an agent has kept to the paths of its tasks."""

    tasks: tuple[str, ...]  # the ids of those that were checked
    paths: tuple[str, ...]  # what they may touch; with none, they may touch anything
    changed: tuple[str, ...]  # the files that have changed since the claim
    outside: tuple[str, ...]  # those of them that no path covers


def check_path(location: Location, given: str) -> str:
    path, shown = given.strip(), one_line(given, 80)
    if os.path.isabs(path):
        path = _from_the_top(location, os.path.realpath(path))
    parts = _parts(path)
    if not path or os.pardir in parts or one_line(path, 1000) != " ".join(path.split()):
        raise BadInput(f"'{shown}' is not a path in this repository. Give it from the top, as in src/api.")
    if "*" in path:
        raise BadInput(f"'{shown}' is a pattern. Name the folder instead; it covers all that is in it.")
    if "," in path and not os.path.lexists(os.path.join(str(location.checkout), path)):
        raise BadInput(f"'{shown}' has a comma. Give each path with a --path of its own.")
    return "/".join(parts) or WHOLE


def covers(folder: str, path: str) -> bool:
    """By whole components, so `src/a` does not cover `src/ab`."""
    start = _parts(folder)
    return _parts(path)[: len(start)] == start


def outside(paths: Sequence[str], files: Iterable[str]) -> tuple[str, ...]:
    return tuple(file for file in files if paths and not any(covers(path, file) for path in paths))


def overlap(ours: Iterable[str], theirs: Iterable[str]) -> str | None:
    """The first of `theirs` that lies inside one of `ours`, or around it."""
    return next((other for other in theirs if any(covers(own, other) or covers(other, own) for own in ours)), None)


def _from_the_top(location: Location, real: str) -> str:
    """Relative to the innermost worktree that holds it, and `..` if none does."""
    relative = (os.path.relpath(real, each.path) for each in location.worktrees() if each.path)
    return min((each for each in relative if os.pardir not in each.split(os.sep)), key=len, default=os.pardir)


def _parts(path: str) -> list[str]:
    plain = posixpath.normpath(normalize("NFC", path).replace("\\", "/"))
    return [part for part in plain.split("/") if part not in ("", WHOLE)]
