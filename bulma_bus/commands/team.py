"""The commands around tasks: progress, worktrees, artifacts and approvals."""

from __future__ import annotations

from bulma_bus.commands.declare import KEY, TASK, Command, Param
from bulma_bus.commands.render import team

_OPERATIONS = "delete, deploy, production, spend, force-push, public-contract or scope"

COMMANDS = (
    Command(
        "progress",
        "Say what you are doing, waking nobody",
        "progress",
        (
            Param("state", "STATE", "start, update, done or error"),
            Param("text", "TEXT", "one line"),
            TASK.replace(help="the task to renew (default: all that you hold)"),
            Param("private", "--private", "keep it out of status", "switch"),
            Param("to", "--to NAME", "also mail it"),
            KEY,
        ),
        "progress update 'The route works; writing its tests.'",
        team.progress,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "worktree bind",
        "Take a checkout for yourself alone",
        "worktree.bind",
        (Param("path", "[PATH]", "default: the current one"),),
        "worktree bind",
        lambda agent: f"{agent.name} works in {agent.worktree}.",
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "artifact add",
        "Pin a commit or a file that you made",
        "artifact.add",
        (
            Param("kind", "KIND", "commit; or for a file patch, report, log or relay"),
            Param("ref", "REF", "the commit, or the file's path"),
            TASK,
            KEY,
        ),
        "artifact add commit HEAD --task 1",
        team.artifact,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "artifact list",
        "List the artifacts",
        "artifact.list",
        (TASK,),
        "artifact list",
        team.artifacts,
        key="artifacts",
        permission="allowed",
    ),
    Command(
        "artifact show",
        "Show an artifact, and whether it has changed since",
        "artifact.show",
        (Param("artifact", "ID", "its id or number"),),
        "artifact show art-0001",
        team.artifact,
        permission="allowed",
    ),
    Command(
        "approval grant",
        "Make a one-time code for a dangerous step",
        "approval.grant",
        (Param("operation", "OPERATION", _OPERATIONS), TASK.replace(required=True)),
        "approval grant deploy --task 1",
        team.approval,
        writes=True,
        person_only=True,
    ),
    Command(
        "approval use",
        "Spend a code, just before the step",
        "approval.use",
        (
            Param("code", "CODE", "as the person gave it to you"),
            TASK.replace(required=True),
            Param("operation", "--operation OP", _OPERATIONS, required=True),
        ),
        "approval use BULMA-OK-XXXXX-XXXXX-XXXXX --task 1 --operation deploy",
        team.approval,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "confirm",
        "Vouch for the session that holds a name",
        "confirm",
        (
            Param("name", "NAME", "the agent"),
            Param("session", "--session ID", "refuse unless this very session holds it"),
        ),
        "confirm ada",
        lambda agent: f"Confirmed {agent.name}: the session {agent.session} in {agent.folder}.",
        writes=True,
        person_only=True,
    ),
)
