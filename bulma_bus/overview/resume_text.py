"""`resume`, inside its budget."""

from __future__ import annotations

from bulma_bus.agents.identity import USER
from bulma_bus.core.text import (
    PATH_SHOWN,
    excerpt,
    joined,
    lines,
    one_line,
    paragraphs,
    printable,
    quoted,
    some,
    steps,
    titled,
)
from bulma_bus.handoff import text as handoff_text
from bulma_bus.mail import text as mail_text
from bulma_bus.overview import git_facts, last_session, status_text
from bulma_bus.tasks import text as task_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.overview.resume import Briefing, Colleague, Titles


# Hosts cap what a hook may add to the context; this fits all of them.
BUDGET = 8000
# A finding that is cut below USEFUL_ROOM says nothing, so first a request gives up what it has over REQUEST_KEPT.
USEFUL_ROOM, REQUEST_KEPT = 400, 4000
LEAST_ROOM = 50


def render(briefing: Briefing, budget: int = BUDGET) -> str:
    """Shrinks the other texts and the lists until all fits. Only then is the request cut, and the commands last."""
    room, request_room, choices = BUDGET, BUDGET, len(briefing.next)
    while len(text := printable(_draft(briefing, room, request_room, choices))) >= budget:
        if room > USEFUL_ROOM or (room > LEAST_ROOM and request_room <= REQUEST_KEPT):
            room = room * 4 // 5
        elif request_room > LEAST_ROOM:
            request_room = request_room * 9 // 10
        elif choices > 1:
            choices -= 1
        else:
            return text[: text.rindex("\n", 0, budget - 100)] + "\n(cut; resume --json has the rest)"
    return text


def _draft(briefing: Briefing, room: int, request_room: int, choices: int) -> str:
    """`room` is the size of each quoted text but the request, and sets the length of each list."""
    items, frame = 1 + room // 150, briefing.frame
    left_out = len(briefing.next) - choices
    warnings = lines(*(f"Warning: {warning}" for warning in briefing.warnings), status_text.damage(briefing, items))
    if not briefing.exists:
        return paragraphs(
            warnings,
            status_text.no_bus(briefing, happened=_happened(briefing, room, items)),
            _shared(briefing, room, items),
        )
    return paragraphs(
        warnings,
        status_text.stranded(briefing),
        _head(briefing),
        _questions(briefing, room),
        None if briefing.worker else _escalations(briefing, items),
        briefing.task and _task(briefing, briefing.task, room),
        frame and handoff_text.request(frame, request_room),
        frame and handoff_text.ticket(frame, room),
        frame and handoff_text.results(frame, room, items),
        _paths(briefing, items),
        frame and handoff_text.answer(frame, room),
        frame and handoff_text.progress(frame, room),
        _happened(briefing, room, items),
        None if briefing.worker else _others(briefing, items),
        lines(steps(briefing.next[:choices]), left_out and f"  and {left_out} more in resume --json"),
        _shared(briefing, room, items),
    )


def _questions(briefing: Briefing, limit: int) -> str:
    return lines(
        *(
            lines(
                joined(" ", quoted(asked.graph, 40), asked.job and f"({asked.job})", "is waiting on the user:"),
                excerpt(asked.text, limit, asked.path),
            )
            for asked in briefing.questions[:6]
        )
    )


def _escalations(briefing: Briefing, limit: int) -> str:
    found = [f"{each.job or quoted(each.graph, 40)} ({quoted(each.status, 40)})" for each in briefing.escalations]
    if not found:
        return ""
    cure = "Once one is dealt with, start it again, or give it up with job abort ID."
    return f"Waiting for a person: {', '.join(some(found, limit))}. {cure}"


def _task(briefing: Briefing, task: str, room: int) -> str:
    task = quoted(task)
    return lines(
        f"Task: {task}. The job's ending completes or blocks it.",
        briefing.task_edited and f"It was edited after this job began. task show {task} has its present text.",
        task_text.last_answer(task, briefing.task_answers, room),
    )


def _happened(briefing: Briefing, room: int, items: int) -> str:
    git, last = briefing.git, briefing.last_session
    if git and not (git.commits or git.more_commits or git.diverged):  # that there are none is no news
        git = git.replace(since="")
    is_all_there_is = last and last.session and not briefing.active
    return paragraphs(
        git and git_facts.section(git, items),
        last and last_session.section(last, room, items),
        is_all_there_is and "No job is active. If that session left its request unfinished, it needs no job to go on.",
    )


def _others(briefing: Briefing, items: int) -> str:
    paused = status_text.paused(briefing)
    queue = tuple(f"{job} (paused)" if job in paused else job for job in briefing.qa.waiting)
    return lines(
        briefing.uses_qa and status_text.slot(briefing.qa.replace(waiting=queue), items, briefing.bus / "JOBS.md"),
        status_text.in_use(briefing, items),
        _jobs(briefing, items),
        status_text.worker_news(briefing, items),
        status_text.pending(briefing, items),
    )


def _shared(briefing: Briefing, room: int, items: int) -> str:
    me = briefing.me
    if me and me.name == USER and me.unread == 0 and not (me.unread_posts or me.to_answer):
        me = None
    return paragraphs(
        briefing.language and f"The user's language for chat is {quoted(briefing.language)}.",
        me and lines(f"Your name is {me.name}.", mail_text.mail(me, items)),
        titled("Also at work:", some([_doing(each) for each in briefing.colleagues], items, "agents")),
        briefing.nameless and f"For mail and tasks: {briefing.nameless}",
        lines(
            task_text.held([each for each in briefing.tasks if each.id != briefing.task], items, room),
            task_text.assigned(briefing.assigned, items),
        ),
        _titles(
            "Open decisions (read each with decision show before you plan):", briefing.decisions, items, "decision list"
        ),
        _titles("Memory (memory show ID has the rest):", briefing.memory, items, "memory list"),
    )


def _doing(agent: Colleague) -> str:
    held = [f"{task} {quoted(title, 60)}" for task, title in agent.tasks.items()]
    doing = joined(
        "; ",
        agent.frame and f"runs {agent.frame.graph} for {agent.frame.job}",
        held and f"holds {', '.join(some(held, 2))}",
        agent.progress and f"said {quoted(agent.progress.text, 100)} at {quoted(agent.progress.at, 30)}",
    )
    where = "this checkout" if agent.here else quoted(agent.folder, PATH_SHOWN)
    return f"{agent.name}, in {where}: {doing or 'has no job or task'}"


def _titles(heading: str, found: Titles, items: int, where: str) -> str:
    shown = [f"> {one_line(name, 60)}: {one_line(title, 100)}" for name, title in list(found.newest.items())[:items]]
    more = found.count - len(shown)
    return lines(found.count and heading, *shown, more and f"and {more} more in {where}")


def _head(briefing: Briefing) -> str:
    if briefing.worker:
        row = next(job for job in briefing.jobs if job.id == briefing.job)
        over = "" if briefing.next else " Your part is over."
        return f"You are the {briefing.active} worker for {row.id} ({quoted(row.status, 40)}). Load no graph.{over}"
    return lines(
        f"Bus: {briefing.bus}",
        handoff_text.chat_lines(briefing.summary, briefing.active),
        status_text.stack_line(briefing),
        status_text.workflow(briefing),
        handoff_text.worktree(briefing.worktree),
        handoff_text.load(briefing.load),
    )


def _paths(briefing: Briefing, items: int) -> str:
    """On a later lap the request is a review's findings, and the plan is only in one of these files."""
    results = [f"{graph}: {path}" for graph, path in briefing.result_paths]
    return titled("Each graph's latest result:", some(results, items, f"job show {briefing.job}"))


def _jobs(briefing: Briefing, items: int) -> str:
    workers = [f"{job.id} ({quoted(job.kind, 20)}, {quoted(job.status, 30)})" for job in briefing.workers]
    told = {*briefing.qa.waiting, *(job.id for job in briefing.workers)}
    waiters = (each for resource in briefing.resources for each in resource.waiting)
    told |= {each.who for each in waiters if each.graph and each.checkout == str(briefing.checkout)}
    paused = [job for job in status_text.paused(briefing) if job not in told]  # the queues say so of the others
    lists = (("Workers", workers), ("Paused", paused))
    return lines(
        *(f"{title}: {', '.join(some(found, items, briefing.bus / 'JOBS.md'))}" for title, found in lists if found)
    )
