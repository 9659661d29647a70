"""Driving graphs that are Python functions. All its state is on the bus, so running it again continues."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from bulma_bus.context import Context
from bulma_bus.errors import BadInput, LeaseLost, Refused
from bulma_bus.frozen import Frozen
from bulma_bus.handoff import lap_caps
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.requests import Request
from bulma_bus.services import handoff, resuming
from bulma_bus.services.engine import Engine, Stop, name_in, workflows_of
from bulma_bus.typecheck import check_types
from bulma_bus.views.briefing import Briefing


class Switch(Frozen):
    """What a graph's function returns to hand over to another graph, as `Bus.switch` does."""

    graph: str  # the one to call
    body: str = ""  # the request's text
    pr_url: str | None = None  # default: the job's
    branch: str | None = None  # stands in where there is no PR
    job: str | None = None  # default: the active frame's
    fields: Mapping[str, object] | None = None  # further keys of the request


class Finish(Frozen):
    """What a graph's function returns to end its frame, as `Bus.finish` does."""

    status: str | None = None  # the verdict
    body: str = ""  # the result's text
    fields: Mapping[str, object] | None = None  # further keys of the result


class Wait(Frozen):
    """Stop with a question for the user. The function is called again on the next run."""

    question: str  # kept in STATE as `waiting_user`


class Stopped(Frozen):
    """Why `Bus.run` ended, and where the work stands."""

    reason: str  # idle, waiting_user, queued, no_function, lease_lost or max_steps
    message: str  # the same in a sentence, or the question, which may be about a lap cap
    steps: int  # how many times a function was called
    briefing: Briefing  # as `resume` gave it at the end


GraphFunction = Callable[[Briefing], Switch | Finish | Wait]


class Runner:
    def __init__(self, context: Context, graphs: Mapping[str, GraphFunction], wait: float) -> None:
        self._context, self._engine = context, Engine(context, wait)
        workflows = self._engine.look(workflows_of)
        self._graphs = {name_in(workflows, name): function for name, function in graphs.items()}
        check_types(dict.fromkeys(graphs, "Callable"), graphs)
        self._steps = 0

    def run(self, max_steps: int) -> Stopped:
        with self._engine.driving():
            try:
                while True:
                    if self._engine.clear_the_way():
                        if self._steps >= max_steps:
                            raise Stop("max_steps", f"The graphs were called {max_steps} times.")
                        self._call(resuming.resume(self._context))
            except Stop as stop:
                reason, message = stop.args
            except LeaseLost as error:
                reason, message = "lease_lost", str(error)
            except Refused as error:
                reason, message = "waiting_user", self._engine.look(_cap_question)
                if not message or message not in str(error):
                    raise
            return Stopped(reason, message, self._steps, resuming.resume(self._context))

    def _call(self, briefing: Briefing) -> None:
        graph = briefing.active or ""
        if graph not in self._graphs:
            raise Stop("no_function", f"{graph} is active, and no function was given for it.")
        with self._engine.holding(briefing) as held:
            self._steps += 1
            action = self._graphs[graph](briefing)
        if hasattr(action, "__await__"):
            getattr(action, "close", tuple)()  # or Python warns that it was never awaited
            raise BadInput(f"The function for {graph} is async. Run it with `await AsyncBus().run(...)`.")
        if not isinstance(action, Switch | Finish | Wait):
            raise BadInput(f"The function for {graph} returned {action!r}. It must return a Switch, Finish or Wait.")
        check_types(type(action).__annotations__, vars(action))
        self._apply(action, briefing, graph, held.claim)

    def _apply(self, action: Switch | Finish | Wait, briefing: Briefing, graph: str, claim: str | None) -> None:
        context, job = self._context, briefing.job
        if isinstance(action, Wait):
            handoff.set_state(context, graph, {"waiting_user": action.question}, job, claim)
            raise Stop("waiting_user", action.question)
        if briefing.state and briefing.state.question:
            handoff.set_state(context, graph, {"waiting_user": ""}, job, claim)
        request = Request(graph, job, fields=action.fields or {}, body=action.body, claim=claim)
        if isinstance(action, Finish):
            handoff.finish(context, request, action.status)
        else:
            request = request.replace(graph=action.graph, job=action.job or job, pr_url=action.pr_url)
            handoff.switch(context, request.replace(branch=action.branch or ""))


def _cap_question(here: HandOff) -> str:
    job = here.active.job if here.active else ""
    graph = job and lap_caps.capped(here, job)
    return lap_caps.cap_question(here, job, graph) if graph else ""
