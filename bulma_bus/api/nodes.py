"""`bus.node`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bulma_bus.api.context import Context
from bulma_bus.errors import BusError
from bulma_bus.handoff import progress
from bulma_bus.ledger.laps import Node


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
                self._context.desks.change(lambda desk: progress.leave_entered(desk, entered, "error"), worker=worker)
            raise
        self._context.desks.change(lambda desk: progress.leave_entered(desk, entered, "ok"), worker=worker)

    def enter(self, node: str, *, job: str | None = None, claim: str | None = None, worker: bool = False) -> Node:
        return self._context.desks.change(lambda desk: progress.enter(desk, node, job, claim), worker=worker)

    def exit(
        self, node: str, *, result: str = "", job: str | None = None, claim: str | None = None, worker: bool = False
    ) -> Node:
        return self._context.desks.change(lambda desk: progress.leave(desk, node, job, claim, result), worker=worker)
