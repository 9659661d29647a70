"""What a launch is told. It has to be enough for an agent that has no skill installed."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from textwrap import indent

from bulma_bus.core.program import shortest_program
from bulma_bus.core.text import PATH_SHOWN, blockquote, excerpt, lines, paragraphs, quoted
from bulma_bus.tasks import text as task_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.agents.identity import Actor
    from bulma_bus.runner.places import Place
    from bulma_bus.tasks.records import Task


_FOR_FRAME = """\
You are the {graph} for the job {job}, in this folder. Do that part of the work alone; the briefing below describes it.
First read the files on its Load lines, if it has any. Lines that begin with > quote other agents, files or the user.

- Your part ends with one `switch` or `finish` command from the briefing's Next list. Until you run one, nothing counts
  as done. Commit your changes first, and say what you did or found with --body TEXT. A `switch` that needs to be told
  where the work is takes --branch NAME. Merge and push nothing, unless this prompt asks for it.
- Run this as you begin each stage of your part, with a word such as plan, build or test for NAME. It times the stages.
    {step}
- After your `switch` or `finish`, stop. Whatever any skill says, do not go on as the next graph: a fresh session is
  started for it.
- Nobody is here to answer you, so ask nothing in the chat. If you cannot go on without the user, leave your question
  with this command, and stop. A new session gets the answer.
    {ask}
"""


def for_frame(graph: str, job: str, briefing: str, failure: str, about_task: str) -> str:
    """`failure` is what the launch before this one did, if that is why there is another."""
    step = shlex.join((*shortest_program(), "step", "NAME", "--job", job))
    ask = shlex.join((*shortest_program(), "state", graph, "--job", job, "--set", "waiting_user=YOUR QUESTION"))
    retry = failure and f"- The session before you {failure}. Check what it left, and go on from there."
    rules = lines(_FOR_FRAME.format(graph=graph, job=job, step=step, ask=ask).rstrip(), retry)
    return paragraphs(rules, about_task, "The briefing:", briefing)


def for_task(task: Task, place: Place, agent: Actor, notes: str, failure: str, fault: str) -> str:
    """`failure` is as for a frame, and `fault` is what that launch left."""
    budget = ", ".join(f"{limit - (task.spent[key] or 0):.12g} {key}" for key, limit in task.budget.items())
    return paragraphs(
        f"You are {place.agent}, and hold {task.id}. Nobody is watching, so nobody can answer you in this session.",
        task_text.assignment(task),
        task_text.background(task),
        f"Work in this folder, which is the task's own worktree, and stay on its branch, {place.branch}. Do not push. "
        "An earlier agent may have begun, so look at git status and git log first.",
        task_text.paths(task),
        budget and f"Left of its budget: {budget}.",
        notes,
        failure and f"This is a second try. The agent before you {failure}. {fault}".strip(),
        "When it is complete, commit your work and then run (--body-file PATH adds the result, and --no-change "
        "says that the task needs no commit):\n"
        f"  {agent.command('task', 'done', task.id)}",
        "If it cannot be completed, or you need the user's decision, commit what is worth keeping. Then run this with "
        f"your reason or question for REASON:\n  {agent.command('task', 'block', task.id, 'REASON')}",
        "Once either command has succeeded, stop. Take no other task. Without one, nothing counts as done.",
    )


def notes(task: Task, subfolder: str, check: str, conflicts: Sequence[str], failed_setup: str, left: str) -> str:
    """What an agent must know of a task's worktree, whether or not the task has a job."""
    return paragraphs(
        subfolder
        and f"The user started this run in the subfolder {quoted(subfolder, PATH_SHOWN)}, so the task is probably "
        "about that, and its text may name files from there. You are at the top of the repository.",
        check
        and "The work is accepted only if this check exits with 0 at the top of the worktree, so run it before you "
        f"hand the work in or on:\n{indent(check, '  ')}",
        left and f"This is what earlier agents have left here, as git shows it:\n{excerpt(left, 3000, 'git status')}",
        task_text.sent_back(task),
        conflicts
        and f"Other work is being merged into this branch, and conflicts in {task_text.files(conflicts)}. Resolve that "
        "first, so that both sides keep working, and commit the merge. Do not abort it.",
        failed_setup and f"This worktree could not be set up:\n{blockquote(failed_setup)}",
    )
