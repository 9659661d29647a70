"""Where a task is worked on: the names of its agent, branch and worktree, and the commits that it starts from."""

from __future__ import annotations

import re
import shlex
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.core import disk, file_locks, git, repository, worktrees
from bulma_bus.core.errors import Refused, TimedOut
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout, Location
from bulma_bus.core.names import is_name
from bulma_bus.core.text import quoted
from bulma_bus.tasks import acceptance
from bulma_bus.tasks.files import COMPLETED, RUN_PREFIX, TaskBoard, TaskFile, run_lock
from bulma_bus.tasks.paths import overlap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.runner.run import Run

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


# Names


def place_of(location: Location, task: TaskFile, prefix: str = "") -> Place:
    """A task keeps what is recorded for it, if that has its name. Agents can write to its file."""
    name, agent = acceptance.name_for(task.id), agent_of(task)
    branch, worktree = task.branch, Path(task.worktree)
    if not (task.branch_start and branch in branch_names(task.id)):
        branch = (prefix or prefix_in(location)) + name
    has_its_name = re.search(rf"-[0-9a-f]{{6}}-{re.escape(name)}$", worktree.name)
    if not (task.branch_start and has_its_name and worktree.parent.is_dir()):
        worktree = worktree_for(location, name)
    return Place(task.id, agent, branch, worktree, run_lock(location, agent))


def agent_of(task: TaskFile) -> str:
    return RUN_PREFIX + acceptance.name_for(task.id)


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
    return bool(task.branch_start) and task.branch in branch_names(task.id) and task.holder in ("", agent_of(task))


def with_branches(board: TaskBoard, branches: Collection[str]) -> list[TaskFile]:
    """The tasks whose work is on one of these, oldest first. Only those are read, however long the past is."""
    ids = {name[len(prefix) :] for name in branches for prefix in PREFIXES if name.startswith(prefix)}
    if not all(map(board.records.find, filter(is_name, ids))):  # one whose file was named by hand has another name
        ids = {*board.records.stems(finished=True), *board.records.stems()}
    found = (board.find(each) for each in ids if any(name in branches for name in branch_names(each)))
    ours = (task for task in found if task and is_runs_work(task))
    return sorted(ours, key=lambda task: board.records.order(task.id))


@contextmanager
def lane(location: Location) -> Iterator[int]:
    """The lowest number that no other task of the repository has now, in any run."""
    with ExitStack() as held:
        for number in count(1):
            with suppress(Refused):
                held.enter_context(file_locks.held(run_lock(location, f"lane-{number}"), 0, Refused("It is taken.")))
                break
        yield number


# What a task's branch starts from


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


def builds_on(run: Run, task: TaskFile, *, overlapping: bool) -> dict[str, str]:
    """The commit of each completed task that it needs or whose paths overlap its own, and what it has landed before.

    Raises Refused if one is lost.
    """
    has_landed = task.reworks and task.onto and git.contains(run.checkout, f"refs/heads/{task.onto}", task.reworks)
    own = {task.id: task.reworks} if has_landed else {}
    if not (task.needs or (overlapping and task.paths)):
        return own
    tips = git.branches(run.checkout)

    def view(board: TaskBoard) -> list[TaskFile | None]:
        others = with_branches(board, tips) if overlapping and task.paths else []
        near = (each for each in others if overlap(task.paths, each.paths, ignore_case=board.ignores_case))
        return [*map(board.find, task.needs), *near]

    found = (each for each in run.look(view) if each and each.status == COMPLETED and each.branch)
    return own | {each.id: _commit_of(run.checkout, each, tips) for each in found}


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


# Making and removing a place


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


def keep_aside(checkout: Path, branch: str, tip: str) -> str:
    """Save commits that a task's branch is about to lose. Returns the branch that has them."""
    git.answer(checkout, "update-ref", f"refs/heads/{(kept := f'{branch}-{tip[:10]}')}", tip)
    return kept


def _one_at_a_time(context: Context) -> AbstractContextManager[int]:
    """Git fails on another worktree that is half made."""
    busy = TimedOut("Another run has been adding or removing a worktree for too long. End it, and try again.")
    return file_locks.held(run_lock(context.location, "worktrees"), git.SECONDS, busy)
