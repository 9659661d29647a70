"""Trying the set-up and the check on a commit that has none of the tasks' work, so that no task is blamed for it."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from textwrap import indent

from bulma_bus.agents.context import Context
from bulma_bus.core import git, worktrees
from bulma_bus.core.text import blockquote, lines, quoted
from bulma_bus.runner import outputs, places
from bulma_bus.runner.launcher import LANE_VARIABLE, Launcher
from bulma_bus.runner.places import Base
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.files import START, run_lock
from bulma_bus.tasks.story import CHECK, SETUP, TaskStep


def why_red(context: Context, launcher: Launcher, base: Base) -> str:
    """Empty if the commit passes, or is not to be tried. A run tries each commit once."""
    options = launcher.options
    if options.from_red or not (options.setup or options.check):
        return ""
    with launcher.turn(run_lock(context.location, START)):
        if base.commit not in launcher.tried:
            launcher.tried[base.commit] = _try(context, launcher, base)
            launcher.stage(START, "")
    return launcher.tried[base.commit]


def _try(context: Context, launcher: Launcher, base: Base) -> str:
    """In a worktree of its own, made as a task's is."""
    options, location = launcher.options, context.location
    checkout, folder = Path(str(location.checkout)), places.worktree_for(location, START)
    steps = [TaskStep(SETUP, command=options.setup), TaskStep(CHECK, command=options.check)]
    with places.lane(location) as lane:
        places.remove(context, folder)
        try:
            places.restore(context, folder, "", base.commit, launcher.stop)
            worktrees.furnish(checkout, folder, is_new=True, warn=partial(launcher.tell, START), stop=launcher.stop)
            there, removed = places.context_at(context, folder), set[str]()
            launcher.await_earlier(there, START)
            for step in (each.replace(commit=base.commit) for each in steps if each.command):
                removed |= git.untracked(folder)
                worktrees.tidy(folder, "", base.commit)
                step = launcher.shell(there, step, subject=START, env={LANE_VARIABLE: str(lane)}, task=START)
                if not step.passed:
                    return _account(base, step, sorted(removed))
            launcher.rewritten |= git.differing(folder, base.commit)
        finally:
            places.remove(context, folder)
    return ""


def _account(base: Base, step: TaskStep, removed: list[str]) -> str:
    first, _, end = outputs.account(step).partition("\n")
    return lines(
        f"The {step.step} fails on {quoted(base.name)} even without any task's work. {first}",
        end and indent(blockquote(end), "  "),
        "It ran at the top of a new worktree, which has only what is committed and what .worktreeinclude names.",
        removed and f"Git does not ignore {task_text.files(removed)}, so that was removed after the set-up.",
        "Put that right, or add --from-red to go on anyway.",
    )
