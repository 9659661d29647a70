"""The front door."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bulma_bus.agents.actor import Actor
from bulma_bus.api.context import Context
from bulma_bus.errors import BadInput, BusWarning
from bulma_bus.handoff import progress, switching, workers
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.moves import Move
from bulma_bus.handoff.requests import Ask
from bulma_bus.handoff.state import RESERVED, State
from bulma_bus.hosts.program import shortest_program
from bulma_bus.store import repository
from bulma_bus.store.clock import Clock
from bulma_bus.store.document import check_fields
from bulma_bus.store.location import Location
from bulma_bus.store.store import Store
from bulma_bus.views.briefing import Briefing, Hop, briefing_of
from bulma_bus.views.status import Status, status_of

if TYPE_CHECKING:
    from bulma_bus.api.everywhere import Overview
    from bulma_bus.api.jobs import Jobs
    from bulma_bus.api.nodes import Nodes
    from bulma_bus.api.qa import Qa
    from bulma_bus.api.runner import GraphFunction, Stopped
    from bulma_bus.views.doctor import Diagnosis
    from bulma_bus.views.report import Report


class Bus:
    """The bus of one checkout. It keeps nothing open, so one instance serves many threads and survives a fork.

    `checkout` is any folder of it (default: the current one), and `home` stands in for `$BULMA_HOME`. What does not
    stop a call goes to `on_warning`, by default as a `BusWarning`.
    """

    def __init__(
        self,
        checkout: os.PathLike[str] | str | None = None,
        *,
        home: os.PathLike[str] | str | None = None,
        agent: str | None = None,
        clock: Clock = time.time,
        on_warning: Callable[[str], None] | None = None,
    ) -> None:
        location = Location.find(checkout, home)
        own_home = () if str(location.home) == repository.default_home() else ("env", f"BULMA_HOME={location.home}")
        folder = str(location.checkout.path) if checkout else ""
        caller = Actor(agent or "", "", False, (*own_home, *shortest_program()), folder)
        self._context = Context(Store(location, clock, on_warning or _warn), caller)

    def __repr__(self) -> str:
        return f"<Bus {self.path}>"

    @property
    def path(self) -> Path:
        """This checkout's `.bulma-bus` folder, which may not exist yet."""
        return self._context.location.checkout.bus

    def init(self) -> Status:
        """Create the bus. Any first write does that too."""
        self._context.store.write(lambda tx: None, create=True)
        return self.status()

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
        ask = Ask.of(graph, job=job, pr_url=pr_url, branch=branch, fields=fields, body=body)
        return self._context.send(switching.start, ask)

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
        ask = Ask.of(graph, job=job, pr_url=pr_url, branch=branch, sender=sender, fields=fields, body=body, claim=claim)
        return self._context.send(workers.switch if worker else switching.switch, ask, worker=worker)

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
        ask = Ask.of(graph, job=job, pr_url=pr_url, fields=fields, body=body, claim=claim)
        verdict = ask.graph.status(status)

        def as_worker(desk: Desk, ask: Ask) -> Move:
            return workers.finish(desk, ask, verdict)

        if worker:
            return self._context.send(as_worker, ask, worker=True)
        return self._context.move(lambda desk: switching.finish(desk, ask, verdict))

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
        if not fields:
            return self._context.look(lambda desk: progress.read_state(desk, graph, job), worker=worker)
        checked = check_fields(fields, RESERVED)
        return self._context.change(lambda desk: progress.update_state(desk, graph, job, claim, checked), worker=worker)

    def resume(self, *, job: str | None = None, worker: bool = False) -> Briefing:
        """Everything needed to continue. With `worker`, it is about that `job`'s own files."""
        if job and not worker:
            raise BadInput(
                "resume takes --job only with --worker. To take a job up on the main thread, use job continue."
            )
        return self._context.look(lambda desk: briefing_of(desk, job), worker=worker)

    def status(self) -> Status:
        return self._context.look(status_of)

    def status_all(self) -> Overview:
        """The status of every checkout under the home."""
        from bulma_bus.api.everywhere import overview

        return overview(self._context)

    def envelope(self, envelope_id: str | None = None) -> Envelope | None:
        """One envelope of the trail, or else ENVELOPE.md, which is None before the first hop."""
        return self._context.look(lambda desk: desk.trail.find(envelope_id))

    def envelopes(self) -> tuple[Envelope, ...]:
        """The trail, oldest first."""

        def trail(desk: Desk) -> tuple[Envelope, ...]:
            found = desk.trail.all()
            desk.tx.warnings += map(str, desk.tx.damage)
            return tuple(found)

        return self._context.look(trail)

    def report(self, *, all: bool = False) -> Report:
        """Time per node from this checkout's ledger, or from every checkout's."""
        from bulma_bus.api.everywhere import report

        return report(self._context, all)

    def doctor(self, *, fix: bool = False) -> Diagnosis:
        """Check every invariant. `fix` repairs only what loses nothing."""
        from bulma_bus.views import doctor

        before = self._context.look(doctor.diagnose)
        fixable = [problem for problem in (*before.problems, *before.notes) if problem.fixable]
        if not (fix and fixable):
            return before
        actor = self._context.actor()
        self._context.store.write(lambda tx: doctor.repair(tx, actor))
        after = self._context.look(doctor.diagnose)
        return after.replace(fixed=tuple(each for each in fixable if each not in (*after.problems, *after.notes)))

    def run(self, graphs: Mapping[str, GraphFunction], *, wait: float = 0, max_steps: int = 1000) -> Stopped:
        """Call the active graph's function and apply what it returns, until nothing more can be done.

        `wait` is how many seconds to wait for a QA slot that someone else holds.
        """
        from bulma_bus.api.runner import Runner

        return Runner(self, self._context, graphs, wait).run(max_steps)

    @cached_property
    def qa(self) -> Qa:
        from bulma_bus.api.qa import Qa

        return Qa(self._context)

    @cached_property
    def job(self) -> Jobs:
        from bulma_bus.api.jobs import Jobs

        return Jobs(self._context)

    @cached_property
    def node(self) -> Nodes:
        """`with bus.node("plan"):`, or `bus.node.enter` and `bus.node.exit`."""
        from bulma_bus.api.nodes import Nodes

        return Nodes(self._context)


def _warn(message: str) -> None:
    warnings.warn(message, BusWarning, stacklevel=2)
