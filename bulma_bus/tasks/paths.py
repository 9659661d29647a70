"""The files and folders that a task may touch, as paths from the repository's top."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import Generic, TypeVar
from unicodedata import normalize

from bulma_bus.agents.identity import Actor
from bulma_bus.core.clock import parse_time
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Location
from bulma_bus.core.text import one_line
from bulma_bus.hosts.session import same_session
from bulma_bus.tasks.files import TaskBoard, TaskFile

T = TypeVar("T")

WHOLE = "."


class PathCheck(Frozen):
    """Whether an agent has kept to the paths of its tasks."""

    tasks: tuple[str, ...]  # the ids of those that were checked
    paths: tuple[str, ...]  # what they may touch; with none, they may touch anything
    changed: tuple[str, ...]  # the files that have changed since the claim
    outside: tuple[str, ...]  # those of them that no path covers, and that are not `others`
    others: Mapping[str, str] = {}  # those that another agent in the same checkout has claimed, with its name


def check_path(location: Location, given: str) -> str:
    path, shown = given.strip(), one_line(given, 80)
    if os.path.isabs(path):
        path = _from_the_top(location, path)
    parts = _parts(path)
    if not path or os.pardir in parts or one_line(path, 1000) != " ".join(path.split()):
        raise BadInput(f"'{shown}' is not a path in this repository. Give it from the top, as in src/api.")
    if "*" in path:
        raise BadInput(f"'{shown}' is a pattern. Name the folder instead; it covers all that is in it.")
    if "," in path and not os.path.lexists(os.path.join(str(location.checkout), path)):
        raise BadInput(f"'{shown}' has a comma. Give each path with a --path of its own.")
    return "/".join(parts) or WHOLE


class PathIndex(Generic[T]):
    """Paths with their owners. They are compared by whole components, so `src/a` does not cover `src/ab`."""

    def __init__(self, entries: Iterable[tuple[str, T]], *, ignore_case: bool) -> None:
        self._ignore_case = ignore_case
        self._at: dict[tuple[str, ...], tuple[str, T]] = {}
        self._below: dict[tuple[str, ...], tuple[str, T]] = {}
        self._overlapping: dict[str, tuple[str, T] | None] = {}  # many tasks name the same path
        self.add(entries)

    def add(self, entries: Iterable[tuple[str, T]]) -> None:
        self._overlapping.clear()
        for entry in entries:
            steps = self._steps(entry[0])
            self._at.setdefault(steps[-1], entry)
            for step in steps:
                self._below.setdefault(step, entry)

    def covering(self, path: str) -> tuple[str, T] | None:
        """An entry that is `path`, or a folder around it."""
        return next(filter(None, map(self._at.get, self._steps(path))), None)

    def overlapping(self, path: str) -> tuple[str, T] | None:
        """An entry that covers `path`, or lies inside it."""
        if path not in self._overlapping:
            self._overlapping[path] = self.covering(path) or self._below.get(self._steps(path)[-1])
        return self._overlapping[path]

    def _steps(self, path: str) -> list[tuple[str, ...]]:
        """From the top down to `path`."""
        parts = tuple(_parts(path.lower() if self._ignore_case else path))
        return [parts[:length] for length in range(len(parts) + 1)]


def overlap(ours: Iterable[str], theirs: Iterable[str], *, ignore_case: bool = False) -> bool:
    index = PathIndex(((path, None) for path in ours), ignore_case=ignore_case)
    return any(map(index.overlapping, theirs))


def _from_the_top(location: Location, absolute: str) -> str:
    """Relative to the innermost worktree that holds it, and `..` if none does."""
    real = os.path.realpath(absolute)
    relative = (os.path.relpath(real, each.path) for each in location.worktrees() if each.path)
    return min((each for each in relative if os.pardir not in each.split(os.sep)), key=len, default=os.pardir)


def _parts(path: str) -> list[str]:
    plain = posixpath.normpath(normalize("NFC", path).replace("\\", "/"))
    return [part for part in plain.split("/") if part not in ("", WHOLE)]


# Who holds which paths


class ForeignEdit(Frozen):
    """A file that was edited inside another agent's claim."""

    file: str
    holder: str
    task: str


def paths_of(board: TaskBoard, tasks: Sequence[TaskFile]) -> PathIndex[TaskFile]:
    ignore_case = board.ignores_case or any(task.ignores_case for task in tasks)
    return PathIndex(((path, task) for task in tasks for path in task.paths), ignore_case=ignore_case)


def held_outside_session(board: TaskBoard, actor: Actor) -> list[TaskFile]:
    """A session with no name of its own may have claimed under one with --as."""
    return [task for task in board.held_by_others(actor.name) if not same_session(actor.session, task.session)]


def foreign_edits(board: TaskBoard, held: Sequence[TaskFile], files: Iterable[str]) -> tuple[ForeignEdit, ...]:
    """Of these absolute paths, the ones that lie inside the claims on `held`."""
    index, found = paths_of(board, held), []
    for absolute in dict.fromkeys(files):
        file = _from_the_top(board.tx.location, absolute)
        if file != os.pardir and (entry := index.covering(file)):
            found.append(ForeignEdit(file, entry[1].holder, entry[1].id))
    return tuple(found)


def claimed_beside(board: TaskBoard, own: TaskFile, folder: str, files: Iterable[str]) -> dict[str, str]:
    """Those of `files` that other agents have claimed in `folder` during the claim on `own`, each with that agent.

    A task that has ended counts too, as its changes are still there.
    """
    since = parse_time(own.claimed_at) or 0
    recent = (path for path in board.records.paths(finished=True) if (board.tx.modified(path) or 0) >= since - 1)
    ended = [task for task in map(board.read, recent) if task and (parse_time(task.finished_at) or since) >= since]
    others = [task for task in (*board.live, *ended) if task.worktree == folder and task.holder not in ("", own.holder)]
    theirs = paths_of(board, others)
    return {file: entry[1].holder for file in files if (entry := theirs.covering(file))}
