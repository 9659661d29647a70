"""`bus.worktree`."""

from __future__ import annotations

import os

from bulma_bus.agents import membership
from bulma_bus.api.group import Group
from bulma_bus.views.agents import Agent, agent_of


class WorktreeApi(Group):
    """Which agent works in which git worktree."""

    def bind(self, path: os.PathLike[str] | str | None = None) -> Agent:
        """Take a checkout of this repository, by default the current one, for the caller alone. Returns the agent.

        Its tasks are checked there, and its artifacts come from there. Raises `BadInput` if `path` is no checkout of
        this repository, and `Refused` if an agent that is present holds it.
        """
        top = membership.check_worktree(self._context.location, path or "")
        return self._context.write(lambda tx, actor: agent_of(tx, membership.bind_worktree(tx, actor, top)))
