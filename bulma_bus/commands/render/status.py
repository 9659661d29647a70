"""The person's screen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bulma_bus.commands.render import agents, parts, tasks
from bulma_bus.commands.render.layout import excerpt, joined, lines, paragraphs, some, steps, table, titled
from bulma_bus.handoff.job_table import Job
from bulma_bus.handoff.workflow import MACHINE
from bulma_bus.text import PATH_SHOWN, count, one_line, quoted
from bulma_bus.views.status import Status

if TYPE_CHECKING:
    from bulma_bus.leases.resources import Claimant, ResourceStatus
    from bulma_bus.services.everywhere import Overview
    from bulma_bus.views.standing import LapCount

UNFINISHED_SHOWN = 15
FINISHED_SHOWN = 3
AGENTS_SHOWN = 10
STRANDED_SHOWN = 3
RESOURCES_SHOWN = 8


def render(status: Status | Overview) -> str:
    return _one(status) if isinstance(status, Status) else _all(status)


def job_table(jobs: Sequence[Job]) -> str:
    rows = [job.to_json() for job in jobs]
    titles = list(dict.fromkeys(column for row in rows for column in row))
    return table(titles, ([row.get(column, "") for column in titles] for row in rows))


def stranded(status: Status) -> str:
    offered = {command for step in status.next for command in step.commands}
    found = []
    for each in status.stranded[:STRANDED_SHOWN]:
        news = f"A bus that belongs here was left under an earlier path, {quoted(str(each.old_path), PATH_SHOWN)}."
        found.append(news if each.command in offered else f"{news} To adopt it:\n  {each.command}")
    return lines(*found)


def no_bus(status: Status, *, happened: str = "") -> str:
    if status.stranded:
        return paragraphs(stranded(status), happened, steps(status.next))
    what = "hand-off" if status.agents else "bus"  # mail is in the main worktree's bus
    checkout, bus = (quoted(str(path), PATH_SHOWN) for path in (status.checkout, status.bus))
    return paragraphs(
        lines(
            f"No {what} yet for {checkout}. The first write creates {bus}.",
            status.qa.elsewhere and parts.slot(status.qa),
            workflow(status),
        ),
        happened,
        in_use(status, RESOURCES_SHOWN),
        steps(status.next),
    )


def stack_line(status: Status) -> str:
    frames = [
        frame.graph + (f" ({frame.job})" if at == 0 or frame.job != status.frames[at - 1].job else "")
        for at, frame in enumerate(status.frames)
    ]
    return "Stack: " + (" → ".join(some(frames, 6)) or "empty")


def workflow(status: Status) -> str:
    laps = ", ".join(some(list(map(_laps, status.laps)), 10))
    return lines(
        status.workflow and f"Workflow: {quoted(status.workflow, PATH_SHOWN)}",
        status.workflow_fault and f"The workflow file stops new jobs: {one_line(status.workflow_fault, 700)}",
        laps and f"Laps: {laps}",
        parts.holds(status.holds),
    )


def _laps(laps: LapCount) -> str:
    if laps.used > laps.max_laps:
        extra = laps.used - laps.max_laps
        return f"{laps.graph} {laps.used} (the user allowed {extra} more than its cap of {laps.max_laps})"
    return f"{laps.graph} {laps.used} of {laps.max_laps}"


def in_use(status: Status, limit: int) -> str:
    """The resources' holders and queues."""
    return titled("Resources:", some([_resource(status, each, limit) for each in status.resources], limit, "lock list"))


def _resource(status: Status, resource: ResourceStatus, limit: int) -> str:
    def name(each: Claimant) -> str:
        where = each.checkout != str(status.checkout) and f"in {quoted(each.checkout, PATH_SHOWN)}"
        notes = joined(", ", each.graph and quoted(each.graph, 40), where, each.expired and "expired")
        return quoted(each.who, 60) + (f" ({notes})" if notes else "")

    holders, waiting = (", ".join(some(list(map(name, each)), limit)) for each in (resource.holders, resource.waiting))
    size = joined(", ", count(resource.slots, "slot"), resource.scope == MACHINE and "machine-wide")
    state = joined("; ", f"held by {holders}" if holders else "free", waiting and f"queue: {waiting}")
    return f"{resource.name} ({size}): {state}"


def questions(status: Status, limit: int) -> str:
    return lines(
        *(
            lines(
                f"{quoted(asked.graph, 40)} ({asked.job}) is waiting on the user:",
                excerpt(asked.text, limit, asked.path),
            )
            for asked in status.questions[:6]
        )
    )


def escalations(status: Status, limit: int) -> str:
    found = [f"{each.job or quoted(each.graph, 40)} ({each.status})" for each in status.escalations]
    if not found:
        return ""
    cure = "Once one is dealt with, start it again, or close it with job set ID status=done."
    return f"Stopped for a person: {', '.join(some(found, limit))}. {cure}"


def worker_news(status: Status, limit: int) -> str:
    """The workers that have finished or are stuck."""
    shown, left_out = status.worker_news[:limit], len(status.worker_news) - limit
    found = [line for step in shown for line in (f"{step.why}:", *(f"  {each}" for each in step.commands))]
    return lines(*found, left_out > 0 and f"and {count(left_out, 'more worker')}; job list shows them")


def pending(status: Status, limit: int) -> str:
    found = []
    for title, envelopes in (("Parked envelopes", status.parked), ("Unapplied results", status.unapplied)):
        items = [f"{each.job}: {parts.heading(each)}" for each in envelopes]
        found += [f"{title}:", *(f"  {item}" for item in some(items, limit, status.bus / "JOBS.md"))] if items else []
    return lines(*found)


def damage(status: Status, limit: int) -> str:
    files = [f"{problem.path}:{problem.line}" if problem.line else problem.path for problem in status.problems]
    return lines(
        *(f"Damaged, and left out here: {file}" for file in some([quoted(each, PATH_SHOWN) for each in files], limit))
    )


def _one(status: Status) -> str:
    if not status.exists:
        return paragraphs(no_bus(status), damage(status, 5), _shared(status))
    unfinished = [job for job in status.jobs if not job.finished][:UNFINISHED_SHOWN]
    shown = unfinished + [job for job in status.jobs if job.finished][-FINISHED_SHOWN:]
    hidden = len(status.jobs) - len(shown)
    return paragraphs(
        lines(
            f"Bus: {status.bus}",
            parts.chat_lines(status.summary, status.active),
            stack_line(status),
            workflow(status),
            status.uses_qa and parts.slot(status.qa),
        ),
        in_use(status, RESOURCES_SHOWN),
        lines("Stalled: nothing has moved for over a day." if status.stalled else None, damage(status, 5)),
        stranded(status),
        questions(status, 600),
        escalations(status, 5),
        lines(job_table(shown), f"and {hidden} more; job list shows them" if hidden else None),
        pending(status, 5),
        worker_news(status, 5),
        _shared(status),
        steps(status.next if status.stuck else ()),
    )


def _shared(status: Status) -> str:
    for_user = (
        status.unread_for_user and f"{count(status.unread_for_user, 'unread message')} for user; read shows them."
    )
    to_answer = status.open_for_user and f"{count(status.open_for_user, 'message')} for user to answer; see whoami."
    return paragraphs(
        lines(agents.brief(status.agents, AGENTS_SHOWN), for_user, to_answer),
        lines(tasks.summary(status.board), status.board.needs_person and "inbox shows what these need from you."),
    )


def _all(overview: Overview) -> str:
    if not (overview.checkouts or overview.unreadable):
        return f"No bus yet under {overview.home}. To begin, run start {overview.first_graph} in a checkout."
    ordered = sorted(overview.checkouts, key=lambda status: (not status.needs_person, not status.stalled))
    rows = table(("checkout", "stack", "QA slot", "open", "attention"), map(_row, ordered), width=300)
    pointer = any(each.needs_person for each in ordered) and "inbox --all lists what waits for you, with the commands."
    return paragraphs(
        lines(f"Home: {overview.home}", rows, pointer),
        lines(*(f"Unreadable: {why}" for why in overview.unreadable)),
    )


def _row(status: Status) -> tuple[object, ...]:
    qa = status.qa
    slot = "held in another worktree" if qa.elsewhere else "free"
    if qa.active:
        slot = f"{qa.state} {qa.active}"
    if qa.waiting:
        slot += f", {len(qa.waiting)} waiting"
    return (
        status.checkout or status.bus.parent.name,
        " → ".join(status.stack) or "idle",
        slot,
        _unfinished(status),
        _attention(status),
    )


def _unfinished(status: Status) -> str:
    """A repository's worktrees share its tasks, which are counted on the row of the main one."""
    jobs = sum(not job.finished for job in status.jobs)
    if not status.board.counts:
        return count(jobs, "job")
    shared = tasks.counted(status.board.counts) if status.bus == status.project else ""
    return joined(", ", jobs and count(jobs, "job"), shared) or "none of its own"


def _attention(status: Status) -> str:
    is_main = status.bus == status.project
    reasons = {
        "question": status.questions or (is_main and status.board.waiting_for_user),
        "blocked task": is_main and status.board.counts.get("blocked"),
        "escalation": status.escalations,
        "crashed QA": status.qa.state in ("expired", "abandoned"),
        "mail": status.unread_for_user or status.open_for_user,
        "waking stopped": any(agent.needs_person for agent in status.agents),
        "damaged file": status.problems,
        "faulty workflow": status.workflow_fault,
    }
    why = ", ".join(reason for reason, applies in reasons.items() if applies)
    marks = {
        f"needs a person ({why})": status.needs_person and why,
        "no agent is on its tasks": is_main and status.board.unattended,
        "stalled": status.stalled,
        "folder lost": status.folder_lost,
    }
    return "; ".join(mark for mark, applies in marks.items() if applies)
