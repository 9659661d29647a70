"""The moves that drive a stack, whose state is all on the bus. `Bus.run` uses them here, and agents in stack.py."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TypeVar, TypeVarTuple

from bulma_bus.agents.context import Context
from bulma_bus.core import keepalive
from bulma_bus.core.errors import BadInput, BusError, DamagedFile, LeaseLost, Refused, TimedOut
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.lease import ABANDONED
from bulma_bus.core.waiting import Cancelled, cleaning_up
from bulma_bus.handoff import hops, jobs, lap_caps, lookup, ownership, progress, transitions, waits
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.handoff.graph import Graph, graph_name
from bulma_bus.handoff.job_table import PAUSED
from bulma_bus.handoff.requests import Request
from bulma_bus.handoff.transitions import saving, transition
from bulma_bus.handoff.workflow import Workflow
from bulma_bus.locks import qa
from bulma_bus.overview import resume
from bulma_bus.overview.resume import Briefing
from bulma_bus.verbs import check_types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.records import Hop
    from bulma_bus.handoff.stack import Frame


T = TypeVar("T")
Ts = TypeVarTuple("Ts")
IDLE, QUEUED = "idle", "queued"


class Stop(Exception):
    """The stack cannot be driven further. Its arguments are a reason and a sentence."""


class Held(Frozen):
    """The active frame's claims, while they are being renewed."""

    claim: str | None  # the token that the frame acts under
    lost: tuple[threading.Event, ...]  # one for each claim


class Engine:
    def __init__(self, context: Context, wait: float = 0, *, leaves_waiting: bool = False) -> None:
        """`wait` is how long a resource is waited for. With `leaves_waiting`, no job with a question is taken up."""
        self._context, self._wait, self._leaves_waiting = context, wait, leaves_waiting

    @contextmanager
    def driving(self) -> Iterator[None]:
        """Be the stack's only runner, and the keeper of all that is claimed in its checkout."""
        busy = Refused("Another runner is driving this stack. Wait for it to stop.")
        store, checkout = self._context.store, self._context.location.checkout
        with (
            store.exclusive(keepalive.RUNNER, 0, busy, scope=checkout),
            keepalive.through_sleep(store, str(checkout), self.look(lambda here: str(here.checkout))),
        ):
            try:
                yield
            except Cancelled:
                self.give_up_claims()
                raise

    def look(self, view: Callable[[HandOff, *Ts], T], *arguments: *Ts) -> T:
        return self._context.read(viewing(lambda here: view(lookup.home_of(here, None), *arguments)), who="unchecked")

    def change(self, rule: Callable[[HandOff], T], job: str | None = None) -> T:
        """Naming a job renews the claim on its task."""
        return self._context.write(saving(rule, job=job), who="anyone")

    def give_up_claims(self) -> None:
        """On the way out, so that nobody waits for a frame at which no one works. The next run continues it."""
        with cleaning_up(), suppress(BusError):
            self.change(jobs.give_up_claims)

    def clear_the_way(self) -> Briefing | None:
        """Make one move that needs no graph. If there is none, return the record of the active graph."""
        now = resume.recorded(self._context)
        for problem in now.problems:  # a graph must not act on half a picture
            raise DamagedFile(problem.path, problem.line, problem.cause, problem.cure)
        run = self.look(lambda here: here.run)
        if run and (run.job != now.qa.active or now.qa.state == ABANDONED):
            qa.start_next(self._context, None)
            return None
        if not run and (self._take_up_pending(now) or self._start_queued()):
            return None
        if now.active:
            return now
        if jobs_due := self.look(lambda here: [job for job in resting(here) if self._may_take_up(here, job)]):
            transition(self._context, partial(_take_up, job=jobs_due[0]))
            return None
        raise Stop(IDLE, "The stack and the queue are empty.")

    @contextmanager
    def holding(self, briefing: Briefing) -> Iterator[Held]:
        """Renew the active frame's claims while the block runs."""
        frame, holder, claim = briefing.frames[-1], briefing.qa.active, None
        if len(briefing.stack) == 1:  # a graph that was called may well be another agent's to run
            self._context.read(viewing(lambda here: ownership.check(here, None)), who="anyone")
        with ExitStack() as held:
            lost = []
            if holder and self.look(lambda here: here.run):
                qa.renew(self._context, holder, briefing.qa.claim)
                lost.append(held.enter_context(qa.keep_claim(self._context, holder, briefing.qa.claim)))
                claim = briefing.qa.claim if holder == briefing.job else None
            if seconds := self.look(_lease_seconds):
                renew = partial(self._keep_alive, frame)
                renew()
                lost.append(held.enter_context(keepalive.renewing(renew, seconds)))
            yield Held(frame.token or claim, tuple(lost))

    def _keep_alive(self, frame: Frame) -> None:
        """Renew the frame's resources, and the claim on its job's task."""
        self._context.write(saving(partial(progress.keep_alive, frame=frame), job=frame.job), who="anyone")

    def _may_take_up(self, here: HandOff, job: str) -> bool:
        return not (self._leaves_waiting and jobs.question(here, job))

    def _take_up_pending(self, now: Briefing) -> bool:
        found = (each for each in (*now.unapplied, *now.parked) if now.job in (None, each.job))
        pending = next((each for each in found if self.look(self._may_take_up, each.job)), None)
        if pending is None or len(now.stack) > 1:
            return False
        if now.active and not pending.is_result:
            transitions.switch(self._context, Request(pending.to, now.job))
        else:
            transition(self._context, partial(jobs.carry_on, job=pending.job))
        return True

    def _start_queued(self) -> bool:
        if not self.look(_must_wait):
            return False
        try:
            qa.start_next(self._context, self._wait)
        except TimedOut as error:
            raise Stop(QUEUED, str(error)) from None
        return True


def resting(here: HandOff) -> list[str]:
    """The paused jobs that go on by themselves: those that a runner set aside, or that an answer reopened."""
    paused = (row.id for row in here.jobs.all() if row.status == PAUSED)
    return [*jobs.those_put_aside(here), *(job for job in paused if here.file(job).reopened)]


def workflows_of(here: HandOff) -> list[Workflow]:
    """Those that a graph may be needed from: the one in force, and those of the unfinished jobs."""
    found = [here.workflow_of(job) for job in here.job_ids() if not here.jobs.is_finished(job)]
    if found and here.workflows.fault:
        return found
    return [here.workflows.for_new_job(), *found]


def graph_in(workflows: list[Workflow], name: str) -> Graph:
    return next((each for each in workflows if graph_name(name) in each), workflows[0]).named(name)


def _lease_seconds(here: HandOff) -> float | None:
    """The shortest lease that the engine renews; None if it has none to renew."""
    minutes = []
    if any(hops.needs_resource(here, frame) for frame in here.frames):
        minutes.append(here.jobs.lease_minutes)
    if here.active and here.file(here.active.job).task:
        minutes.append(here.tx.settings.task_lease_minutes)
    return min(minutes) * 60 if minutes else None


def _take_up(here: HandOff, job: str) -> Hop:
    return jobs.bring_back(here, job) if job in jobs.those_put_aside(here) else jobs.carry_on(here, job)


def _must_wait(here: HandOff) -> bool:
    """Whether the next move is that of `qa next`, and not the active graph's."""
    active, waiting = here.active, here.slot.queue()
    if any(not hops.in_the_way(here, frame) for frame in hops.awaiting_resources(here)):
        return True
    if active is None:
        return bool(waiting)
    if hops.has_lost(here, active):
        return True
    return active.job in waiting and not waits.frame_in_the_way(here, active.job)


# Graphs that are Python functions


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
        self._graphs = {graph_in(workflows, name).name: function for name, function in graphs.items()}
        check_types(dict.fromkeys(graphs, "Callable"), graphs)
        self._steps = 0

    def run(self, max_steps: int) -> Stopped:
        with self._engine.driving():
            try:
                while True:
                    if self._engine.clear_the_way():
                        if self._steps >= max_steps:
                            raise Stop("max_steps", f"The graphs were called {max_steps} times.")
                        self._call(resume.resume(self._context))
            except Stop as stop:
                reason, message = stop.args
            except LeaseLost as error:
                reason, message = "lease_lost", str(error)
            except Refused as error:
                reason, message = "waiting_user", self._engine.look(_cap_question)
                if not message or message not in str(error):
                    raise
            return Stopped(reason, message, self._steps, resume.resume(self._context))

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
            transitions.set_state(context, graph, {"waiting_user": action.question}, job, claim)
            raise Stop("waiting_user", action.question)
        if briefing.state and briefing.state.question:
            transitions.set_state(context, graph, {"waiting_user": ""}, job, claim)
        request = Request(graph, job, fields=action.fields or {}, body=action.body, claim=claim)
        if isinstance(action, Finish):
            transitions.finish(context, request, action.status)
        else:
            request = request.replace(graph=action.graph, job=action.job or job, pr_url=action.pr_url)
            transitions.switch(context, request.replace(branch=action.branch or ""))


def _cap_question(here: HandOff) -> str:
    job = here.active.job if here.active else ""
    graph = job and lap_caps.capped(here, job)
    return lap_caps.cap_question(here, job, graph) if graph else ""
