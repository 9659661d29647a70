"""What `run` itself does in a worktree: making it, merging into it, setting it up, checking it and removing it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.core import git, masking, repository, worktrees
from bulma_bus.core.errors import Refused
from bulma_bus.core.text import lines, quoted
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.runner import outputs, places, prompts, start
from bulma_bus.runner.claim import HeldUp, SentBack, TaskClaim
from bulma_bus.runner.launcher import AnyOf, Launcher
from bulma_bus.runner.places import Base
from bulma_bus.runner.records import RED_START, RunOver
from bulma_bus.tasks import acceptance, story
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.files import CANCELLED, OPEN, START, TaskFile
from bulma_bus.tasks.story import CHECK, SETUP, TaskStep

_DUE = "due"  # as a task's `set_up`: its worktree is furnished, and --setup has yet to run on what is there now


class Worktree:
    """A task's. Each method raises Refused if git fails."""

    def __init__(self, context: Context, launcher: Launcher, claim: TaskClaim, env: Mapping[str, str]) -> None:
        self._context, self._launcher, self._claim, self._env = context, launcher, claim, env
        self._options, self._place, self.folder = launcher.options, claim.place, claim.place.worktree
        self._checkout, self._stop = Path(str(context.location.checkout)), AnyOf(launcher.stop, claim.lost)
        self._failed_setup = ""
        self._set_aside: list[Path] | None = None  # since the last launch; None until that has been looked at

    def make(self, workflow: Workflow) -> Context:
        """Make whatever is missing, and clear what a killed run has left. Returns the bus as it is seen from there."""
        task, branch = self._claim.file(), self._place.branch
        if not self.is_there() and (task.set_up or task.tidy_to):
            task.set_up = task.tidy_to = ""
            self._claim.note(set_up="", tidy_to="")
        places.restore(self._context, self.folder, branch, task.branch_start, self._stop)
        self._there = places.context_in_worktree(self._context, self._place, workflow)
        if task.text_given or task.tidy_to:  # so something has been started here before
            self._launcher.await_earlier(self._there, task.id)  # which may yet hand the task in
        worktrees.clear_locks(self.folder, branch)
        if task.tidy_to.isalnum():
            if not self._has_only_our_commits(task.tidy_to):  # a check's, or else the user's
                kept = _keep(self._checkout, branch, self.tip())
                self._launcher.tell(task.id, f"commits that came after a killed run's last step are moved to {kept}")
            worktrees.tidy(self.folder, branch, task.tidy_to)
            worktrees.note_ignored(self.folder)
        if task.tidy_to:
            self._claim.note(tidy_to="")
        if not task.set_up and self._is_at_rest():
            with self._put_back(set_up=_DUE):
                self._furnish(is_new=True)
        return self._there

    def get_ready(self, builds_on: Mapping[str, str]) -> None:
        """For its agents. What an earlier one has left unfinished is not touched, and nor is a job's work moved."""
        task = self._claim.file()
        commits = {**builds_on, **task.builds_on} if task.has_job else {**task.builds_on, **builds_on}
        if commits != task.builds_on:
            self._claim.note(builds_on=commits)
        if not ((commits or self._options.setup) and self._is_at_rest()):
            return
        try:
            if not task.has_job:
                self.catch_up()
            self._failed_setup = ""
            self._set_up()
        except SentBack as why:
            if why.conflict:
                self._claim.leave_conflict(why.conflict)
            elif self._options.from_red or self.look().commits:  # so an agent may be able to put it right
                self._failed_setup = str(why)
            else:
                raise Refused(str(why)) from None

    def notes(self) -> str:
        location = self._context.location
        subfolder = os.path.relpath(location.start or self._checkout, self._checkout)
        subfolder = subfolder if subfolder != os.curdir and (self.folder / subfolder).is_dir() else ""
        task = self._claim.task()
        left = self._left() if any(each.step == story.LAUNCH for each in task.story) else ""
        return prompts.notes(task, subfolder, self._options.check, self._conflicts(), self._failed_setup, left)

    def is_there(self) -> bool:
        return worktrees.is_worktree(self._checkout, self.folder) and self.folder.is_dir()

    def after_launch(self, workflow: Workflow) -> None:
        """What a launch has broken must neither fail the next one, nor hold up other tasks."""
        self._set_aside = None
        if not self.is_there() and self._claim.is_held():
            self._launcher.tell(self._place.task, "its worktree was deleted, and is made again from its branch")
            self.make(workflow)
            self.get_ready({})
        worktrees.clear_locks(self.folder, self._place.branch)
        if self._options.land and repository.branch_of(str(self.folder)) == self._options.land:
            git.to_the_end(self.folder, "update-ref", "--no-deref", "HEAD", "HEAD")

    def own_changes(self) -> dict[str, str]:
        """Without what it builds on."""
        task = self._claim.file()
        others = (each for each in (task.base or task.branch_start, *task.builds_on.values()) if each.isalnum())
        ok, base = git.run(self._checkout, "merge-base", task.commit, *others)
        return changes(self._checkout, base, task.commit) if ok else {}

    def _left(self) -> str:
        own = ("--first-parent", "--no-show-signature", "-20", f"{self._claim.file().branch_start}..HEAD", "--")
        status = ("--no-optional-locks", "-c", "color.status=false", "status", "--short")
        begun = worktrees.half_done(self.folder)
        said = (git.run(self.folder, "log", "--format=commit %h %s", *own), git.run(self.folder, *status))
        return masking.masked(lines(begun and f"git {begun} is half done", *(text for ok, text in said if ok)))

    def look(self) -> acceptance.Findings:
        worktrees.show_hidden_edits(self.folder)
        return acceptance.look(self._claim.read(acceptance.branch_of))

    def tip(self) -> str:
        branch = self._place.branch
        return repository.commit_of(str(self._checkout), branch) or git.commit_id(
            self._checkout, f"refs/heads/{branch}"
        )

    def catch_up(self) -> None:
        """Merge all that the task builds on. Raises SentBack at a conflict, which is left for its agent."""
        for name, commit in sorted(self._claim.file().builds_on.items(), key=lambda each: each[0] != START):
            if not git.contains(self.folder, "HEAD", commit) and git.commit_id(self.folder, commit):
                self._merge(name, commit)

    def check(self) -> None:
        """Unless this very tree has passed already. Raises SentBack."""
        command = self._options.check
        if not command:
            return
        commit, tree = git.answer(self.folder, "rev-parse", "HEAD", "HEAD^{tree}").split()
        if not story.has_passed(self._claim.read(lambda board, task: story.steps_of(board, task.id)), command, tree):
            self._set_up()
            self._run(TaskStep(CHECK, commit=commit, tree=tree, command=command))
        self._claim.note(checked=commit)

    @contextmanager
    def judging(self) -> Iterator[None]:
        """Around a command that plays a judge."""
        if not self._is_at_rest():
            yield
            return
        try:
            self._set_up()
        except (SentBack, HeldUp) as why:  # the judge will say what that means
            self._launcher.tell(self._place.task, str(why).partition("\n")[0])
        with self._put_back():
            yield

    def _merge(self, name: str, commit: str) -> None:
        task = self._claim.file()
        what = (self._options.land or task.starts_from) if name == START else name
        has_begun = self.tip() != (task.base or task.branch_start)
        self._set_aside_ignored()
        self._claim.note(tidy_to=(before := self.tip()), set_up=_DUE)
        settings = ("-c", "rerere.enabled=false", "-c", f"branch.{task.branch}.mergeOptions=", *author(self._checkout))
        plainly = ("--ff", "--no-edit", "--no-log", "--no-autostash", "--no-gpg-sign", "--no-verify-signatures")
        words = (*git.NO_HOOKS, *settings, "merge", *plainly, "-m", f"Merge {what} into {task.branch}", commit)
        is_merged, complaint = git.stoppable(self.folder, *words, stop=self._stop)
        conflicts = [] if is_merged else self._conflicts()
        if not (is_merged or conflicts):
            worktrees.clear_locks(self.folder, task.branch)
            worktrees.tidy(self.folder, task.branch, before)
            self._claim.note(tidy_to="")
            raise Refused(f"git could not merge {quoted(what)} into {task.branch}: {quoted(complaint, 400)}")
        self._furnish(is_new=False)
        worktrees.note_ignored(self.folder)
        if conflicts:
            reason = (
                f"It conflicts with {quoted(what)} in {task_text.files(conflicts)}. That merge is left in its worktree."
            )
            raise SentBack(reason, counts=commit in task.document.names("conflicts"), conflict=commit)
        step = TaskStep(story.MERGED, commit=(tip := self.tip()), text=what)
        self._claim.note(step, tidy_to="", merged=tip if task.commit else "", base=task.base if has_begun else tip)
        self._launcher.tell(task.id, f"merged {quoted(what)} into its branch")

    def _set_up(self) -> None:
        command = self._options.setup
        if command and self._claim.file().set_up != (mark := acceptance.digest(command)):
            self._run(TaskStep(SETUP, commit=self.tip(), command=command))
            self._claim.note(set_up=mark)

    def _run(self, step: TaskStep) -> None:
        """Raises SentBack, or HeldUp if the fault is not the task's."""
        with self._put_back():
            step = self._launcher.shell(self._there, step, subject=self._place.task, env=self._env, stop=self._stop)
            mended = self._mended(step)
        self._claim.check_not_lost()
        if mended:
            cause = f"The check has changed {task_text.files(mended)}, so it has not passed on what is committed"
            reason = f"{cause}. Run it, and commit its changes."
            self._claim.note(step.replace(at="", seconds=0, text=reason))
            raise SentBack(reason)
        if not step.passed:
            self._check_the_target()
            raise SentBack(lines(outputs.account(step), *self._hints()))

    def _mended(self, step: TaskStep) -> list[str]:
        """The task's own files that a check has rewritten, as a formatter does, but for those that it always writes."""
        rewritten = git.differing(self.folder, step.commit) if step.step == CHECK and step.passed else set()
        if rewritten := rewritten - self._launcher.rewritten:
            rewritten &= git.differing(self.folder, self._claim.file().branch_start, step.commit)
        return sorted(rewritten)

    def _check_the_target(self) -> None:
        """Someone else's commit may have turned it red."""
        task = self._claim.file()
        base = Base(self._options.land, task.builds_on.get(START, task.branch_start))
        is_tip = base.name and base.commit == git.commit_id(self._checkout, f"refs/heads/{base.name}")
        if is_tip and (why := start.why_red(self._context, self._launcher, base)):
            self._launcher.ended = RunOver(RED_START, why)
            raise HeldUp(f"{quoted(base.name)} fails without this task's work too, at {base.commit[:10]}.")

    def _hints(self) -> Iterator[str]:
        task = self._claim.file()
        if task.merged and task.checked:
            yield (
                f"It passed at {task.checked[:10]}, before others' work was merged in. git diff {task.checked[:10]} "
                "shows that work. Make both sides work together, and undo neither."
            )
        if self._set_aside:
            moved = task_text.files([str(each) for each in self._set_aside])
            yield f"A clone lacks what git ignores, so new files of that kind were first moved to {moved}."

    @contextmanager
    def _put_back(self, **afterwards: str) -> Iterator[None]:
        """Whatever the block does to a worktree that was at rest is undone, by the next run if this one is killed."""
        self._claim.note(tidy_to=(commit := self.tip()))
        is_done = False
        self._set_aside_ignored()
        try:
            yield
            is_done = not self._stop.is_set()
        finally:
            worktrees.clear_locks(self.folder, self._place.branch)
            worktrees.tidy(self.folder, self._place.branch, commit)
            worktrees.note_ignored(self.folder)
            self._claim.note(None, tidy_to="", **(afterwards if is_done else {}))

    def _set_aside_ignored(self) -> None:
        if self._set_aside is None:
            self._set_aside = worktrees.set_aside_ignored(self.folder)

    def _has_only_our_commits(self, commit: str) -> bool:
        """On top of that one."""
        tip = self.tip()
        last = git.answer(self.folder, "log", "-1", "--no-show-signature", "--format=%P %s", tip)
        return tip == commit or (last.startswith(commit) and last.endswith(f" into {self._place.branch}"))

    def _furnish(self, *, is_new: bool) -> None:
        warn = partial(self._launcher.tell, self._place.task)
        worktrees.furnish(self._checkout, self.folder, is_new=is_new, warn=warn, stop=self._stop)

    def _is_at_rest(self) -> bool:
        is_on_branch = git.head(self.folder)[0] == self._place.branch
        return is_on_branch and not worktrees.half_done(self.folder) and worktrees.is_clean(self.folder)

    def _conflicts(self) -> list[str]:
        if not worktrees.half_done(self.folder):
            return []
        entries = git.answer(self.folder, "ls-files", "--unmerged", "-z").split("\0")[:-1]
        return list(dict.fromkeys(each.partition("\t")[2] for each in entries))


@cache
def author(checkout: Path) -> tuple[str, ...]:
    """Git's options for a commit of ours. It is made in the user's name, if git knows that."""
    if all(git.run(checkout, "var", f"GIT_{role}_IDENT")[0] for role in ("AUTHOR", "COMMITTER")):
        return ()
    return ("-c", "user.name=Bulma Bus", "-c", "user.email=bulma-bus@localhost")


def clear_away(context: Context, claim: TaskClaim) -> None:
    """Remove a landed task's worktree and then its branch, unless they hold anything that has not landed."""
    task, place, checkout = claim.file(), claim.place, Path(str(context.location.project))
    if not task.landed or git.commit_id(checkout, f"refs/heads/{place.branch}") not in (task.commit, task.merged):
        return
    if not places.has_other_work(place, checkout):
        places.remove(context, place.worktree, place.branch)


def _keep(checkout: Path, branch: str, tip: str) -> str:
    """Save commits that a task's branch is about to lose. Returns the branch that has them."""
    git.answer(checkout, "update-ref", f"refs/heads/{(kept := f'{branch}-{tip[:10]}')}", tip)
    return kept


def drop_rejected(context: Context, claim: TaskClaim) -> TaskFile:
    """Have a task begin anew if it is to be worked on, and builds on one that was rejected. Returns its file."""
    task, place, checkout = claim.file(), claim.place, Path(str(context.location.project))
    found = claim.read(lambda board, _: [board.find(name) for name in task.builds_on if name not in (START, task.id)])
    rejected = [each.id for each in found if each and each.status == CANCELLED]
    if not rejected or task.status != OPEN or task.handed_in or task.has_job:
        return task
    if tip := git.commit_id(checkout, f"refs/heads/{place.branch}"):
        if places.has_other_work(place, checkout):
            raise Refused(f"It builds on {rejected[0]}, which was rejected. Commit what is in {place.worktree}.")
        kept = _keep(checkout, place.branch, tip)
        why = (
            f"It built on {', '.join(rejected)}, which the user rejected, so it begins anew. Its old work is on {kept}."
        )
        claim.note(TaskStep(story.SENT_BACK, text=why), sent_back=why)
        places.remove(context, place.worktree, place.branch)
    claim.note(builds_on={})
    return claim.file()


def changes(checkout: Path, old: str, new: str) -> dict[str, str]:
    """A task's keys `diff` and `lines`."""
    ok, counted = git.run(checkout, "diff-tree", "-r", "--numstat", "--find-renames", old, new)
    rows = [row.split("\t")[:2] for row in counted.split("\n") if ok and row[:1].isdecimal()]
    added, removed = (sum(int(row[at]) for row in rows) for at in (0, 1))
    return {"diff": f"{old} {new}", "lines": f"+{added} -{removed}"} if ok else {}
