"""The workflow in force, as `workflow` and the help show it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor, launched_frame
from bulma_bus.core.errors import BadInput, BusError
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.text import count, lines, one_line, paragraphs, table, titled
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import lookup
from bulma_bus.handoff import workflow as handoff_workflow
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import DONE, ENDINGS, QA_SLOT, RETURN, Graph, Resource
from bulma_bus.handoff.workflow import BUILT_IN, Workflow, built_in

NO_JUDGE = "No graph is a judge, so every job is shown as not tested. To make one, list its verdicts under passes."


class GraphOutline(Frozen):
    """One graph of a workflow."""

    name: str
    verdicts: Mapping[str, str]  # what each leads to: a graph, `return`, `done` or `blocked`
    calls: tuple[str, ...]  # the graphs that it may switch to
    holds: str | None  # the resource that it needs while it runs
    max_laps: int | None  # how often one job may enter it; None if there is no cap
    requires: Mapping[str, str]  # the verdict that it needs of each of these graphs
    instructions: str | None  # the file that the workflow names for it
    passes: tuple[str, ...] = ()  # the verdicts that count as passing, if it is a judge
    covers: tuple[str, ...] = ()  # the judges whose pass may be for older work, once it has been asked


class Outline(Frozen):
    """The workflow that new jobs follow."""

    source: str  # its file; or `built-in`; or `<workflow>`, for one that a program made
    built_in: bool  # whether its graphs are the built-in ones
    graphs: tuple[GraphOutline, ...]
    done_requires: Mapping[str, str]  # the verdicts without which no job ends as done
    resources: tuple[Resource, ...]  # those that are declared or held
    yaml: str | None  # if it was asked for
    mermaid: str | None  # if it was asked for


def outline(context: Context, yaml: bool, mermaid: bool) -> Outline:
    if yaml and mermaid:
        raise BadInput("--yaml and --mermaid cannot share one output. Give one of them.")
    location = context.location
    if location.git and location.checkout.path and not (yaml or location.workflow or launched_frame()):
        handoff_workflow.check_not_lost(location.checkout.path)
    return context.read(lambda tx, actor: _outline(tx, _applying(tx, actor), yaml, mermaid), who="unchecked")


def _applying(tx: Transaction, actor: Actor) -> Workflow:
    """A launch is shown that of its job, whose worktree may lack the file."""
    if own := launched_frame():
        handoff = lookup.home_of(HandOff(tx, actor), own[0])
        if own[0] in handoff.job_ids():
            return handoff.workflow_of(own[0])
    return handoff_workflow.in_force(tx, tx.location.checkout)


def _outline(tx: Transaction, workflow: Workflow, yaml: bool, mermaid: bool) -> Outline:
    if not yaml:  # which may be on its way into the file
        tx.warnings += _warnings(tx, workflow)
    held = {graph.holds for graph in workflow.graphs.values()}
    return Outline(
        workflow.source,
        workflow.graphs == built_in().graphs,
        tuple(map(_of_graph, workflow.graphs.values())),
        workflow.done_requires,
        tuple(each for each in workflow.resources.values() if each.name in held or each != Resource(QA_SLOT)),
        handoff_workflow.in_full(workflow) if yaml else None,
        "\n".join(_diagram(workflow)) + "\n" if mermaid else None,
    )


def _of_graph(graph: Graph) -> GraphOutline:
    verdicts = {verdict: graph.after(verdict) for verdict in graph.verdicts}
    holds, instructions = graph.holds or None, graph.instructions or None
    return GraphOutline(
        graph.name,
        verdicts,
        graph.calls,
        holds,
        graph.max_laps,
        graph.requires,
        instructions,
        graph.passes,
        graph.covers,
    )


def _warnings(tx: Transaction, workflow: Workflow) -> Iterator[str]:
    for path in handoff_workflow.files(tx, tx.location.checkout):
        if os.path.isfile(path) and not os.path.getsize(path):
            yield f"{path} is empty, and counts as no file."
    for graph in workflow.graphs.values():
        path = Path(os.path.normpath(Path(workflow.source).parent / graph.instructions))
        if graph.instructions and path.is_absolute() and not os.path.isfile(path):
            yield f"The instructions of {graph.name} are missing. Write {path}."


def _diagram(workflow: Workflow) -> Iterator[str]:
    """Nodes are numbered, because a graph may be called `end` or `class`, which Mermaid keeps for itself."""
    ids = {name: f"g{number}" for number, name in enumerate(workflow.graphs, 1)}
    yield "flowchart TD"
    for graph in workflow.graphs.values():
        notes = [
            graph.name,
            graph.holds and f"holds {graph.holds}",
            f"at most {count(graph.max_laps, 'lap')}" if graph.max_laps else "",
            _required(graph.requires),
        ]
        yield f'  {ids[graph.name]}["{"<br>".join(filter(None, notes))}"]'
    arrows = [arrow for graph in workflow.graphs.values() for arrow in _arrows(workflow, graph)]
    for ending in ENDINGS:
        if any(to == ending for _, _, to in arrows):
            notes = [ending, _required(workflow.done_requires) if ending == DONE else ""]
            yield f'  {ending}(["{"<br>".join(filter(None, notes))}"])'
    for sender, arrow, to in arrows:
        yield f"  {ids[sender]} {arrow} {ids.get(to, to)}"


def _arrows(workflow: Workflow, graph: Graph) -> Iterator[tuple[str, str, str]]:
    """Calls and returns are dotted."""
    for called in graph.calls:
        if called != graph.name:
            yield graph.name, '-.->|"calls"|', called
    callers = [name for name in workflow.callers(graph.name) if name != graph.name]
    for to in dict.fromkeys(map(graph.after, graph.verdicts)):
        label = ", ".join(verdict for verdict in graph.verdicts if graph.after(verdict) == to)
        if to == RETURN and callers:
            yield from ((graph.name, f'-.->|"{label}"|', caller) for caller in callers)
        else:
            yield graph.name, f'-->|"{label}"|', to


def _required(requires: Mapping[str, str]) -> str:
    needs = ", ".join(f"{graph} {verdict}" for graph, verdict in requires.items())
    return needs and f"requires {needs}"


def own_workflow(folder: str | None) -> Workflow | None:
    """The one in force there, unless it is the one that the help is written for."""
    try:
        store = Context.open(folder, None, None, None, time.time, lambda _: None).store
        workflow = store.scan(lambda tx: handoff_workflow.in_force(tx, tx.location.checkout))
    except (BusError, OSError):  # help must not fail
        return None
    return None if workflow.source == BUILT_IN else workflow


def outline_text(found: Outline) -> str:
    if text := found.yaml or found.mermaid:
        return text.rstrip("\n")
    return paragraphs(
        f"Workflow: {one_line(found.source)}",
        lines(*map(_graph, found.graphs), titled("done", [_requires(found.done_requires)])),
        not _has_judge(found) and NO_JUDGE,
        table(("RESOURCE", "SLOTS", "SCOPE"), ((each.name, each.slots, each.scope) for each in found.resources)),
    )


def _has_judge(found: Outline) -> bool:
    return bool(found.done_requires) or any(graph.passes or graph.requires for graph in found.graphs)


def _graph(graph: GraphOutline) -> str:
    by_next: dict[str, list[str]] = {}
    for verdict, to in graph.verdicts.items():
        by_next.setdefault(to, []).append(verdict)
    return titled(
        graph.name,
        [
            _requires(graph.requires),
            graph.passes and f"passes {', '.join(graph.passes)}",
            graph.covers and f"covers {', '.join(graph.covers)}",
            graph.holds and f"holds {graph.holds}",
            graph.max_laps and f"max_laps {graph.max_laps}",
            graph.instructions and f"instructions {graph.instructions}",
            graph.calls and f"calls {', '.join(graph.calls)}",
            *(f"{', '.join(verdicts)} → {to}" for to, verdicts in by_next.items()),
        ],
    )


def _requires(requires: Mapping[str, str]) -> str:
    needs = ", ".join(f"{verdict} from {graph}" for graph, verdict in requires.items())
    return needs and f"requires {needs}"
