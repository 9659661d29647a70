"""Adding a job, and the git worktree that it may ask for."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from bulma_bus.errors import BadInput
from bulma_bus.handoff import jobs
from bulma_bus.services.transitions import with_git
from bulma_bus.system import git_worktrees

if TYPE_CHECKING:
    from bulma_bus.context import Context
    from bulma_bus.handoff.hop import Hop
    from bulma_bus.handoff.requests import Request


def add_job(context: Context, request: Request, *, worktree: bool, base: str | None = None) -> Hop:
    location = context.location
    request = request.well_formed()
    if base and not worktree:
        raise BadInput("--base says where a new worktree's branch starts. Add --worktree, or leave --base out.")
    if not worktree:
        return with_git(context, partial(jobs.add, worktree=""), request)
    if not (location.git and location.checkout.path and location.project.path):
        raise BadInput(f"--worktree needs a git repository, and {location.checkout} is not in one.")
    path = location.home / "workspaces" / f"{location.project.path.name.removesuffix('.git')}-{request.job}"
    add = partial(jobs.add, worktree=str(path))
    with_git(context, add, request, rehearse=True)  # a refusal must not leave a checkout behind
    checkout, store = location.checkout.path, context.store
    branch, started_from = request.branch or str(request.job), ""
    if not git_worktrees.exists(checkout, path):
        if request.branch and not base:
            git_worktrees.fetch_if_unknown(checkout, request.branch, store.warn)
        started_from = git_worktrees.add(checkout, path, branch, base, store.make_folder, store.warn)
    hop = with_git(context, add, request)
    return hop.replace(new_branch=branch, base=started_from) if started_from else hop
