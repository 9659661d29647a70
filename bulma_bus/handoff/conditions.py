"""Where a verdict leads, and the verdicts that a job must have before it goes there."""

from __future__ import annotations

from bulma_bus.errors import Refused
from bulma_bus.frozen import Frozen
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.results import outcome_of
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.workflow import BLOCKED, DONE, RETURN
from bulma_bus.text import folded, one_line


class Unmet(Frozen):
    graph: str
    verdict: str  # the one that is required of it
    why: str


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
    if sha is None or same_commit(sha, given_for):
        return ""
    return f"its {required} was for {given_for[:10] or 'no commit'}, and the work is at {sha[:10] or 'no commit'}"


def same_commit(one: str, other: str) -> bool:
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

    def add_lacks_of(target: str, giving: tuple[str, str] | None = None) -> None:
        found.extend(each.graph for each in unmet(handoff, frame.job, target, sha, giving) if each.graph not in found)

    for verdict in graph.verdicts:
        if (target := leads_to(handoff, frame, verdict)) not in (RETURN, BLOCKED):
            add_lacks_of(target, (graph.name, verdict))
    for name in graph.calls:
        add_lacks_of(name)
    for name in found:  # which grows, by what those graphs require in turn
        add_lacks_of(name)
    at_work = {frame.graph, *(each.graph for each in handoff.frames if each.job == frame.job)}
    return [name for name in found if name not in at_work]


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


def judged_commit(handoff: HandOff, frame: Frame, to: str, sha: str) -> str:
    """The commit that `frame`'s verdict counts for, when the work is at `sha` and the verdict leads to `to`.

    A required graph that answers a call has judged the commit that it was asked about. Any other may be there to make
    commits, and hands on the latest.
    """
    workflow, request = handoff.workflow_of(frame.job), handoff.request_of(frame)
    asked_about = request.get("sha") if request and frame.sender else ""
    requirements = (workflow.done_requires, *(graph.requires for graph in workflow.graphs.values()))
    if not asked_about or same_commit(asked_about, sha) or not any(frame.graph in each for each in requirements):
        return sha
    asked, now = f"{frame.graph} was asked about the commit {asked_about[:10]}", sha[:10] or "no commit"
    if to == RETURN and request and not request.is_result:
        handoff.tx.warnings.append(f"{asked}, so its verdict counts for that one, though the work is at {now}.")
        return asked_about
    handoff.tx.warnings.append(f"{asked}, but its verdict counts for {now}.")
    return sha
