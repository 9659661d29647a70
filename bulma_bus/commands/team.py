"""The commands around tasks: progress, worktrees, artifacts and approvals."""

from bulma_bus.commands.access import PERSON_ONLY, READS, WRITES_AS_AGENT
from bulma_bus.commands.declare import KEY, TASK, Command, Param
from bulma_bus.commands.render import team

_OPERATIONS = "delete, deploy, production, spend, force-push, public-contract or scope"

COMMANDS = (
    Command(
        "progress",
        "Say what you are doing, waking nobody",
        method=lambda bus: bus.progress,
        params=(
            Param("state", "STATE", "start, update, done or error"),
            Param("text", "TEXT", "one line"),
            TASK.replace(help="the task to renew (default: all that you hold)"),
            Param("private", "--private", "keep it out of status", "switch"),
            Param("to", "--to NAME", "also mail it"),
            KEY,
        ),
        example_args="update 'The route works; writing its tests.'",
        render=team.progress,
        access=WRITES_AS_AGENT,
    ),
    Command(
        "worktree bind",
        "Take a checkout for yourself alone",
        method=lambda bus: bus.worktree.bind,
        params=(Param("path", "[PATH]", "default: the current one"),),
        render=lambda agent: f"{agent.name} works in {agent.worktree}.",
        access=WRITES_AS_AGENT,
    ),
    Command(
        "artifact add",
        "Pin a commit or a file that you made",
        method=lambda bus: bus.artifact.add,
        params=(
            Param("kind", "KIND", "commit; or for a file patch, report, log or relay"),
            Param("ref", "REF", "the commit, or the file's path"),
            TASK,
            KEY,
        ),
        example_args="commit HEAD --task 1",
        render=team.artifact,
        access=WRITES_AS_AGENT,
    ),
    Command(
        "artifact list",
        "List the artifacts",
        method=lambda bus: bus.artifact.list,
        params=(TASK,),
        render=team.artifacts,
        key="artifacts",
        access=READS,
    ),
    Command(
        "artifact show",
        "Show an artifact, and whether it has changed since",
        method=lambda bus: bus.artifact.show,
        params=(Param("artifact", "ID", "its id or number"),),
        example_args="art-0001",
        render=team.artifact,
        access=READS,
    ),
    Command(
        "approval grant",
        "Make a one-time code for a dangerous step",
        method=lambda bus: bus.approval.grant,
        params=(Param("operation", "OPERATION", _OPERATIONS), TASK.replace(required=True)),
        example_args="deploy --task 1",
        render=team.approval,
        access=PERSON_ONLY,
    ),
    Command(
        "approval use",
        "Spend a code, just before the step",
        method=lambda bus: bus.approval.use,
        params=(
            Param("code", "CODE", "as the person gave it to you"),
            TASK.replace(required=True),
            Param("operation", "--operation OP", _OPERATIONS, required=True),
        ),
        example_args="BULMA-OK-XXXXX-XXXXX-XXXXX --task 1 --operation deploy",
        render=team.approval,
        access=WRITES_AS_AGENT,
    ),
    Command(
        "confirm",
        "Vouch for the session that holds a name",
        method=lambda bus: bus.confirm,
        params=(
            Param("name", "NAME", "the agent"),
            Param("session", "--session ID", "refuse unless this very session holds it"),
        ),
        example_args="ada",
        render=lambda agent: f"Confirmed {agent.name}: the session {agent.session} in {agent.folder}.",
        access=PERSON_ONLY,
    ),
)
