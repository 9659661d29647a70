"""What a launch may not end as done, since no person is there to see it: uncommitted work, and work that has failed."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from bulma_bus.agents import launched
from bulma_bus.errors import Refused
from bulma_bus.handoff import answering, conditions
from bulma_bus.handoff.graph import DONE
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.jobfile import Verdict
from bulma_bus.store.transaction import RecordedRefusal
from bulma_bus.system import git
from bulma_bus.tasks.board import TaskBoard
from bulma_bus.text import PATH_SHOWN, one_line, quoted
from bulma_bus.views import readiness, run_notices

if TYPE_CHECKING:
    from bulma_bus.context import Context
    from bulma_bus.handoff.stack import Frame
    from bulma_bus.store.transaction import Transaction


def uncommitted(context: Context) -> dict[str, Refused]:
    """The refusal to complete this launch's task, by that task's id, if its worktree is not clean. It asks git."""
    given = os.environ.get(launched.TASK)
    if not (given and launched.is_launched()):
        return {}
    task = context.read(lambda tx, _: TaskBoard(tx).find(given), who="unchecked")
    if not (task and task.worktree and _has_changes(Path(task.worktree))):
        return {}
    cause = f"{task.id} has uncommitted files in {quoted(task.worktree, PATH_SHOWN)}, and only its branch is passed on."
    return {task.id: Refused(f"{cause} Commit or remove what git status lists, and run this again.")}


def _has_changes(worktree: Path) -> bool:
    """A sandbox may keep git from answering. `run` looks again once the agent has ended."""
    try:
        return not git.is_clean(worktree)
    except git.NoAnswer:
        return False


def check_ending(handoff: HandOff, graph: str, status: str, unsaved: dict[str, Refused]) -> None:
    """Before a `finish` in a launch. `unsaved` is what `uncommitted` returned."""
    frame = handoff.active
    if not (frame and launched.frame() == (frame.job, frame.graph) and graph == frame.graph):
        return
    if conditions.leads_to(handoff, frame, status) != DONE:
        return
    if refusal := unsaved.get(handoff.file(frame.job).task):
        raise refusal
    if verdict := _unwaived(handoff, frame):
        raise _left_to_the_user(handoff, frame, verdict)


def _unwaived(handoff: HandOff, frame: Frame) -> Verdict | None:
    """A judge's latest verdict, if it is no pass and the user has not been asked about it."""
    if not (lack := readiness.lack_of(handoff, frame)):
        return None
    workflow, latest = handoff.workflow_of(frame.job), dict[str, Verdict]()
    for verdict in handoff.file(frame.job).verdicts():
        if verdict.graph == frame.graph:
            latest = {}
        elif verdict.graph in workflow[frame.graph].suggests and not workflow[verdict.graph].inside:
            latest[verdict.graph] = verdict
    decided = [each.at for each in answering.answers(handoff, frame.job) if run_notices.is_no_pass(each.question)]
    failed = (each for each in latest.values() if each.graph not in lack.passed)
    return next((each for each in failed if each.at > max(decided, default="")), None)


def _left_to_the_user(handoff: HandOff, frame: Frame, verdict: Verdict) -> RecordedRefusal:
    result = handoff.envelopes.read(handoff.file(frame.job).result_path(verdict.graph))
    said = f"{verdict.graph} said {quoted(verdict.status, 40)}"
    findings = f" ({quoted(result.body, 300)})" if result and one_line(result.body) else ""
    notice = run_notices.no_pass(
        f"{said}{findings}, and {frame.graph} wants to end the job as done. Say whether it may, or what to do instead."
    )

    def record(tx: Transaction) -> None:
        HandOff(tx, handoff.actor, handoff.checkout).states.update(frame.graph, frame.job, {"waiting_user": notice})

    refusal = Refused(f"{said}, and only the user can waive that. {frame.job} now waits for their answer, so stop.")
    return RecordedRefusal(refusal, record, essential=True)
