"""Which files an agent loads for a graph: the workflow's own, or else those of an installed skill."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.agents import reach
from bulma_bus.core.text import PATH_SHOWN, quoted
from bulma_bus.handoff import ownership
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import FOLDER
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.workflow import built_in
from bulma_bus.hosts.known import GraphFiles, graph_files


def load_of(handoff: HandOff, frame: Frame) -> GraphFiles | None:
    """The graph's own file if it has one, and else its skill. Neither is kept with the job, so both may be gone."""
    if ownership.launch_is_over(handoff):
        return None
    checkout, session = handoff.checkout.path, handoff.actor.session
    if found := own_file(handoff, frame):
        return GraphFiles(f"bulma-{frame.graph}", None, None, instructions=found)
    files = graph_files(frame.graph, checkout, session, lambda path: _may_load(handoff, path))
    if frame.graph in built_in():  # `install` has a skill for each of those
        return files
    return files.replace(expected=next(iter(_places(handoff, frame)), None))


def own_file(handoff: HandOff, frame: Frame) -> Path | None:
    return next(filter(os.path.isfile, _places(handoff, frame)), None)


def _places(handoff: HandOff, frame: Frame) -> list[Path]:
    """Where the file may be, best first."""
    workflow, checkout = handoff.workflow_of(frame.job), handoff.checkout.path
    if frame.graph not in workflow:
        return []
    graph = workflow[frame.graph]
    own = [checkout / FOLDER] if checkout else []
    beside = [Path(workflow.source).parent] if os.path.isabs(workflow.source) else own
    named = [folder / graph.instructions for folder in beside if graph.instructions]
    usual = [folder / f"{graph.name}.md" for folder in (*own, *beside)]
    paths = (Path(os.path.normpath(path)) for path in (*named, *usual))
    return [path for path in paths if _may_load(handoff, path)]


def _may_load(handoff: HandOff, path: Path) -> bool:
    """If not, the caller is warned."""
    fault = reach.link_fault(handoff.tx.location, path)
    warning = f"{quoted(str(path), PATH_SHOWN)} is not loaded: {fault}. Put the file itself there."
    if fault and warning not in handoff.tx.warnings:
        handoff.tx.warnings.append(warning)
    return not fault
