"""What every hop goes through: the checks that admit it, its wait for a resource, and the token of the frame that acts.

A hop that waits for a resource is kept in its job's file, and `start_queued` starts it. A job has at most one.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

from bulma_bus.agents.identity import Actor, is_launched, launched_frame
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import LeaseLost, Refused
from bulma_bus.core.location import Checkout
from bulma_bus.core.text import quoted
from bulma_bus.core.transaction import RecordedRefusal, Transaction
from bulma_bus.handoff import claims, lap_caps, ownership, records, requests, results, verdicts
from bulma_bus.handoff.envelopes import Work, summary_of
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import DONE
from bulma_bus.handoff.job_file import Ending
from bulma_bus.handoff.job_table import PAUSED
from bulma_bus.handoff.requests import Request
from bulma_bus.handoff.stack import Frame, is_frame_token
from bulma_bus.handoff.verdicts import (
    Given,
    Unmet,
    against_ending,
    awaits_qa,
    causes_of,
    is_waived,
    may_be_handed_anew,
    unmet,
)


def admit(
    handoff: HandOff,
    job: str,
    graph: str,
    now: Work,
    giving: verdicts.Given | None = None,
    *,
    body: lap_caps.Body | None = None,
) -> None:
    """Check `requires` and the lap cap, and count the lap. A new job must have been pinned to its workflow.

    `now` is the work that is handed on, and `giving` the verdict that leads here, if any.
    """
    withdraw(handoff, job)
    check_entry(handoff, job, graph, now, giving)
    lap_caps.count_lap(handoff, job, graph, body)
    verdicts.forget(handoff, job)


def enter(handoff: HandOff, frame: Frame, facts: Mapping[str, str], *, was_working: bool = False) -> records.Hop | None:
    """Push a frame that was admitted, or paused. If its resource is busy, it is queued, and the Hop says so."""
    if needs_resource(handoff, frame) and not claims.of_graph(handoff, frame.job, frame.graph).ask().held:
        _queue(handoff, frame)
        return waiting_hop(handoff, frame.job)
    _begin(handoff, frame, facts, was_working)
    return None


def needs_resource(handoff: HandOff, frame: Frame) -> bool:
    """A graph with `qa_rules` takes the slot in its own way. One that is asked for a verdict uses what its job has."""
    graph = handoff.graph_of(frame)
    if not graph.holds or graph.is_qa:
        return False
    below = takewhile(lambda each: each.graph != frame.graph, handoff.frames if frame.for_verdict else ())
    return not any(each.job == frame.job and handoff.graph_of(each).holds == graph.holds for each in below)


def queued(handoff: HandOff) -> list[Frame]:
    """The frames that this checkout's jobs wait to get."""
    rows = (row for row in handoff.jobs.all() if not row.finished)
    return list(filter(None, (handoff.file(row.id).queued for row in rows)))


def in_the_way(handoff: HandOff, frame: Frame) -> str | None:
    """What keeps a queued frame off the stack, apart from its resource."""
    active = handoff.active
    if active and (active.job, active.graph) != (frame.job, frame.sender):
        return f"{active.graph} to finish"
    if frame.sender and not active:
        return f"job continue {frame.job}"
    return None


def awaiting_resources(handoff: HandOff) -> list[Frame]:
    """The queued frames of the jobs that are not paused. Those that lack only their resource come first."""
    paused = {row.id for row in handoff.jobs.all() if row.status == PAUSED}
    frames = [frame for frame in queued(handoff) if frame.job not in paused]
    return sorted(frames, key=lambda frame: bool(in_the_way(handoff, frame)))


def waiting_hop(handoff: HandOff, job: str) -> records.Hop | None:
    """Where the job's queued hop stands, if it has one. It changes nothing."""
    frame = handoff.file(job).queued
    if frame is None:
        return None
    holding = claims.of_graph(handoff, job, frame.graph).state()
    position = (holding.position if holding else None) or 1
    waits_for = in_the_way(handoff, frame) or (holding.waits_for if holding else None) or "qa next to start it"
    summary = f"{frame.graph} queued {job} position {position}"
    return records.Hop(summary, job, handoff.request_of(frame), queued=True, position=position, waits_for=waits_for)


def start_queued(handoff: HandOff, job: str | None = None) -> records.Hop | None:
    """Start the queued hop of `job`, or else of any job that is not paused, if its resource is now to be had.

    An active frame that has lost its resource queues again first.
    """
    active = handoff.active
    if active and job in (None, active.job) and has_lost(handoff, active):
        queue_again(handoff, active)
    for frame in queued(handoff):
        row = handoff.jobs.get(frame.job)
        is_meant = frame.job == job if job else not (row and row.status == PAUSED)
        if is_meant and not in_the_way(handoff, frame) and claims.of_graph(handoff, frame.job, frame.graph).ask().held:
            return _take_up(handoff, frame)
    return None


def _take_up(handoff: HandOff, frame: Frame) -> records.Hop:
    envelope = handoff.request_of(frame)
    facts = {key: envelope.get(key) for key in envelope.fields} if envelope else {}
    _begin(handoff, frame, facts, False)
    summary = summary_of(envelope, frame.graph) if envelope else f"{frame.graph} started"
    return records.Hop(summary, frame.job, envelope, taken_up=True)


def has_lost(handoff: HandOff, frame: Frame) -> bool:
    """Whether a frame on the stack lacks the resource that its graph holds."""
    if not needs_resource(handoff, frame):
        return False
    holding = claims.of_graph(handoff, frame.job, frame.graph).state()
    return not (holding and holding.held)


def queue_again(handoff: HandOff, frame: Frame) -> None:
    """Take the active frame off the stack, with no verdict and no new lap. It comes back with a new token."""
    handoff.drop([frame], paused=True)
    _queue(handoff, frame)
    handoff.log(f"requeue {frame.job} {frame.graph}")


def withdraw(handoff: HandOff, job: str) -> None:
    """Give up the job's queued hop, as the job goes another way."""
    file = handoff.file(job)
    if frame := file.queued:
        claims.of_graph(handoff, job, frame.graph).release()
        lap_caps.return_lap(handoff, job, frame.graph)
        file.queued = None
        handoff.row(job, frame.graph)
        handoff.log(f"withdraw {job} {frame.graph}")
        handoff.tx.warnings.append(f"{job} no longer waits for {frame.graph}.")


def drop_parked(handoff: HandOff, job: str) -> None:
    """A graph's verdict ends the need for the requests that its worker left unsent."""
    file = handoff.file(job)
    for graph in sorted(file.parked):
        handoff.tx.warnings.append(f"{job} has gone another way, so its parked request to {graph} is not sent.")
    file.parked = set()


def let_go(handoff: HandOff, frames: list[Frame]) -> None:
    """Release the resources of frames that end or are paused."""
    for frame in frames:
        if needs_resource(handoff, frame):
            claims.of_graph(handoff, frame.job, frame.graph).release()


def give_up(handoff: HandOff, job: str) -> None:
    """End all that a job holds or waits for. Call it while its frames are still on the stack."""
    withdraw(handoff, job)
    lap_caps.forget_cap(handoff, job)
    verdicts.forget(handoff, job)
    let_go(handoff, [frame for frame in handoff.frames if frame.job == job])


def _queue(handoff: HandOff, frame: Frame) -> None:
    file = handoff.file(frame.job)
    if file.queued and file.queued.graph != frame.graph:
        withdraw(handoff, frame.job)
    handoff.row(frame.job, frame.graph)
    handoff.reopen(frame.job)
    file.queued, file.outcome = frame, ""
    if not frame.sender:
        file.frame, file.frame_request = frame.graph, frame.request


def _begin(handoff: HandOff, frame: Frame, facts: Mapping[str, str], was_working: bool) -> None:
    file = handoff.file(frame.job)
    if file.queued and file.queued.graph == frame.graph:
        file.queued = None
    if frame.sender and (request := handoff.request_of(frame)) and not request.is_result:
        handoff.publish(request)
    has_new_result = results.is_new(handoff, frame, results.latest_result(handoff, frame.job))
    handoff.push(frame, facts, was_working=was_working)
    if has_new_result:
        file.begun_on = []  # or the time that STATE now gets would pass for work on it
        handoff.states.leave_init(frame.graph, frame.job)
    if facts.get("sha"):  # or a later lap would show the first one's commit
        handoff.states.update(frame.graph, frame.job, {"sha": facts["sha"]})


# The token of the frame that acts


def slot_token(token: str | None) -> str | None:
    """`token`, unless it is a frame's."""
    return None if token and is_frame_token(token) else token


def is_slot_token(handoff: HandOff, job: str, token: str) -> bool:
    """Whether a token may be one of the QA slot's claims, past or present."""
    return not is_frame_token(token) and bool(handoff.run or handoff.file(job).claim)


def fence(handoff: HandOff, frame: Frame, job: str | None, token: str | None) -> None:
    """Raise unless `frame` may act for a caller who gave `job` and `token`. Acting counts as a sign of life."""
    ownership.check_launch(handoff, frame)
    if token and token != frame.token and not is_slot_token(handoff, frame.job, token):
        raise stale(handoff, token)
    claims.fence(handoff, frame, job, slot_token(token))
    for each in handoff.frames[: handoff.frames.index(frame) + 1]:
        if not needs_resource(handoff, each) or claims.of_graph(handoff, each.job, each.graph).renew():
            continue
        # A caller that has lost its resource finds that out once it is active again.
        if each == handoff.active:
            resource, cure = handoff.graph_of(each).holds, handoff.command("qa", "next")
            cause = f"{each.graph} has lost {resource}, as its claim expired, and {each.job} is queued again."
            error = LeaseLost(f"{cause} Stop using {resource}. To start {each.graph} again:\n  {cure}")
            raise RecordedRefusal(error, partial(_queue_again, handoff.actor, handoff.checkout, each), essential=True)


def _queue_again(actor: Actor, checkout: Checkout, frame: Frame, tx: Transaction) -> None:
    handoff = HandOff(tx, actor, checkout)
    if handoff.active == frame and has_lost(handoff, frame):
        queue_again(handoff, frame)
        claims.of_graph(handoff, frame.job, frame.graph).ask()
        handoff.save()


def stale(handoff: HandOff, token: str) -> Refused:
    """The refusal for a token that is not the acting frame's."""
    if waits := next((frame for frame in handoff.frames if frame.token == token), None):
        cause = f"The claim {token} is that of {waits.graph}, and {handoff.frames[-1].graph} is active."
        return Refused(f"{cause} See:\n  {handoff.resume}")
    cause = f"The frame with the claim {quoted(token, 40)} has ended, so nothing was changed."
    return LeaseLost(f"{cause} Stop that work, and see:\n  {handoff.resume}")


def is_over(handoff: HandOff, token: str | None) -> bool:
    return bool(token and is_frame_token(token)) and all(frame.token != token for frame in handoff.frames)


def endings(handoff: HandOff, request: Request) -> list[tuple[str, Ending]]:
    jobs = [handoff.spelling(request.job)] if request.job else handoff.job_ids()
    return [(job, ending) for job in jobs for ending in handoff.file(job).endings()]


# The verdicts that a hop requires


def check_entry(handoff: HandOff, job: str, graph: str, now: Work, giving: Given | None = None) -> None:
    """Raise Refused, with the commands that get what is missing."""
    check_can_be_judged(handoff, job, graph, now)
    if missing := unmet(handoff, job, graph, now, giving):
        raise Refused("\n".join([*causes_of(graph, missing), *_cures(handoff, job, missing, now)]))


def check_can_be_judged(handoff: HandOff, job: str, graph: str, now: Work) -> None:
    workflow, file, frame = handoff.workflow_of(job), handoff.file(job), handoff.active
    if not workflow.is_judging(graph):
        return
    if now.is_lost:
        cause = f"git knows no branch {quoted(now.branch)} here, so {graph} would have no commit to judge"
        raise Refused(f"{cause}. Fetch or make that branch, or name the right one with --branch.")
    if file.unattended and launched_frame() and frame and not workflow.is_judging(frame.graph):
        _check_is_committed(handoff, job, now)


def _check_is_committed(handoff: HandOff, job: str, now: Work) -> None:
    """`run` accepts only what is committed on the task's branch, so a verdict on anything else would be wasted."""
    from bulma_bus.core import worktrees

    branch, folder = handoff.file(job).branch, handoff.checkout.path
    if not (folder and branch):
        return
    here = handoff.ask_git(requests.look_at, folder, "")
    if now.branch != branch or (here.uncommitted is not None and here.branch != branch):
        raise Refused(f"Only {branch} is passed on. Check that out, bring the work there, and leave out --branch.")
    if handoff.ask_git(_has_leftovers, folder):
        raise Refused(f"Only commits are passed on. {handoff.ask_git(worktrees.how_to_clean, folder)}")


def _has_leftovers(folder: Path) -> bool:
    from bulma_bus.core import git, worktrees

    with suppress(git.NoAnswer):  # as in a sandbox; `run` looks in any case
        return not worktrees.is_clean(folder)
    return False


def check_ending(handoff: HandOff, job: str, now: Work, giving: Given | None = None) -> None:
    """The one check before a job ends as done. With no verdict for `giving`, it ends by having its row set."""
    file, (causes, missing) = handoff.file(job), against_ending(handoff, job, now, giving)
    if not causes:
        file.waived = ""
    elif not is_waived(handoff, job, now):
        raise _refuse_ending(handoff, job, now, " ".join(causes), [*causes, *_cures(handoff, job, missing, now)])
    file.marked = ""


def _refuse_ending(handoff: HandOff, job: str, refused: Work, why: str, lines: list[str]) -> RecordedRefusal:
    """The job notes which work was refused, so that a waiver is for that and no other."""

    def record(tx: Transaction) -> None:
        there = HandOff(tx, handoff.actor, handoff.checkout)
        file = there.file(job)
        if (file.refused, file.refused_work, file.refused_why) != (DONE, refused.mark, why) or not file.refused_at:
            file.refused, file.refused_work, file.refused_why, file.refused_at = DONE, refused.mark, why, stamp(tx.now)
            there.log(f"refused ending {job}")
            there.save()

    if is_launched():
        waiver = "Only the user can waive that. If you think that they should, leave them a question, and stop."
    else:
        command = handoff.actor.replace(voice="").command("answer", job, "TEXT", "--allow")
        waiver = f"Only the user can waive that, at their own terminal: {command}"
    return RecordedRefusal(Refused("\n".join([*lines, waiver])), record, essential=False)


def _cures(handoff: HandOff, job: str, missing: list[Unmet], now: Work) -> list[str]:
    names = [each.graph for each in missing]
    if handoff.actor.worker:  # which runs no other graph
        row = handoff.jobs.get(job)
        commands = [
            handoff.actor.command("switch", name, "--worker", "--job", job)
            for name in names
            if row and name != row.kind
        ]
        if not commands:
            return ["Give a verdict that does not pass, and say why."]
        return [
            "Ask for that, and then stop; the main thread takes the job from there:",
            *(f"  {each}" for each in commands),
        ]
    lines, commands, qa = [], [], handoff.workflow_of(job).qa_graph
    for name in names:
        frame = next((each for each in handoff.frames if (each.job, each.graph) == (job, name)), None)
        if frame and not (frame == handoff.active and may_be_handed_anew(handoff, frame, now)):
            lines.append(f"{name} is at work, and gives its verdict with finish.")
        elif frame and launched_frame():
            lines.append(f"If {name} has changed the work, undo that. Otherwise give a verdict that does not pass.")
        elif not frame and qa and name == qa.name and awaits_qa(handoff, job):
            commands.append(handoff.command("qa", "next"))
        elif handoff.active and handoff.active.job != job:
            lines.append(f"{name} can be asked once {job} is the active job.")
        elif not frame and handoff.active and (why := handoff.no_room(handoff.workflow_of(job)[name], "")):
            lines.append(why)
        else:
            commands.append(_command_for(handoff, job, name, now))
    if commands:
        lines += ["Get that first, and then try again:", *(f"  {each}" for each in commands)]
    return lines


def _command_for(handoff: HandOff, job: str, graph: str, now: Work) -> str:
    frame, row, workflow = handoff.active, handoff.jobs.get(job), handoff.workflow_of(job)
    has_subject = not workflow.needs_subject or handoff.file(job).branch or (row and (row.pr or row.worktree))
    branch = ("--branch", "NAME" if now.is_lost else now.branch or "NAME") if now.is_lost or not has_subject else ()
    if frame is None or frame.job != job:
        if row and graph != row.kind and graph in workflow.graphs.get(row.kind, workflow[graph]).calls:
            return handoff.command("switch", graph, "--job", job, "--from", row.kind, *branch)
        return handoff.command("start", graph, "--job", job, *branch)
    if not handoff.stack.graphs:  # the refused command itself pushed this frame
        return handoff.command("switch", graph, "--job", job, "--from", frame.graph, *branch)
    claim = ("--claim", frame.token) if frame.token else ()
    return handoff.command("switch", graph, "--job", job, *claim, *branch)
