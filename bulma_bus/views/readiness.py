"""Whether a frame's work has passed. That decides whether its ending or a hand-over is the likelier next command."""

from __future__ import annotations

from bulma_bus.frozen import Frozen
from bulma_bus.handoff import conditions, requests
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.workflow import DONE, Graph, Workflow
from bulma_bus.store import head
from bulma_bus.text import folded, quoted


class Lack(Frozen):
    """What a frame's work still needs before it ends as done."""

    when: str  # when to hand it over, as the opening of a sentence
    graph: str  # the graph whose verdict it lacks; "" while it waits for one that it has asked
    passed: tuple[str, ...]  # the graphs whose latest verdict is a pass


def lack_of(handoff: HandOff, frame: Frame) -> Lack | None:
    """None if the work has passed, or if it is not the kind that others judge."""
    judges = _judges(handoff, frame)
    if not judges:
        return None
    workflow, latest = handoff.workflow_of(frame.job), _latest_verdicts(handoff, frame, judges)
    passed = tuple(name for name, status in latest.items() if _is_pass(workflow, workflow[name], status))
    if frame.job in handoff.slot.queue() or handoff.file(frame.job).queued:
        return Lack(f"If {frame.job} needs another verdict meanwhile", "", passed)
    for name in _deciding(workflow, judges, latest):
        if when := _wanting(handoff, frame.job, name, latest.get(name), name in passed):
            return Lack(when, name, passed)
    return None


def _judges(handoff: HandOff, frame: Frame) -> list[Graph]:
    """The graphs that judge a frame's work. One that runs on a resource is itself a judge, and has none."""
    workflow, graph = handoff.workflow_of(frame.job), handoff.graph_of(frame)
    if graph.in_slot or not (graph.delivers or _can_end_job(handoff, frame)):
        return []
    return [workflow[name] for name in graph.suggests if name in workflow and not workflow[name].inside]


def _deciding(workflow: Workflow, judges: list[Graph], latest: dict[str, str]) -> list[str]:
    """The judges whose passes the ending waits for: the last to speak, and those that try the work on a resource."""
    last = list(latest)[-1:]
    if workflow.done_requires:  # which holds back the ending by itself
        return last
    return [*last, *(each.name for each in judges if each.holds)] or [judges[0].name]


def _wanting(handoff: HandOff, job: str, judge: str, status: str | None, is_pass: bool) -> str:
    """When to ask the judge, or "" if its pass stands."""
    if status is None:
        return "When the work is ready"
    if not is_pass:
        return f"{judge} said {quoted(status, 40)}. Once that is dealt with"
    if _has_moved_on(handoff, job, judge):
        return f"The {quoted(status, 40)} of {judge} was for an older commit. For the present one"
    return ""


def _can_end_job(handoff: HandOff, frame: Frame) -> bool:
    return any(conditions.leads_to(handoff, frame, each) == DONE for each in handoff.graph_of(frame).verdicts)


def _latest_verdicts(handoff: HandOff, frame: Frame, judges: list[Graph]) -> dict[str, str]:
    """Each judge's latest since the frame's graph last ended, the newest last."""
    names = {each.name for each in judges}
    latest: dict[str, str] = {}
    for verdict in handoff.file(frame.job).verdicts():
        if verdict.graph == frame.graph:
            latest.clear()
        elif verdict.graph in names:
            latest.pop(verdict.graph, None)
            latest[verdict.graph] = verdict.status
    return latest


def _is_pass(workflow: Workflow, graph: Graph, status: str) -> bool:
    """A graph's pass is the verdict that the workflow requires of it, or else the first that it lists."""
    requirements = (workflow.done_requires, *(each.requires for each in workflow.graphs.values()))
    passes = [each[graph.name] for each in requirements if graph.name in each] or graph.verdicts[:1]
    return folded(status) in map(folded, passes)


def _has_moved_on(handoff: HandOff, job: str, judge: str) -> bool:
    """Whether a new request would name a later commit of the branch that was judged."""
    file, folder = handoff.file(job), requests.worktree_of(handoff, job) or handoff.checkout.path
    result = handoff.envelopes.read(file.result_path(judge))
    if not (folder and result and result.get("sha") and result.get("branch")):
        return False
    now = head.commit_of(str(folder), file.branch)
    if not now or now.startswith(result.get("sha")):
        return False
    return now == head.commit_of(str(folder), result.get("branch"))
