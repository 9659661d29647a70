"""What git says has happened in a checkout."""

from __future__ import annotations

from bulma_bus.frozen import Frozen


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
