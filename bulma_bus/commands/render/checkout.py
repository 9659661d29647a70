"""`status`: what needs a person, then what is going on, and last the lines that the skill pack reads."""

from __future__ import annotations

from bulma_bus.commands.render import agents, attention, parts, tasks
from bulma_bus.commands.render import status as shared
from bulma_bus.commands.render.layout import lines, paragraphs, some, steps
from bulma_bus.text import count, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.services.attention import PersonsStatus
    from bulma_bus.views.status import Status

UNFINISHED_SHOWN = 15
FINISHED_SHOWN = 3
AGENTS_SHOWN = 10


def render(status: PersonsStatus) -> str:
    if not status.exists:
        faults = lines(shared.damage(status, 5), _unreadable(status))
        return paragraphs(status.needs_person and _needs(status, faults), shared.no_bus(status), _team(status))
    return paragraphs(
        _needs(status, faults_of(status)),
        lines(in_progress(status), shared.workflow(status, with_fault=False), status.uses_qa and parts.slot(status.qa)),
        shared.in_use(status, shared.RESOURCES_SHOWN),
        _jobs(status),
        shared.pending(status, 5),
        shared.worker_news(status, 5),
        _team(status),
        steps(status.next if status.stuck else ()),
        lines(parts.chat_lines(status.summary, status.active), shared.stack_line(status), f"Bus: {status.bus}"),
    )


def faults_of(status: PersonsStatus) -> str:
    return lines(
        shared.damage(status, 5),
        _unreadable(status),
        shared.workflow_fault(status),
        shared.stranded(status),
        status.stalled and "Stalled: nothing has moved for over a day.",
    )


def in_progress(status: Status) -> str:
    if not status.frames:
        return "No job is in progress in this checkout."
    top, *below = reversed(status.frames)
    callers = [each.graph if each.job == top.job else f"{each.graph} (job {each.job})" for each in below]
    back = f", and then goes back to {callers[0]}" if callers else ""
    return f"Job {top.job} is with {top.graph}{back}."


def _needs(status: PersonsStatus, faults: str) -> str:
    return attention.section(status.needs_you, faults, status.checkout, "inbox")


def _unreadable(status: PersonsStatus) -> str:
    return lines(*(f"Could not be read: {one_line(each, 400)}" for each in some(status.unreadable, 5, "inbox")))


def _jobs(status: Status) -> str:
    unfinished = [job for job in status.jobs if not job.finished][:UNFINISHED_SHOWN]
    shown = unfinished + [job for job in status.jobs if job.finished][-FINISHED_SHOWN:]
    hidden = len(status.jobs) - len(shown)
    return lines(shared.job_table(shown), hidden and f"and {hidden} more; job list shows them")


def _team(status: PersonsStatus) -> str:
    listed = sum(item.message is not None for item in status.needs_you)
    notices = (status.unread_for_user or 0) + status.open_for_user - listed
    return paragraphs(
        agents.brief(status.agents, AGENTS_SHOWN),
        tasks.summary(status.board),
        notices > 0 and f"You have {count(notices, 'unread notice')} about tasks; read shows them.",
    )
