"""What an agent loads to work in a graph."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.workflow import Graph, Workflow
from bulma_bus.hosts.skills import GraphFiles, graph_files

FOLDER = ".bulma"


def load_of(handoff: HandOff, frame: Frame) -> GraphFiles:
    """The graph's own file if it has one, and else its skill. Neither is kept with the job, so both may be gone."""
    workflow, checkout = handoff.workflow_of(frame.job), handoff.checkout.path
    if workflow.is_built_in or frame.graph not in workflow:
        return graph_files(frame.graph, checkout, handoff.actor.session)
    places = _places(workflow, workflow[frame.graph], checkout)
    if found := next(filter(os.path.isfile, places), None):
        return GraphFiles(f"bulma-{frame.graph}", None, None, instructions=found)
    return graph_files(frame.graph, checkout, handoff.actor.session).replace(expected=next(iter(places), None))


def _places(workflow: Workflow, graph: Graph, checkout: Path | None) -> list[Path]:
    own = [checkout / FOLDER] if checkout else []
    beside = [Path(workflow.source).parent] if os.path.isabs(workflow.source) else own
    named = [folder / graph.instructions for folder in beside if graph.instructions]
    usual = [folder / f"{graph.name}.md" for folder in (*own, *beside)]
    return [Path(os.path.normpath(path)) for path in (*named, *usual)]
