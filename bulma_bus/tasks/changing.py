"""Second thoughts about a task: editing it, having it done again, and cancelling it, also once it is completed.

Each returns whether the task was so already.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bulma_bus.agents.identity import PERSON, USER, Actor, is_launched
from bulma_bus.core.clock import parse_time
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.text import blockquote, quoted
from bulma_bus.tasks import acceptance, adding, claims, files, story
from bulma_bus.tasks.claims import who
from bulma_bus.tasks.files import BLOCKED, CANCELLED, CLAIMED, COMPLETED, EXHAUSTED, FINISHED, OPEN, TaskBoard, TaskFile

SKEW_SECONDS = 60  # a stamp that is further ahead was written by a wrong clock
_NAMES = {"title": "title", "body": "body", "needs": "prerequisites", "paths": "paths", "assignee": "assignee"}


def _require_creator(actor: Actor, task: TaskFile, what: str, *, is_rework: bool = False) -> None:
    """Scripts have no names, so each counts as the creator of what another added. The user's they may have redone."""
    if actor.trust == PERSON or actor.name == task.creator or (not actor.name and task.creator == USER and is_rework):
        return
    creator = task.creator or "a script in no agent's session"
    allowed = "the user, in their own terminal," if creator == USER else f"{creator} or a person"
    raise Refused(f"Only {allowed} may {what}. Ask them to.")


# Editing


def edit(board: TaskBoard, actor: Actor, task: TaskFile, given: Mapping[str, Any]) -> bool:
    """`given` has new values for some fields of a `Plan`. Only their lines are rewritten."""
    if not given:
        raise BadInput("Nothing to change. Give --title, --body, --path, --needs or --assign.")
    _require_creator(actor, task, f"edit {task.id}")
    if task.status in FINISHED:
        raise Refused(f"{task.id} is {task.status}, so it stays as it is. Add a new task for further work.")
    claims.check_not_landing(task)
    checked = adding.checked_fields(board, adding.Plan(task.title).replace(**given))
    document = board.records.get(task.id)
    keys = {"assignee" if field == "assign" else field for field in given}
    document.update({key: value for key, value in checked.items() if key in keys})
    document.body = given.get("body", document.body)
    edited = TaskFile(document, board.records)
    changed = [key for key in _NAMES if _value(edited, key) != _value(task, key)]
    if not changed:
        return True
    if "needs" in changed:
        _refuse_cycle(board, edited)
    was_open = board.state(task) == OPEN
    if task.status == CLAIMED:
        _check_holder_can_go_on(board, actor, edited, changed)
        if task.holder != actor.name:
            what = f"{who(actor)} edited {task.id}, which you hold ({', '.join(_NAMES[key] for key in changed)})"
            board.tell(task.holder, task, f"{what}. Before you go on, read: task show {task.id}")
    if task.has_job:
        edited.edited = "yes"
    board.save(edited)
    if "assignee" in changed or not was_open:
        claims.tell_if_open(board, edited)
    return False


def _value(task: TaskFile, key: str) -> object:
    return task.document.body if key == "body" else getattr(task, key)


def _refuse_cycle(board: TaskBoard, task: TaskFile) -> None:
    """Only what it needs is followed, so a cycle that was written by hand elsewhere does not stop the edit."""
    needs, reached = {task.id: task.needs}, list(task.needs)
    while reached:
        if (need := reached.pop()) not in needs and (found := board.find(need)) and found.status not in FINISHED:
            needs[need] = found.needs
            reached += found.needs
    adding.refuse_cycle(needs)


def _check_holder_can_go_on(board: TaskBoard, actor: Actor, task: TaskFile, changed: list[str]) -> None:
    """An edit may not make a claim that `task claim` would have refused."""
    cause = None
    if "needs" in changed and (unmet := board.unmet(task)):
        cause = f"it cannot wait on {', '.join(unmet)}"
    elif "assignee" in changed and task.assignee not in ("", task.holder):
        cause = f"it cannot be assigned to {task.assignee}"
    if cause:
        cure = actor.command("task", "retry", task.id)
        raise Refused(f"{task.id} is claimed by {task.holder}, so {cause}. To take it from its holder first:\n  {cure}")
    if "paths" in changed and (clash := claims.clash_with_others(board, task)):
        raise Refused(f"With those paths, {clash}. Choose others, or wait until that task has ended.")


# Retrying


def retry(board: TaskBoard, actor: Actor, task: TaskFile, feedback: str) -> bool:
    if root := board.stopped_by(task):
        reopens = (found := board.find(root)) and found.status == BLOCKED
        cure = f"Reopen that one:\n  {actor.command('task', 'retry', root)}" if reopens else "Cancel it, and plan anew."
        raise Refused(f"{task.id} is blocked from above ({quoted(board.cause(task), 200)}). {cure}")
    if task.status == OPEN:
        said = [each.text.strip() for each in files.answers_of(board, task)]
        if feedback.strip() in ("", *said[-1:]):
            return True
        if task.handed_in:
            _require_creator(actor, task, f"reopen {task.id}", is_rework=True)
            _take_up_again(board, actor, task)
    elif task.status == COMPLETED:
        _reopen(board, actor, task)
    elif task.status == CANCELLED:
        raise Refused(f"{task.id} is cancelled, so it cannot be retried. Leave it as it is.")
    else:
        if task.status == EXHAUSTED:
            _refund(board, task)
        elif task.status == CLAIMED:
            _require_creator(actor, task, f"release {task.id} while it is claimed by {task.holder}")
            if task.holder != actor.name:
                board.tell(task.holder, task, f"{who(actor)} released your claim on {task.id}. Stop working on it.")
        claims.retry(board, actor, task)
    if feedback.strip():
        files.add_answer(board, task, question="", text=feedback, relayed=actor.trust != PERSON, item=task.id)
    return False


def _refund(board: TaskBoard, task: TaskFile) -> None:
    """An exhausted task gets back only the seconds that a clock which was ahead has cost it."""
    ahead = (parse_time(task.finished_at) or 0) - board.tx.now
    if ahead <= SKEW_SECONDS or not task.reason.endswith(" seconds"):
        cure = "Spending more takes a new task, which is for its creator or the user to add"
        raise Refused(f"{task.id} is exhausted ({quoted(task.reason, 200)}), so it cannot be retried. {cure}.")
    task.spent["seconds"] = max(0, int(task.spent["seconds"] - ahead))
    task.document.set("spent_seconds", str(task.spent["seconds"]))
    task.finished_at = ""


def _reopen(board: TaskBoard, actor: Actor, task: TaskFile) -> None:
    _check_may_undo(actor, task, "reopen")
    if key := next((key for key, limit in task.budget.items() if task.spent[key] > limit), None):
        cause = f"{task.id} has used up its budget of {key}, so it stays completed"
        raise Refused(f"{cause}. Add a new task for more work.")
    acceptance.reopen(board, task)
    _take_up_again(board, actor, task)
    _make_dependents_wait(board, task)
    claims.tell_if_open(board, task)


def _take_up_again(board: TaskBoard, actor: Actor, task: TaskFile) -> None:
    """Its next job is a new one, which has the feedback in its request and needs its own verdicts."""
    story.add(board, task.id, story.TaskStep(story.REOPENED, commit=task.commit, text=f"by {who(actor)}"))
    task.reworks = "" if acceptance.NO_CHANGE in task.caveat else task.landed or task.merged or task.commit
    task.landed = ""
    claims.drop_job(board, task, "was reopened")
    acceptance.withdraw(board, task)


# Cancelling


def cancel(board: TaskBoard, actor: Actor, task: TaskFile, reason: str, merged: Mapping[str, str]) -> bool:
    """Its branch is kept. `merged` has the branch that the user has merged each such task into."""
    if task.status == COMPLETED:
        _reject(board, actor, task, reason or "its work was rejected", merged.get(task.id, ""))
        return False
    _require_creator(actor, task, f"cancel {task.id}")
    if task.status == CANCELLED:
        return True
    if landings := [each for each in story.steps_of(board, task.id) if each.step == story.LANDED]:
        stays = f"Its earlier work stays on {quoted(landings[-1].text)}, as {quoted(landings[-1].commit[:10])}."
        reason = f"{reason}\n{stays}".strip()
    if task.status == EXHAUSTED:
        reason, task.finished_at = reason or task.reason, ""
    if (told := task.holder if task.status == CLAIMED else task.assignee) and told != actor.name:
        why = f" The reason given:\n{blockquote(reason)}" if reason else ""
        board.tell(told, task, f"{who(actor)} cancelled {task.id}. Do not work on it.{why}")
    claims.end(board, task, CANCELLED, reason or f"by {who(actor)}")
    return False


def _reject(board: TaskBoard, actor: Actor, task: TaskFile, reason: str, merged_into: str) -> None:
    _check_may_undo(actor, task, "reject")
    if task.landed or merged_into:
        cure = actor.command("task", "retry", task.id, "--body", "WHAT TO CHANGE")
        where = quoted(merged_into or task.onto)
        raise Refused(f"{task.id} has landed on {where}. Revert its commit, or have it reworked:\n  {cure}")
    task.status, task.reason = CANCELLED, reason
    task.finished_at = task.caveat = task.checked = ""
    story.add(board, task.id, story.TaskStep(story.REJECTED, commit=task.commit, text=reason))
    board.save(task)
    _make_dependents_wait(board, task)


# What reopening and rejecting a completed task share


def _check_may_undo(actor: Actor, task: TaskFile, verb: str) -> None:
    if is_launched():
        raise Refused(f"{task.id} is completed, and a launch may not {verb} it. Say what is wrong in your result.")
    _require_creator(actor, task, f"{verb} {task.id}, which is completed", is_rework=verb == "reopen")
    claims.check_not_landing(task)


def _make_dependents_wait(board: TaskBoard, task: TaskFile) -> None:
    """Those that are open do so by themselves. One that is being worked on is taken from its holder."""
    for each in [each for each in board.live if task.id in each.needs and each.status == CLAIMED]:
        claims.check_not_landing(each)
        why = f"waits for {task.id} again"
        if not each.is_with_run:
            board.tell(each.holder, each, f"{each.id} {why}, so your claim has ended. Stop working on it.")
        claims.release(board, each)
        claims.drop_job(board, each, why)
        acceptance.withdraw(board, each)
