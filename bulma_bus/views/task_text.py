"""A task as text, for its holder and as its job's request. All that others wrote is quoted."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bulma_bus.text import blockquote, quoted

if TYPE_CHECKING:
    from bulma_bus.tasks.answers import TaskAnswer
    from bulma_bus.views.task_background import Prerequisite
    from bulma_bus.views.tasks import Task

RESULT_SHOWN = 4000
RESULTS_SHOWN = 40_000  # in all


def request(task: Task, added: str) -> str:
    """`added` is the body that `start` was given."""
    paths = ", ".join(quoted(path, 300) for path in task.paths)
    return _paragraphs(
        f"This job is for {task.id}, which its ending completes or blocks.",
        paths and f"Change only these paths: {paths}",
        own_text(task),
        added.strip() and f"Added when the job was started:\n{blockquote(added)}",
        background(task),
    )


def own_text(task: Task) -> str:
    return f"From {task.creator or 'nobody known'}:\n{blockquote(_paragraphs(task.title, task.body))}"


def background(task: Task) -> str:
    room = min(RESULT_SHOWN, RESULTS_SHOWN // max(len(task.prerequisites), 1))
    return _paragraphs(exchanges(task), *(_prerequisite(each, room) for each in task.prerequisites))


def exchanges(task: Task) -> str:
    """Its questions and answers. Why it is blocked now is left out, as that is shown with its state."""
    found = []
    for each in task.answers:
        found.append(f"Asked:\n{blockquote(each.question)}\n{whose(each)}:\n{blockquote(each.text)}")
    unanswered = (each for each in task.questions if each != task.cause)
    return _paragraphs(*found, *(f"Raised, and not answered:\n{blockquote(each)}" for each in unanswered))


def whose(answer: TaskAnswer) -> str:
    what = "An answer that was relayed as the user's" if answer.relayed else "The user's answer"
    return f"{what} ({quoted(answer.at, 30)})"


def _prerequisite(task: Prerequisite, room: int) -> str:
    branch = f" on the branch {quoted(task.branch, 250)}" if task.branch else ""
    found = [f"Needs {quoted(task.id)}, which is {task.state}{branch}"]
    if task.title:
        found[0] += f": {quoted(task.title, 200)}"
    if task.result:
        found += ["Its result:", blockquote(task.result[:room])]
        if len(task.result) > room:
            found.append(f"(cut; task show {task.id} has the rest)")
    return "\n".join(found)


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
