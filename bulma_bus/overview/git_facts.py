"""What git knows of the work in a checkout, for `resume`. Git runs while the bus is being read."""

from __future__ import annotations

import os
from contextlib import ExitStack, closing
from functools import cached_property

from bulma_bus.core import git, repository
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.git_queries import Queries, Query, is_commit_id
from bulma_bus.core.text import count, joined, lines, one_line, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

    from bulma_bus.agents.context import Context
    from bulma_bus.handoff.envelopes import Envelope


class Commit(Frozen):
    """A commit that was made since the frame began."""

    id: str  # shortened, as git shows it
    subject: str  # the first line of its message


class Change(Frozen):
    """A file that is not committed."""

    path: str  # from the top of the checkout; a new folder is one entry, and ends in /
    state: str  # conflict, modified, added, deleted or untracked


class GitFacts(Frozen):
    """The checkout as git sees it. What git did not answer is empty, and `warnings` says so."""

    branch: str = ""  # empty if HEAD is detached
    sha: str = ""  # HEAD; empty before the first commit
    since: str = ""  # the commit at which the frame began, if git could compare HEAD with it
    diverged: bool = False  # HEAD does not descend from `since`, as after a rebase, an amend or a reset
    commits: tuple[Commit, ...] = ()  # those after `since`, newest first; a merge counts as one
    more_commits: int = 0  # how many were left out
    uncommitted: tuple[Change, ...] | None = None  # conflicts first, untracked files last; None if unknown
    more_uncommitted: int = 0  # how many were left out
    has_submodules: bool = False  # uncommitted files inside those are not looked for
    operation: str = ""  # what is half done: merge, rebase, cherry-pick, revert, am or bisect
    warnings: tuple[str, ...] = ()  # whole sentences


SECONDS = 1.0
KEPT = 20  # commits, and files
SHORT = 10  # characters of a commit's id

# By the file in git's folder that shows it. A rebase comes first, because it picks and merges too.
_OPERATIONS = {
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "rebase-merge": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer/todo": "cherry-pick",
    "BISECT_START": "bisect",
}
_BRANCH_LEFT = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")  # the files that name it
# A submodule has settings of its own, which may name programs, so only the commit that it is at is compared.
_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty")


def begin(context: Context, folder: Path, running: ExitStack) -> Pending | None:
    """Start git in `folder`, the top of a checkout, for as long as `running` is open. None outside git."""
    layout = context.location.layout
    if layout is None or layout.top != str(folder):
        layout = repository.Layout.of(str(folder))
    if not (layout.git and os.path.isdir(folder)):
        return None
    return Pending(running.enter_context(closing(Queries(layout.top, SECONDS))), layout.top, layout.git)


class Pending:
    """The questions that git is working on."""

    def __init__(self, queries: Queries, top: str, git_folder: str) -> None:
        self._git, self._top, self._git_folder = queries, top, git_folder
        self._comparisons: dict[tuple[str, str], Comparison] = {}
        self._status: Query | None = None
        self._filters = queries.ask("config", "-z", "--name-only", "--get-regexp", r"^filter\.")
        self._head = queries.ask("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")

    def list_files(self) -> Query:
        """Start `git status`. That needs an answer first, so other work is best done between `begin` and this.

        Status would run a file's filter, and a filter may write. They can only be turned off by name.
        """
        if self._status is None:
            self._git.answer(self._filters)
            if self._filters.code in (0, 1):
                self._git.blank(filter(None, os.fsdecode(bytes(self._filters.output)).split("\0")))
                self._status = self._git.ask(*_STATUS)
            else:
                self._status = Query()
                self._status.complaint = self._filters.complaint
        return self._status

    def list_commits(self, since: str) -> None:
        """Start on the commits that `facts` will list, and on the files if that has not been done."""
        self.list_files()
        self._compare(since, self._checked_out[1])

    def facts(self, since: str, branch: str, verdict: Envelope | None) -> GitFacts:
        """`since` is where the frame began; `branch` and `verdict`, a result, are its job's."""
        status = self.list_files()
        here, sha = self._checked_out
        facts = GitFacts(here, sha, operation=_operation(self._git_folder))
        warnings = [_half_done(facts.operation)]
        is_away = self._is_away(facts, branch)
        if is_away:
            where = f"on the branch {quoted(here)}" if here else "on no branch (HEAD is detached)"
            warnings.append(f"The checkout is {where}, but this job's branch is {quoted(branch)}.")
        judged = verdict.get("sha") if verdict else ""
        work = self._compare(since, sha)
        unjudged = self._compare(judged, f"refs/heads/{branch}" if is_away and sha else sha)
        if work:
            facts = _with_commits(facts, work)
            if not (facts.since or self._git.timed_out):
                warnings.append(f"The request named {since[:SHORT]}, which git cannot find. No commits are listed.")
        if verdict and unjudged:
            warnings.append(_outdated(verdict, unjudged))
        facts = self._with_files(facts, status)
        warnings.append(self._failure(facts, status))
        return facts.replace(warnings=tuple(filter(None, warnings)))

    @cached_property
    def _checked_out(self) -> tuple[str, str]:
        """The branch and the commit."""
        sha, ref = "", ""
        if answer := self._git.answer(self._head):
            sha, _, ref = answer.removesuffix("--\n").partition("\n")
        elif self._head.code:  # there may be no commit yet
            ref = self._git.answer(self._git.ask("symbolic-ref", "--quiet", "HEAD")) or ""
        ref = ref.rstrip("\n")
        return ("" if ref == "HEAD" else ref.removeprefix("refs/heads/")), sha

    def _is_away(self, facts: GitFacts, branch: str) -> bool:
        """Whether another branch than the job's is checked out. A rebase or a bisect only leaves it for a while."""
        left = (repository.read(self._git_folder, name).removeprefix("refs/heads/") for name in _BRANCH_LEFT)
        here = facts.branch or next(filter(None, left), "")
        return bool(branch and (facts.branch or facts.sha)) and here != branch

    def _compare(self, earlier: str, tip: str) -> Comparison | None:
        if not (tip and is_commit_id(earlier)):
            return None
        key = (earlier.lower(), tip)
        if key not in self._comparisons:
            self._comparisons[key] = Comparison(self._git, *key)
        return self._comparisons[key]

    def _with_files(self, facts: GitFacts, status: Query) -> GitFacts:
        listed = self._git.answer(status)
        if listed is None:
            return facts
        entries = [
            each
            for each in listed.split("\0")[:-1]
            if not (each.startswith("??") and git.is_placeholder(self._top, each[3:]))
        ]
        entries.sort(key=lambda entry: not _is_conflict(entry))  # git has put the untracked ones last
        return facts.replace(
            uncommitted=tuple(map(_change, entries[:KEPT])),
            more_uncommitted=max(0, len(entries) - KEPT),
            has_submodules=bool(repository.read(self._top, ".gitmodules", limit=100)),
        )

    def _failure(self, facts: GitFacts, status: Query) -> str:
        if self._git.timed_out:
            return "git gave no answer in a second, so some of its facts are missing. Run git status yourself."
        if facts.uncommitted is None:
            complaint = one_line(status.complaint.decode(errors="replace")) or "it failed"
            return f"git gave no answer: {quoted(complaint, 300)}. There may be uncommitted files."
        return ""


class Comparison:
    """What lies between an earlier commit and the tip of the work. Git starts on it at once."""

    def __init__(self, queries: Queries, earlier: str, tip: str) -> None:
        self.earlier, self.tip, self._git = earlier, tip, queries
        self._listing = None if tip.startswith(earlier) else self._list("--left-right")

    def distance(self) -> tuple[int, int] | None:
        """How many commits only `earlier` has, and how many only `tip` has. None if git cannot tell."""
        lines = self._lines(self._listing)
        if lines is None:
            return None
        if len(lines) < KEPT:
            behind = sum(line.startswith("<") for line in lines)
            return behind, len(lines) - behind
        counts = (self._git.answer(self._ask("--left-right", "--count")) or "").split()
        return (int(counts[0]), int(counts[1])) if len(counts) == 2 else None

    def commits(self) -> tuple[Commit, ...]:
        """The newest of those that only `tip` has."""
        lines = self._lines(self._listing) or []
        if len(lines) == KEPT and any(line.startswith("<") for line in lines):
            lines = self._lines(self._list("--right-only")) or lines
        own = (line[1:].partition(" ") for line in lines if line.startswith(">"))
        return tuple(Commit(commit, subject.rstrip()) for commit, _, subject in own)

    def _list(self, side: str) -> Query:
        return self._ask(side, f"--max-count={KEPT}", "--encoding=UTF-8", "--format=%m%h %<(200,trunc)%s")

    def _ask(self, *options: str) -> Query:
        return self._git.ask("rev-list", "--first-parent", *options, f"{self.earlier}...{self.tip}", "--")

    def _lines(self, listing: Query | None) -> list[str] | None:
        listed = self._git.answer(listing) if listing else ""
        return None if listed is None else [line for line in listed.split("\n") if line.startswith(("<", ">"))]


def _with_commits(facts: GitFacts, work: Comparison) -> GitFacts:
    if (distance := work.distance()) is None:
        return facts
    commits, (behind, ahead) = work.commits(), distance
    return facts.replace(since=work.earlier, diverged=behind > 0, commits=commits, more_commits=ahead - len(commits))


def _outdated(verdict: Envelope, unjudged: Comparison) -> str:
    what = f"{quoted(verdict.status, 40)} from {quoted(verdict.sender, 40)}"
    given = f"The latest verdict, {what}, was for {unjudged.earlier[:SHORT]}"
    if (distance := unjudged.distance()) is None:
        return f"{given}, which is not the commit that is checked out." if is_commit_id(unjudged.tip) else ""
    behind, ahead = distance
    if behind and ahead:
        return f"{given}, which is no longer in the branch's history. It does not cover the present commits."
    if behind:
        return f"{given}, which is {count(behind, 'commit')} ahead of this checkout."
    return f"{given}, an older commit. It does not cover the {count(ahead, 'commit')} since." if ahead else ""


def _operation(git_folder: str) -> str:
    for name, operation in _OPERATIONS.items():
        if os.path.exists(f"{git_folder}/{name}"):
            is_revert = name == "sequencer/todo" and repository.read(git_folder, name, limit=6) == "revert"
            return "revert" if is_revert else operation
    return ""


def _half_done(operation: str) -> str:
    if operation == "bisect":
        return "A git bisect is half done. Go on with it, or end it with git bisect reset."
    if operation:
        return f"A git {operation} is half done. End it with git {operation} --continue, or --abort."
    return ""


def _is_conflict(entry: str) -> bool:
    return entry[:2] in ("DD", "AU", "UD", "UA", "DU", "AA", "UU")


def _change(entry: str) -> Change:
    if _is_conflict(entry):
        return Change(entry[3:], "conflict")
    states = {"?": "untracked", "D": "deleted", "A": "added"}
    return Change(entry[3:], next((states[code] for code in states if code in entry[:2]), "modified"))


# What is printed


def section(facts: GitFacts, items: int) -> str:
    """At most `items` commits and as many files. The warnings are shown elsewhere."""
    if not (facts.branch or facts.sha):
        return ""
    place = f"branch {quoted(facts.branch)}" if facts.branch else "detached HEAD"
    commit = f" at {facts.sha[:SHORT]}" if facts.sha else ", no commit yet"
    return lines(f"Git: {place}{commit}", _commits(facts, items), _files(facts, items))


def _commits(facts: GitFacts, items: int) -> str:
    if not facts.since:
        return ""
    total, since = len(facts.commits) + facts.more_commits, facts.since[:SHORT]
    title = f"{count(total, 'commit') if total else 'No commits'} since the request"
    if facts.diverged:
        title = f"The request named {since}, which HEAD no longer descends from. {count(total, 'other commit')}"
    return _listing(title, [f"{each.id} {one_line(each.subject, 80)}" for each in facts.commits[:items]], total)


def _files(facts: GitFacts, items: int) -> str:
    if facts.uncommitted is None:
        return ""
    total = len(facts.uncommitted) + facts.more_uncommitted
    title = joined(
        " ",
        count(total, "uncommitted file") if total else "No uncommitted files",
        facts.has_submodules and "(not looking inside submodules)",
    )
    return _listing(title, [f"{each.state} {_path(each.path)}" for each in facts.uncommitted[:items]], total)


def _path(path: str) -> str:
    """A long one keeps its end, which has the file's name."""
    shown = one_line(path.replace("\n", "\\n").replace("\t", "\\t"))
    return shown if len(shown) <= 100 else "…" + shown[-99:]


def _listing(title: str, shown: list[str], total: int) -> str:
    if not shown:
        return f"{title}."
    return lines(f"{title}:", *(f"> {each}" for each in shown), total > len(shown) and f"and {total - len(shown)} more")
