"""Putting tasks on the board."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from bulma_bus.agents.actor import Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen, jsonable
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.store.clock import stamp
from bulma_bus.store.formats.document import MAX_TITLE, check_title, joined
from bulma_bus.store.formats.encoding import check_body
from bulma_bus.store.keys import once
from bulma_bus.tasks.board import BUDGETS, OPEN, Notice, TaskBoard, TaskFile
from bulma_bus.tasks.paths import check_path
from bulma_bus.text import did_you_mean, one_line, quoted


class Plan(Frozen):
    """One task to add. In a graph, `needs` may use the names of its other tasks."""

    title: str
    needs: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    assign: str | None = None
    budget: Mapping[str, object] = {}
    body: str = ""


class Imported(Frozen):
    """The tasks that `task.import_` added."""

    ids: Mapping[str, str]  # each task's id, by its name in the file
    already_done: bool


def add_once(board: TaskBoard, actor: Actor, plan: Plan, key: str | None) -> tuple[str, bool]:
    """The task's id, and whether this key has added it before."""
    return once(board.tx, f"task {actor.name}", key, plan.to_json(), lambda: add(board, actor, plan).id)


def import_once(board: TaskBoard, actor: Actor, plans: Mapping[str, Plan], key: str | None) -> Imported:
    scope = f"task {actor.name}"
    ids, repeat = once(board.tx, scope, key, jsonable(plans), lambda: ",".join(add_graph(board, actor, plans).values()))
    return Imported(dict(zip(plans, ids.split(","), strict=False)), repeat)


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


def add_graph(board: TaskBoard, actor: Actor, plans: Mapping[str, Plan]) -> dict[str, str]:
    """The new ids by local name. They follow the file's order."""
    refuse_cycle({name: plan.needs for name, plan in plans.items()})
    for name, plan in plans.items():
        for need in plan.needs:
            if need not in plans and not board.records.find(board.records.id_from(need)):
                raise BadInput(
                    f"{quoted(name, 40)} needs {quoted(need, 40)}, which is no task. {did_you_mean(need, plans)}"
                )
    ids = {name: board.records.new_id() for name in plans}
    for name, plan in plans.items():
        try:
            add(board, actor, plan, ids[name], ids)
        except BadInput as error:
            raise BadInput(f"In the task {quoted(name, 40)}: {error}") from None
    return ids


def refuse_cycle(needs: Mapping[str, Sequence[str]]) -> None:
    if cycle := find_cycle(needs):
        raise BadInput(f"These tasks need each other: {cycle}. Take one of those needs out.")


def find_cycle(needs: Mapping[str, Sequence[str]]) -> str | None:
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return " → ".join(quoted(name, 40) for name in reversed(error.args[1]))
    return None


def tell_if_open(board: TaskBoard, task: TaskFile) -> bool:
    is_open = task.status == OPEN and not board.waits_on(task)
    if is_open and task.assignee:
        title = quoted(task.title, MAX_TITLE)
        text = f"{task.id} is open, and assigned to you: {title}\nTake it with: task claim {task.id}"
        board.notices.append(Notice(task.assignee, text, task.id))
    return is_open


def check_amounts(given: Mapping[str, object]) -> dict[str, float]:
    amounts = {}
    for key, value in given.items():
        if key.lower() not in BUDGETS:
            raise BadInput(f"'{one_line(key, 40)}' is not a budget. {did_you_mean(key, BUDGETS)}")
        try:
            amount = float(str(value))
        except ValueError:
            amount = 0
        if not 0 < amount < 1e15:
            raise BadInput(f"{key} is '{one_line(str(value), 40)}'. Give a plain number above zero.")
        amounts[key.lower()] = amount
    return amounts
