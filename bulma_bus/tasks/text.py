"""Tasks as text, for people, for their holders and as a job's request. All that others wrote is quoted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bulma_bus.agents.identity import BUS
from bulma_bus.core.text import (
    PATH_SHOWN,
    blockquote,
    count,
    duration,
    excerpt,
    joined,
    lines,
    one_line,
    paragraphs,
    quoted,
    repeat,
    some,
    steps,
    table,
    titled,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.mail.agents import Progress
    from bulma_bus.tasks.approvals import Approval
    from bulma_bus.tasks.artifacts import Artifact
    from bulma_bus.tasks.files import TaskAnswer
    from bulma_bus.tasks.paths import PathCheck
    from bulma_bus.tasks.records import Prerequisite, Task, TaskSummary
    from bulma_bus.tasks.story import TaskStep

BODY_SHOWN = 1_000_000  # characters; a longer prompt would leave a model no room to work
RESULT_SHOWN = 4000
RESULTS_SHOWN = 40_000  # in all

LISTED = 100


# What a task's agent is told


def request(task: Task, added: str) -> str:
    """`added` is the body that `start` was given."""
    return paragraphs(
        f"This job is for {task.id}, which its ending completes or blocks.",
        paths(task),
        assignment(task),
        added.strip() and f"Added when the job was started:\n{blockquote(added)}",
        background(task),
    )


def as_edited(task: Task) -> str:
    """For an agent whose prompt or request was written before the edit."""
    return paragraphs(
        f"{task.id} was edited after its work began. What follows is the task now, and it overrules any earlier text.",
        assignment(task),
        paths(task) or "It may change any path.",
        background(task),
    )


def sent_back(task: Task) -> str:
    return f"Its work was handed in before, and sent back:\n{blockquote(task.sent_back)}" if task.sent_back else ""


def paths(task: Task) -> str:
    return f"Change only these paths: {_listed(task.paths)}" if task.paths else ""


def files(names: Sequence[str]) -> str:
    return ", ".join(some([quoted(name, PATH_SHOWN) for name in names], 20))


def _own_text(task: Task) -> str:
    return f"From {task.creator or 'a script'}:\n{blockquote(paragraphs(task.title, task.body))}"


def assignment(task: Task) -> str:
    """Its own text, as far as a prompt can hold it."""
    rest = len(task.body) > BODY_SHOWN and f"(cut; task show {task.id} has the rest)"
    return lines(_own_text(task.replace(body=task.body[:BODY_SHOWN])), rest)


def background(task: Task) -> str:
    room = min(RESULT_SHOWN, RESULTS_SHOWN // max(len(task.prerequisites), 1))
    return paragraphs(_exchanges(task), *(_prerequisite(each, room) for each in task.prerequisites))


def _exchanges(task: Task) -> str:
    """Its questions and answers. Why it is blocked now is left out, as that is shown with its state."""
    found = [
        lines(each.question and _raised("Asked", each.question), f"{_whose(each)}:", blockquote(each.text))
        for each in task.answers
    ]
    unanswered = (each for each in task.questions if each != task.cause)
    return paragraphs(*found, *(_raised("Raised, and not answered", each) for each in unanswered))


def _whose(answer: TaskAnswer) -> str:
    what = "An answer that was relayed as the user's" if answer.relayed else "The user's answer"
    if not answer.question:
        by = ", relayed as the user's" if answer.relayed else " from the user"
        what = f"Feedback on the work so far{by}, which the task now has to meet"
    return f"{what} ({quoted(answer.at, 30)})"


def _raised(heading: str, text: str) -> str:
    if is_notice(text):
        heading = "An earlier run reported"
    return f"{heading}:\n{blockquote(text)}"


def _prerequisite(task: Prerequisite, room: int) -> str:
    branch = f" on the branch {quoted(task.branch, 250)}" if task.branch else ""
    result = task.result or ""
    return lines(
        joined(": ", f"Needs {quoted(task.id)}, which is {task.state}{branch}", task.title and quoted(task.title, 200)),
        result and f"Its result:\n{blockquote(result[:room])}",
        len(result) > room and f"(cut; task show {task.id} has the rest)",
    )


# What the commands print


def title(text: str) -> str:
    """Always in quotes, since a bare word would read as part of the sentence."""
    shown = quoted(text, 60)
    return shown if shown.startswith('"') else f'"{shown}"'


def standing(task: Task) -> str:
    holder = "its job" if task.holder == BUS else task.holder
    if task.handed_in:
        return "handed in, for run to accept"
    if task.state == "claimed":
        note = " (waits for the user)" if task.waits_for_user else " (expired)" if task.expired else ""
        return f"claimed by {holder}{note}"
    if task.state == "waiting":
        return f"waiting on {', '.join(some([quoted(need) for need in task.waits_on], 5))}"
    if task.state == "open" and task.assignee:
        return f"open for {task.assignee}"
    by = f" by {holder}" if task.state == "completed" and holder else ""
    by += f", and landed on {quoted(task.landed_on)}" if task.landed_on else ""
    return task.state + by + (f" ({one_line(task.caveat, 200)})" if task.caveat else "")


def changed(task: Task) -> str:
    return lines(
        repeat(task.already_done, f"{task.id} is {standing(task)}."),
        task.cause and blockquote(task.cause),
        _budget(task),
        task.aborted_job and f"Its job {task.aborted_job} is aborted.",
        task.opened and f"Now open: {', '.join(task.opened)}",
    )


def done(task: Task) -> str:
    """`task done --no-change` leaves a task claimed if it has a job."""
    return paragraphs(changed(task), steps(task.next))


def shown(task: Task) -> str:
    """All that its holder needs."""
    facts = (("Needs", task.needs), ("Paths", task.paths), ("Artifacts", task.artifacts))
    return paragraphs(
        lines(
            changed(task),
            *(f"{title}: {_listed(items)}" for title, items in facts if items),
            task.job and f"Job: {quoted(task.job)}",
            task.branch and not task.landed_on and f"Branch: {quoted(task.branch, 250)}",
        ),
        _own_text(task),
        background(task),
        sent_back(task),
        task.result and lines("Result:", blockquote(task.result)),
        titled("Its story:", map(_step, task.story)),
        steps(task.next),
    )


def _step(step: TaskStep) -> str:
    what = joined(" ", step.step, step.graph, step.commit and f"at {step.commit[:10]}")
    if step.exit_status is None:
        return one_line(f"{step.at} {what}: {quoted(step.text, 300)}")
    ending = f"{step.text or 'exited with 0'} after {duration(step.seconds)}"
    ending = joined(", ", ending, usage(step.tokens, step.cost))
    return one_line(f"{step.at} {what}: {quoted(step.command, 100)} {ending}; {step.output}")


def claimed(task: Task) -> str:
    """A repeat must not say "done", which would read as if the task were."""
    return lines(task.already_done and f"You hold {task.id} already.", shown(task.replace(already_done=False)))


def listing(tasks: Sequence[Task]) -> str:
    rows = [
        (task.id, standing(task), quoted(task.title, 70), quoted(task.cause, 200) if task.cause else "")
        for task in tasks[:LISTED]
    ]
    more = len(tasks) > LISTED and f"and {len(tasks) - LISTED} more; --json has them all"
    listed = lines(table(("task", "state", "title", "cause"), rows), more)
    return listed or "No tasks to list. --all adds the finished ones too."


def summary(board: TaskSummary) -> str:
    if not board.counts:
        return ""
    return lines(
        f"Tasks: {by_state(board.counts)}",
        *(f"  {task.id} {standing(task)}: {quoted(task.title, 50)}{_because(task)}" for task in board.first),
    )


def by_state(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number} {state}" for state, number in counts.items())


def counted(counts: Mapping[str, int]) -> str:
    return f"{count(sum(counts.values()), 'task')} ({by_state(counts)})"


def held(tasks: Sequence[Task], items: int, room: int) -> str:
    found = []
    for task in tasks:
        expired = " (its lease has expired)" if task.expired else ""
        title = blockquote(one_line(task.title, 200))
        answer = last_answer(task.id, task.answers, room)
        found.append(lines(f"You hold {task.id}{expired}:", title, answer, steps(task.next)))
    return lines(*some(found, items, "task list"))


def last_answer(task: str, answers: Sequence[TaskAnswer], room: int) -> str:
    if not answers:
        return ""
    last = answers[-1]
    heading = joined(" to ", _whose(last), last.question and quoted(last.question, min(room, 200))) + ":"
    return lines(heading, excerpt(last.text, room, f"task show {task}"))


def path_check(found: PathCheck) -> str:
    tasks = ", ".join(map(quoted, found.tasks))
    if not found.paths:
        return f"{tasks} names no paths, so nothing is outside them."
    theirs = [f"{quoted(file, 300)} ({holder})" for file, holder in found.others.items()]
    others = titled("Claimed by others in this checkout, so leave these as they are:", some(theirs, LISTED))
    if not found.outside:
        own = count(len(found.changed) - len(found.others), "changed file")
        return lines(f"{own}, and none outside the paths of {tasks}.", others)
    title = f"Outside the paths of {tasks} ({_listed(found.paths)}):"
    outside = titled(title, some([quoted(file, 300) for file in found.outside], LISTED))
    return lines(outside, "Undo those changes if you made them, or ask the task's creator.", others)


def assigned(tasks: Sequence[Task], items: int) -> str:
    return f"Open, and assigned to you: {', '.join(some([task.id for task in tasks], items))}" if tasks else ""


def _listed(items: Sequence[str]) -> str:
    return ", ".join(quoted(item, 300) for item in items)


def _because(task: Task) -> str:
    return f", because {quoted(task.cause, 60)}" if task.cause else ""


def _budget(task: Task) -> str:
    spent = []
    for key, used in task.spent.items():
        if limit := task.budget.get(key):
            spent.append(f"{'an unmeasured part' if used is None else f'{used:.12g}'} of {limit:.12g} {key}")
        elif used and key in ("tokens", "cost"):
            spent.append(usage(**{key: used}))
    return f"Spent: {', '.join(spent)}" if spent else ""


def usage(tokens: float | None = None, cost: float | None = None) -> str:
    return joined(", ", tokens and f"{tokens:,.0f} tokens", cost and f"${cost:,.{2 if cost >= 0.01 else 4}f}")


def progress(line: Progress) -> str:
    return f"Noted for {line.agent}: {line.state}{f' on {line.task}' if line.task else ''}."


def artifact(found: Artifact) -> str:
    verdict = "It has CHANGED since." if found.changed else "It is unchanged."
    if found.missing:
        verdict = "It is gone."
    what = f"{quoted(found.kind)} {quoted(found.ref, 300)} in {quoted(found.worktree, 300)}"
    task = f", for {quoted(found.task)}" if found.task else ""
    return lines(
        repeat(found.already_done, f"{found.id}: {what}"),
        f"Added by {quoted(found.agent)} at {quoted(found.created_at)}{task}.",
        found.sha256 and f"SHA-256: {quoted(found.sha256)}",
        found.changed is not None and verdict,
    )


def artifacts(found: Sequence[Artifact]) -> str:
    rows = [(each.id, each.kind, quoted(each.ref, 300), each.task or "", each.agent, each.created_at) for each in found]
    return table(("artifact", "kind", "ref", "task", "by", "at"), rows) or "No artifacts."


def approval(found: Approval) -> str:
    if found.code is None:
        return f"Approved: {found.operation} for {found.task}, this once."
    return lines(
        found.code,
        f"It allows one {found.operation} for {found.task}, until {found.expires_at}.",
        "Give it to the task's holder in that agent's own chat. It cannot be shown again, or sent by mail.",
    )


# What `run` leaves as the reason of a task that it gives up


_OPENING = "run gave up: "
_FAILED, _SENT_BACK, _CIRCLING = "two launches failed.", "its work was sent back three times.", "it goes in circles."
_OPENINGS = (_OPENING, "Stopped by run: ")  # the second is in the files of format 2
RETRY = "Try again."  # an answer that does for any failure
ACCEPT = "Accept it as it is."  # one that does with --allow


def hindrance_notice(cause: str) -> str:
    return _OPENING + cause


def failure_notice(cause: str) -> str:
    return f"{_OPENING}{_FAILED} {cause}"


def circling_notice(launches: int) -> str:
    return f"{_OPENING}{_CIRCLING} It was handed on {launches} times in a row without ending; see job show."


def sent_back_notice(cause: str, limit: int) -> str:
    """Of a cause that is too long, the first line and the end are kept, since an output says most at its end."""
    first, _, rest = f"{_OPENING}{_SENT_BACK} {cause}".partition("\n")
    return lines(first, rest[max(0, len(first) + 1 + len(rest) - limit) :])[:limit]


def is_notice(text: str) -> bool:
    return text.startswith(_OPENINGS)


def is_failure(text: str) -> bool:
    return is_notice(text) and text.partition(": ")[2].startswith((_FAILED, _SENT_BACK, _CIRCLING))
