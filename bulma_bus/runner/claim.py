"""A run's hold on one task: taking it, keeping it, and recording on the bus where it stands."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TypeVar

from bulma_bus.agents import membership, sessions
from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import ASSERTED, USER, Actor
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.core import bus_file, disk
from bulma_bus.core.errors import BusError, LeaseLost, Refused
from bulma_bus.core.keepalive import LONGEST_PAUSE_SECONDS
from bulma_bus.core.location import Location
from bulma_bus.core.store import Store
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import waits
from bulma_bus.handoff.files import HandOff
from bulma_bus.mail.files import NEEDS_ANSWER, OPEN, UNREAD, Mailbox
from bulma_bus.runner import ready
from bulma_bus.runner.places import Base, Place
from bulma_bus.tasks import acceptance, claims, jobs, story
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.acceptance import Findings
from bulma_bus.tasks.files import (
    BLOCKED,
    CLAIMED,
    COMPLETED,
    FINISHED,
    RUN_PREFIX,
    RUN_TASK,
    START,
    TaskBoard,
    TaskFile,
    run_lock,
)
from bulma_bus.tasks.records import Task, task_of
from bulma_bus.tasks.seam import with_board

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

    from bulma_bus.runner.options import Options
    from bulma_bus.runner.run import Run

T = TypeVar("T")

WATCH_SECONDS = 0.5
SEND_BACKS = 3  # after which a task waits for the user


class TaskGone(Refused):
    """A hand edit has removed or damaged its file."""


class SentBack(Exception):
    """The work that was handed in cannot go on as it is. The message is for the next launch."""

    def __init__(self, reason: str, *, counts: bool = True, conflict: str = "") -> None:
        """It `counts` if it is the agent's fault. `conflict` is the commit whose merge is left in the worktree."""
        super().__init__(reason)
        self.counts, self.conflict = counts, conflict


class HeldUp(Exception):
    """The work is sound as far as is known, but the user has to do something before it can land."""


class TaskClaim:
    """Only the holder of the place's lock may use one. That lock tells two runs apart, since both have the name."""

    def __init__(self, context: Context, place: Place) -> None:
        self.place = place
        self.lost = threading.Event()  # while it is kept: the task was cancelled, was taken away or is over its budget
        self.launches = 0  # that it was kept through
        # It speaks as the task's agent. The commands that it is shown suit a launch, which has its name and its folder.
        self.context = _Sessionless(context.store, Actor(place.agent, "", context.caller().program, "", ""))
        self._uncharged = 0.0  # seconds of work

    def read(self, view: Callable[[TaskBoard, TaskFile], T]) -> T:
        return self.context.read(lambda tx, _: view(board := TaskBoard(tx), self._file(board)), who="unchecked")

    def _write(self, rule: Callable[[TaskBoard, Actor, TaskFile], T]) -> T:
        return self.context.write(with_board(lambda board, actor: rule(board, actor, self._file(board))), who="anyone")

    def task(self) -> Task:
        return self.read(task_of)

    def file(self) -> TaskFile:
        return self.read(lambda _, task: task)

    def note(self, step: story.TaskStep | None = None, **keys: object) -> None:
        """Add a step to the task's story, and set attributes of its file."""

        def rule(board: TaskBoard, _: Actor, task: TaskFile) -> None:
            for key, value in keys.items():
                setattr(task, key, value)
            if step:
                story.add(board, task.id, step)
            board.save(task)

        self._write(rule)

    def is_held(self) -> bool:
        return self._holds(self.file())

    def is_handed_in(self) -> bool:
        return self._is_handed_in(self.file())

    def has_ended(self) -> bool:
        """Whether there is nothing left for its agent to do."""
        return not self._holds(task := self.file()) or self._is_handed_in(task)

    def _holds(self, task: TaskFile) -> bool:
        return (task.status, task.holder) == (CLAIMED, self.place.agent)

    def _is_handed_in(self, task: TaskFile) -> bool:
        return self._holds(task) and bool(task.handed_in)

    def _may_complete(self, task: TaskFile) -> bool:
        """Not if it was taken away or edited since it was accepted."""
        return self._is_handed_in(task) and bool(task.commit) and not acceptance.is_edited(task)

    def _file(self, board: TaskBoard) -> TaskFile:
        if not board.find(self.place.task):
            board.tx.damage.clear()
            raise TaskGone(f"The file of {self.place.task} is missing or damaged. doctor says what to do.")
        return board.get(self.place.task)

    # Taking and keeping it

    def take(self, run: Run, recorded: str, start: str, base: Base | None) -> bool:
        """False if the task is no longer free, or its `branch_start` is no longer `recorded`.

        `start` is empty for a new branch. That is recorded before git makes it, so that after a kill it cannot be
        mistaken for the user's. There is no `base` for a task that is only taken to be blocked.
        """
        options = run.options

        def rule(board: TaskBoard, actor: Actor, task: TaskFile) -> TaskFile | None:
            board.ignores_case = run.ignores_case
            if task.status in FINISHED or task.branch_start != recorded or ready.obstacle(board, task):
                return None
            claims.claim(board, _seat(board.tx, actor, self.place), task, (task.worktree, task.base))
            if base:
                task.worktree, task.branch = str(self.place.worktree), self.place.branch
                if not start:
                    task.branch_start, task.starts_from, task.builds_on = base.commit, base.name, {}
                    task.base, task.conflicts = base.commit, ""
                elif _follows(task, base, options):
                    task.builds_on |= {START: base.commit}  # with what was corrected there since
                task.onto, task.graph = options.land or task.onto, options.graph or task.graph
                task.owes_check = task.owes_check or ("yes" if options.check and options.command else "")
                board.save(task)
            return task

        taken = self._write(rule)
        if taken and taken.paths:
            sessions.note_claimed_paths(self.context.store)
        return taken is not None

    def renew(self) -> None:
        self._write(lambda board, actor, task: claims.renew(board, actor, task, None))

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Renew the claim while the block runs, and set `lost` if it ends."""
        over = threading.Event()
        lease_seconds = self.read(lambda board, _: board.tx.settings.task_lease_minutes * 60)
        watcher = threading.Thread(target=self._watch, args=(over, lease_seconds), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()
            with suppress(BusError):
                self._charge()

    def check_not_lost(self) -> None:
        if self.lost.is_set():
            raise LeaseLost(f"The work on {self.place.task} was stopped, because its claim had ended.")

    @contextmanager
    def launching(self) -> Iterator[None]:
        """Around one launch. Raises Refused if the claim has ended, and LeaseLost if that cut the work short."""

        def begin(board: TaskBoard, actor: Actor, task: TaskFile) -> None:
            self._renew_as_run(board, actor, task)
            if not task.handed_in:
                task.unaccepted = ""
                acceptance.note_text_given(board, task)

        self._write(begin)
        self.launches += 1
        yield
        if not self.is_handed_in():
            self.check_not_lost()

    def _renew_as_run(self, board: TaskBoard, actor: Actor, task: TaskFile) -> None:
        """A launch's session has had the agent's name, and its end must not be taken for the holder's death."""
        claims.renew(board, _seat(board.tx, actor, self.place), task, None)

    def _charge(self) -> None:
        if seconds := int(self._uncharged):
            self._write(lambda board, _, task: claims.charge(board, task, {"seconds": seconds}))
            self._uncharged -= seconds

    def _watch(self, over: threading.Event, lease_seconds: float) -> None:
        pause = min(lease_seconds / 4, LONGEST_PAUSE_SECONDS)
        renewed = looked = time.monotonic()
        while not over.wait(min(WATCH_SECONDS, pause)):
            with suppress(BusError):  # a busy lock or a full disk may pass
                task, now = self.file(), time.monotonic()
                is_at_work = self._holds(task) and not (self._is_handed_in(task) or task.question)
                self._uncharged, looked = self._uncharged + (now - looked if is_at_work else 0), now
                left = task.budget.get("seconds", float("inf")) - task.spent["seconds"]
                is_overdue = is_at_work and int(self._uncharged) > left
                if self._holds(task) and (is_overdue or now - renewed > pause):
                    with suppress(BusError):  # a refusal shows in the task's state
                        self._charge()
                        self.renew()
                        renewed = now
                # An agent that has ended its own task may finish what it is saying.
                if is_overdue or not (self._holds(task) or (task.holder, task.status) == (self.place.agent, BLOCKED)):
                    self.lost.set()
                    return

    # What becomes of its work

    def follow_job(self) -> None:
        """Its agent may have edited the job's files."""
        self._write(lambda board, actor, task: jobs.catch_up(board, actor, [task]))

    def accept(self, found: Findings) -> None:
        """Raises SentBack. An edit of the task is not the agent's fault."""

        def rule(board: TaskBoard, actor: Actor, task: TaskFile) -> SentBack | None:
            if fault := acceptance.fault(actor, task, found):
                return SentBack(fault)
            if acceptance.is_for_old_text(task, found):
                return SentBack(acceptance.EDITED, counts=False)
            self._renew_as_run(board, actor, task)
            acceptance.accept(board, task, found)
            return None

        if objection := self._write(rule):
            raise objection

    def send_back(self, why: SentBack, commits: int) -> None:
        """Nothing happens if the task was taken away meanwhile. `commits` are those of its own."""

        def rule(board: TaskBoard, actor: Actor, task: TaskFile) -> None:
            if not self._is_handed_in(task):
                return
            if why.conflict:
                _leave_conflict(board, task, why.conflict)
            if task.status == COMPLETED:
                acceptance.reopen(board, task)
            times = acceptance.send_back(board, task, str(why), counted=why.counts)
            if task.job:
                jobs.reopen(board, actor, task)
            if times >= SEND_BACKS:
                acceptance.note_given_up(board, task, commits)
                claims.block(board, actor, task, None, task_text.sent_back_notice(str(why), claims.MAX_REASON))

        self._write(rule)

    def leave_conflict(self, commit: str) -> None:
        self._write(lambda board, _, task: _leave_conflict(board, task, commit))

    def begin_landing(self, commit: str) -> bool:
        """Record the intent. From then on the task cannot be cancelled or edited. False if it has been."""

        def rule(board: TaskBoard, _: Actor, task: TaskFile) -> bool:
            if may_land := self._may_complete(task):
                task.landing = commit
                board.save(task)
            return may_land

        return self._write(rule)

    def complete(self, changes: Mapping[str, str], landed: str = "") -> None:
        """`changes` are its keys `diff` and `lines`. `landed` is the commit with which it is on its target.

        A landing that was made stands in any case.
        """

        def rule(board: TaskBoard, _: Actor, task: TaskFile) -> None:
            if not (task.landing or self._may_complete(task)):
                return
            task.document.update(changes)
            if landed:
                task.landing, task.landed = "", landed
                story.add(board, task.id, story.TaskStep(story.LANDED, commit=landed, text=task.onto))
                board.save(task)
            if task.status != COMPLETED:
                task.holder = self.place.agent
                acceptance.complete(board, task)

        self._write(rule)

    # Giving it up

    def note_given_up(self, found: Findings) -> None:
        self._write(lambda board, _, task: acceptance.note_given_up(board, task, found.commits))

    def block(self, reason: str) -> None:
        reason = reason[: claims.MAX_REASON]
        self._write(lambda board, actor, task: claims.block(board, actor, task, None, reason))

    def hold_up(self, reason: str) -> None:
        """The inbox shows it, and a later run tries again with no launch."""

        def rule(board: TaskBoard, _: Actor, task: TaskFile) -> None:
            if task.status not in FINISHED or self._holds(task):
                task.held_up = reason[: claims.MAX_REASON]
                board.save(task)

        self._write(rule)

    def end(self) -> None:
        """The agent leaves. A task that it still holds is reopened, unless its job waits for the user."""

        def rule(board: TaskBoard, actor: Actor) -> None:
            task = board.find(self.place.task)
            if task and (task.status, task.holder) == (CLAIMED, self.place.agent) and not task.question:
                claims.give_back(board, actor, task, None)
            elif task and task.status == BLOCKED:  # its launch may have filed it away as completed
                board.save(task)
            if agent := Roster(board.tx).get(actor.name):
                _retire(board, agent)

        self.context.write(with_board(rule), who="anyone")


class CompletedClaim(TaskClaim):
    """On a completed task that is to land. It stays completed unless it is sent back, so a kill undoes nothing."""

    def take(self, run: Run, recorded: str, start: str, base: Base | None) -> bool:
        if is_due := self.is_held():
            self.note(onto=run.options.land)
        return is_due

    def accept(self, found: Findings) -> None:
        """Raises HeldUp. Whatever has changed since it was completed is the user's own doing."""
        task = self.file()
        if found.fault:
            raise HeldUp(found.fault)
        if found.tip not in (task.commit, task.merged):
            judged = story.verdicts(self.task().story)
            if task.commit and judged and not task.caveat:
                cause = f"Its verdicts are for {task.commit[:10]}, and {task.branch} has moved since"
                raise HeldUp(f"{cause}. Have it judged again with task retry, or merge it yourself.")
            self.note(commit=found.tip, merged="", checked="")

    def block(self, reason: str) -> None:
        """It stays completed."""
        self.hold_up(reason)

    def renew(self) -> None:
        """It has no lease."""

    def _holds(self, task: TaskFile) -> bool:
        return task.status == COMPLETED and not task.landed

    _is_handed_in = _may_complete = _holds


def _follows(task: TaskFile, base: Base, options: Options) -> bool:
    """Whether a task that was begun earlier is to get that commit. A job's work is not moved under its judges."""
    if task.handed_in:
        return bool(options.land)
    return bool(options.land or task.starts_from == base.name) and not task.has_job


def _leave_conflict(board: TaskBoard, task: TaskFile, commit: str) -> None:
    """The merge in its worktree is its agent's from now on."""
    task.tidy_to, task.conflicts = "", ",".join(dict.fromkeys((*task.document.names("conflicts"), commit)))
    board.save(task)


# The agent in whose name a task is held


class _Sessionless(Context):
    """`run` may have been started inside an agent's session, and must not be taken for that agent."""

    def caller(self) -> Actor:
        return self._caller


def context_at(context: Context, folder: Path) -> Context:
    """The same caller, in another checkout."""
    store = context.store
    return _Sessionless(Store(Location.find(folder, context.location.home), store.clock, store.warn), context.caller())


def _seat(tx: Transaction, actor: Actor, place: Place) -> Actor:
    """Join with this process, so that a kill ends the claim at once, and free the name for the next session."""
    details = membership.check_details({"type": "run"}, os.getpid()) | {RUN_TASK: place.task}
    agent = membership.join(tx, actor, place.agent, details, takeover=True)
    agent.folder = str(place.worktree)
    Roster(tx).save(agent)
    return actor.replace(trust=ASSERTED, joined=True)


def retire_idle(board: TaskBoard, actor: Actor) -> None:
    """Those that a killed run left behind, and those whose tasks have finished since they left. Their worktrees too."""
    here = HandOff(board.tx, actor)
    bus_file.forget_removed(board.tx, lambda checkout: not waits.any_in(here, checkout))
    for agent in Roster(board.tx).all():
        is_ours = agent.name.startswith(RUN_PREFIX) and agent.document.get(RUN_TASK)
        if is_ours and not disk.is_locked(run_lock(board.tx.location, agent.name)):
            task = board.find(agent.document.get(RUN_TASK))
            was_at_work = task and board.lease(task) and task.holder == agent.name and not task.question
            if not was_at_work:  # or it is its death that frees the task
                _retire(board, agent)


def _retire(board: TaskBoard, agent: AgentFile) -> None:
    """It leaves, and is forgotten once nobody can have reason to write to it."""
    task = board.find(agent.document.get(RUN_TASK))
    if (not task or task.status in FINISHED) and not _awaits_answer(board.tx, agent.name):
        board.tx.delete(agent.document.path)
    elif not agent.left_at:
        membership.mark_left(board.tx, agent)


def _awaits_answer(tx: Transaction, name: str) -> bool:
    box = Mailbox(tx, USER)
    return any(each.sender == name and each.kind in NEEDS_ANSWER for each in box.messages(UNREAD) + box.messages(OPEN))
