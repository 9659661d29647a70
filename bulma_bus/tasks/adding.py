"""Putting tasks on the board, and changing them there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from bulma_bus.agents.identity import Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import check_title, joined
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.masking import refuse_approval_codes
from bulma_bus.core.records import once
from bulma_bus.core.text import check_body, quoted
from bulma_bus.tasks import claims
from bulma_bus.tasks.claims import check_amounts, tell_if_open
from bulma_bus.tasks.files import CLAIMED, COMPLETED, FINISHED, OPEN, Notice, TaskBoard, TaskFile
from bulma_bus.tasks.paths import check_path


class Plan(Frozen):
    """One task to add. In a graph, `needs` may use the names of its other tasks."""

    title: str
    needs: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    assign: str | None = None
    budget: Mapping[str, object] = {}
    body: str = ""


def add_once(board: TaskBoard, actor: Actor, plan: Plan, key: str | None) -> tuple[str, bool]:
    """The task's id, and whether this key has added it before."""
    return once(board.tx, f"task {actor.name}", key, plan.to_json(), lambda: add(board, actor, plan).id)


def add(
    board: TaskBoard, actor: Actor, plan: Plan, task_id: str = "", local: Mapping[str, str] | None = None
) -> TaskFile:
    tx = board.tx
    checked = checked_fields(board, plan, local)
    fields = {
        "title": checked.pop("title"),
        "status": OPEN,
        "creator": actor.name,
        "trust": actor.trust,
        **checked,
        **{f"budget_{key}": f"{limit:.12g}" for key, limit in check_amounts(plan.budget).items()},
        "created_at": stamp(tx.now),
    }
    task = TaskFile(board.records.create(fields, plan.body, task_id), board.records)
    board.save(task)
    tell_if_open(board, task)
    return task


def checked_fields(board: TaskBoard, plan: Plan, local: Mapping[str, str] | None = None) -> dict[str, str]:
    """The keys that can be edited later, as they are written. It checks the body too."""
    refuse_approval_codes(plan.title, plan.body)
    check_body(plan.body)
    needs = [(local or {}).get(need) or board.get(need).id for need in plan.needs]
    return {
        "title": check_title(plan.title, "A task's title"),
        "assignee": Roster(board.tx).known(plan.assign.removeprefix("@")).name if plan.assign else "",
        "needs": ",".join(dict.fromkeys(needs)),
        "paths": joined(dict.fromkeys(check_path(board.tx.location, path) for path in plan.paths)),
    }


def refuse_cycle(needs: Mapping[str, Sequence[str]]) -> None:
    if cycle := find_cycle(needs):
        raise BadInput(f"These tasks need each other: {cycle}. Take one of those needs out.")


def find_cycle(needs: Mapping[str, Sequence[str]]) -> str | None:
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return " → ".join(quoted(name, 40) for name in reversed(error.args[1]))
    return None


NAMES = {"title": "title", "body": "body", "needs": "prerequisites", "paths": "paths", "assignee": "assignee"}


class Edit(Frozen):
    """New values. None leaves a field as it is, and an empty value clears it."""

    title: str | None = None
    body: str | None = None
    needs: tuple[str, ...] | None = None
    paths: tuple[str, ...] | None = None
    assign: str | None = None


def edit(board: TaskBoard, actor: Actor, task: TaskFile, given: Edit) -> bool:
    """Returns whether the task was so already. Only the lines that change are rewritten."""
    if given == Edit():
        raise BadInput("Nothing to change. Give --title, --body, --path, --needs or --assign.")
    claims.require_creator(actor, task, f"edit {task.id}")
    if task.status in FINISHED:
        raise Refused(f"{task.id} is {task.status}, so it stays as it is. Add a new task for further work.")
    claims.check_not_landing(task)
    edited = _with_changes(board, task, given)
    changed = [key for key in NAMES if _value(edited, key) != _value(task, key)]
    if not changed:
        return True
    if "needs" in changed:
        _refuse_cycle(board, edited)
    if task.status == CLAIMED:
        _check_holder_can_go_on(board, actor, edited, changed)
    was_open = board.state(task) == OPEN
    if task.has_job:
        edited.edited = "yes"
    board.save(edited)
    if task.status == CLAIMED:
        _tell_holder(board, actor, edited, changed)
    elif "assignee" in changed or not was_open:
        claims.tell_if_open(board, edited)
    return False


def _with_changes(board: TaskBoard, task: TaskFile, given: Edit) -> TaskFile:
    """A copy, after the checks of `task add`."""
    plan = Plan(
        task.title if given.title is None else given.title,
        given.needs or (),
        given.paths or (),
        given.assign,
        body=given.body or "",
    )
    checked = checked_fields(board, plan)
    document = board.records.get(task.id)
    wanted = {"title": given.title, "needs": given.needs, "paths": given.paths, "assignee": given.assign}
    document.update({key: checked[key] for key, value in wanted.items() if value is not None})
    if given.body is not None:
        document.body = given.body
    return TaskFile(document, board.records)


def _value(task: TaskFile, key: str) -> object:
    return task.document.body if key == "body" else getattr(task, key)


def _refuse_cycle(board: TaskBoard, task: TaskFile) -> None:
    """Only what it needs is followed, so a cycle that was written by hand elsewhere does not stop the edit."""
    needs, reached = {task.id: task.needs}, list(task.needs)
    while reached:
        if (need := reached.pop()) not in needs and (found := board.find(need)) and found.status not in FINISHED:
            needs[need] = found.needs
            reached += found.needs
    refuse_cycle(needs)


def _check_holder_can_go_on(board: TaskBoard, actor: Actor, task: TaskFile, changed: list[str]) -> None:
    """An edit may not make a claim that `task claim` would have refused."""
    cause = None
    if "assignee" in changed and task.assignee not in ("", task.holder):
        cause = f"it cannot be assigned to {task.assignee}"
    if "needs" in changed:
        unmet = [need for need in task.needs if not ((found := board.find(need)) and found.status == COMPLETED)]
        cause = f"it cannot wait on {', '.join(unmet)}" if unmet else cause
    if cause:
        cure = actor.command("task", "retry", task.id)
        raise Refused(f"{task.id} is claimed by {task.holder}, so {cause}. To take it from its holder first:\n  {cure}")
    if "paths" in changed and (clash := claims.clash_with_others(board, task)):
        raise Refused(f"With those paths, {clash}. Choose others, or wait until that task has ended.")


def _tell_holder(board: TaskBoard, actor: Actor, task: TaskFile, changed: list[str]) -> None:
    if task.holder != actor.name:
        what = ", ".join(NAMES[key] for key in changed)
        text = f"{actor.name} edited {task.id}, which you hold ({what}). Before you go on, read: task show {task.id}"
        board.notices.append(Notice(task.holder, text, task.id))
