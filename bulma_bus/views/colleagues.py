"""What the other agents that are present are doing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bulma_bus.frozen import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.handoff import HandOff
    from bulma_bus.handoff.stack import Frame
    from bulma_bus.tasks.board import TaskBoard
    from bulma_bus.views.agents import Agent, Progress


class Colleague(Frozen):
    """Another agent that is present, and what it is doing."""

    name: str  # its name
    folder: str  # the checkout that it works in
    here: bool  # whether that is the caller's
    frame: Frame | None  # the active one of the stack that it runs
    tasks: Mapping[str, str]  # the titles of those that it holds, by id
    progress: Progress | None  # its latest public line


def colleagues(here: HandOff, board: TaskBoard, agents: Sequence[Agent], name: str) -> tuple[Colleague, ...]:
    others = [agent for agent in agents if agent.present and agent.name != name]
    stacks = _stacks_by_agent(here) if others else {}
    found = []
    for agent in others:
        runs = stacks.get(agent.name)
        folder = str(runs.checkout) if runs else agent.worktree or agent.folder
        tasks = {task.id: task.title for task in board.held_by(agent.name)}
        is_here = folder == str(here.checkout)
        found.append(Colleague(agent.name, folder, is_here, runs.active if runs else None, tasks, agent.progress))
    return tuple(found)


def _stacks_by_agent(here: HandOff) -> dict[str, HandOff]:
    return {handoff.stack.agent: handoff for handoff in (*here.neighbours(), here) if handoff.active}
