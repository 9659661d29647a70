"""Landing: moving a branch to a merge commit whose tree has passed the check, one task at a time in all runs."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bulma_bus.core import git, repository, worktrees
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.names import is_name
from bulma_bus.core.text import PATH_SHOWN, lines, one_line, paragraphs, quoted
from bulma_bus.runner import places, worktree
from bulma_bus.runner.claim import HeldUp, TaskClaim
from bulma_bus.runner.places import Base
from bulma_bus.runner.run import Run
from bulma_bus.runner.worktree import Worktree
from bulma_bus.tasks import story
from bulma_bus.tasks.files import CANCELLED, COMPLETED, START, TaskBoard, TaskFile, run_lock
from bulma_bus.tasks.records import Task

LOCK = "landing"
TRAILER = "Bulma-Task"
ATTEMPTS = 20  # for one task, while others keep moving the branch
LOCK_SECONDS = 5  # for which a git of the user's, or of their editor, may have the checkout locked
_REFLOG = "bulma-bus: land"
_DURABLY = ("-c", "core.fsync=all")
_TRUNKS = ("main", "master")
_LOOKED_AT = 1000  # commits, for those that no run made


class Target:
    """The branch that tasks land on."""

    def __init__(self, run: Run) -> None:
        self._run, self._checkout, self._lock = run, run.checkout, run_lock(run.context.location, LOCK)
        self.name, self._ref = run.options.land, f"refs/heads/{run.options.land}"

    def check_name(self) -> None:
        name, checkout = self.name, self._checkout
        if name in ("HEAD", "@") or name.startswith("-") or not git.run(checkout, "check-ref-format", self._ref)[0]:
            raise BadInput(f"{quoted(name)} cannot be a branch's name. Give a plain one, such as night.")
        if name.startswith((places.PREFIXES[0], f"{places.PREFIXES[1]}task-", "refs/")):
            raise BadInput(
                f"Nothing can land on {quoted(name)}, which is no branch of your own. Give one such as night."
            )
        if (remote := name.partition("/")[0]) != name and remote in git.remotes(checkout):
            raise BadInput(f"{quoted(name)} is a remote's branch, and nothing is ever pushed. Give a local one.")
        for other in git.branches(checkout):
            if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
                raise BadInput(f"git cannot have {quoted(name)} beside {quoted(other)}. Give another name.")

    def tip(self) -> str:
        if commit := git.commit_id(self._checkout, self._ref):
            return commit
        raise HeldUp(f"The branch {quoted(self.name)} was deleted.")

    def start(self, users: Base) -> Base:
        """Where it will be once it is `prepared`. It follows the user's commit if they have merged it."""
        tip = git.head(self._checkout, self.name)[1]
        if not tip or (tip != users.commit and git.contains(self._checkout, users.commit, tip) and self._is_ours()):
            tip = users.commit
        return Base(self.name, tip)

    def prepare(self, start: Base) -> None:
        old = git.commit_id(self._checkout, self._ref)
        if old == start.commit or (old and not git.contains(self._checkout, start.commit, old)):
            return
        with self._run.turn(self._lock) as lock:
            if not old:
                _clear_lock(self._run, self.name, start.commit)
            try:
                self._move(old, start.commit, lock)
            except HeldUp as why:
                raise Refused(str(why)) from None

    def land(self, tree: Worktree) -> None:
        """Merge the branch into an accepted task's, check that tree, and only then move the branch.

        Raises SentBack or HeldUp.
        """
        claim = tree.claim
        self._run.stage(claim.place.task, "waits for its turn to land")
        with self._run.turn(self._lock, claim.lost) as lock:
            for _ in range(ATTEMPTS):
                tip, task = self.tip(), claim.file()
                if not git.commits_beyond(self._checkout, tree.tip(), [tip]):  # as when the user has merged it
                    return claim.complete({} if task.diff else tree.own_changes(), tip)
                self.check_turn(task)
                claim.note(builds_on=task.builds_on | {START: tip})
                tree.catch_up()
                tree.check()  # a failure raises SentBack, and so the branch stays
                commit = self._merge_commit(claim, tip)
                if not claim.begin_landing(commit):
                    return None
                try:
                    has_moved = self._move(tip, commit, lock)
                except HeldUp:
                    claim.note(landing="")
                    raise
                if has_moved:
                    self._run.trials[commit] = ""
                    return claim.complete(worktree.changes(self._checkout, tip, commit), commit)
                claim.note(landing="")
        raise HeldUp(f"{quoted(self.name)} was moved by someone else during each of {ATTEMPTS} checks.")

    def check_turn(self, task: TaskFile) -> None:
        """Raises HeldUp if others have to land `before` it."""
        if first := self.before(task):
            raise HeldUp(not_its_turn(first))

    def before(self, task: TaskFile) -> list[TaskFile]:
        """The tasks that it builds on and that have not landed. Their commits must not come along with its own."""
        tips, named = git.branches(self._checkout), {*task.needs, *task.builds_on} - {START}

        def view(board: TaskBoard) -> list[TaskFile]:
            unwanted = (each for each in places.with_branches(board, tips) if each.reworks or each.status == CANCELLED)
            found = {each.id: each for each in (*map(board.find, sorted(named)), *unwanted) if each}
            return [each for each in found.values() if each.id != task.id and places.is_runs_work(each)]

        def is_pending(other: TaskFile) -> bool:
            if other.status == COMPLETED:
                return other.id in named and other.branch in tips and not other.landed
            commit = task.builds_on.get(other.id) or other.reworks or other.commit
            if commit and git.contains(self._checkout, self._ref, commit):
                return False
            if other.id in named:
                return True
            is_own_work = commit not in ("", other.branch_start)  # which an agent may have merged by itself
            return is_own_work and task.branch in tips and git.contains(self._checkout, tips[task.branch], commit)

        return list(filter(is_pending, self._run.look(view)))

    def foreign(self, users: Base) -> tuple[str, ...]:
        """The commits on its first-parent line, beyond the user's, that no landing made."""
        form = f"--format=%H %(trailers:key={TRAILER},valueonly,separator=%x2C) %s"
        words = ("log", "--first-parent", "--no-show-signature", f"-{_LOOKED_AT}", form)
        ok, listed = git.run(self._checkout, *words, self._ref, f"^{users.commit}", "--")
        commits = [(*line.split(" ", 2), "", "") for line in listed.split("\n") if ok and line]
        tasks = {task for _, task, *_ in commits if is_name(task)}
        steps = self._run.look(lambda board: [each for task in tasks for each in story.steps_of(board, task)])
        ours = {each.commit for each in steps if each.step == story.LANDED}
        return tuple(f"{commit[:10]} {subject}" for commit, _, subject, *_ in commits if commit not in ours)

    def _is_ours(self) -> bool:
        """Whether a run has made or moved it. A trunk never follows the branch that the user happens to be on."""
        if self.name in _TRUNKS or git.run(self._checkout, "config", f"branch.{self.name}.remote")[0]:
            return False
        reflog = git.run(self._checkout, "reflog", "show", "--no-show-signature", "--format=%gs", self._ref, "--")[1]
        return _REFLOG in reflog

    def _merge_commit(self, claim: TaskClaim, tip: str) -> str:
        checked, message = claim.file().checked, _message(claim.task())
        words = ("commit-tree", "--no-gpg-sign", "-p", tip, "-p", checked, "-m", message, f"{checked}^{{tree}}")
        if not git.contains(self._checkout, checked, tip):
            raise Refused(f"Its branch lost {quoted(self.name)} while it was being landed.")
        return git.answer(self._checkout, *_DURABLY, *git.author(self._checkout), *words)

    def _move(self, old: str, new: str, lock: int) -> bool:
        """False if the branch is no longer at `old`. Raises HeldUp if it cannot be moved without a loss."""
        deadline = time.monotonic() + LOCK_SECONDS
        while git.commit_id(self._checkout, self._ref) == old:
            words: tuple[str, ...]
            folder, words = self._checkout, ("update-ref", "--create-reflog", "-m", _REFLOG, self._ref, new, old)
            if checked_out := self._checked_out():
                plainly = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures", "--quiet")
                folder, words = checked_out, ("-c", f"branch.{self.name}.mergeOptions=", "merge", *plainly, new)
            has_moved, complaint = git.to_the_end(folder, *_DURABLY, *words, inherited=[lock])
            if has_moved:
                break
            may_pass = ".lock" in complaint and time.monotonic() <= deadline
            if not may_pass and git.commit_id(self._checkout, self._ref) == old:
                where = f" in {quoted(str(folder), PATH_SHOWN)}, where it is checked out" if checked_out else ""
                raise HeldUp(f"git cannot move {quoted(self.name)}{where}: {quoted(complaint, 600)}")
            time.sleep(0.1)
        return git.contains(self._checkout, self._ref, new)

    def _checked_out(self) -> Path | None:
        """Raises HeldUp during a rebase of it, whose end would fail or drop the landing."""
        common = Path(worktrees.common_folder(self._checkout))
        for each in (*common.glob("rebase-*/head-name"), *common.glob("worktrees/*/rebase-*/head-name")):
            if repository.read(str(each)) == self._ref:
                raise HeldUp(f"{quoted(self.name)} is being rebased.")
        folder = git.answer(self._checkout, "for-each-ref", "--format=%(worktreepath)", self._ref)
        return Path(folder) if folder and Path(folder).is_dir() else None


def not_its_turn(first: Sequence[TaskFile]) -> str:
    """Why a task cannot land while those have not."""
    states = {COMPLETED: "has not landed", CANCELLED: "was rejected"}
    each = (f"{other.id}, which {states.get(other.status, 'is not completed')}" for other in first)
    is_rejected = any(other.status == CANCELLED for other in first)
    cure = " To have it done without that, run task retry on it, and then see inbox." if is_rejected else ""
    return f"It builds on the work of {', and of '.join(each)}.{cure}"


def settle(run: Run, claim: TaskClaim) -> bool:
    """Finish what a killed run has left of a task's landing. Returns whether that has completed the task."""
    checkout, has_landed = run.checkout, False
    if (task := claim.file()).landing:
        with run.turn(run_lock(run.context.location, LOCK)):  # a git that has outlived its run holds this
            commit = git.commit_id(checkout, task.landing)
            # Any branch will do, since the user may have merged and deleted the target.
            has_landed = bool(commit and git.answer(checkout, "for-each-ref", "--contains", commit, "refs/heads"))
            if has_landed:
                claim.complete(worktree.changes(checkout, git.commit_id(checkout, f"{commit}^"), commit), commit)
            else:
                _clear_lock(run, task.onto, commit)
                claim.note(landing="")
    clear_away(run, claim)
    return has_landed


def clear_away(run: Run, claim: TaskClaim) -> None:
    """Remove a landed task's worktree and then its branch, unless they hold anything that has not landed."""
    task, place, checkout = claim.file(), claim.place, Path(str(run.context.location.project))
    has_landed = task.landed and git.tip(checkout, place.branch) in (task.commit, task.merged)
    if has_landed and not places.has_other_work(place, checkout):
        places.remove(run.context, place.worktree, place.branch)


def _clear_lock(run: Run, branch: str, commit: str) -> None:
    """One that a git of ours left when it was killed in moving the branch to that commit."""
    if git.run(run.checkout, "check-ref-format", f"refs/heads/{branch}")[0]:
        lock = Path(worktrees.common_folder(run.checkout), "refs", "heads", f"{branch}.lock")
        with suppress(OSError):
            if lock.read_text(errors="replace").strip() in ("", commit):
                lock.unlink()


def _message(task: Task) -> str:
    verdicts = (f"{each.graph}: {each.text} at {each.commit[:12]}" for each in story.verdicts(task.story))
    return paragraphs(
        f"Land {task.id}: {one_line(task.title, 200)}",
        lines("The check has passed on this tree.", *verdicts, task.caveat and f"Note: {one_line(task.caveat)}"),
        f"{TRAILER}: {task.id}",
    )
