"""Which agent runs a stack. Another agent can change it only on purpose, by naming a job that is on it."""

from __future__ import annotations

import shlex

from bulma_bus.agents import presence
from bulma_bus.agents.actor import USER
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.agents.step import Step
from bulma_bus.errors import Refused
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.store.names import is_handle


def other_agent(handoff: HandOff) -> str | None:
    """The agent that runs this stack, if it is present and the caller is an agent of another name."""
    actor = handoff.actor
    if actor.name in ("", USER) or actor.worker or not handoff.frames:
        return None
    owner = _owner(handoff)
    if owner and owner.name != actor.name and presence.is_present(handoff.tx, owner):
        return owner.name
    return None


def refusal(handoff: HandOff, job: str | None) -> Refused | None:
    """Why the caller, who has named `job`, may not change the stack."""
    owner = other_agent(handoff)
    if not owner or (job and handoff.has_frame(handoff.spelling(job))):
        return None
    return _refused(handoff, owner, "", job)


def _refused(handoff: HandOff, owner: str, graph: str, job: str | None) -> Refused:
    lines = [f"{owner} is running {handoff.frames[0].job} in this checkout, so nothing was changed."]
    for step in choices(handoff, owner, graph, job):
        lines += [f"{step.why}{':' if step.commands else '.'}", *(f"  {command}" for command in step.commands)]
    return Refused("\n".join(lines))


def check(handoff: HandOff, job: str | None) -> None:
    if error := refusal(handoff, job):
        raise error


def check_start(handoff: HandOff, graph: str, job: str | None) -> None:
    """To name a job in `start` is not to ask for another agent's stack."""
    if owner := other_agent(handoff):
        raise _refused(handoff, owner, graph, job)


def choices(handoff: HandOff, owner: str, graph: str = "", wanted: str | None = None) -> tuple[Step, ...]:
    """What a caller can do while `owner` runs the stack. `graph` and `wanted` are the job that it tried to start."""
    job, here = handoff.frames[0].job, handoff.checkout.path
    why = f"Only if the user or {owner} has asked you to take {job} over"
    take_over = Step(why, (handoff.command("job", "continue", job),))
    if not handoff.tx.location.git:
        return take_over, Step("To start a job of your own, do so in another folder", ())
    folder = f"{here}-{handoff.actor.name}"
    add = shlex.join(("git", "-C", str(here), "worktree", "add", folder))
    named = ("--job", wanted) if wanted and handoff.spelling(wanted) not in handoff.job_ids() else ()
    start = handoff.actor.at(folder).command("start", graph or handoff.workflow.default_sender, *named)
    then = Step("Then start it there, adding its request", (start,))
    return take_over, Step("For a job of your own, make a worktree", (add,)), then


def take(handoff: HandOff) -> None:
    """Note that the caller runs the stack."""
    stack, actor = handoff.stack, handoff.actor
    job = handoff.frames[0].job if handoff.frames else ""
    name = actor.name if job else ""
    if (stack.agent, stack.agent_job) != (name, job):
        stack.agent, stack.agent_job = name, job
        stack.record(handoff.frames)
    stack.adopt(handoff.frames, actor.session)


def take_if_free(handoff: HandOff) -> None:
    """An agent that works on a stack that no present agent runs, runs it from then on."""
    if not handoff.frames:
        if handoff.stack.agent:
            take(handoff)
    elif handoff.actor.joined and not other_agent(handoff):
        take(handoff)


def _owner(handoff: HandOff) -> AgentFile | None:
    stack, roster = handoff.stack, Roster(handoff.tx)
    if is_handle(stack.agent) and stack.agent_job == handoff.frames[0].job:
        return handoff.tx.read_or_report(roster.path(stack.agent), AgentFile.parse)
    return roster.of_session(handoff.frames[0].session)  # it may have joined after it began
