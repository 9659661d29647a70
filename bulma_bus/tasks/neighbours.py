"""The paths that other agents have claimed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from bulma_bus.agents.actor import Actor
from bulma_bus.frozen import Frozen
from bulma_bus.hosts.session import same_session
from bulma_bus.store.clock import parse_time
from bulma_bus.tasks.board import TaskBoard, TaskFile
from bulma_bus.tasks.paths import PathIndex, in_repository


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
        file = in_repository(board.tx.location, absolute)
        if file and (entry := index.covering(file)):
            found.append(ForeignEdit(file, entry[1].holder, entry[1].id))
    return tuple(found)


def sharing_checkout(board: TaskBoard, own: TaskFile, folder: str) -> list[TaskFile]:
    """The tasks that others have worked on in `folder` during the claim on `own`. Their changes outlast their end."""
    since = parse_time(own.claimed_at) or 0
    recent = (path for path in board.records.paths(finished=True) if (board.tx.modified(path) or 0) >= since - 1)
    ended = [task for task in map(board.read, recent) if task and (parse_time(task.finished_at) or since) >= since]
    return [task for task in (*board.live, *ended) if task.worktree == folder and task.holder not in ("", own.holder)]
