"""Putting a task on the board, and the checks of what it is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from bulma_bus.agents.identity import Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import check_title, joined
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.masking import refuse_approval_codes
from bulma_bus.core.text import check_body, quoted
from bulma_bus.tasks.claims import check_amounts, tell_if_open
from bulma_bus.tasks.files import OPEN, TaskBoard, TaskFile
from bulma_bus.tasks.paths import check_path


class Plan(Frozen):
    """One task to add. In a graph, `needs` may use the names of its other tasks."""

    title: str
    needs: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    assign: str | None = None
    budget: Mapping[str, object] = {}
    body: str = ""


def add(
    board: TaskBoard, actor: Actor, plan: Plan, task_id: str = "", local: Mapping[str, str] | None = None
) -> TaskFile:
    """`local` has the ids of the tasks that are added with it, by their names."""
    checked = checked_fields(board, plan, local)
    fields = {
        "title": checked.pop("title"),
        "status": OPEN,
        "creator": actor.name,
        "trust": actor.trust,
        **checked,
        **{f"budget_{key}": f"{limit:.12g}" for key, limit in check_amounts(plan.budget).items()},
        "created_at": stamp(board.tx.now),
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
