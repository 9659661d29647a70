"""What `run` accepts as a task's work. Its agent only hands it in, and `run` completes it or sends it back.

runner/task.py decides between the two.
"""

from __future__ import annotations

import shlex
import zlib
from collections.abc import Sequence
from pathlib import Path

from bulma_bus.agents.identity import Actor
from bulma_bus.core import git, worktrees
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.names import name_from
from bulma_bus.core.text import PATH_SHOWN, joined, quoted
from bulma_bus.core.transaction import RecordedRefusal, Transaction
from bulma_bus.tasks import claims, story
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.files import BLOCKED, OPEN, RUN_PREFIX, TaskBoard, TaskFile
from bulma_bus.tasks.records import task_of
from bulma_bus.tasks.story import TaskStep

NO_CHANGE, WAIVED = "no change", "waived"  # caveats
EDITED = "The task was edited while its agent was at work. See that the work meets the task as it is now."


def name_for(task: str) -> str:
    """What `run` names a task's agent, branch and worktree after. A file that was added by hand can have any name."""
    name = name_from(task)
    return name if name == task else f"{name or 'task'}-{digest(task)[:6]}"


def digest(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='surrogateescape')):08x}"


def belongs_to_run(task: TaskFile) -> bool:
    """Whether it is, or was last, in the hands of `run`."""
    holder = task.job_holder if task.has_job else task.holder
    return bool(task.branch_start) and holder == RUN_PREFIX + name_for(task.id)


# The text that its agent was given


def note_text_given(board: TaskBoard, task: TaskFile, at: str = "") -> None:
    """An agent is shown the task as it is now. `at` is its branch's tip, if it has worked to an older text."""
    if task.has_job and is_edited(task):  # also by hand
        task.edited = "yes"
    task.text_given, task.text_given_at = _text_of(task), at
    board.save(task)


def is_edited(task: TaskFile) -> bool:
    """Whether it has changed since its agent was last shown it."""
    return task.text_given not in ("", _text_of(task))


def _text_of(task: TaskFile) -> str:
    """A checksum of what its agent is asked to do."""
    body, step = task.document.body.strip(), 1 << 20  # in pieces, or a long one is copied three times
    rest = (digest(body[at : at + step]) for at in range(step, len(body), step))
    return digest(ascii((task.title, body[:step], task.paths, task.needs, *rest)))


def is_for_old_text(task: TaskFile, found: Findings) -> bool:
    """To be shown the new text is not enough, if the agent then changes nothing. A fresh one has to look."""
    return is_edited(task) or task.text_given_at == found.tip


# Handing in, and what follows


def hand_in(board: TaskBoard, task: TaskFile, result: str, artifacts: Sequence[str] = (), commit: str = "") -> None:
    """`commit` is the one that its job ended on."""
    claims.take_back_result(board, task)
    claims.keep_result(board, task, result, artifacts)
    task.handed_in, task.ended_on = stamp(board.tx.now), commit
    board.save(task)


def withdraw(board: TaskBoard, task: TaskFile) -> None:
    """Work on it goes on."""
    claims.take_back_result(board, task)
    task.no_change = task.caveat = ""
    board.save(task)


def send_back(board: TaskBoard, task: TaskFile, reason: str, *, counted: bool) -> int:
    """Returns how often that has counted against it."""
    times = int(task.document.number("times_sent_back")) + counted
    task.sent_back, task.times_sent_back = reason, str(times)
    story.add(board, task.id, TaskStep(story.SENT_BACK, text=reason.partition("\n")[0]))
    withdraw(board, task)
    return times


def accept(board: TaskBoard, task: TaskFile, found: Findings) -> None:
    if found.tip not in (task.commit, task.merged):
        task.commit, task.merged, task.checked = found.tip, "", ""
        if not found.commits and NO_CHANGE not in task.caveat:
            task.caveat = joined(", ", task.caveat, NO_CHANGE)
        board.save(task)


def reopen(board: TaskBoard, task: TaskFile) -> None:
    """A completed task is as it was when it was handed in, and nobody holds it."""
    claims.release(board, task)
    task.handed_in, task.finished_at, task.times_sent_back = stamp(board.tx.now), "", ""


def complete(board: TaskBoard, task: TaskFile) -> tuple[str, ...]:
    """With the result that it was handed in with. Returns the tasks that this opens."""
    task.job_holder = ""
    return claims.complete(board, task)


def note_given_up(board: TaskBoard, task: TaskFile, commits: int) -> None:
    """`run` leaves it to the user, with so many commits of its own."""
    task.unaccepted = str(commits)
    board.save(task)


def is_given_up(task: TaskFile) -> bool:
    """Whether `run` has left it to the user, and nobody has worked on it since."""
    return bool(task.unaccepted) and (task.status in (BLOCKED, OPEN) or task.has_job)


def has_work_to_accept(task: TaskFile) -> bool:
    """As far as `run` saw."""
    return is_given_up(task) and task.unaccepted != "0"


def waive(board: TaskBoard, task: TaskFile, tip: str) -> tuple[str, ...]:
    """Complete it with its branch as that stands, which aborts an unfinished job. Returns the tasks that this opens."""
    task.caveat, task.unaccepted, task.commit, task.merged, task.checked = WAIVED, "", tip, "", ""
    return claims.complete(board, task)


# What git says of the work


class Branch(Frozen):
    """What the bus knows of a task's branch. Git is asked about it outside any transaction."""

    name: str
    start: str
    worktree: Path
    others: tuple[str, ...]  # the branches of its prerequisites, and the one that it lands on
    builds_on: tuple[str, ...]  # commits
    conflicts: tuple[str, ...]  # those whose merge was left to its agents
    checkouts: tuple[Path, ...]  # the user's, the main one first
    reworks: str  # the commit that the user was not content with


class Findings(Frozen):
    """What git says of a task's branch."""

    tip: str
    commits: int  # its own, without those that it merged from its prerequisites or from the user's checkout
    fault: str = ""  # what is wrong in its worktree, with the cure


def branch_of(board: TaskBoard, task: TaskFile) -> Branch:
    location, needed = board.tx.location, filter(None, map(board.find, task.needs))
    folders = dict.fromkeys(map(str, (location.project, location.checkout)))
    checkouts = tuple(Path(each) for each in folders if each != task.worktree)
    others = tuple(filter(None, (*(each.branch for each in needed), task.onto)))
    commits, conflicts = tuple(task.builds_on.values()), tuple(task.document.names("conflicts"))
    return Branch(
        task.branch, task.branch_start, Path(task.worktree), others, commits, conflicts, checkouts, task.reworks
    )


def look_at_branch(branch: Branch) -> Findings:
    """Its worktree may be gone. Raises NoAnswer."""
    return _commits(branch, _others(branch))


def look(branch: Branch) -> Findings:
    """At its worktree too. Raises NoAnswer."""
    others = _others(branch)
    return _commits(branch, others).replace(fault=_worktree_fault(branch, others))


def look_as_agent(branch: Branch) -> Findings | None:
    """A sandbox may keep git from answering, and `run` looks in any case."""
    try:
        return look(branch)
    except git.NoAnswer:
        return None


def _others(branch: Branch) -> list[str]:
    """The commits whose history is not the task's own work."""
    users = (git.commit_id(each, "HEAD") for each in branch.checkouts)
    needed = (git.head(branch.checkouts[0], each)[1] for each in branch.others)
    merged = (
        git.commit_id(branch.checkouts[0], each) for each in {*branch.builds_on, branch.reworks} - {branch.start, ""}
    )
    return list(filter(None, (branch.start, *users, *needed, *merged)))


def _commits(branch: Branch, others: list[str]) -> Findings:
    folder = branch.checkouts[0]
    tip = git.commit_id(folder, f"refs/heads/{branch.name}")
    return Findings(tip, git.commits_beyond(folder, tip, others) if tip else 0)


def _worktree_fault(of: Branch, others: list[str]) -> str:
    folder, branch = of.worktree, of.name
    if begun := worktrees.half_done(folder):
        return f"Its worktree is in the middle of git {begun}. Conclude that, or abort it, as git status says."
    if not worktrees.is_clean(folder):
        where = quoted(str(folder), PATH_SHOWN)
        return f"It has uncommitted files in {where}, which its branch lacks. {worktrees.how_to_clean(folder)}"
    on, commit = git.head(folder)
    if on != branch:
        cure = f"{shlex.join(('git', 'switch', branch))} && git merge {commit[:12]}"
        where = f"the branch {quoted(on, 250)}" if on else "a detached HEAD"
        return f"Its worktree is on {where}, and only {branch} is passed on. Bring the work there: {cure}"
    if marked := _with_markers(folder, of.conflicts):
        return f"The markers of a conflict were committed in {marked}. Resolve the conflict there, and commit that."
    for commit in (each for each in of.builds_on if of.conflicts and git.contains(folder, "HEAD", each)):
        own = git.touched(folder, "HEAD", others) | git.differing(folder, of.start, "HEAD")
        theirs = git.differing(folder, f"{of.start}...{commit}")
        if dropped := sorted((theirs & git.differing(folder, commit, "HEAD")) - own):
            cure = f"Take them back with git checkout {commit[:12]} -- FILE, and commit that"
            return f"Its merge has dropped others' changes to {task_text.files(dropped)}. {cure}."
    if path := worktrees.stranded_submodule(folder, others, of.checkouts[0]):
        return (
            f"It moves the submodule {quoted(path, PATH_SHOWN)} to a commit that is on none of that one's remote "
            "branches, so it would be lost with this worktree. Undo that, or ask the user to push the commit."
        )
    return ""


def _with_markers(folder: Path, merged: Sequence[str]) -> str:
    """Git labels a conflict with the commit that was merged, so no file has these lines for another reason."""
    patterns = [word for commit in merged for word in ("-e", f">>>>>>> {commit}")]
    found, names = git.run(folder, "grep", "-lzF", "--no-color", *patterns) if patterns else (False, "")
    return task_text.files(names.split("\0")[:-1]) if found else ""


# Whether it is acceptable


def fault(actor: Actor, task: TaskFile, found: Findings) -> str:
    """Why the work cannot be accepted, with the cure. Empty if it can."""
    if found.fault or (found.tip and found.tip in (task.commit, task.merged)):  # that was accepted before
        return found.fault
    if task.reworks and not found.commits:
        block = "end its job as blocked" if task.has_job else f"run {actor.command('task', 'block', task.id, 'REASON')}"
        return f"The user has reopened it, so it needs a new commit. If you think that it needs none, {block}"
    if not (found.commits or task.no_change):
        return (
            f"The branch {task.branch} has no commit of its own, and merges or commits made elsewhere do not count. "
            "Commit the work on it. If the task needs no change, say so: "
            + actor.command("task", "done", task.id, "--no-change")
        )
    if not found.tip.startswith(task.ended_on):
        return (
            f"Its job ended on {task.ended_on[:12]}, but {task.branch} is at {found.tip[:12]}. "
            "Commit first, get the verdicts that the new commit needs, and only then end the job."
        )
    return ""


def check(board: TaskBoard, actor: Actor, task: TaskFile, found: Findings | None) -> None:
    """Refuse to hand in what would be sent back. The refusal of an edited task shows its new text."""
    if not found:
        return
    if why := fault(actor, task, found):
        raise Refused(f"{task.id} cannot be handed in yet. {why}")

    def record(tx: Transaction) -> None:
        board = TaskBoard(tx)
        if _text_of(now := board.get(task.id)) == _text_of(task):
            note_text_given(board, now, found.tip)

    if is_edited(task):
        text = f"{task_text.as_edited(task_of(board, task))}\n\nMake the work meet that, commit it, and run this again."
        raise RecordedRefusal(Refused(text), record, essential=False)
