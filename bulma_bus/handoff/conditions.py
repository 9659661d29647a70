"""What a job must have before it enters a graph: the verdicts that the graph requires, and a lap to spare."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from bulma_bus.agents.actor import PERSON, Actor
from bulma_bus.errors import BadInput, Refused
from bulma_bus.frozen import Frozen
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.hop import Hop
from bulma_bus.handoff.job_table import WORKER
from bulma_bus.handoff.results import outcome_of
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.state import State
from bulma_bus.handoff.workflow import BLOCKED, DONE, RETURN
from bulma_bus.store.clock import stamp
from bulma_bus.store.formats.encoding import check_body
from bulma_bus.store.location import Checkout
from bulma_bus.store.records import Records
from bulma_bus.store.transaction import RecordedRefusal, Transaction
from bulma_bus.text import folded, one_line


class Unmet(NamedTuple):
    graph: str
    verdict: str  # the one that is required of it
    why: str


class Answer(Frozen):
    """What the user said to a job that waited for them."""

    at: str  # when, in UTC
    graph: str  # the one that asked, if one was at work
    question: str
    text: str
    relayed: bool  # it did not come from a person's terminal


def unmet(
    handoff: HandOff, job: str, target: str, sha: str | None, giving: tuple[str, str] | None = None
) -> list[Unmet]:
    """What keeps a job from `target`, which is a graph or `done`. With None for `sha`, only the verdicts count.

    `giving` is a graph and the verdict that it gives in this very hop.
    """
    workflow = handoff.workflow_of(job)
    required = workflow.done_requires if target == DONE else workflow[target].requires
    if not required:
        return []
    latest = {ending.graph: (ending.status, ending.sha) for ending in handoff.file(job).endings()}
    if giving:
        latest[giving[0]] = (giving[1], sha or "")
    if not (sha or handoff.tx.location.git):
        sha = None
    found = (Unmet(graph, verdict, _lack(verdict, latest.get(graph), sha)) for graph, verdict in required.items())
    return [each for each in found if each.why]


def _lack(required: str, latest: tuple[str, str] | None, sha: str | None) -> str:
    if latest is None:
        return "it has given no verdict"
    status, given_for = latest
    if folded(status) != folded(required):
        return f"its latest verdict is {one_line(status, 40)}"
    if sha is None or _same_commit(sha, given_for):
        return ""
    return f"its {required} was for {given_for[:10] or 'no commit'}, and the work is at {sha[:10] or 'no commit'}"


def _same_commit(one: str, other: str) -> bool:
    short, full = sorted((one.lower(), other.lower()), key=len)
    return short == full or (len(short) >= 7 and full.startswith(short))


def leads_to(handoff: HandOff, frame: Frame, verdict: str) -> str:
    """What follows when `frame` gives `verdict`: a graph, `return` to its caller, or the ending `done` or `blocked`."""
    graph = handoff.graph_of(frame)
    after = RETURN if frame.for_verdict else graph.after(verdict)
    if after == RETURN and not frame.sender:
        return BLOCKED if outcome_of(graph, verdict) == BLOCKED else DONE
    if any(each.graph == after and each.job == frame.job for each in handoff.frames):
        return RETURN  # a graph is on the stack only once, and that one is waiting for this result
    return after


def wanted(handoff: HandOff, frame: Frame, sha: str | None) -> list[str]:
    """The graphs whose verdicts `frame` lacks for some next hop. It may switch to them, whatever `calls` says."""
    graph = handoff.graph_of(frame)
    found: list[str] = []
    for verdict in graph.verdicts:
        if (target := leads_to(handoff, frame, verdict)) not in (RETURN, BLOCKED):
            found += [each.graph for each in unmet(handoff, frame.job, target, sha, (graph.name, verdict))]
    for name in graph.calls:
        found += [each.graph for each in unmet(handoff, frame.job, name, sha)]
    for name in found:  # which grows, by what those graphs require in turn
        found += [each.graph for each in unmet(handoff, frame.job, name, sha) if each.graph not in found]
    at_work = {frame.graph, *(each.graph for each in handoff.frames if each.job == frame.job)}
    return [name for name in dict.fromkeys(found) if name not in at_work]


def check_requires(handoff: HandOff, job: str, target: str, sha: str, giving: tuple[str, str] | None = None) -> None:
    """Raise Refused, with the commands that get what is missing."""
    workflow = handoff.workflow_of(job)
    if not (workflow.done_requires if target == DONE else workflow[target].requires):
        return
    handoff.commit_checked = job
    if missing := unmet(handoff, job, target, sha, giving):
        subject = f"Ending {job} as done" if target == DONE else target
        causes = [f"{subject} requires {each.verdict} from {each.graph}, but {each.why}." for each in missing]
        raise Refused("\n".join([*causes, *_cures(handoff, job, missing)]))


def _cures(handoff: HandOff, job: str, missing: list[Unmet]) -> list[str]:
    at_work = [frame.graph for frame in handoff.frames if frame.job == job]
    lines = [
        f"{each.graph} is at work, and gives its verdict with finish." for each in missing if each.graph in at_work
    ]
    if others := [each.graph for each in missing if each.graph not in at_work]:
        lines.append("Get that first, and then try again:")
        lines += [f"  {_command_for(handoff, job, graph)}" for graph in others]
    return lines


def _command_for(handoff: HandOff, job: str, graph: str) -> str:
    frame = handoff.active
    if frame is None or frame.job != job:
        return handoff.command("start", graph, "--job", job)
    if not handoff.stack.graphs:  # the refused command itself pushed this frame
        return handoff.command("switch", graph, "--job", job, "--from", frame.graph)
    claim = ("--claim", frame.token) if frame.token else ()
    return handoff.command("switch", graph, "--job", job, *claim)


def warn_of_new_commit(handoff: HandOff, frame: Frame, sha: str) -> None:
    """A verdict counts for the commit at its `finish`, which a graph that was called to judge may not have seen."""
    workflow, request = handoff.workflow_of(frame.job), handoff.request_of(frame)
    asked_about = request.get("sha") if request and frame.sender else ""
    requirements = (workflow.done_requires, *(graph.requires for graph in workflow.graphs.values()))
    if asked_about and not _same_commit(asked_about, sha) and any(frame.graph in each for each in requirements):
        counts = f"its verdict counts for {sha[:10] or 'no commit'}"
        handoff.tx.warnings.append(f"{frame.graph} was asked about the commit {asked_about[:10]}, but {counts}.")


def laps_used(handoff: HandOff, job: str, graph: str) -> int:
    return handoff.file(job).laps.get(graph, 0)


def has_lap_left(handoff: HandOff, job: str, graph: str) -> bool:
    cap = handoff.workflow_of(job)[graph].max_laps
    return cap is None or laps_used(handoff, job, graph) < cap or graph in _extra_laps(handoff, job)


def count_lap(handoff: HandOff, job: str, graph: str) -> None:
    """Past the cap, the refusal leaves the job waiting for the user."""
    file = handoff.file(job)
    if not has_lap_left(handoff, job, graph):
        cure = handoff.command("answer", job, "TEXT")
        error = Refused(
            f"{cap_question(handoff, job, graph)} Stop, and ask the user. Only they can allow it:\n  {cure}"
        )
        raise RecordedRefusal(error, partial(_note_cap, handoff.actor, handoff.checkout, job, graph), essential=True)
    file.laps = file.laps | {graph: laps_used(handoff, job, graph) + 1}
    file.extra_lap = ",".join(sorted(_extra_laps(handoff, job) - {graph}))
    if file.capped and not file.capped_in:
        forget_cap(handoff, job)


def return_lap(handoff: HandOff, job: str, graph: str) -> None:
    """Take back the lap of a hop that never began."""
    file, cap = handoff.file(job), handoff.workflow_of(job)[graph].max_laps
    if cap is not None and laps_used(handoff, job, graph) > cap:
        file.extra_lap = ",".join(sorted(_extra_laps(handoff, job) | {graph}))
    file.laps = file.laps | {graph: max(laps_used(handoff, job, graph) - 1, 0)}


def forget_laps(handoff: HandOff, job: str) -> None:
    file = handoff.file(job)
    if file.laps:
        file.laps, file.extra_lap, file.capped, file.capped_in = {}, "", "", ""


def _extra_laps(handoff: HandOff, job: str) -> set[str]:
    return set(handoff.file(job).document.names("extra_lap"))


def cap_question(handoff: HandOff, job: str, graph: str) -> str:
    used, cap = laps_used(handoff, job, graph), handoff.workflow_of(job)[graph].max_laps
    return f"{job} has reached the lap cap of {graph} ({used} of {cap}). May it enter {graph} once more?"


def capped(handoff: HandOff, job: str) -> str:
    """The graph whose lap cap the job waits on, or ""."""
    graph = handoff.file(job).capped
    return graph if graph and graph in handoff.workflow_of(job) else ""


def _note_cap(actor: Actor, checkout: Checkout, job: str, graph: str, tx: Transaction) -> None:
    handoff = HandOff(tx, actor, checkout)
    if has_lap_left(handoff, job, graph):  # it was answered in the meantime
        return
    file = handoff.file(job)
    if file.capped != graph:
        forget_cap(handoff, job)
        handoff.log(f"lap cap {job} {graph}")
    state = next(iter(_states(handoff, job)), None)
    file.capped, file.capped_in = graph, state.graph if state else ""
    if state and not state.question:
        handoff.states.update(state.graph, job, {"waiting_user": cap_question(handoff, job, graph)}, state.path)
    handoff.save()


def forget_cap(handoff: HandOff, job: str) -> None:
    """The job no longer waits on a cap, as it was answered or has gone another way."""
    file, graph = handoff.file(job), capped(handoff, job)
    for state in _states(handoff, job) if graph else ():
        if state.question == cap_question(handoff, job, graph):
            handoff.states.update(state.graph, job, {"waiting_user": ""}, state.path)
    file.capped = file.capped_in = ""


def _states(handoff: HandOff, job: str) -> list[State]:
    """The STATEs of the graphs that are at work on a job or were paused in it, innermost first."""
    row, states = handoff.jobs.get(job), handoff.states
    if handoff.has_frame(job):
        found = [states.read(frame.graph) for frame in reversed(handoff.frames) if frame.job == job]
    elif row is None or row.finished:
        found = []
    elif row.lane == WORKER:
        found = [states.read(row.kind, states.worker_path(job))]
    else:
        graph = handoff.file(job).frame
        found = [states.of_job(graph, job)] if graph in handoff.workflow_of(job) else []
    return list(filter(None, found))


def answer(handoff: HandOff, job: str, text: str) -> Hop:
    """Record the user's answer to whatever a job waits on. At a lap cap, that allows one more lap."""
    job = handoff.known(job)
    check_body(text)
    if not text.strip():
        raise BadInput("The answer is empty. Give the user's words as TEXT.")
    file, graph = handoff.file(job), capped(handoff, job)
    asking = next((state for state in _states(handoff, job) if state.question), None)
    questions = [asking.question] if asking else []
    if graph:
        questions.append(cap_question(handoff, job, graph))
    if not questions:
        return _repeated_answer(handoff, job, text)
    fields = {
        "created_at": stamp(handoff.tx.now),
        "graph": asking.graph if asking else file.capped_in,
        "question": one_line(" ".join(dict.fromkeys(questions))),
        "by": "user" if handoff.actor.trust == PERSON else "relayed",
    }
    _answers(handoff, job).create(fields, text)
    if asking:
        handoff.states.update(asking.graph, job, {"waiting_user": ""}, asking.path)
    if graph:
        file.extra_lap = ",".join(sorted(_extra_laps(handoff, job) | {graph}))
        forget_cap(handoff, job)
    handoff.log(f"answer {job}")
    return Hop(f"{job} answered", job)


def _repeated_answer(handoff: HandOff, job: str, text: str) -> Hop:
    if any(each.text.strip() == text.strip() for each in answers(handoff, job)[-1:]):
        return Hop(f"{job} answered", job, already_done=True)
    raise Refused(f"{job} is not waiting for the user, so there is nothing to answer. See:\n  {handoff.resume}")


def answers(handoff: HandOff, job: str) -> list[Answer]:
    """A job's answers, oldest first."""
    return [
        Answer(each.get("created_at"), each.name("graph"), each.get("question"), each.body, each.name("by") != "user")
        for each in _answers(handoff, job).documents()
    ]


def _answers(handoff: HandOff, job: str) -> Records:
    return Records(handoff.tx, handoff.file(job).folder / "answers", "answer")
