"""Which tasks `run --tasks` may take, and where and under which name each is worked on."""

from __future__ import annotations

import os
import re
import shlex
import threading
from collections.abc import Collection, Container, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from bulma_bus.agents import membership
from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import ASSERTED, USER, Actor
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.core import bus_file, disk, file_locks, git, repository, worktrees
from bulma_bus.core.errors import Refused, TimedOut
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout, Location
from bulma_bus.core.names import is_name
from bulma_bus.core.store import Store
from bulma_bus.core.text import quoted
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import waits
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.mail.files import NEEDS_ANSWER, OPEN, UNREAD, Mailbox
from bulma_bus.tasks import acceptance
from bulma_bus.tasks.files import (
    BLOCKED,
    COMPLETED,
    FINISHED,
    RUN_PREFIX,
    RUN_TASK,
    WAITING,
    TaskBoard,
    TaskFile,
    run_lock,
)
from bulma_bus.tasks.paths import PathIndex, overlap, paths_of

PREFIXES = ("bulma/", "bulma-")  # of a task's branch; git cannot have the first beside a branch called bulma


class Place(Frozen):
    task: str
    agent: str
    branch: str
    worktree: Path
    lock: Path  # held by the run that works on the task


class Base(Frozen):
    """Where a branch begins."""

    name: str  # a branch, or else the commit in brief
    commit: str


def place_of(location: Location, task: TaskFile, prefix: str = PREFIXES[0]) -> Place:
    """A task keeps what is recorded for it, if that has its name. Agents can write to its file."""
    name = acceptance.name_for(task.id)
    branch, worktree = task.branch, Path(task.worktree)
    if not (task.branch_start and branch in branch_names(task.id)):
        branch = prefix + name
    if not (
        task.branch_start
        and re.search(rf"-[0-9a-f]{{6}}-{re.escape(name)}$", worktree.name)
        and worktree.parent.is_dir()
    ):
        worktree = worktree_for(location, name)
    return Place(task.id, RUN_PREFIX + name, branch, worktree, run_lock(location, RUN_PREFIX + name))


def branch_names(task: str) -> list[str]:
    return [prefix + acceptance.name_for(task) for prefix in PREFIXES]


def prefix_in(location: Location) -> str:
    return PREFIXES[bool(repository.commit_of(str(location.checkout), PREFIXES[0].rstrip("/")))]


def worktree_for(location: Location, name: str) -> Path:
    """Beside the home, since every sandboxed agent may write to all of that. Two repositories may have one name."""
    home, project = location.home.resolve(), str(location.project)
    repository = f"{Path(project).name.removesuffix('.git')}-{acceptance.digest(project)[:6]}"
    return home.with_name(f"{home.name}-worktrees") / f"{repository}-{name}"


def is_runs_work(task: TaskFile) -> bool:
    """Whether its work is on a branch that `run` made, and no other agent has taken it over."""
    holder = RUN_PREFIX + acceptance.name_for(task.id)
    return bool(task.branch_start) and task.branch in branch_names(task.id) and task.holder in ("", holder)


def with_branches(board: TaskBoard, branches: Collection[str]) -> list[TaskFile]:
    """The tasks whose work is on one of these, oldest first. Only those are read, however long the past is."""
    ids = {name[len(prefix) :] for name in branches for prefix in PREFIXES if name.startswith(prefix)}
    if not all(map(board.records.find, filter(is_name, ids))):  # one whose file was named by hand has another name
        ids = {*board.records.stems(finished=True), *board.records.stems()}
    found = (board.find(each) for each in ids if any(name in branches for name in branch_names(each)))
    return sorted(
        (task for task in found if task and is_runs_work(task)), key=lambda task: board.records.order(task.id)
    )


@contextmanager
def lane(location: Location) -> Iterator[int]:
    """The lowest number that no other task of the repository has now, in any run."""
    with ExitStack() as held:
        for number in count(1):
            with suppress(Refused):
                held.enter_context(file_locks.held(run_lock(location, f"lane-{number}"), 0, Refused("It is taken.")))
                break
        yield number


def usual_base(location: Location) -> Base:
    """What the user has checked out. Raises Refused if no branch can be made here."""
    checkout = location.checkout.path
    if not (location.git and checkout):
        raise Refused(
            f"run --tasks gives each task a git worktree, and {location.checkout} is not in a git repository. "
            "Run git init, and make a commit."
        )
    commit = git.commit_id(checkout, "HEAD")
    if not commit:
        raise Refused(f"run --tasks starts each task's branch from a commit, and {checkout} has none. Make one first.")
    return Base(git.head(checkout)[0] or commit[:12], commit)


def start_of(location: Location, place: Place, recorded: str, tips: Mapping[str, str]) -> str:
    """The commit at which an earlier run began the task's branch; empty if that has yet to be made.

    Raises Refused, with the cure, if something of the user's is in the way.
    """
    if place.branch in tips and not recorded:
        rename = shlex.join(("git", "branch", "--move", place.branch, f"{place.branch}-old"))
        raise Refused(f"A branch {place.branch} exists that run did not make for this task. Rename it: {rename}")
    is_ours = recorded and worktrees.is_worktree(Path(str(location.checkout)), place.worktree)
    if not (is_ours or worktrees.is_vacant(place.worktree)):
        raise Refused(f"{place.worktree} exists, and run did not make it for this task. Move it away.")
    return recorded if place.branch in tips else ""


def take_from_remote(checkout: Path, branch: str) -> None:
    """In a clone, a task's work is only on the remote's branch. Git refuses if there is one here."""
    for ref in git.on_remotes(checkout, branch)[:1]:
        git.to_the_end(checkout, "branch", "--no-track", "--", branch, ref)


def builds_on(context: Context, task: TaskFile, *, overlapping: bool) -> dict[str, str]:
    """The commit of each completed task that it needs or whose paths overlap its own, and what it has landed before.

    Raises Refused if one is lost.
    """
    checkout = Path(str(context.location.checkout))
    has_landed = task.reworks and task.onto and git.contains(checkout, f"refs/heads/{task.onto}", task.reworks)
    own = {task.id: task.reworks} if has_landed else {}
    if not (task.needs or (overlapping and task.paths)):
        return own
    tips, ignore_case = git.branches(checkout), bool(task.paths) and git.ignores_case(checkout)

    def view(tx: Transaction, _: Actor) -> list[TaskFile | None]:
        board = TaskBoard(tx)
        others = with_branches(board, tips) if overlapping and task.paths else []
        near = (each for each in others if overlap(task.paths, each.paths, ignore_case=ignore_case))
        return [*map(board.find, task.needs), *near]

    found = (each for each in context.read(view, who="unchecked") if each and each.status == COMPLETED)
    return own | {each.id: _commit_of(checkout, each, tips) for each in found if each.branch}


def _commit_of(checkout: Path, task: TaskFile, tips: Mapping[str, str]) -> str:
    """Its branch may have been corrected since it was completed, or have been merged and deleted."""
    recorded = task.merged or task.commit
    commit = tips.get(task.branch) or (recorded and git.commit_id(checkout, recorded))
    if commit := commit or git.head(checkout, task.branch)[1]:
        return commit
    again = shlex.join(("git", "branch", "--", task.branch))
    raise Refused(
        f"It builds on {task.id}, whose branch {quoted(task.branch)} is gone. "
        f"Bring that back. If it was merged into the branch that you are on: {again}"
    )


def restore(context: Context, folder: Path, branch: str, start: str, stop: threading.Event) -> None:
    """Make whatever is missing of a branch and its worktree. Raises Refused if git cannot."""
    context.store.make_folder(folder.parent)
    with _one_at_a_time(context) as lock:
        worktrees.restore(Path(str(context.location.checkout)), folder, branch, start, lock, stop)


def remove(context: Context, folder: Path, branch: str = "") -> None:
    """The branch goes last, so that it shows what a kill has left."""
    checkout = Path(str(context.location.project))
    with _one_at_a_time(context) as lock:
        worktrees.clear_locks(folder, branch)
        bus = Checkout.of(context.location.home, str(folder))
        worktrees.remove(checkout, folder)
        if not any(bus.bus.glob("jobs/*")):  # or it has something to tell, until `prune` removes it
            disk.delete_tree(bus.root)
        if branch:
            git.to_the_end(checkout, "branch", "--delete", "--force", "--", branch, inherited=[lock])


def has_other_work(place: Place, checkout: Path) -> bool:
    """Whether its worktree holds anything that its branch does not."""
    if not worktrees.is_worktree(checkout, place.worktree):
        return not worktrees.is_vacant(place.worktree)
    return git.head(place.worktree)[0] != place.branch or not worktrees.is_clean(place.worktree)


def _one_at_a_time(context: Context) -> AbstractContextManager[int]:
    """Git fails on another worktree that is half made."""
    busy = TimedOut("Another run has been adding or removing a worktree for too long. End it, and try again.")
    return file_locks.held(run_lock(context.location, "worktrees"), git.SECONDS, busy)


TYPE = "run"


class _Sessionless(Context):
    """`run` may have been started inside an agent's session, and must not be taken for that agent."""

    def caller(self) -> Actor:
        return self._caller


def context_for(context: Context, place: Place) -> Context:
    """Speaks as the task's agent. The commands that it is shown suit a launch, which has its name and its folder."""
    return _Sessionless(context.store, Actor(place.agent, "", context.caller().program, "", ""))


def context_at(context: Context, folder: Path) -> Context:
    store = context.store
    return _Sessionless(Store(Location.find(folder, context.location.home), store.clock, store.warn), context.caller())


def context_in_worktree(context: Context, place: Place, workflow: Workflow) -> Context:
    """The same in the task's worktree, where a new job follows `workflow` whatever file is checked out there."""
    there = context_at(context_for(context, place), place.worktree)
    there.location.workflow = workflow
    return there


def seat(tx: Transaction, actor: Actor, place: Place) -> Actor:
    """Join with this process, so that a kill ends the claim at once, and free the name for the next session."""
    details = membership.check_details({"type": TYPE}, os.getpid()) | {RUN_TASK: place.task}
    agent = membership.join(tx, actor, place.agent, details, takeover=True)
    agent.folder = str(place.worktree)
    Roster(tx).save(agent)
    return actor.replace(trust=ASSERTED, joined=True)


def retire(board: TaskBoard, name: str) -> None:
    """It leaves, and is forgotten once nobody can have reason to write to it."""
    if agent := Roster(board.tx).get(name):
        _retire(board, agent)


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
    task = board.find(agent.document.get(RUN_TASK))
    if (not task or task.status in FINISHED) and not _awaits_answer(board.tx, agent.name):
        board.tx.delete(agent.document.path)
    elif not agent.left_at:
        membership.mark_left(board.tx, agent)


def _awaits_answer(tx: Transaction, name: str) -> bool:
    box = Mailbox(tx, USER)
    return any(each.sender == name and each.kind in NEEDS_ANSWER for each in box.messages(UNREAD) + box.messages(OPEN))


class Ready(Frozen):
    place: Place
    task: TaskFile


class Left(Frozen):
    """An unfinished task that `run` does not start now."""

    task: str
    title: str
    why: str
    needs_user: bool  # rather than another task or agent


class Survey(Frozen):
    ready: tuple[Ready, ...]  # they can all be worked on at once
    left: tuple[Left, ...]


def survey(board: TaskBoard, checks: bool, limit: int | None = None, without: Container[str] = ()) -> Survey:
    """What an earlier run began comes first, and then the oldest. It stops looking once `limit` tasks are ready."""
    ready: list[Ready] = []
    left: list[Left] = []
    taken = paths_of(board, board.held_by_others(""))  # with those of the tasks that are found ready
    prefix = prefix_in(board.tx.location)
    for task in sorted(board.live, key=lambda task: not task.branch_start):
        if len(ready) == limit:
            break
        if task.id in without:
            continue
        place = place_of(board.tx.location, task, prefix)
        if disk.is_locked(place.lock):
            left.append(Left(task.id, task.title, "a run is working on it", False))
        elif found := obstacle(board, task, place, taken):
            left.append(found)
        elif task.owes_check and not checks:
            left.append(Left(task.id, task.title, "it was begun under --check, and this run has none", True))
        else:
            taken.add((path, task) for path in task.paths)
            ready.append(Ready(place, task))
    for error in board.tx.damage:
        if (path := Path(error.path)).parent == board.records.folder:
            left.append(Left(path.stem, "", f"its file is damaged: {error.cause}", True))
    return Survey(tuple(ready), tuple(left))


def obstacle(board: TaskBoard, task: TaskFile, place: Place, taken: PathIndex[TaskFile] | None = None) -> Left | None:
    """For a task that no run is working on. `taken` has the paths that are claimed, or are about to be."""
    if why := _for_the_user(board, task, place):
        return Left(task.id, task.title, why, True)
    if why := _for_others(board, task, place) or _overlap(board, task, place, taken):
        return Left(task.id, task.title, why, False)
    return None


def _for_the_user(board: TaskBoard, task: TaskFile, place: Place) -> str:
    if root := board.stopped_by(task):
        return f"it cannot open until {quoted(root)} is put right"
    if task.status == BLOCKED:
        return f"it is blocked: {quoted(board.cause(task), 300)}"
    if task.has_job and task.question:
        return f"its job {task.job} waits for an answer"
    if task.has_job and task.job_holder != place.agent and not board.is_held(task):  # taking it would abort that job
        return f"its job {task.job} stands still in another checkout; continue that, or run task retry {task.id}"
    return ""


def _for_others(board: TaskBoard, task: TaskFile, place: Place) -> str:
    if board.state(task) == WAITING:
        return f"it waits on {', '.join(map(quoted, board.waits_on(task)))}"
    if task.assignee not in ("", place.agent):
        return f"it is assigned to {task.assignee}"
    if task.holder != place.agent and board.is_held(task):
        return f"{task.holder} holds it"
    return ""


def _overlap(board: TaskBoard, task: TaskFile, place: Place, taken: PathIndex[TaskFile] | None) -> str:
    if not task.paths:
        return ""
    if taken is None or (task.holder == place.agent and board.is_held(task)):  # its own claim is not in its way
        taken = paths_of(board, board.held_by_others(place.agent))
    for path, other in filter(None, map(taken.overlapping, task.paths)):
        return f"it waits for {other.id}, which has {quoted(path, 200)}"
    return ""
