"""Who may act on a stack or a job: the agent that runs it, and a launch for its own frame alone."""

from __future__ import annotations

import shlex

from bulma_bus.agents import roster
from bulma_bus.agents.identity import USER, is_launched, launched_frame
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.core.errors import Refused
from bulma_bus.core.names import is_handle
from bulma_bus.core.text import Step
from bulma_bus.handoff.files import HandOff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.stack import Frame


PART_IS_OVER = "Your part is over. End your turn now; a fresh session is started for whatever comes next"


def check_launch(handoff: HandOff, frame: Frame | None) -> None:
    """Refuse a launch that would act for another frame than its own."""
    own = _own(handoff)
    if own and not (frame and (frame.job, frame.graph) == own):
        raise Refused(
            f"This session was started only for {own[1]} in {own[0]}, so nothing was changed. {PART_IS_OVER}."
        )


def launch_is_over(handoff: HandOff) -> bool:
    """Whether the caller is a launch whose frame has ended or handed over, if only to a queue."""
    own, active = _own(handoff), handoff.active
    if own is None:
        return False
    if not active or (active.job, active.graph) != own:
        return True
    return active.job in handoff.slot.waiting or handoff.file(active.job).queued is not None


def _own(handoff: HandOff) -> tuple[str, str] | None:
    """None on a stack that does not know the launch's job, such as one that the project's own tests make."""
    own = launched_frame()
    return own if own and not handoff.actor.worker and own[0] in handoff.job_ids() else None


def other_agent(handoff: HandOff) -> str | None:
    """The agent that runs this stack, if it is present and the caller is another agent."""
    return _if_other(handoff, _owner(handoff)) if handoff.frames and _is_agent(handoff) else None


def other_owner(handoff: HandOff, job: str) -> str | None:
    """The same for a job. One with a frame above another job's is also its own agent's to change."""
    if not _is_agent(handoff):
        return None
    name = handoff.file(job).agent
    if handoff.has_frame(job):
        return None if job != handoff.frames[0].job and name and name == handoff.actor.name else other_agent(handoff)
    if not is_handle(name) or handoff.jobs.is_finished(job):
        return None
    return _if_other(handoff, handoff.tx.read_or_report(Roster(handoff.tx).path(name), AgentFile.parse))


def _is_agent(handoff: HandOff) -> bool:
    """The person, their scripts and their runs are never refused, and a worker acts for the main thread."""
    actor = handoff.actor
    return not actor.worker and actor.name != USER and bool(actor.name or (actor.session and not is_launched()))


def _if_other(handoff: HandOff, owner: AgentFile | None) -> str | None:
    actor = handoff.actor
    if owner is None or owner.name == actor.name or (not actor.name and owner.is_session(actor.session)):
        return None
    return owner.name if roster.is_present(handoff.tx, owner) else None


def own(handoff: HandOff, job: str) -> str:
    """`job` as this bus spells it. Raises Refused if it is another agent's."""
    job = handoff.spelling(job)
    if owner := other_owner(handoff, job):
        why = f"Only if the user or {owner} has asked you to, take it over first"
        raise Refused(
            f"{job} is {owner}'s job, so nothing was changed. {why}:\n  {handoff.command('job', 'continue', job)}"
        )
    return job


def refusal(handoff: HandOff, job: str | None) -> Refused | None:
    """Why the caller, who has named `job`, may not change the stack."""
    owner, named = other_agent(handoff), handoff.spelling(job) if job else ""
    if not owner or (handoff.has_frame(named) and not other_owner(handoff, named)):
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
    folder = f"{here}-{handoff.actor.name or 'side'}"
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
    if job:
        take_job(handoff, job)


def take_job(handoff: HandOff, job: str, earlier: str | None = None) -> None:
    """Note that the job is the caller's. A present agent that loses it is told."""
    file, name = handoff.file(job), handoff.actor.name
    if not earlier and file.agent != name and is_handle(file.agent):
        earlier = _if_other(handoff, Roster(handoff.tx).get(file.agent))
    if earlier:
        handoff.log(f"takeover {job} from {earlier} by {name}")
        handoff.notices.append((earlier, f"{name or 'Another session'} has taken {job} over. Stop working on it."))
    file.agent = name


def take_job_if_free(handoff: HandOff, job: str) -> None:
    """For a job that has no frame, such as one that is queued or a worker's."""
    if handoff.actor.joined and _is_agent(handoff) and job in handoff.job_ids() and not handoff.file(job).agent:
        take_job(handoff, job)


def take_if_free(handoff: HandOff) -> None:
    """An agent that works on a stack that no present agent runs, runs it from then on."""
    if not handoff.frames:
        if handoff.stack.agent:
            take(handoff)
    elif handoff.actor.joined and not other_agent(handoff):
        take(handoff)


def _owner(handoff: HandOff) -> AgentFile | None:
    stack, roster = handoff.stack, Roster(handoff.tx)
    if stack.agent_job != handoff.frames[0].job:
        return roster.of_session(handoff.frames[0].session)  # it may have joined after it began
    if is_handle(stack.agent):
        return handoff.tx.read_or_report(roster.path(stack.agent), AgentFile.parse)
    return roster.of_session(stack.moved_by)
