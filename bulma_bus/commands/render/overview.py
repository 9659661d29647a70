"""`status --all`: what needs a person on this machine, and then a row for each checkout that has work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bulma_bus.commands.render import attention, tasks
from bulma_bus.commands.render.layout import joined, lines, paragraphs, some, table, titled
from bulma_bus.commands.render.status import RESOURCES_SHOWN, resource_line
from bulma_bus.leases.lease import MACHINE
from bulma_bus.text import count

if TYPE_CHECKING:
    from bulma_bus.services.everywhere import Overview
    from bulma_bus.views.inbox.records import InboxItem
    from bulma_bus.views.status import Status

_KINDS = {"blocked_job": "stopped job", "dead_agent": "abandoned work", "failing_bell": "agent not woken"}


def render(overview: Overview) -> str:
    if not (overview.checkouts or overview.unreadable):
        return f"No bus yet under {overview.home}. To begin, run start {overview.first_graph} in a checkout."
    shown = [each for each in overview.checkouts if not _is_idle_worktree(each)]
    shown.sort(key=lambda each: (not each.needs_person, not each.stalled))
    idle = len(overview.checkouts) - len(shown)
    rows = [_row(each, overview.needs_you) for each in shown]
    return paragraphs(
        attention.section(overview.needs_you, _faults(overview), None, "inbox --all"),
        lines(
            table(("checkout", "in progress", "QA slot", "unfinished", "attention"), rows, width=300),
            idle and f"Not shown: {count(idle, 'idle worktree')}.",
        ),
        titled("Resources:", some(_resources(overview.checkouts), 2 * RESOURCES_SHOWN, "lock list")),
        lines(
            overview.finished and f"Jobs and tasks finished in a day: {overview.finished}. inbox --all lists them.",
            f"Home: {overview.home}",
        ),
    )


def _faults(overview: Overview) -> str:
    faulty = sum(bool(each.problems or each.workflow_fault) for each in overview.checkouts)
    return lines(
        faulty and f"There are faulty files in {count(faulty, 'checkout')}, marked below. Run doctor there.",
        *(f"Unreadable: {why}" for why in overview.unreadable),
    )


def _is_idle_worktree(status: Status) -> bool:
    has_work = status.frames or status.qa.active or status.qa.waiting or any(not job.finished for job in status.jobs)
    return not (status.bus == status.project or status.needs_person or has_work)


def _resources(checkouts: Sequence[Status]) -> list[str]:
    """Each once, though every checkout that shares it reports it."""
    found: dict[object, str] = {}
    for status in checkouts:
        for each in status.resources:
            sharers = MACHINE if each.scope == MACHINE else status.project
            found.setdefault((sharers, each.name), resource_line(each, None, RESOURCES_SHOWN))
    return list(found.values())


def _row(status: Status, items: Sequence[InboxItem]) -> tuple[object, ...]:
    stack = " → ".join(status.stack) or "nothing"
    return (status.checkout or status.bus.parent.name, stack, _slot(status), _unfinished(status), _marks(status, items))


def _slot(status: Status) -> str:
    qa = status.qa
    if not (status.uses_qa or qa.elsewhere):
        return ""
    state = "held in another worktree" if qa.elsewhere else "free"
    if qa.active:
        state = f"held by {qa.active}" if qa.state == "held" else f"{qa.state} ({qa.active})"
    return joined(", ", state, qa.waiting and f"{len(qa.waiting)} waiting")


def _unfinished(status: Status) -> str:
    """A repository's worktrees share its tasks, which are counted on the row of the main one."""
    jobs = sum(not job.finished for job in status.jobs)
    shared = status.bus == status.project and status.board.counts and tasks.counted(status.board.counts)
    return joined(", ", jobs and count(jobs, "job"), shared) or "none"


def _marks(status: Status, items: Sequence[InboxItem]) -> str:
    kinds = dict.fromkeys(item.kind for item in items if item.checkout == status.checkout)
    why = joined(
        ", ",
        *(_KINDS.get(kind, kind.replace("_", " ")) for kind in kinds),
        status.problems and "damaged file",
        status.workflow_fault and "faulty workflow",
    )
    return joined(
        "; ",
        why and f"needs a person ({why})",
        status.bus == status.project and status.board.unattended and "no agent is on its tasks",
        status.stalled and "stalled",
        status.folder_lost and "folder lost",
    )
