"""What `run` itself does in a worktree: making it, merging into it, setting it up and checking it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from textwrap import indent

from bulma_bus.agents import identity
from bulma_bus.core import furnishing, git, masking, repository, worktrees
from bulma_bus.core.errors import Refused
from bulma_bus.core.text import blockquote, lines, quoted
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.runner import outputs, places, prompts
from bulma_bus.runner.claim import HeldUp, SentBack, TaskClaim, context_at
from bulma_bus.runner.launcher import LANE_VARIABLE, AnyOf, Launcher
from bulma_bus.runner.places import Base
from bulma_bus.runner.records import RED_START, RunOver
from bulma_bus.runner.run import Run
from bulma_bus.tasks import acceptance, story
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.files import START, run_lock
from bulma_bus.tasks.story import CHECK, SETUP, TaskStep

_DUE = "due"  # as a task's `set_up`: its worktree is furnished, and --setup has yet to run on what is there now


class Worktree:
    """A task's. Each method raises Refused if git fails."""

    launcher: Launcher  # once it is made. Its context is the bus as it is seen from there

    def __init__(self, run: Run, claim: TaskClaim, workflow: Workflow, lane: int) -> None:
        self._run, self.claim, self._workflow, self._lane = run, claim, workflow, lane
        self._options, self._branch, self.folder = run.options, claim.place.branch, claim.place.worktree
        self._stop, self._tell = AnyOf(run.stop, claim.lost), partial(run.tell, claim.place.task)
        self._failed_setup = ""
        self._set_aside: list[Path] | None = None  # since the last launch; None until that has been looked at

    def make(self) -> None:
        """Make whatever is missing, and clear what a killed run has left."""
        task, branch = self.claim.file(), self._branch
        if not self._is_there() and (task.set_up or task.tidy_to):
            task.set_up = task.tidy_to = ""
            self.claim.note(set_up="", tidy_to="")
        places.restore(self._run.context, self.folder, branch, task.branch_start, self._stop)
        there = context_at(self.claim.context, self.folder)
        there.location.workflow = self._workflow  # for a new job, whatever file is checked out there
        env = {"BULMA_AGENT": self.claim.place.agent, identity.TASK_VARIABLE: task.id, LANE_VARIABLE: str(self._lane)}
        self.launcher = Launcher(self._run, there, task.id, env, self.claim.lost)
        if task.text_given or task.tidy_to:  # so something has been started here before
            self.launcher.await_earlier()  # which may yet hand the task in
        worktrees.clear_locks(self.folder, branch)
        if task.tidy_to.isalnum():
            if not self._has_only_our_commits(task.tidy_to):  # a check's, or else the user's
                kept = places.keep_aside(self._run.checkout, branch, self.tip())
                self._tell(f"commits that came after a killed run's last step are moved to {kept}")
            self._go_back_to(task.tidy_to)
        elif task.tidy_to:  # a hand edit
            self.claim.note(tidy_to="")
        if not task.set_up and self._is_at_rest():
            with self._put_back(set_up=_DUE):
                self._furnish(is_new=True)

    def _has_only_our_commits(self, commit: str) -> bool:
        """On top of that one."""
        tip = self.tip()
        last = git.answer(self.folder, "log", "-1", "--no-show-signature", "--format=%P %s", tip)
        return tip == commit or (last.startswith(commit) and last.endswith(f" into {self._branch}"))

    def _furnish(self, *, is_new: bool) -> None:
        furnishing.furnish(self._run.checkout, self.folder, is_new=is_new, warn=self._tell, stop=self._stop)

    # For its agents

    def get_ready(self, builds_on: Mapping[str, str]) -> None:
        """What an earlier agent has left unfinished is not touched, and nor is a job's work moved."""
        task = self.claim.file()
        commits = {**builds_on, **task.builds_on} if task.has_job else {**task.builds_on, **builds_on}
        if commits != task.builds_on:
            self.claim.note(builds_on=commits)
        if not ((commits or self._options.setup) and self._is_at_rest()):
            return
        try:
            if not task.has_job:
                self.catch_up()
            self._failed_setup = ""
            self._set_up()
        except SentBack as why:
            if why.conflict:
                self.claim.leave_conflict(why.conflict)
            elif self._options.from_red or self.look().commits:  # so an agent may be able to put it right
                self._failed_setup = str(why)
            else:
                raise Refused(str(why)) from None

    def notes(self) -> str:
        """For each prompt."""
        subfolder = os.path.relpath(self._run.context.location.start or self._run.checkout, self._run.checkout)
        subfolder = subfolder if subfolder != os.curdir and (self.folder / subfolder).is_dir() else ""
        task = self.claim.task()
        left = self._left() if any(each.step == story.LAUNCH for each in task.story) else ""
        return prompts.notes(task, subfolder, self._options.check, self._conflicts(), self._failed_setup, left)

    def _left(self) -> str:
        own = ("--first-parent", "--no-show-signature", "-20", f"{self.claim.file().branch_start}..HEAD", "--")
        status = ("--no-optional-locks", "-c", "color.status=false", "status", "--short")
        begun = worktrees.half_done(self.folder)
        said = (git.run(self.folder, "log", "--format=commit %h %s", *own), git.run(self.folder, *status))
        return masking.masked(lines(begun and f"git {begun} is half done", *(text for ok, text in said if ok)))

    @contextmanager
    def launching(self) -> Iterator[None]:
        """Around one launch. What that has broken must neither fail the next one, nor hold up other tasks."""
        with self.claim.launching():
            yield
        self._set_aside = None
        if not self._is_there() and self.claim.is_held():
            self._tell("its worktree was deleted, and is made again from its branch")
            self.make()
            self.get_ready({})
        worktrees.clear_locks(self.folder, self._branch)
        if self._options.land and repository.branch_of(str(self.folder)) == self._options.land:
            # Its agent has checked that branch out, and other tasks must not land in its worktree.
            git.to_the_end(self.folder, "update-ref", "--no-deref", "HEAD", "HEAD")

    # Asking git about it

    def look(self) -> acceptance.Findings:
        worktrees.show_hidden_edits(self.folder)
        return acceptance.look(self.claim.read(acceptance.branch_of))

    def tip(self) -> str:
        checkout = self._run.checkout
        return repository.commit_of(str(checkout), self._branch) or git.tip(checkout, self._branch)

    def own_changes(self) -> dict[str, str]:
        """Without what it builds on."""
        task = self.claim.file()
        others = (each for each in (task.base or task.branch_start, *task.builds_on.values()) if each.isalnum())
        ok, base = git.run(self._run.checkout, "merge-base", task.commit, *others)
        return changes(self._run.checkout, base, task.commit) if ok else {}

    def _is_there(self) -> bool:
        return worktrees.is_worktree(self._run.checkout, self.folder) and self.folder.is_dir()

    def _is_at_rest(self) -> bool:
        return worktrees.is_at_rest(self.folder, self._branch)

    def _conflicts(self) -> list[str]:
        if not worktrees.half_done(self.folder):
            return []
        entries = git.answer(self.folder, "ls-files", "--unmerged", "-z").split("\0")[:-1]
        return list(dict.fromkeys(each.partition("\t")[2] for each in entries))

    # Merging into it

    def catch_up(self) -> None:
        """Merge all that the task builds on. Raises SentBack at a conflict, which is left for its agent."""
        for name, commit in sorted(self.claim.file().builds_on.items(), key=lambda each: each[0] != START):
            if not git.contains(self.folder, "HEAD", commit) and git.commit_id(self.folder, commit):
                self._merge(name, commit)

    def _merge(self, name: str, commit: str) -> None:
        task, checkout, branch, before = self.claim.file(), self._run.checkout, self._branch, self.tip()
        what = (self._options.land or task.starts_from) if name == START else name
        self._set_aside_ignored()
        self.claim.note(tidy_to=before, set_up=_DUE)
        settings = ("-c", "rerere.enabled=false", "-c", f"branch.{branch}.mergeOptions=", *git.author(checkout))
        plainly = ("--ff", "--no-edit", "--no-log", "--no-autostash", "--no-gpg-sign", "--no-verify-signatures")
        words = (*git.NO_HOOKS, *settings, "merge", *plainly, "-m", f"Merge {what} into {branch}", commit)
        is_merged, complaint = git.stoppable(self.folder, ("git", *words), self._stop)
        conflicts = [] if is_merged else self._conflicts()
        if not (is_merged or conflicts):
            self._go_back_to(before)
            raise Refused(f"git could not merge {quoted(what)} into {branch}: {quoted(complaint, 400)}")
        self._furnish(is_new=False)
        worktrees.note_ignored(self.folder)
        if conflicts:
            files = task_text.files(conflicts)
            reason = f"It conflicts with {quoted(what)} in {files}. That merge is left in its worktree."
            raise SentBack(reason, counts=commit in task.document.names("conflicts"), conflict=commit)
        has_begun = before != (task.base or task.branch_start)
        step = TaskStep(story.MERGED, commit=(tip := self.tip()), text=what)
        self.claim.note(step, tidy_to="", merged=tip if task.commit else "", base=task.base if has_begun else tip)
        self._tell(f"merged {quoted(what)} into its branch")

    # The user's commands

    def check(self) -> None:
        """Unless this very tree has passed already. Raises SentBack."""
        command = self._options.check
        if not command:
            return
        commit, tree = git.answer(self.folder, "rev-parse", "HEAD", "HEAD^{tree}").split()
        if not story.has_passed(self.claim.read(lambda board, task: story.steps_of(board, task.id)), command, tree):
            self._set_up()
            self._run_or_send_back(TaskStep(CHECK, commit=commit, tree=tree, command=command))
        self.claim.note(checked=commit)

    @contextmanager
    def judging(self) -> Iterator[None]:
        """Around a command that plays a judge."""
        if not self._is_at_rest():
            yield
            return
        try:
            self._set_up()
        except (SentBack, HeldUp) as why:  # the judge will say what that means
            self._tell(str(why).partition("\n")[0])
        with self._put_back():
            yield

    def _set_up(self) -> None:
        command = self._options.setup
        if command and self.claim.file().set_up != (mark := acceptance.digest(command)):
            self._run_or_send_back(TaskStep(SETUP, commit=self.tip(), command=command))
            self.claim.note(set_up=mark)

    def _run_or_send_back(self, step: TaskStep) -> None:
        """Raises SentBack, or HeldUp if the fault is not the task's."""
        with self._put_back():
            step = self.launcher.shell(step)
            mended = self._mended(step)
        self.claim.check_not_lost()
        if mended:
            cause = f"The check has changed {task_text.files(mended)}, so it has not passed on what is committed"
            reason = f"{cause}. Run it, and commit its changes."
            self.claim.note(step.replace(at="", seconds=0, text=reason))
            raise SentBack(reason)
        if not step.passed:
            self._check_the_target()
            raise SentBack(lines(outputs.account(step), *self._hints()))

    def _mended(self, step: TaskStep) -> list[str]:
        """The task's own files that a check has rewritten, as a formatter does, but for those that it always writes."""
        rewritten = git.differing(self.folder, step.commit) if step.step == CHECK and step.passed else set()
        if rewritten := rewritten - self._run.rewritten:
            rewritten &= git.differing(self.folder, self.claim.file().branch_start, step.commit)
        return sorted(rewritten)

    def _check_the_target(self) -> None:
        """Someone else's commit may have turned it red."""
        task = self.claim.file()
        base = Base(self._options.land, task.builds_on.get(START, task.branch_start))
        if base.name and base.commit == git.tip(self._run.checkout, base.name) and end_if_red(self._run, base):
            raise HeldUp(f"{quoted(base.name)} fails without this task's work too, at {base.commit[:10]}.")

    def _hints(self) -> Iterator[str]:
        task = self.claim.file()
        if task.merged and task.checked:
            yield (
                f"It passed at {task.checked[:10]}, before others' work was merged in. git diff {task.checked[:10]} "
                "shows that work. Make both sides work together, and undo neither."
            )
        if self._set_aside:
            moved = task_text.files([str(each) for each in self._set_aside])
            yield f"A clone lacks what git ignores, so new files of that kind were first moved to {moved}."

    # Undoing what a step has done

    @contextmanager
    def _put_back(self, **afterwards: str) -> Iterator[None]:
        """Whatever the block does to a worktree that was at rest is undone, by the next run if this one is killed."""
        self.claim.note(tidy_to=(commit := self.tip()))
        is_done = False
        self._set_aside_ignored()
        try:
            yield
            is_done = not self._stop.is_set()
        finally:
            self._go_back_to(commit, **(afterwards if is_done else {}))

    def _go_back_to(self, commit: str, **noted: str) -> None:
        worktrees.clear_locks(self.folder, self._branch)
        worktrees.tidy(self.folder, self._branch, commit)
        worktrees.note_ignored(self.folder)
        self.claim.note(None, tidy_to="", **noted)

    def _set_aside_ignored(self) -> None:
        if self._set_aside is None:
            self._set_aside = worktrees.set_aside_ignored(self.folder)


def changes(checkout: Path, old: str, new: str) -> dict[str, str]:
    """A task's keys `diff` and `lines`."""
    ok, counted = git.run(checkout, "diff-tree", "-r", "--numstat", "--find-renames", old, new)
    rows = [row.split("\t")[:2] for row in counted.split("\n") if ok and row[:1].isdecimal()]
    added, removed = (sum(int(row[at]) for row in rows) for at in (0, 1))
    return {"diff": f"{old} {new}", "lines": f"+{added} -{removed}"} if ok else {}


# The trial of a commit that has none of the tasks' work, so that no task is blamed for it


def end_if_red(run: Run, base: Base) -> bool:
    """End the run if the set-up or the check fails there, and return whether it did. Each commit is tried once."""
    options = run.options
    if options.from_red or not (options.setup or options.check):
        return False
    with run.turn(run_lock(run.context.location, START)):
        if base.commit not in run.trials:
            run.trials[base.commit] = _try(run, base)
    if why := run.trials[base.commit]:
        run.ended = RunOver(RED_START, why)
    return bool(why)


def _try(run: Run, base: Base) -> str:
    """In a worktree of its own, made as a task's is. Returns why it fails, if it does."""
    context, folder, removed = run.context, places.worktree_for(run.context.location, START), set[str]()
    steps = [TaskStep(SETUP, command=run.options.setup), TaskStep(CHECK, command=run.options.check)]
    with places.lane(context.location) as lane:
        places.remove(context, folder)
        try:
            places.restore(context, folder, "", base.commit, run.stop)
            furnishing.furnish(run.checkout, folder, is_new=True, warn=partial(run.tell, START), stop=run.stop)
            launcher = Launcher(run, context_at(context, folder), START, {LANE_VARIABLE: str(lane)}, task=START)
            launcher.await_earlier()
            for step in (each.replace(commit=base.commit) for each in steps if each.command):
                removed |= git.untracked(folder)
                worktrees.tidy(folder, "", base.commit)
                if not (step := launcher.shell(step)).passed:
                    return _why_red(base, step, sorted(removed))
            run.rewritten |= git.differing(folder, base.commit)
        finally:
            places.remove(context, folder)
    return ""


def _why_red(base: Base, step: TaskStep, removed: list[str]) -> str:
    first, _, end = outputs.account(step).partition("\n")
    return lines(
        f"The {step.step} fails on {quoted(base.name)} even without any task's work. {first}",
        end and indent(blockquote(end), "  "),
        "It ran at the top of a new worktree, which has only what is committed and what .worktreeinclude names.",
        removed and f"Git does not ignore {task_text.files(removed)}, so that was removed after the set-up.",
        "Put that right, or add --from-red to go on anyway.",
    )
