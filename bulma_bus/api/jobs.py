"""`bus.job`."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.context import Context
from bulma_bus.errors import BadInput
from bulma_bus.handoff import jobs
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.job_table import Job
from bulma_bus.handoff.moves import Move
from bulma_bus.handoff.requests import Ask
from bulma_bus.services import handoff as handoff_service
from bulma_bus.system import git
from bulma_bus.views.hop import Hop


class Jobs:
    def __init__(self, context: Context) -> None:
        self._context = context

    def add(
        self,
        job: str,
        graph: str,
        *,
        pr_url: str | None = None,
        branch: str | None = None,
        fields: Mapping[str, object] | None = None,
        body: str = "",
        worktree: bool = False,
    ) -> Hop:
        """Start the job if the main thread is idle. Otherwise admit it as a worker: see `Hop.brief`."""
        ask = Ask.of(graph, job=job, pr_url=pr_url, branch=branch, fields=fields, body=body)
        location, target = self._context.location, ""

        def admit(desk: Desk, ask: Ask) -> Move:
            return jobs.add(desk, ask, target)

        if worktree:
            if not (location.git and location.checkout.path and location.project.path):
                raise BadInput(f"--worktree needs a git repository, and {location.checkout} is not in one.")
            path = location.home / "workspaces" / f"{location.project.path.name.removesuffix('.git')}-{job}"
            target = str(path)
            handoff_service.Desks(self._context).send(
                admit, ask, rehearse=True
            )  # a refusal must not leave a checkout behind
            git.add_worktree(location.checkout.path, path, branch or job, self._context.store.make_folder)
        return handoff_service.Desks(self._context).send(admit, ask)

    def list(self, *, all: bool = False) -> tuple[Job, ...]:
        """The rows of JOBS.md; with `all`, the archived ones before them."""

        def rows(desk: Desk) -> tuple[Job, ...]:
            if desk.tx.damage:
                raise desk.tx.damage[0]
            return (*(desk.board.archived() if all else ()), *desk.board.jobs())

        return handoff_service.Desks(self._context).look(rows)

    def set(self, job: str, fields: Mapping[str, object]) -> Job:
        return handoff_service.Desks(self._context).change(lambda desk: jobs.set_cells(desk, job, fields))

    def continue_(self, job: str) -> Hop:
        """Put a paused job, or one with a parked envelope or an unapplied result, on the main thread."""
        return handoff_service.Desks(self._context).move(lambda desk: jobs.carry_on(desk, job))

    def pause(self, job: str) -> Hop:
        """Free the main thread. The job keeps everything, its place in the queue too."""
        return handoff_service.Desks(self._context).move(lambda desk: jobs.pause(desk, job))

    def abort(self, job: str, *, reason: str = "") -> Hop:
        """Remove the job's frames, claim, place in the queue and unapplied results. Its files stay."""
        return handoff_service.Desks(self._context).move(lambda desk: jobs.abort(desk, job, reason))
