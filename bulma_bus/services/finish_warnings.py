"""The built-in workflow requires no verdict, so a job that ends as done against its verdicts is only warned of."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bulma_bus.handoff import conditions, results
from bulma_bus.handoff.graph import BAD_ENDINGS
from bulma_bus.handoff.pulls import find_pull
from bulma_bus.text import folded, quoted

if TYPE_CHECKING:
    from bulma_bus.handoff.envelopes import Envelope
    from bulma_bus.handoff.graph import Graph
    from bulma_bus.handoff.handoff import HandOff


def about(handoff: HandOff, ending: Envelope) -> list[str]:
    """For a result that was just written. Each graph's latest verdict counts, and the last of all for its commit."""
    job, workflow = ending.job, handoff.workflow_of(ending.job)
    if not (workflow.is_built_in and _claims_success(workflow[ending.sender], ending)):
        return []
    latest, lacks = _latest_verdicts(handoff, ending), []
    for judge, result in latest:
        if _is_against(judge, result):
            lacks.append(f"the latest verdict of {judge.name} is {quoted(result.status, 40)}")
        elif judge is latest[0][0]:
            lacks.append(_other_commit(judge, result, ending.get("sha")))
    return [f"{job} ended as done, but {lack}. Tell the user so." for lack in lacks if lack]


def _latest_verdicts(handoff: HandOff, ending: Envelope) -> list[tuple[Graph, Envelope]]:
    """Of each graph that judges work, newest first."""
    file, workflow, found = handoff.file(ending.job), handoff.workflow_of(ending.job), []
    for name in dict.fromkeys(verdict.graph for verdict in reversed(file.verdicts())):
        judge, result = workflow[name], handoff.envelopes.read(file.result_path(name))
        if result and not (judge.delivers or judge.inside) and _same_work(result, ending):
            found.append((judge, result))
    return found


def _claims_success(graph: Graph, ending: Envelope) -> bool:
    """Whether it ends the job, and says that the commits which the graph made are finished work."""
    status = ending.get("verdict") or ending.status  # a worker's own word, if its status could not be that
    return graph.delivers and not ending.to and results.outcome_of(graph, status) in ("done", "done_notes")


def _same_work(result: Envelope, ending: Envelope) -> bool:
    """A job may have asked for a verdict on someone else's PR."""
    judged, own = find_pull(result.pr_url), find_pull(ending.pr_url)
    return not (judged and own) or judged.same(own)


def _is_against(judge: Graph, result: Envelope) -> bool:
    """A graph's first verdict is its approval. A word that it does not declare may mean anything."""
    return folded(result.status) in {*map(folded, judge.verdicts[1:]), *BAD_ENDINGS}


def _other_commit(judge: Graph, result: Envelope, sha: str) -> str:
    verdict, given_for = quoted(result.status, 40), result.get("sha")
    if sha and given_for and not conditions.same_commit(sha, given_for):
        commits = f"was for the commit {quoted(given_for[:10])}, and the work is at {quoted(sha[:10])}"
        return f"the {verdict} of {judge.name} {commits}"
    return ""
