"""Knowing that a process is one of `run`'s launches, at which no person is present."""

import os

VARIABLE = "BULMA_LAUNCH"
JOB, GRAPH, TASK = "BULMA_JOB", "BULMA_GRAPH", "BULMA_TASK"
# Besides the hosts' session variables: what would tie a launch to other work, or to its starter's host or terminal.
NOT_INHERITED = (
    JOB,
    GRAPH,
    TASK,
    "CLAUDECODE",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "TMUX",
    "TMUX_PANE",
    "GPG_TTY",
    "SSH_TTY",
)


def is_launched() -> bool:
    return bool(os.environ.get(VARIABLE))


def frame() -> tuple[str, str] | None:
    """The job and the graph that this launch was started for. A task that is no job has none."""
    job, graph = os.environ.get(JOB), os.environ.get(GRAPH)
    return (job, graph) if is_launched() and job and graph else None
