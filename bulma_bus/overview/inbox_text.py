"""The person's inbox, and what an answer did."""

from __future__ import annotations

from itertools import groupby
from textwrap import indent

from bulma_bus.core.clock import parse_time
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
from bulma_bus.tasks import text as task_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

    from bulma_bus.overview.answering import Answered
    from bulma_bus.overview.inbox import FinishedWork, UserInbox
    from bulma_bus.overview.needs import InboxItem
    from bulma_bus.tasks.story import TaskStep


TEXT_SHOWN = 1200
RESULT_SHOWN = 400
LISTED = 5
FINISHED_SHOWN = 50


def inbox(found: UserInbox) -> str:
    return paragraphs(
        _headline(found),
        *(_item(each, found) for each in found.items),
        _finished(found),
        lines(*(f"{step.why}: {step.commands[0]}" for step in found.next)),
        found.unfinished_tasks and f"Still on the board: {count(found.unfinished_tasks, 'unfinished task')}.",
        lines(*(f"Left out: {one_line(each)}" for each in found.left_out)),
        titled("Could not be read, so something may be missing:", map(one_line, found.unreadable)),
    )


def _headline(found: UserInbox) -> str:
    where, number = "on this machine" if found.all else "in this repository", len(found.items)
    if not number:
        return f"Nothing {'that could be read ' if found.unreadable else ''}needs you {where}."
    return f"{count(number, 'thing')} {'needs' if number == 1 else 'need'} you {where}."


def _item(item: InboxItem, found: UserInbox) -> str:
    place = _place(item.checkout, found) if found.all or not item.task else ""  # a task is the whole repository's
    details = joined(", ", item.at and f"{_age(item.at, found.now)} ago", place)
    below = lines(
        excerpt(item.text, TEXT_SHOWN, "inbox --json"),
        item.refs and f"Files: {', '.join(some([quoted(each, PATH_SHOWN) for each in item.refs], LISTED))}",
        item.holds_up and f"It holds up {', '.join(some(item.holds_up, LISTED))}.",
        *(f"{step.why}: {command}" for step in item.next for command in step.commands),
    )
    return lines(f"{item.id}  {item.heading}{f' ({details})' if details else ''}", indent(below, "  "))


def _place(checkout: Path | None, found: UserInbox) -> str:
    if checkout is None or (checkout == found.checkout and not found.all):
        return ""
    return f"in {quoted(str(checkout), PATH_SHOWN)}"


def _age(at: str, now: str) -> str:
    """To the minute."""
    seconds = (parse_time(now) or 0) - (parse_time(at) or 0)
    return duration(seconds // 60 * 60).removesuffix(" 00s").removesuffix(" 00m") if seconds >= 60 else "under 1m"


def _finished(found: UserInbox) -> str:
    span = f"since {found.since} ({_age(found.since, found.now).removesuffix(' 0h')} ago; --since changes that)"
    if not found.finished:
        return f"Nothing was finished {span}."
    shown = sorted(found.finished[-FINISHED_SHOWN:], key=lambda each: _place(each.checkout, found))
    tables = []
    for place, members in groupby(shown, key=lambda each: _place(each.checkout, found)):
        group = list(members)
        jobs = [each for each in group if each.kind == "job"]
        rows = [(each.id, _verdict(each), each.branch or "", one_line(each.title, 60), each.pr or "") for each in jobs]
        tasks = (_task(each) for each in group if each.kind == "task")
        text = indent(lines(*tasks, table(("id", "verdict", "branch", "title", "pr"), rows)), "  ")
        tables.append(lines(place and f"  I{place[1:]}:", text))
    more = len(found.finished) - len(shown)
    used = task_text.usage(*(sum(getattr(each, key) or 0 for each in found.finished) for key in ("tokens", "cost")))
    return lines(
        f"Finished {span}:",
        paragraphs(*tables),
        more and f"  and {more} earlier ones in inbox --json",
        used and f"  In all: {used}",
    )


def _task(task: FinishedWork) -> str:
    """What a reader must not overlook is marked at the line's start."""
    doubts = task.doubts
    where = (
        task.branch
        and (task.diff or task.verdict != "cancelled")
        and f"on {quoted(task.branch, 250)}{', not landed' * bool(task.diff)}"
    )
    where = f"landed on {quoted(task.landed_on, 250)}" if task.landed_on else where
    figures = (
        task.added is not None and f"+{task.added} -{task.removed} lines",
        task.seconds and duration(task.seconds),
        task_text.usage(task.tokens, task.cost) or (task.commit and "tokens not measured"),
        task.sent_back and f"sent back {count(task.sent_back, 'time')}",
    )
    below = lines(
        "; ".join(map(_evidence, task.evidence)),
        joined(", ", *figures),
        excerpt(task.result, RESULT_SHOWN, f"task show {task.id}"),
        task.pr and quoted(task.pr, 300),
        task.diff,
    )
    state = joined(", ", _verdict(task.replace(caveat=", ".join(doubts))), where)
    return lines(f"{'!' if doubts else '-'} {task.id} {task_text.title(task.title)}: {state}", indent(below, "    "))


def _evidence(step: TaskStep) -> str:
    said = f"{quoted(step.graph)} {quoted(step.text, 40)}" if step.graph else f"check {quoted(step.command, 60)} passed"
    return joined(" at ", said, one_line(step.commit[:10]))


def _verdict(finished: FinishedWork) -> str:
    notes = ", ".join(dict.fromkeys((*finished.checks, *filter(None, one_line(finished.caveat or "").split(", ")))))
    return joined(" ", finished.verdict, notes and f"({notes})")


def answered(result: Answered) -> str:
    """An agent that passes on the answer to its own job is also told how to go on."""
    if result.already_done:
        return handoff_text.hop(result) if result.next else "Already done; nothing changed."
    how = "as relayed, since no person's terminal gave it" if result.relayed else "as your own words"
    news = joined(" ", f"The answer is recorded {how}.", result.effect, not result.accepted and _who_knows(result))
    if not result.job:
        return paragraphs(news, steps(result.next))
    return paragraphs(news, result.relayed and not result.told and handoff_text.hop(result))


def _who_knows(result: Answered) -> str:
    if result.told and not result.away:
        return f"{result.told} has been told."
    if not (result.job or result.task):
        return f"{result.told} is away, and the reply is held for it." if result.told else "Its sender is gone."
    return "The next agent that works on it will be shown the answer."
