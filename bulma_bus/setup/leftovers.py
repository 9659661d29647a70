"""What `prune` removes of worktrees: those of tasks that were merged by hand, and the buses of those that are gone."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.core import bus_file, disk, file_locks, git
from bulma_bus.core.errors import Refused
from bulma_bus.core.location import Checkout
from bulma_bus.core.text import quoted
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import waits
from bulma_bus.handoff.files import HandOff
from bulma_bus.runner import places
from bulma_bus.runner.claim import CompletedClaim
from bulma_bus.tasks.files import COMPLETED, SETTLED, TaskBoard, TaskFile

_GOING = ".pruned"  # in the home. A bus is first moved there, so that a kill leaves no half of one


def remove_merged(context: Context, dry_run: bool) -> tuple[Counter[str], dict[str, str]]:
    """Returns how many worktrees and branches were removed, and why each other finished task keeps its own."""
    removed, kept, checkout = Counter[str](), dict[str, str](), context.location.project.path
    if not (checkout and context.location.git):
        return removed, kept
    tips = git.branches(checkout)
    tasks = context.read(lambda tx, _: places.with_branches(TaskBoard(tx), tips), who="unchecked", scan=True)
    users = sorted(tips.keys() - {task.branch for task in tasks})
    for task in (each for each in tasks if each.status in SETTLED and each.branch in tips and not each.landing):
        place = places.place_of(context.location, task)
        kinds = ("worktrees", "branches") if place.worktree.is_dir() else ("branches",)
        if not (onto := _merged_into(checkout, tips[task.branch], users)):
            kept[task.id] = f"{task.branch} is not merged."
        elif places.has_other_work(place, checkout):
            kept[task.id] = f"{quoted(str(place.worktree), 300)} has work that its branch lacks."
        elif dry_run or _remove(context, task, onto, tips):
            removed.update(kinds)
    return removed, kept


def _merged_into(checkout: Path, tip: str, branches: list[str]) -> str:
    """One of these that has all of its work. The one that is checked out may have it as a squashed commit."""
    listed = git.answer(checkout, "for-each-ref", "--contains", tip, "--format=%(refname:lstrip=2)", "refs/heads")
    having, own = [name for name in listed.split() if name in branches], git.head(checkout)[0]
    if having or own not in branches:
        return own if own in having else "".join(having[:1])
    is_clean, tree = git.run(checkout, "merge-tree", "--write-tree", "HEAD", tip)
    return own if is_clean and tree == git.answer(checkout, "rev-parse", "HEAD^{tree}") else ""


def _remove(context: Context, task: TaskFile, onto: str, tips: Mapping[str, str]) -> bool:
    """False if a run has the task, or it has been reopened just now."""
    place = places.place_of(context.location, task)
    context.store.make_folder(place.lock.parent)
    with suppress(Refused), file_locks.held(place.lock, 0, Refused("A run has the task.")):
        claim = CompletedClaim(context, place)
        if claim.file().status != task.status:
            return False
        if task.status == COMPLETED and not task.landed:
            claim.note(onto=onto, commit=task.commit or tips[task.branch])
            claim.complete({}, tips[onto])
        places.remove(context, place.worktree, place.branch)
        return True
    return False


def remove_buses(context: Context, cutoff: float | None, dry_run: bool) -> int:
    """Of worktrees that git no longer has. One that `run` did not make stays until it is as old as `cutoff`."""
    location, going = context.location, context.location.home / _GOING
    ours = (each for each in bus_file.every_location(location.home) if each.project.root == location.project.root)
    known = {each.root for each in location.worktrees()}
    gone = [each.checkout for each in ours if each.checkout.path and each.checkout.root not in known]

    def is_due(tx: Transaction, actor: Actor, checkout: Checkout) -> bool:
        there, tasks = HandOff(tx, actor, checkout), TaskBoard(tx).live
        if os.path.lexists(str(checkout)) or any(task.job_checkout == checkout.root.name for task in tasks):
            return False
        if waits.any_in(HandOff(tx, actor), checkout) or not all(map(there.jobs.is_finished, there.job_ids())):
            return False
        if Path(str(checkout)).parent == places.worktree_for(location, "").parent:
            return True
        return cutoff is not None and all(int(each.lstat().st_mtime) <= cutoff for each in checkout.root.rglob("*"))

    def due(tx: Transaction, actor: Actor) -> list[Checkout]:
        return [each for each in gone if is_due(tx, actor, each)]

    if (gone := context.read(due, who="unchecked", scan=True)) and not dry_run:
        disk.delete_tree(going)
        context.store.make_folder(going)
        with file_locks.locked(location.lock, context.store.lock_seconds):  # which every writer of those buses holds
            for each in (gone := context.read(due, who="unchecked", scan=True)):
                each.root.rename(going / each.root.name)
    if not dry_run:
        disk.delete_tree(going)
    return len(gone)
