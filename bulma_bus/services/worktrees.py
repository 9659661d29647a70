"""Adding a job, and the git worktree that it may ask for."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from bulma_bus.errors import BadInput
from bulma_bus.handoff import jobs
from bulma_bus.handoff.workflow import in_force
from bulma_bus.services.transitions import with_git
from bulma_bus.system import git

if TYPE_CHECKING:
    from bulma_bus.context import Context
    from bulma_bus.handoff.hop import Hop
    from bulma_bus.handoff.requests import Request


def add_job(context: Context, request: Request, *, worktree: bool) -> Hop:
    location = context.location
    request = request.checked(in_force(location.checkout))
    if not worktree:
        return with_git(context, partial(jobs.add, worktree=""), request)
    if not (location.git and location.checkout.path and location.project.path):
        raise BadInput(f"--worktree needs a git repository, and {location.checkout} is not in one.")
    path = location.home / "workspaces" / f"{location.project.path.name.removesuffix('.git')}-{request.job}"
    add = partial(jobs.add, worktree=str(path))
    with_git(context, add, request, rehearse=True)  # a refusal must not leave a checkout behind
    git.add_worktree(location.checkout.path, path, request.branch or str(request.job), context.store.make_folder)
    return with_git(context, add, request)
