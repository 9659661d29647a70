"""`bus.node`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bulma_bus.context import Context
from bulma_bus.errors import BusError
from bulma_bus.handoff import progress
from bulma_bus.ledger.laps import Node
from bulma_bus.services import handoff as handoff_service


class Nodes:
    def __init__(self, context: Context) -> None:
        self._context = context

    @contextmanager
    def __call__(
        self, node: str, *, job: str | None = None, claim: str | None = None, worker: bool = False
    ) -> Iterator[Node]:
        """Enter now, and exit when the block ends: with the result `ok`, or `error` if it raised."""
        entered = self.enter(node, job=job, claim=claim, worker=worker)
        try:
            yield entered
        except BaseException:
            with suppress(BusError):  # the block's own error matters more
                handoff_service.Desks(self._context).change(
                    lambda desk: progress.leave_entered(desk, entered, "error"), worker=worker
                )
            raise
        handoff_service.Desks(self._context).change(
            lambda desk: progress.leave_entered(desk, entered, "ok"), worker=worker
        )

    def enter(self, node: str, *, job: str | None = None, claim: str | None = None, worker: bool = False) -> Node:
        return handoff_service.Desks(self._context).change(
            lambda desk: progress.enter(desk, node, job, claim), worker=worker
        )

    def exit(
        self, node: str, *, result: str = "", job: str | None = None, claim: str | None = None, worker: bool = False
    ) -> Node:
        return handoff_service.Desks(self._context).change(
            lambda desk: progress.leave(desk, node, job, claim, result), worker=worker
        )
