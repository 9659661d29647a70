"""tasks/stories/: what was run for a task and what came of it, with a line of JSON for each step."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.text import one_line
from bulma_bus.handoff.workflow import job_folder
from bulma_bus.verbs import check_types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.core.location import Checkout
    from bulma_bus.core.transaction import Transaction
    from bulma_bus.tasks.files import TaskBoard

LAUNCH, SETUP, CHECK, JUDGE = "launch", "set-up", "check", "judge"  # these run a command
VERDICT, SENT_BACK, MERGED, LANDED, WAIT = "verdict", "sent back", "merged", "landed", "wait"
REOPENED, REJECTED = "reopened", "rejected"  # by the user
_TEXT_KEPT = 600  # characters, so that a step fits into a line of a log


class TaskStep(Frozen):
    """One thing that happened on a task's way."""

    step: str  # launch, set-up, check, judge, verdict, wait, merged, sent back, landed, reopened or rejected
    at: str = ""  # when it ended, in UTC
    seconds: float = 0  # how long its command ran, or it waited
    graph: str = ""  # that of a launch, a judge or a verdict
    commit: str = ""  # the one that was set up, checked or judged, or that the landing made
    tree: str = ""  # a checked commit's
    command: str = ""
    exit_status: int | None = None  # 128 plus the signal's number if one killed it
    output: str = ""  # the file with all that the command printed
    text: str = ""  # the verdict, the branch, or why it failed or was sent back
    tokens: int | None = None  # a launch's, if they could be measured
    cost: float | None = None  # a launch's in US dollars, if its host reports that

    @property
    def passed(self) -> bool:
        """Whether its command exited with 0 by itself."""
        return self.exit_status == 0 and not self.text


def path_of(board: TaskBoard, task: str) -> Path:
    return board.records.folder / "stories" / f"{task}.jsonl"


def path_of_job(checkout: Checkout, job: str) -> Path:
    """For a job that has no task."""
    return job_folder(checkout.bus, job) / "story.jsonl"


def add(board: TaskBoard, task: str, step: TaskStep) -> None:
    append(board.tx, path_of(board, task), step)


def append(tx: Transaction, path: Path, step: TaskStep) -> None:
    step = step.replace(at=step.at or stamp(tx.now), text=one_line(step.text, _TEXT_KEPT))
    step = step.replace(command=step.command[:_TEXT_KEPT])
    given = {key: value for key, value in step.to_json().items() if value != getattr(TaskStep, key, None)}
    tx.append(path, json.dumps(given))


def steps_of(board: TaskBoard, task: str) -> tuple[TaskStep, ...]:
    return read(board.tx, path_of(board, task))


def read(tx: Transaction, path: Path) -> tuple[TaskStep, ...]:
    """Oldest first. A line that is no step, such as a note added by hand, is passed over."""
    found = []
    for line in tx.log(path).lines():
        with suppress(ValueError, AttributeError, TypeError, BadInput):
            given = {key: value for key, value in json.loads(line).items() if key in TaskStep.__annotations__}
            check_types(TaskStep.__annotations__, given)
            found.append(TaskStep(**given))
    return tuple(found)


def has_passed(steps: Sequence[TaskStep], command: str, tree: str) -> bool:
    """Whether the last time that this check ran on this tree, it passed."""
    same = [each for each in steps if (each.step, each.command, each.tree) == (CHECK, command, tree)]
    return bool(same) and same[-1].passed


def verdicts(steps: Sequence[TaskStep]) -> list[TaskStep]:
    """The latest of each judge, since the user last reopened the task."""
    latest: dict[str, TaskStep] = {}
    for each in steps:
        if each.step == REOPENED:
            latest.clear()
        elif each.step == VERDICT:
            latest[each.graph] = each
    return list(latest.values())
