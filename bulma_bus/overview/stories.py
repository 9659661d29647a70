"""What `run` has started for each task and job, placed in time, and what that adds up to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bulma_bus.core.clock import parse_time
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout
from bulma_bus.core.names import is_name
from bulma_bus.core.transaction import Transaction
from bulma_bus.overview import status
from bulma_bus.overview.repositories import Repository
from bulma_bus.tasks import story
from bulma_bus.tasks.files import FINISHED, START, TaskBoard
from bulma_bus.tasks.story import TaskStep

_COMMANDS = (story.LAUNCH, story.SETUP, story.CHECK, story.JUDGE)
_ROUNDING = 1.1  # seconds: one of a step's end, and a tenth of its length
_HELD = 8  # more steps than are noted during one command


class CommandTime(Frozen):
    """The time that `run` and `land` spent in one kind of command."""

    step: str  # launch, set-up, check or judge
    graph: str | None  # the one that a launch or a judge played
    runs: int
    total_seconds: float
    longest_seconds: float
    failed: int  # the runs that did not exit with 0 by themselves


class Timed(NamedTuple):
    step: TaskStep
    start: float
    end: float

    @property
    def is_command(self) -> bool:
        return self.step.step in _COMMANDS


class Story(NamedTuple):
    """Of a task, a job without one, or the trials of the starting commit."""

    id: str
    steps: list[Timed]
    checkouts: frozenset[Path | None]  # those in which that id means it
    stage: str  # what a run is doing with it now
    title: str = ""
    state: str = ""
    finished_at: str = ""

    @property
    def is_trial(self) -> bool:
        return self.id == START


def stories_of(repository: Repository) -> list[Story]:
    def look(tx: Transaction) -> list[Story]:
        stages = {name: stage for run in status.running(tx) for name, stage in run.stages.items()}
        found = [*_of_tasks(TaskBoard(tx), repository.checkouts, stages)]
        found += (job for checkout in repository.checkouts for job in _of_jobs(tx, checkout, stages))
        tx.damage.clear()  # the count of the tasks reports it
        return found

    return repository.context.store.scan(look)


def _of_tasks(board: TaskBoard, checkouts: Sequence[Checkout], stages: dict[str, str]) -> Iterator[Story]:
    paths = frozenset(each.path for each in (board.tx.location.project, *checkouts))
    if trials := _timed(story.steps_of(board, START)):
        yield Story(START, trials, paths, stages.get(START, ""))
    for task in board.everything():
        steps, stage = _timed(story.steps_of(board, task.id)), stages.get(task.id, "")
        if stage or any(each.is_command for each in steps) or (task.branch_start and task.status not in FINISHED):
            yield Story(task.id, steps, paths, stage, task.title, board.state(task), task.finished_at)


def _of_jobs(tx: Transaction, checkout: Checkout, stages: dict[str, str]) -> Iterator[Story]:
    for job in filter(is_name, tx.names(checkout.bus / "jobs")):
        if steps := _timed(story.read(tx, story.path_of_job(checkout, job))):
            yield Story(job, steps, frozenset([checkout.path]), stages.get(job, ""))


def _timed(steps: Iterable[TaskStep]) -> list[Timed]:
    """By their starts.

    Ends are recorded only to the second, so a step that seems to begin just before another's end came after it. One
    that begins well before holds the other, as a launch holds its verdict.
    """
    ends = [(at, each) for each in steps if (at := parse_time(each.at)) and 0 <= each.seconds <= at]
    found: list[Timed] = []
    for at, step in sorted(ends, key=lambda pair: pair[0]):
        start = at - step.seconds
        start = max([start, *(each.end for each in found[-_HELD:] if each.end <= start + _ROUNDING)])
        found.append(Timed(step, start, min(start + step.seconds, at + 1)))
    return sorted(found, key=lambda each: each.start)


def command_times(stories: Iterable[Story], since: float) -> tuple[CommandTime, ...]:
    """The most time first."""
    kinds = defaultdict[tuple[str, str], list[TaskStep]](list)
    for each in (each for one in stories for each in one.steps if each.is_command and each.end >= since):
        kinds[each.step.step, each.step.graph].append(each.step)
    found = []
    for (name, graph), steps in sorted(kinds.items()):
        seconds, failed = [each.seconds for each in steps], sum(not each.passed for each in steps)
        found.append(CommandTime(name, graph or None, len(steps), round(sum(seconds), 1), max(seconds), failed))
    return tuple(sorted(found, key=lambda each: -each.total_seconds))
