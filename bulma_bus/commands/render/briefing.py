"""`resume`, inside its budget."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bulma_bus.agents.actor import USER
from bulma_bus.commands.render import agents, layout, parts, status, tasks
from bulma_bus.commands.render.handoff import state_text
from bulma_bus.commands.render.layout import excerpt, lines, paragraphs, some
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.text import one_line, printable, quoted

if TYPE_CHECKING:
    from bulma_bus.views.briefing import Briefing, Titles

# Hosts cap what a hook may add to the context; this fits all of them.
BUDGET = 8000


def render(briefing: Briefing, budget: int = BUDGET) -> str:
    """Shrinks the quoted texts and the lists together until all fits. The commands go last."""
    room, steps = BUDGET, len(briefing.next)
    while len(text := printable(_draft(briefing, room, steps))) >= budget:
        if room > 50:
            room = room * 9 // 10
        elif steps > 1:
            steps -= 1
        else:
            return text[: text.rindex("\n", 0, budget - 100)] + "\n(cut; resume --json has the rest)"
    return text


def _draft(briefing: Briefing, room: int, steps: int) -> str:
    """`room` is the size of each quoted text, and sets the length of each list."""
    items = 1 + room // 150
    left_out = len(briefing.next) - steps
    if not briefing.exists:
        return paragraphs(status.no_bus(briefing), status.damage(briefing, items), _shared(briefing, items))
    return paragraphs(
        lines(*(f"Warning: {warning}" for warning in briefing.warnings), status.damage(briefing, items)),
        status.stranded(briefing),
        _head(briefing),
        status.questions(briefing, room),
        None if briefing.worker else status.escalations(briefing, items),
        _request(briefing, room),
        _results(briefing, room, items),
        _paths(briefing, items),
        _answer(briefing, room),
        _state(briefing, room),
        None if briefing.worker else _others(briefing, items),
        lines(layout.steps(briefing.next[:steps]), f"  and {left_out} more in resume --json" if left_out else None),
        _shared(briefing, items),
    )


def _others(briefing: Briefing, items: int) -> str:
    return lines(
        briefing.uses_qa and parts.slot(briefing.qa, items, briefing.bus / "JOBS.md"),
        status.in_use(briefing, items),
        _jobs(briefing, items),
        status.pending(briefing, items),
    )


def _shared(briefing: Briefing, items: int) -> str:
    me = briefing.me
    if me and me.name == USER and me.unread == 0 and not (me.unread_posts or me.to_answer):
        me = None
    return paragraphs(
        briefing.language and f"The user's language for chat is {quoted(briefing.language)}.",
        me and lines(f"Your name is {me.name}.", agents.mail(me, items)),
        briefing.nameless and f"For mail and tasks: {briefing.nameless}",
        lines(tasks.held(briefing.tasks, items), tasks.assigned(briefing.assigned, items)),
        _titles(
            "Open decisions (read each with decision show before you plan):", briefing.decisions, items, "decision list"
        ),
        _titles("Memory (memory show ID has the rest):", briefing.memory, items, "memory list"),
    )


def _titles(heading: str, found: Titles, items: int, where: str) -> str:
    shown = [f"> {one_line(name, 60)}: {one_line(title, 100)}" for name, title in list(found.newest.items())[:items]]
    return (
        lines(heading, *shown, found.count > len(shown) and f"and {found.count - len(shown)} more in {where}")
        if found.count
        else ""
    )


def _head(briefing: Briefing) -> str:
    if briefing.worker:
        row = next(job for job in briefing.jobs if job.id == briefing.job)
        over = "" if briefing.next else " Your part is over."
        return f"You are the {briefing.active} worker for {row.id} ({quoted(row.status, 40)}). Load no graph.{over}"
    return lines(
        f"Bus: {briefing.bus}",
        parts.chat_lines(briefing.summary, briefing.active),
        status.stack_line(briefing),
        status.workflow(briefing),
        parts.worktree(briefing.worktree),
        parts.load(briefing.load),
    )


def _envelope(title: str, envelope: Envelope, room: int, after: Envelope | None = None) -> str:
    return lines(f"{title}: {parts.heading(envelope)}", parts.content(envelope, room, after))


def _request(briefing: Briefing, room: int) -> str | None:
    if briefing.request:
        return _envelope("Request", briefing.request, room)
    return briefing.active and "Request: none is on file for this frame."


def _results(briefing: Briefing, room: int, items: int) -> str:
    earlier = [f"{each.graph} {quoted(each.status, 40)}" for each in reversed(briefing.verdicts)]
    where = briefing.bus / "jobs" / (briefing.job or "") / "job.md"
    result, request = briefing.result, briefing.request
    is_the_request = result and request and request.is_result and result.id == request.id  # its verdict led here
    return lines(
        result and not is_the_request and _envelope("This job's latest result", result, room, request),
        f"Earlier verdicts, newest first: {', '.join(some(earlier, items, where))}" if earlier else None,
    )


def _paths(briefing: Briefing, items: int) -> str:
    """On a later lap the request is a review's findings, and the ticket and the plan are only in these files."""
    opening, request = briefing.opening_path, briefing.request
    is_shown = request and request.path == opening
    results = [f"{graph}: {path}" for graph, path in briefing.result_paths]
    folder = briefing.bus / "jobs" / (briefing.job or "")
    return lines(
        opening and not is_shown and f"This job's opening request: {opening}",
        layout.titled("Each graph's latest result:", some(results, items, folder)),
    )


def _answer(briefing: Briefing, room: int) -> str:
    if not briefing.answers:
        return ""
    last = briefing.answers[-1]
    whose = "An answer that was relayed as the user's" if last.relayed else "The user's answer"
    heading = f"{whose} ({quoted(last.at, 30)}) to {quoted(last.question, min(room, 200))}:"
    return lines(heading, excerpt(last.text, room, "resume --json"))


def _state(briefing: Briefing, room: int) -> str:
    state, node = briefing.state, briefing.node
    return lines(
        state and lines(f"STATE ({state.path}):", excerpt(state_text(state), room, "that file")),
        node
        and f"Open node: {quoted(node.node, 80)} (lap {node.lap}, since {quoted(node.since, 30)}). Continue there.",
    )


def _jobs(briefing: Briefing, items: int) -> str:
    workers = [f"{job.id} ({quoted(job.kind, 20)}, {quoted(job.status, 30)})" for job in briefing.workers]
    paused = [job.id for job in briefing.jobs if job.status == "paused" and job not in briefing.workers]
    lists = (("Workers", workers), ("Paused", paused))
    return lines(
        *(f"{title}: {', '.join(some(found, items, briefing.bus / 'JOBS.md'))}" for title, found in lists if found)
    )
