"""The night of `report --html`: a lane for each task that `run` worked on, and what became of it."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from bulma_bus.agents.context import Context
from bulma_bus.core.clock import parse_time, stamp
from bulma_bus.overview.inbox import FinishedWork, UserInbox, inbox_for
from bulma_bus.overview.needs import InboxItem
from bulma_bus.overview.stories import Story, Timed
from bulma_bus.overview.timeline import Scale
from bulma_bus.tasks import story
from bulma_bus.tasks.files import CANCELLED
from bulma_bus.tasks.story import TaskStep

PAUSE, LONGEST = 12 * 3600, 24 * 3600  # a run waits no longer than the first for its host
NOTICED = 2  # seconds. A shorter gap may only be the rounding of two times
TICKS = 8  # at most
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)


class Lane(NamedTuple):
    story: Story
    marks: list[Timed]  # its steps in the night, and the waits between them
    work: FinishedWork | None
    needs: list[InboxItem]

    @property
    def rank(self) -> int:
        """What wants a look comes first, and 3 wants none. A job without a task may have ended with any verdict."""
        if self.story.is_trial:
            return 3 if all(each.step.passed for each in self.marks[-1:]) else 0
        return 0 if self.needs else 1 if self.doubts else 3 if self.is_done and self.story.state else 2

    @property
    def start(self) -> float:
        return self.marks[0].start

    @property
    def end(self) -> float:
        return max(each.end for each in self.marks)

    @property
    def waited(self) -> float:
        return sum(each.end - each.start for each in self.marks if each.step.step == story.WAIT)

    @property
    def is_done(self) -> bool:
        return bool(self.work and self.work.verdict not in (CANCELLED, "aborted"))

    @property
    def doubts(self) -> list[str]:
        return self.work.doubts if self.work and self.is_done else []

    def verdict_in(self, launch: Timed) -> str:
        """The one that it gave, if any."""
        own = (each for each in self.marks if (each.step.step, each.step.graph) == (story.VERDICT, launch.step.graph))
        return next((each.step.text for each in own if launch.start <= each.end <= launch.end + NOTICED), "")


class Night(NamedTuple):
    lanes: list[Lane]  # in the order in which they began
    ran: list[Timed]  # every command
    scale: Scale
    left_out: int  # how many tasks and jobs were worked on only before it

    @property
    def start(self) -> float:
        return min(each.start for each in self.ran)

    @property
    def end(self) -> float:
        return max(each.end for each in self.ran)

    def at_once(self) -> list[list[Timed]]:
        """Every command, in as few rows as will hold them."""
        rows: list[list[Timed]] = []
        for each in sorted(self.ran, key=lambda each: each.start):
            row = next((row for row in rows if row[-1].end < each.start + 1), None)
            if row is None:
                rows.append(row := [])
            row.append(each)
        return rows

    def ticks(self) -> Iterator[tuple[float, str]]:
        """Round local times, each with its place, and with its date if that is new."""
        first, last, gaps = self.scale.time_at(0), self.scale.time_at(100), list(self.scale.gaps())
        edges = [first, *(moment for gap in gaps for moment in gap), last]
        busy = last - first - sum(end - start for start, end in gaps)
        step = next((each for each in _TICK_SECONDS if each * TICKS >= busy), _TICK_SECONDS[-1])
        free, day = 0.0, time.localtime(first)[:3]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            round_times = range(int(start - (start + time.localtime(start).tm_gmtoff) % step) + step, int(end), step)
            for moment in round_times or [int(start)]:
                if free <= (x := self.scale(max(moment, start))) <= 96:  # a label needs room
                    local = time.localtime(moment)
                    form = "%b %d" if local[:3] != day else "%H:%M:%S" if step < 60 else "%H:%M"
                    free, day = x + 80 / TICKS, local[:3]
                    yield x, time.strftime(form, local)


def night_of(context: Context, stories: Sequence[Story], everywhere: bool, since: float | None) -> Night | None:
    """None if `run` has started nothing in that time."""
    commands = [each for one in stories for each in one.steps if each.is_command]
    start = _beginning(commands) if since is None else since
    if not (ran := [each for each in commands if each.end >= start]):
        return None
    shown = [each for each in stories if each.stage or max((step.end for step in each.steps), default=start) >= start]
    finished = filter(None, (parse_time(each.finished_at) for each in shown))
    inbox = inbox_for(context, everywhere, stamp(min([start, *finished])))
    lanes = [_lane(each, start, inbox) for each in shown]
    lanes.sort(key=lambda lane: (not lane.story.is_trial, lane.start if lane.marks else float("inf")))
    moments = [(at, at) for lane in lanes for each in lane.marks for at in (each.start, each.end)]
    left_out = sum(not each.is_trial for each in stories) - sum(not each.is_trial for each in shown)
    return Night(lanes, ran, Scale([*moments, *((each.start, each.end) for each in ran)]), left_out)


def _beginning(commands: Iterable[Timed]) -> float:
    """Back from the last command to a long pause."""
    newest_first = sorted(commands, key=lambda each: -each.end)
    start = end = newest_first[0].end if newest_first else 0
    for each in newest_first:
        if start - each.end > PAUSE:
            break
        start = min(start, each.start)
    return max(start, end - LONGEST)


def _lane(one: Story, start: float, inbox: UserInbox) -> Lane:
    marks, covered = list[Timed](), 0.0
    for each in (each for each in one.steps if each.end >= start):
        was_over = one.is_trial or each.step.step in (story.REOPENED, story.REJECTED)
        if marks and each.start - covered >= NOTICED and not was_over:
            marks.append(Timed(TaskStep(story.WAIT), covered, each.start))
        marks.append(each)
        covered = max(covered, each.end)
    work = next((each for each in inbox.finished if each.id == one.id and each.checkout in one.checkouts), None)
    needs = [each for each in inbox.items if one.id in (each.task, each.job) and each.checkout in one.checkouts]
    return Lane(one, marks, work, needs)
