"""`Bus`'s verbs for the hand-off. Each imports its rules, so that sending mail does not pay for them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from bulma_bus.api.group import Group
from bulma_bus.errors import BadInput
from bulma_bus.services import handoff as handoff_service
from bulma_bus.store.formats.document import check_fields

if TYPE_CHECKING:
    from bulma_bus.handoff.desk import Desk
    from bulma_bus.handoff.envelopes import Envelope
    from bulma_bus.handoff.moves import Move
    from bulma_bus.handoff.state import State
    from bulma_bus.services.everywhere import Overview
    from bulma_bus.views.briefing import Briefing
    from bulma_bus.views.hop import Hop
    from bulma_bus.views.status import Status


class HandOffVerbs(Group):
    def start(
        self,
        graph: str,
        *,
        job: str | None = None,
        pr_url: str | None = None,
        branch: str | None = None,
        fields: Mapping[str, object] | None = None,
        body: str = "",
    ) -> Hop:
        """Put a job's first frame on an empty stack. `body` is its request, such as the ticket."""
        from bulma_bus.handoff import switching
        from bulma_bus.handoff.requests import Ask

        ask = Ask.of(graph, job=job, pr_url=pr_url, branch=branch, fields=fields, body=body)
        return handoff_service.Desks(self._context).send(switching.start, ask)

    def switch(
        self,
        graph: str,
        *,
        job: str | None = None,
        pr_url: str | None = None,
        branch: str | None = None,
        sender: str | None = None,
        fields: Mapping[str, object] | None = None,
        body: str = "",
        claim: str | None = None,
        worker: bool = False,
    ) -> Hop:
        """Hand over to `graph`. A QA request may be queued instead: see `Hop.queued`."""
        from bulma_bus.handoff import switching, workers
        from bulma_bus.handoff.requests import Ask

        ask = Ask.of(graph, job=job, pr_url=pr_url, branch=branch, sender=sender, fields=fields, body=body, claim=claim)
        return handoff_service.Desks(self._context).send(
            workers.switch if worker else switching.switch, ask, worker=worker
        )

    def finish(
        self,
        graph: str,
        status: str | None = None,
        *,
        job: str | None = None,
        pr_url: str | None = None,
        fields: Mapping[str, object] | None = None,
        body: str = "",
        claim: str | None = None,
        worker: bool = False,
    ) -> Hop:
        """End the active frame, which must be `graph`, and give its result to the frame below."""
        from bulma_bus.handoff import switching, workers
        from bulma_bus.handoff.requests import Ask

        ask = Ask.of(graph, job=job, pr_url=pr_url, fields=fields, body=body, claim=claim)
        verdict = ask.graph.status(status)

        def as_worker(desk: Desk, ask: Ask) -> Move:
            return workers.finish(desk, ask, verdict)

        if worker:
            return handoff_service.Desks(self._context).send(as_worker, ask, worker=True)
        return handoff_service.Desks(self._context).move(lambda desk: switching.finish(desk, ask, verdict))

    def state(
        self,
        graph: str | None = None,
        *,
        fields: Mapping[str, object] | None = None,
        job: str | None = None,
        claim: str | None = None,
        worker: bool = False,
    ) -> State:
        """Read a graph's STATE (default: the active one's), after setting `fields` if any are given."""
        from bulma_bus.handoff import progress
        from bulma_bus.handoff.state import RESERVED

        if not fields:
            return handoff_service.Desks(self._context).look(
                lambda desk: progress.read_state(desk, graph, job), worker=worker
            )
        checked = check_fields(fields, RESERVED)
        return handoff_service.Desks(self._context).change(
            lambda desk: progress.update_state(desk, graph, job, claim, checked), worker=worker
        )

    def resume(self, *, job: str | None = None, worker: bool = False) -> Briefing:
        """Everything needed to continue. With `worker`, it is about that `job`'s own files."""
        from bulma_bus.views.briefing import briefing_of

        if job and not worker:
            raise BadInput(
                "resume takes --job only with --worker. To take a job up on the main thread, use job continue."
            )
        return handoff_service.Desks(self._context).look(lambda desk: briefing_of(desk, job), worker=worker)

    def status(self) -> Status:
        from bulma_bus.views.status import status_of

        return handoff_service.Desks(self._context).look(status_of)

    def status_live(self) -> Iterator[Status]:
        """The status now, after each commit, and every few seconds."""
        from bulma_bus.store.waking import commits

        return (self.status() for _ in commits(self._context.location, float("inf")))

    def status_all(self) -> Overview:
        """The status of every checkout under the home."""
        from bulma_bus.services.everywhere import overview

        return overview(self._context)

    def envelope(self, envelope_id: str | None = None) -> Envelope | None:
        """One envelope of the trail, or else ENVELOPE.md, which is None before the first hop."""
        return handoff_service.Desks(self._context).look(lambda desk: desk.trail.find(envelope_id))

    def envelopes(self) -> tuple[Envelope, ...]:
        """The trail, oldest first."""

        def trail(desk: Desk) -> tuple[Envelope, ...]:
            found = desk.trail.all()
            desk.tx.warnings += map(str, desk.tx.damage)
            return tuple(found)

        return handoff_service.Desks(self._context).look(trail)
