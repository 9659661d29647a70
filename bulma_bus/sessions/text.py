"""What the hooks say. They state facts and give no orders, and only the briefing ever quotes a peer."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.core.program import AUTOMATIC
from bulma_bus.core.text import count, joined, lines, one_line, quoted, some
from bulma_bus.mail.reading import Waiting
from bulma_bus.overview import resume_text
from bulma_bus.overview.resume import Briefing
from bulma_bus.sessions.rules import Opening, Unfinished
from bulma_bus.tasks.paths import ForeignEdit


def opening(found: Opening, *, unsure_of_name: bool) -> str:
    now, refusal = found.briefing, found.refusal and f"This session could not join: {one_line(found.refusal, 400)}"
    if unsure_of_name and not now.me:
        refusal = "It is unclear which terminal this session runs in, so it has no name. `join NAME` takes the user's."
    if found.rival:
        name = now.me and f"This session is {now.me.name}, with {count(now.me.unread or 0, 'unread message')}."
        rival = (
            f"another live session ({quoted(found.rival, 60)}) runs this stack ({now.active}, {quoted(now.job or '')})"
        )
        return one_line(lines(f"Bulma Bus: {rival}. If it has died, `{found.resume}` shows its work.", name, refusal))
    if not _has_news(now):
        return refusal or ""
    head = lines("Bulma Bus has this on where the work stands.", refusal)
    return lines(head, resume_text.render(now, resume_text.BUDGET - len(head) - 1))


def _has_news(now: Briefing) -> bool:
    pending = now.active or now.qa.active or now.qa.waiting or any(not job.finished for job in now.jobs)
    return bool(pending or now.me or now.stranded or now.problems or now.decisions.count or now.memory.count)


def mail(found: Waiting) -> str:
    return f"Bulma Bus: {_unread(found)}"


def foreign_edits(edits: Sequence[ForeignEdit]) -> str:
    files = [f"{quoted(each.file, 200)}, which {each.holder} holds for {quoted(each.task)}" for each in edits]
    return f"Bulma Bus: this edit changed {'; '.join(some(files, 5))}. Its holder has not been told."


def waking(found: Waiting) -> str:
    return f"{AUTOMATIC} {_unread(found)}"


def unfinished(left: Unfinished) -> str:
    """In Codex this becomes a user's prompt, so it holds counts and checked names alone."""
    held = ", ".join(some([each for each in left.tasks if each.removeprefix("task-").isdecimal()], 5))
    parts = (
        left.mail.count and _unread(left.mail),
        left.tasks and f"{left.mail.agent} holds {count(len(left.tasks), 'task')} ({held}), not yet done or blocked.",
    )
    return f"{AUTOMATIC} " + joined(" ", *parts)


def _unread(found: Waiting) -> str:
    senders = f" from {', '.join(some(found.senders, 5))}" if found.senders else ""
    return f"{found.agent} has {count(found.count, 'unread message')}{senders}. `{found.command}` shows the mail."
