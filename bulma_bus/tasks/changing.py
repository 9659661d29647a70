"""The user's second thoughts: having a task done again, and rejecting it, also once it is completed."""

from __future__ import annotations

from bulma_bus.agents.identity import PERSON, Actor, is_launched
from bulma_bus.core.errors import Refused
from bulma_bus.core.text import quoted
from bulma_bus.tasks import acceptance, claims, files, story
from bulma_bus.tasks.files import CANCELLED, CLAIMED, COMPLETED, OPEN, Notice, TaskBoard, TaskFile


def retry(board: TaskBoard, actor: Actor, task: TaskFile, feedback: str) -> bool:
    """Returns whether it was open already, with that feedback."""
    said = [each.text.strip() for each in files.answers_of(board, task)]
    is_news = bool(feedback.strip()) and (task.status != OPEN or said[-1:] != [feedback.strip()])
    if task.status == COMPLETED:
        _reopen(board, actor, task)
        is_repeat = False
    else:
        is_repeat = claims.retry(board, actor, task)
        if is_news and task.handed_in:
            claims.require_creator(actor, task, f"reopen {task.id}", is_rework=True)
            _take_up_again(board, actor, task)
    if is_news:
        files.add_answer(board, task, question="", text=feedback, relayed=actor.trust != PERSON, item=task.id)
    return is_repeat and not is_news


def cancel(board: TaskBoard, actor: Actor, task: TaskFile, reason: str) -> bool:
    """Returns whether it was cancelled already. Its branch is kept."""
    if task.status != COMPLETED:
        if last := [each for each in story.steps_of(board, task.id) if each.step == story.LANDED][-1:]:
            stays = f"Its earlier work stays on {quoted(last[0].text)}, as {quoted(last[0].commit[:10])}."
            reason = f"{reason}\n{stays}".strip()
        return claims.cancel(board, actor, task, reason)
    _check(actor, task, "reject", is_rework=False)
    if task.landed:
        cure = actor.command("task", "retry", task.id, "--body", "WHAT TO CHANGE")
        raise Refused(f"{task.id} has landed on {quoted(task.onto)}. Revert its commit, or have it reworked:\n  {cure}")
    task.status, task.reason, task.finished_at = CANCELLED, reason or "its work was rejected", ""
    task.caveat = task.checked = ""
    story.add(board, task.id, story.TaskStep(story.REJECTED, commit=task.commit, text=task.reason))
    board.save(task)
    _make_dependents_wait(board, actor, task)
    return False


def _check(actor: Actor, task: TaskFile, what: str, *, is_rework: bool) -> None:
    if is_launched():
        raise Refused(f"{task.id} is completed, and a launch may not {what} it. Say what is wrong in your result.")
    claims.require_creator(actor, task, f"{what} {task.id}, which is completed", is_rework=is_rework)
    claims.check_not_landing(task)


def _reopen(board: TaskBoard, actor: Actor, task: TaskFile) -> None:
    _check(actor, task, "reopen", is_rework=True)
    for key in (key for key, used in task.spent.items() if used > task.budget.get(key, used)):
        raise Refused(
            f"{task.id} has used up its budget of {key}, so it stays completed. Add a new task for more work."
        )
    acceptance.reopen(board, task)
    _take_up_again(board, actor, task)
    _make_dependents_wait(board, actor, task)
    claims.tell_if_open(board, task)


def _take_up_again(board: TaskBoard, actor: Actor, task: TaskFile) -> None:
    """Its next job is a new one, which has the feedback in its request and needs its own verdicts."""
    story.add(board, task.id, story.TaskStep(story.REOPENED, commit=task.commit, text=f"by {claims.who(actor)}"))
    task.reworks = "" if acceptance.NO_CHANGE in task.caveat else task.landed or task.merged or task.commit
    task.landed = ""
    claims.drop_job(board, task, "was reopened")
    acceptance.withdraw(board, task)


def _make_dependents_wait(board: TaskBoard, actor: Actor, task: TaskFile) -> None:
    """Those that are open do so by themselves. One that is being worked on is taken from its holder."""
    for each in [board.get(each.id) for each in board.live if task.id in each.needs and each.status == CLAIMED]:
        claims.check_not_landing(each)
        text = f"{each.id} waits for {task.id} again, so your claim has ended. Stop working on it."
        if not each.is_with_run:
            board.notices.append(Notice(each.holder, text, each.id))
        claims.drop_job(board, each, f"waits for {task.id} again")
        each.spent = board.spent(each)
        each.status, each.holder, each.claim = OPEN, "", ""
        acceptance.withdraw(board, each)
