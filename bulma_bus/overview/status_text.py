"""What `status` prints: what needs a person, and then what is going on."""

from __future__ import annotations

import time
from collections.abc import Container, Sequence

from bulma_bus.core.clock import local_time, parse_time
from bulma_bus.core.lease import MACHINE
from bulma_bus.core.text import (
    PATH_SHOWN,
    count,
    duration,
    excerpt,
    joined,
    lines,
    one_line,
    paragraphs,
    quoted,
    some,
    steps,
    table,
    titled,
)
from bulma_bus.handoff import text as handoff_text
from bulma_bus.mail import text as mail_text
from bulma_bus.tasks import text as task_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

    from bulma_bus.core.pool import Claimant, ResourceStatus
    from bulma_bus.handoff.envelopes import Envelope
    from bulma_bus.overview.inbox import Overview
    from bulma_bus.overview.needs import InboxItem
    from bulma_bus.overview.status import LapCount, Running, Slot, Status


ITEMS_SHOWN = 5
TEXT_SHOWN = 400
UNFINISHED_SHOWN = 15
FINISHED_SHOWN = 3
AGENTS_SHOWN = 10
STRANDED_SHOWN = 3
RESOURCES_SHOWN = 8
_KINDS = {"blocked_job": "blocked job", "dead_agent": "abandoned work", "failing_bell": "agent not woken"}


def of_checkout(status: Status) -> str:
    if not status.exists:
        faults = lines(damage(status, 5), _unreadable(status))
        return paragraphs(
            status.needs_person and _needs(status.needs_you, faults, status.checkout, "inbox"),
            no_bus(status),
            _team(status),
        )
    return paragraphs(
        _needs(status.needs_you, faults_of(status), status.checkout, "inbox"),
        lines(in_progress(status), workflow(status, with_fault=False), status.uses_qa and slot(status.qa)),
        in_use(status, RESOURCES_SHOWN),
        _jobs(status),
        pending(status, 5),
        worker_news(status, 5),
        _team(status),
        steps(status.next if status.stuck and not status.runs else ()),
        lines(handoff_text.chat_lines(status.summary, status.active), stack_line(status), f"Bus: {status.bus}"),
    )


def of_machine(overview: Overview) -> str:
    if not (overview.checkouts or overview.unreadable):
        return f"No bus yet under {overview.home}. To begin, run start {overview.first_graph} in a checkout."
    shown = [each for each in overview.checkouts if not _is_idle_worktree(each)]
    shown.sort(key=lambda each: (not each.needs_person, not each.stalled))
    idle = len(overview.checkouts) - len(shown)
    rows = [_row(each, overview.needs_you) for each in shown]
    return paragraphs(
        _needs(overview.needs_you, _faults(overview), None, "inbox --all"),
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


# What needs a person.


def _needs(items: Sequence[InboxItem], faults: str, here: Path | None, inbox: str) -> str:
    """`faults` are what is wrong with the bus itself, and `inbox` is the command that lists every item."""
    if not items:
        return lines(faults, "Nothing else needs you.") if faults else headline(items)
    hidden = len(items) - ITEMS_SHOWN
    return lines(
        headline(items),
        *(_item(each, here, inbox) for each in items[:ITEMS_SHOWN]),
        hidden > 0 and f"  and {hidden} more; {inbox} lists them all",
        faults,
    )


def headline(items: Sequence[InboxItem]) -> str:
    if not items:
        return "Nothing needs you."
    return f"{count(len(items), 'thing')} {'needs' if len(items) == 1 else 'need'} you."


def _item(item: InboxItem, here: Path | None, inbox: str) -> str:
    choices = (f"{step.why}: {command}" for step in item.next for command in step.commands)
    details = lines(excerpt(item.text, TEXT_SHOWN, inbox), *choices)
    return lines(f"  {heading(item, here)}", *(f"    {line}" for line in details.split("\n")))


def heading(item: InboxItem, here: Path | None) -> str:
    is_elsewhere = item.checkout is not None and item.checkout != here
    return joined(" ", item.heading, is_elsewhere and f"(in {quoted(str(item.checkout), PATH_SHOWN)})")


def faults_of(status: Status) -> str:
    return lines(
        damage(status, 5),
        _unreadable(status),
        workflow_fault(status),
        stranded(status),
        status.stalled and "Stalled: nothing has moved for over a day.",
    )


def damage(status: Status, limit: int) -> str:
    files = [f"{problem.path}:{problem.line}" if problem.line else problem.path for problem in status.problems]
    return lines(
        *(f"Damaged, and left out here: {file}" for file in some([quoted(each, PATH_SHOWN) for each in files], limit))
    )


def _unreadable(status: Status) -> str:
    return lines(*(f"Could not be read: {one_line(each, 400)}" for each in some(status.unreadable, 5, "inbox")))


def workflow_fault(status: Status) -> str:
    return f"The workflow file stops new jobs: {one_line(status.workflow_fault, 700)}" if status.workflow_fault else ""


def stranded(status: Status) -> str:
    offered = {command for step in status.next for command in step.commands}
    found = []
    for each in status.stranded[:STRANDED_SHOWN]:
        news = f"A bus that belongs here was left under an earlier path, {quoted(str(each.old_path), PATH_SHOWN)}."
        found.append(news if each.command in offered else f"{news} To adopt it:\n  {each.command}")
    return lines(*found)


# What is going on in one checkout.


def no_bus(status: Status, *, happened: str = "") -> str:
    if status.stranded:
        return paragraphs(stranded(status), happened, steps(status.next))
    what = "hand-off" if status.agents else "bus"  # mail is in the main worktree's bus
    checkout, bus = (quoted(str(path), PATH_SHOWN) for path in (status.checkout, status.bus))
    return paragraphs(
        lines(
            f"No {what} yet for {checkout}. The first write creates {bus}.",
            status.qa.elsewhere and slot(status.qa),
            workflow(status),
        ),
        happened,
        in_use(status, RESOURCES_SHOWN),
        steps(status.next),
    )


def in_progress(status: Status) -> str:
    return lines(*map(_run, status.runs), _active(status)) or "No job is in progress in this checkout."


def _run(run: Running) -> str:
    until = parse_time(run.waits_until or "")
    waits = until and f" It waits until {local_time(until, time.time())}: {one_line(run.waits_because or '', 600)}."
    stages = some([one_line(f"{name}: {stage}", 200) for name, stage in run.stages.items()], UNFINISHED_SHOWN)
    return lines(f"A run is under way (pid {run.pid}).{waits or ''}", *(f"  {each}" for each in stages))


def _active(status: Status) -> str:
    if not status.frames:
        return ""
    top, *below = reversed(status.frames)
    callers = [each.graph if each.job == top.job else f"{each.graph} (job {each.job})" for each in below]
    back = f", and then goes back to {callers[0]}" if callers else ""
    return f"Job {top.job} is with {top.graph}{back}."


def stack_line(status: Status) -> str:
    frames = [
        frame.graph + (f" ({frame.job})" if at == 0 or frame.job != status.frames[at - 1].job else "")
        for at, frame in enumerate(status.frames)
    ]
    return "Stack: " + (" → ".join(some(frames, 6)) or "empty")


def workflow(status: Status, *, with_fault: bool = True) -> str:
    laps = ", ".join(some(list(map(_laps, status.laps)), 10))
    return lines(
        status.workflow and f"Workflow: {quoted(status.workflow, PATH_SHOWN)}",
        with_fault and workflow_fault(status),
        laps and f"Laps: {laps}",
        handoff_text.holds(status.holds),
    )


def _laps(laps: LapCount) -> str:
    if laps.used > laps.max_laps:
        extra = laps.used - laps.max_laps
        return f"{laps.graph} {laps.used} (the user allowed {extra} more than its cap of {laps.max_laps})"
    return f"{laps.graph} {laps.used} of {laps.max_laps}"


def slot(qa: Slot, limit: int = 20, where: object = None) -> str:
    age = duration(qa.age_minutes * 60).removesuffix(" 00s") if qa.age_minutes else "under 1m"
    state = {
        "free": f"held by {qa.elsewhere}" if qa.elsewhere else "free",
        "held": f"held by {qa.active} for {age} of {qa.lease_minutes:g}m",
        "expired": f"expired: {qa.active} has shown no sign of life for {age}, and has probably crashed",
        "abandoned": f"abandoned: {qa.active}, claimed {age} ago, has crashed (its row is finished or its folder gone)",
    }[qa.state]
    queue = ", ".join(some(qa.waiting, limit, where))
    return lines(
        f"QA slot: {state}" + (f"; QA is running for {qa.elsewhere}" if qa.elsewhere and qa.active else ""),
        queue and f"Queue: {queue}" + (f" (waits for {qa.waits_for})" if qa.waits_for else ""),
    )


def in_use(status: Status, limit: int) -> str:
    """The resources' holders and queues."""
    found = [resource_line(each, status.checkout, limit, paused(status)) for each in status.resources]
    return titled("Resources:", some(found, limit, "lock list"))


def resource_line(resource: ResourceStatus, here: Path | None, limit: int, paused_here: Container[str] = ()) -> str:
    def name(each: Claimant) -> str:
        where = each.checkout != str(here) and f"in {quoted(each.checkout, PATH_SHOWN)}"
        is_paused = each.graph and not where and each.who in paused_here
        notes = joined(
            ", ", each.graph and quoted(each.graph, 40), where, is_paused and "paused", each.expired and "expired"
        )
        return quoted(each.who, 60) + (f" ({notes})" if notes else "")

    holders, waiting = (", ".join(some(list(map(name, each)), limit)) for each in (resource.holders, resource.waiting))
    size = joined(", ", count(resource.slots, "slot"), resource.scope == MACHINE and "machine-wide")
    state = joined("; ", f"held by {holders}" if holders else "free", waiting and f"queue: {waiting}")
    return f"{resource.name} ({size}): {state}"


def paused(status: Status) -> list[str]:
    return [job.id for job in status.jobs if job.status == "paused"]


def _jobs(status: Status) -> str:
    unfinished = [job for job in status.jobs if not job.finished][:UNFINISHED_SHOWN]
    shown = unfinished + [job for job in status.jobs if job.finished][-FINISHED_SHOWN:]
    hidden = len(status.jobs) - len(shown)
    return lines(handoff_text.job_table(shown), hidden and f"and {hidden} more; job list shows them")


def pending(status: Status, limit: int) -> str:
    def listed(title: str, envelopes: Sequence[Envelope]) -> str:
        items = [f"{each.job}: {handoff_text.heading(each)}" for each in envelopes]
        return titled(title, some(items, limit, status.bus / "JOBS.md"))

    return lines(listed("Parked envelopes:", status.parked), listed("Unapplied results:", status.unapplied))


def worker_news(status: Status, limit: int) -> str:
    """The workers that have finished or are stuck."""
    shown, left_out = status.worker_news[:limit], len(status.worker_news) - limit
    found = (titled(f"{step.why}:", step.commands) for step in shown)
    return lines(*found, left_out > 0 and f"and {count(left_out, 'more worker')}; job list shows them")


def _team(status: Status) -> str:
    return paragraphs(mail_text.brief(status.agents, AGENTS_SHOWN), task_text.summary(status.board))


# What is going on in every checkout.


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
    shared = status.bus == status.project and status.board.counts and task_text.counted(status.board.counts)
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
