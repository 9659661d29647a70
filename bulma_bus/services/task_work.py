"""Claiming, checking and completing a task, which take git, artifacts or more than one commit."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from bulma_bus.agents.actor import Actor
from bulma_bus.agents.membership import working_folder
from bulma_bus.context import Context
from bulma_bus.errors import BadInput, Refused, TimedOut
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.services.task_mail import with_board
from bulma_bus.store.transaction import Transaction
from bulma_bus.store.waiting import wait_for
from bulma_bus.system import git
from bulma_bus.tasks import artifacts, claims
from bulma_bus.tasks.board import TaskBoard, TaskFile
from bulma_bus.tasks.paths import PathCheck, outside
from bulma_bus.views.tasks import Task, task_of


def claim(context: Context, task: str | int | None, take_next: bool, wait: float | None) -> Task:
    if bool(task) == take_next:
        raise BadInput("Name one task, or else ask for the next (--next).")
    if task and wait is not None:
        raise BadInput("Only the next task can be waited for. Give --next in place of the id.")
    actor, folder = context.read(lambda tx, actor: (actor, working_folder(tx, actor)))
    keep_present = context.heartbeat(actor)

    def attempt() -> Task | Refused:
        keep_present()
        try:
            if wait:  # idle waiters must not crowd the lock at each commit, and the next one wakes them anyway
                context.read(lambda tx, actor: claims.next_for(TaskBoard(tx), actor), scan=True)
            return _claim_now(context, task, folder)
        except claims.NothingToClaim as error:
            return error

    found = wait_for(context.location, attempt, lambda found: isinstance(found, Task), wait or 0)
    if isinstance(found, Task):
        return found
    if wait is None:
        raise Refused(str(found))
    raise TimedOut(f"Waited {wait:g} s. {found}")


def complete(context: Context, given: str, made: Sequence[str], body: str, token: str | None) -> Task:
    refuse_approval_codes(body)

    def rule(board: TaskBoard, actor: Actor) -> Task:
        task = board.get(given)
        artifact_ids = dict.fromkeys(artifacts.get(board.tx, each).id for each in made)
        if claims.complete(board, actor, task, token, body, tuple(artifact_ids)):
            return task_of(board, task).replace(already_done=True)
        opened = claims.open_dependents(board, task)
        return task_of(board, task).replace(opened=opened)

    return context.write(with_board(rule))


def check_paths(context: Context, task: str | int | None) -> PathCheck:
    def view(tx: Transaction, actor: Actor) -> tuple[Sequence[TaskFile], str]:
        board = TaskBoard(tx)
        held = [board.get(str(task))] if task else board.held_by(actor.name)
        if not held:
            raise Refused(f"{actor.name} holds no task, so there are no paths to check. Claim one first.")
        claims.check_holder(board, actor, held[0], None)
        return held, working_folder(tx, actor)

    held, folder = context.read(view)
    main = str(context.location.project)
    trunk = "" if main == folder else git.commit_id(Path(main), "HEAD")
    base = held[0].base if held[0].worktree == folder else ""
    changed = git.changed_files(Path(folder), base, trunk)
    paths = tuple(path for each in held for path in each.paths)
    return PathCheck(tuple(each.id for each in held), paths, changed, outside(paths, changed))


def _claim_now(context: Context, given: str | int | None, folder: str) -> Task:
    commit = git.head(Path(folder))[1] if context.location.git else ""

    def rule(board: TaskBoard, actor: Actor) -> Task:
        task = board.get(str(given)) if given else claims.next_for(board, actor)
        repeat = claims.claim(board, actor, task, (folder, commit))
        return task_of(board, task, actor).replace(already_done=repeat)

    return context.write(with_board(rule))
