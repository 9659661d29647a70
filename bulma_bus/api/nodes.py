"""`bus.node`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from bulma_bus.api.group import Group
from bulma_bus.errors import BusError
from bulma_bus.handoff import progress
from bulma_bus.services.transitions import meant, saving

if TYPE_CHECKING:
    from bulma_bus.handoff.handoff import HandOff
    from bulma_bus.ledger.laps import Node


class Nodes(Group):
    """`bus.node`: the steps inside the active graph, which the ledger times.

    Each method raises Refused if no graph is active or it works on another job than `job`, and LeaseLost if the
    caller's QA run has lost the slot.
    """

    @contextmanager
    def __call__(
        self, node: str, *, job: str | None = None, claim: str | None = None, worker: bool = False
    ) -> Iterator[Node]:
        """Enter now, yield the `Node`, and exit when the block ends: with the result `ok`, or `error` if it raised.

            with bus.node("plan"):
                write_the_plan()

        Raises what `enter` raises.
        """
        job, worker = meant(self._context, job, worker)
        entered = self.enter(node, job=job, claim=claim, worker=worker)
        try:
            yield entered
        except BaseException:
            with suppress(BusError):  # the block's own error matters more
                self._write(lambda here: progress.leave_entered(here, entered, "error"), entered.job, worker)
            raise
        self._write(lambda here: progress.leave_entered(here, entered, "ok"), entered.job, worker)

    def enter(self, node: str, *, job: str | None = None, claim: str | None = None, worker: bool = False) -> Node:
        """Note that a node begins, and return it with its lap."""
        job, worker = meant(self._context, job, worker)
        return self._write(lambda here: progress.enter(here, node, job, claim), job, worker)

    def exit(
        self, node: str, *, result: str = "", job: str | None = None, claim: str | None = None, worker: bool = False
    ) -> Node:
        """Note that a node has ended, with `result`, and return it."""
        job, worker = meant(self._context, job, worker)
        return self._write(lambda here: progress.leave(here, node, job, claim, result), job, worker)

    def _write(self, rule: Callable[[HandOff], Node], job: str | None, worker: bool) -> Node:
        return self._context.write(saving(rule, job=job, worker=worker), who="anyone")
