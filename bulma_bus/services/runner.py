"""Driving graphs that are Python functions. All its state is on the bus, so running it again continues."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from bulma_bus.api.qa import keep_claim
from bulma_bus.context import Context
from bulma_bus.errors import BadInput, DamagedFile, LeaseLost, Refused, TimedOut
from bulma_bus.frozen import Frozen
from bulma_bus.handoff import slot
from bulma_bus.handoff.protocol import QA, graph_named
from bulma_bus.views.briefing import Briefing

if TYPE_CHECKING:
    from bulma_bus.api.bus import Bus


class Switch(Frozen):
    """Hand over to another graph."""

    graph: str
    body: str = ""
    pr_url: str | None = None
    branch: str | None = None
    job: str | None = None
    fields: Mapping[str, object] | None = None


class Finish(Frozen):
    """End this frame."""

    status: str | None = None
    body: str = ""
    fields: Mapping[str, object] | None = None


class Wait(Frozen):
    """Stop with a question for the user. The function is called again on the next run."""

    question: str


class Stopped(Frozen):
    """Why a run ended: idle, waiting_user, queued, no_function, lease_lost or max_steps."""

    reason: str
    message: str
    steps: int
    briefing: Briefing


GraphFunction = Callable[[Briefing], Switch | Finish | Wait]


class _Stop(Exception):
    pass


class Runner:
    def __init__(self, bus: Bus, context: Context, graphs: Mapping[str, GraphFunction], wait: float) -> None:
        self._bus = bus
        self._context = context
        self._graphs = {graph_named(name).name: function for name, function in graphs.items()}
        self._wait = wait
        self._steps = 0

    def run(self, max_steps: int) -> Stopped:
        busy = Refused("Another runner is driving this stack. Wait for it to stop.")
        with self._context.store.exclusive("runner", 0, busy, scope=self._context.location.checkout):
            try:
                while True:
                    if briefing := self._clear_the_way():
                        if self._steps >= max_steps:
                            raise _Stop("max_steps", f"The graphs were called {max_steps} times.")
                        self._call(briefing)
            except _Stop as stop:
                reason, message = stop.args
            except LeaseLost as error:
                reason, message = "lease_lost", str(error)
            return Stopped(reason, message, self._steps, self._bus.resume())

    def _clear_the_way(self) -> Briefing | None:
        """Make one move that needs no graph. If there is none, return the briefing for the active graph."""
        bus, now = self._bus, self._bus.resume()
        for problem in now.problems:  # a graph must not act on half a picture
            raise DamagedFile(problem.path, problem.line, problem.cause, problem.cure)
        run = next((frame for frame in now.frames if frame.graph == QA.name), None)
        pending = [each for each in (*now.unapplied, *now.parked) if now.job in (None, each.job)]
        if run and (run.job != now.qa.active or now.qa.state == slot.ABANDONED):
            bus.qa.next()
        elif pending and len(now.stack) <= 1 and not run:
            if now.active and not pending[0].is_result:
                bus.switch(pending[0].to, job=now.job)
            else:
                bus.job.continue_(pending[0].job)
        elif now.qa.waiting and not run and now.job in (None, *now.qa.waiting) and now.active in (None, *QA.senders):
            try:
                bus.qa.next(wait=self._wait)
            except TimedOut as error:
                raise _Stop("queued", str(error)) from None
        elif now.active is None:
            raise _Stop("idle", "The stack and the queue are empty.")
        else:
            return now
        return None

    def _call(self, briefing: Briefing) -> None:
        bus, graph = self._bus, briefing.active or ""
        if graph not in self._graphs:
            raise _Stop("no_function", f"{graph} is active, and no function was given for it.")
        in_qa = QA.name in briefing.stack
        claim = briefing.qa.claim if in_qa and briefing.qa.active == briefing.job else None
        held: AbstractContextManager[object] = nullcontext()
        if in_qa and briefing.qa.active:
            bus.qa.renew(briefing.qa.active, claim=briefing.qa.claim)
            held = keep_claim(self._context, briefing.qa.active, briefing.qa.claim)
        self._steps += 1
        with held:
            action = self._graphs[graph](briefing)

        if not isinstance(action, Switch | Finish | Wait):
            raise BadInput(f"The function for {graph} returned {action!r}. It must return a Switch, Finish or Wait.")
        if isinstance(action, Wait):
            asked = {"status": "waiting_user", "waiting_user": action.question}
            bus.state(graph, fields=asked, job=briefing.job, claim=claim)
            raise _Stop("waiting_user", action.question)
        if briefing.state and briefing.state.question:
            bus.state(graph, fields={"status": "running", "waiting_user": ""}, job=briefing.job, claim=claim)
        if isinstance(action, Finish):
            bus.finish(graph, action.status, job=briefing.job, fields=action.fields, body=action.body, claim=claim)
            return
        bus.switch(
            action.graph,
            job=action.job or briefing.job,
            pr_url=action.pr_url,
            branch=action.branch,
            fields=action.fields,
            body=action.body,
            claim=claim,
        )
