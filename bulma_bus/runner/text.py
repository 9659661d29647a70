"""What `run` prints."""

from __future__ import annotations

import shlex
from collections import Counter

from bulma_bus.core.text import PATH_SHOWN, count, duration, joined, lines, one_line, paragraphs, quoted, some, titled
from bulma_bus.runner.records import BLOCKED, CANCELLED, DONE, DRY_RUN, EXHAUSTED, INTERRUPTED, SENT_BACK, WAITING
from bulma_bus.tasks import text as task_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.runner.records import Outcome, PlannedLaunch, RunEvent, RunSummary


LISTED = 20
_HEADINGS = {
    DONE: "Done",
    WAITING: "Waiting for your answer",
    BLOCKED: "Blocked",
    EXHAUSTED: "Exhausted",
    CANCELLED: "Cancelled",
    SENT_BACK: "Sent back, and open for the next run",
    INTERRUPTED: "Cut short",
}


def event(event: RunEvent) -> str:
    about = joined(" ", event.subject, event.graph)
    return one_line(joined(": ", about, event.text), 400)


def summary_text(run: RunSummary) -> str:
    worked_on = {each.subject for each in run.outcomes}
    ready = [_planned(each) for each in run.ready if each.subject not in worked_on]
    left = titled("Not started:", some([f"{each.subject}: {one_line(each.why)}" for each in run.left], LISTED))
    if not any((run.launches, run.outcomes, ready, left)):
        return "There is nothing to run. run takes a job from start, and run --tasks takes tasks from task add."
    if run.reason == DRY_RUN:
        first = titled("Would start:", [_planned(each) for each in run.ready if not each.later])
        then = titled("Then, in turn:", [_planned(each) for each in run.ready if each.later])
        return paragraphs(first or "It would start nothing.", then, _commands(run), left, _retry(run))
    untouched = titled("Ready for the next run:", some(ready, LISTED))
    return paragraphs(totals(run), _outcomes(run), _foreign(run), untouched, left, _retry(run), _advice(run))


def landed_text(run: RunSummary) -> str:
    worked_on = {each.subject for each in run.outcomes}
    due = [f"{each.subject} {task_text.title(each.title)}" for each in run.ready if each.subject not in worked_on]
    left = titled("Left as it is:", [f"{each.subject}: {one_line(each.why)}" for each in run.left])
    if not (run.outcomes or due or left):
        return "There is nothing to land. land takes the tasks that run --tasks has completed."
    if run.reason == DRY_RUN:
        return paragraphs(
            titled("Would merge, check and land, unless one conflicts or fails:", due), _commands(run), left
        )
    landed = sum(each.ending == DONE for each in run.outcomes)
    again = any(each.ending == SENT_BACK for each in run.outcomes) and "run --tasks has an agent put that right."
    first = lines(f"{count(landed, 'task')} landed on {quoted(run.onto)}.", run.message)
    return paragraphs(first, _outcomes(run), _foreign(run), titled("Not landed:", due), left, again)


def _commands(run: RunSummary) -> str:
    commands = [f"{name}: {one_line(command)}" for name, command in run.commands.items()]
    return titled("With:", [*commands, run.onto and f"landing on: {quoted(run.onto)}"])


def _foreign(run: RunSummary) -> str:
    commits = [f"{each[:10]} {quoted(each[11:])}" for each in run.foreign]
    return titled(f"On {quoted(run.onto)}, and not made or checked by a run:", some(commits, LISTED))


def _outcomes(run: RunSummary) -> str:
    return paragraphs(
        *(
            titled(f"{heading}:", [_outcome(each) for each in run.outcomes if each.ending == ending])
            for ending, heading in _HEADINGS.items()
        )
    )


def _retry(run: RunSummary) -> str:
    return titled("To have the next run try again what it gave up on, first paste this:", run.retry)


def _advice(run: RunSummary) -> str:
    endings = {each.ending for each in run.outcomes}
    needs_user = any(each.needs_user for each in run.left) or endings & {WAITING, BLOCKED, EXHAUSTED}
    return lines(
        run.launches and f"The agents' output is in {quoted(str(run.launches[0].output.parent), PATH_SHOWN)}",
        run.ready and "Run this again to go on with what is ready.",
        needs_user and f"To see what waits for you: {run.inbox}",
        not needs_user and DONE in endings and f"To see the evidence and the diffs: {run.inbox}",
    )


def totals(run: RunSummary) -> str:
    endings = Counter(each.ending for each in run.outcomes)
    launches = "1 launch" if len(run.launches) == 1 else f"{len(run.launches)} launches"
    tally = ", ".join(f"{endings[ending]} {ending}" for ending in _HEADINGS if endings[ending])
    unmeasured = sum(each.tokens is None for each in run.launches)
    used = joined(
        ", ", task_text.usage(run.tokens, run.cost), run.tokens and unmeasured and f"{unmeasured} not measured"
    )
    whole = joined(": ", joined(" ", f"{launches} in {duration(run.seconds)}", used and f"({used})"), tally)
    return lines(f"{whole}.", run.message and f"The run ended early. {run.message}")


def _outcome(outcome: Outcome) -> str:
    where = outcome.branch and f"on {quoted(outcome.branch)}"
    where = f"landed on {quoted(outcome.landed_on)}" if outcome.landed_on else where
    notes = joined(", ", outcome.checked and "checked", one_line(outcome.caveat, 200))
    what = joined(" ", outcome.subject, outcome.title and task_text.title(outcome.title), where, notes and f"({notes})")
    line = joined(": ", what, outcome.detail and quoted(outcome.detail, 800))
    return lines(line, outcome.worktree and f"    in {quoted(outcome.worktree, PATH_SHOWN)}")


def _planned(each: PlannedLaunch) -> str:
    what = joined(" ", each.subject, each.title and task_text.title(each.title))
    if each.lands:
        return f"{what}: checked and landed, with no agent"
    if each.continues:
        where = f"continued on {quoted(each.branch)}"
    else:
        what = joined(" ", what, each.graph and f"as {each.graph}")
        where = each.branch and f"on {quoted(each.branch)} from {quoted(each.base)}"
        where = joined(" with ", where, ", ".join(each.builds_on))
    return f"{joined(', ', what, where)}: {one_line(shlex.join(each.command)) or 'no command was given for it'}"
