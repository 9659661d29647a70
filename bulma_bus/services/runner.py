"""Driving graphs that are Python functions. All its state is on the bus, so running it again continues."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import TypeVar

from bulma_bus.context import Context
from bulma_bus.errors import BadInput, DamagedFile, LeaseLost, Refused, TimedOut
from bulma_bus.frozen import Frozen
from bulma_bus.handoff import entering, homes, jobs, lap_caps, ownership, progress, qa, slot
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.requests import Request
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.workflow import Workflow, graph_name
from bulma_bus.leases import renewing
from bulma_bus.services import handoff, qa_slot, resuming
from bulma_bus.services.transitions import saving, transition, viewing
from bulma_bus.typecheck import check_types
from bulma_bus.views.briefing import Briefing

T = TypeVar("T")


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


class _Stop(Exception):
    pass


class Runner:
    def __init__(self, context: Context, graphs: Mapping[str, GraphFunction], wait: float) -> None:
        self._context = context
        workflows = self._look(_workflows)
        self._graphs = {_name_in(workflows, name): function for name, function in graphs.items()}
        check_types(dict.fromkeys(graphs, "Callable"), graphs)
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
            except Refused as error:
                reason, message = "waiting_user", self._look(_cap_question)
                if not message or message not in str(error):
                    raise
            return Stopped(reason, message, self._steps, resuming.resume(self._context))

    def _look(self, view: Callable[[HandOff], T]) -> T:
        return self._context.read(viewing(lambda here: view(homes.home_of(here, None))), who="unchecked")

    def _clear_the_way(self) -> Briefing | None:
        """Make one move that needs no graph. If there is none, return the briefing for the active graph."""
        now = resuming.recorded(self._context)
        for problem in now.problems:  # a graph must not act on half a picture
            raise DamagedFile(problem.path, problem.line, problem.cause, problem.cure)
        run = self._look(lambda here: here.run)
        if run and (run.job != now.qa.active or now.qa.state == slot.ABANDONED):
            qa_slot.start_next(self._context, None)
            return None
        if not run and (self._take_up_pending(now) or self._start_queued(now)):
            return None
        if now.active is None:
            raise _Stop("idle", "The stack and the queue are empty.")
        return resuming.resume(self._context)

    def _take_up_pending(self, now: Briefing) -> bool:
        pending = next((each for each in (*now.unapplied, *now.parked) if now.job in (None, each.job)), None)
        if pending is None or len(now.stack) > 1:
            return False
        if now.active and not pending.is_result:
            handoff.switch(self._context, Request(pending.to, now.job))
        else:
            transition(self._context, partial(jobs.carry_on, job=pending.job))
        return True

    def _start_queued(self, now: Briefing) -> bool:
        if not self._look(_must_wait):
            return False
        try:
            qa_slot.start_next(self._context, self._wait)
        except TimedOut as error:
            raise _Stop("queued", str(error)) from None
        return True

    def _call(self, briefing: Briefing) -> None:
        graph, frame = briefing.active or "", briefing.frames[-1]
        if graph not in self._graphs:
            raise _Stop("no_function", f"{graph} is active, and no function was given for it.")
        if len(briefing.stack) == 1:  # a graph that was called may well be another agent's to run
            self._context.read(viewing(lambda here: ownership.check(here, None)), who="anyone")
        with ExitStack() as held:
            slot_claim = self._keep_slot(held, briefing)
            self._keep_resources(held, frame)
            self._steps += 1
            action = self._graphs[graph](briefing)
        if not isinstance(action, Switch | Finish | Wait):
            raise BadInput(f"The function for {graph} returned {action!r}. It must return a Switch, Finish or Wait.")
        check_types(type(action).__annotations__, vars(action))
        self._apply(action, briefing, graph, frame.token or slot_claim)

    def _keep_slot(self, held: ExitStack, briefing: Briefing) -> str | None:
        """Renew the claim of a QA run until `held` is closed. Returns its token, if it is the active job's."""
        holder, claim = briefing.qa.active, briefing.qa.claim
        if not (holder and self._look(lambda here: here.run)):
            return None
        qa_slot.renew(self._context, holder, claim)
        held.enter_context(qa_slot.keep_claim(self._context, holder, claim))
        return claim if holder == briefing.job else None

    def _keep_resources(self, held: ExitStack, frame: Frame) -> None:
        if self._look(lambda here: any(entering.needs_resource(here, each) for each in here.frames)):
            rule = saving(partial(progress.keep_alive, frame=frame), job=frame.job)
            renew = partial(self._context.write, rule, who="anyone")
            renew()
            held.enter_context(renewing.renewing(renew, self._look(lambda here: here.jobs.lease_minutes * 60)))

    def _apply(self, action: Switch | Finish | Wait, briefing: Briefing, graph: str, claim: str | None) -> None:
        context, job = self._context, briefing.job
        if isinstance(action, Wait):
            handoff.set_state(context, graph, {"waiting_user": action.question}, job, claim)
            raise _Stop("waiting_user", action.question)
        if briefing.state and briefing.state.question:
            handoff.set_state(context, graph, {"waiting_user": ""}, job, claim)
        request = Request(graph, job, fields=action.fields or {}, body=action.body, claim=claim)
        if isinstance(action, Finish):
            handoff.finish(context, request, action.status)
        else:
            request = request.replace(graph=action.graph, job=action.job or job, pr_url=action.pr_url)
            handoff.switch(context, request.replace(branch=action.branch or ""))


def _workflows(here: HandOff) -> list[Workflow]:
    """Those that a function may be needed for: the one in force, and those of the unfinished jobs."""
    found = [here.workflow_of(job) for job in here.job_ids() if not here.jobs.is_finished(job)]
    if found and here.workflows.fault:
        return found
    return [here.workflows.for_new_job(), *found]


def _name_in(workflows: list[Workflow], name: str) -> str:
    return next((each for each in workflows if graph_name(name) in each), workflows[0]).named(name).name


def _must_wait(here: HandOff) -> bool:
    """Whether the next move is that of `qa next`, and not the active graph's."""
    active, waiting = here.active, here.slot.queue()
    if any(not entering.in_the_way(here, frame) for frame in qa.awaiting_resources(here)):
        return True
    if active is None:
        return bool(waiting)
    if entering.has_lost(here, active):
        return True
    return active.job in waiting and (bool(active.token) or here.workflow.calls_slot_graph(active.graph))


def _cap_question(here: HandOff) -> str:
    job = here.active.job if here.active else ""
    graph = job and lap_caps.capped(here, job)
    return lap_caps.cap_question(here, job, graph) if graph else ""
