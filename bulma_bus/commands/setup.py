"""Commands for setting a bus up and looking after it."""

from __future__ import annotations

from bulma_bus.commands.access import READS, WRITES
from bulma_bus.commands.declare import BELL, DRY_RUN, Command, Param, Server
from bulma_bus.commands.demo import handoff, mail, night, team
from bulma_bus.commands.demo import workflow as own_workflow
from bulma_bus.commands.render import checkout, setup, workflow
from bulma_bus.errors import BadInput
from bulma_bus.text import did_you_mean, one_line

_STORIES = {"handoff": handoff, "mail": mail, "night": night, "team": team, "workflow": own_workflow}


def _demo(story: str = "handoff") -> object:
    if story not in _STORIES:
        raise BadInput(f"There is no demo '{one_line(story, 40)}'. {did_you_mean(story, _STORIES)}")
    return _STORIES[story].play()


COMMANDS = (
    Command(
        "demo",
        "Watch the bus at work, in a throwaway folder",
        method=lambda bus: _demo,
        params=(Param("story", "[STORY]", "handoff (default), mail, night, team or workflow"),),
        render=setup.demo,
        key="scenes",
        access=READS.asking(),
    ),
    Command(
        "init",
        "Create this checkout's bus now, not at the first write",
        method=lambda bus: bus.init,
        render=lambda result: checkout.render(result),
        access=WRITES,
    ),
    Command(
        "workflow",
        "Check the workflow that new jobs follow, and show it",
        method=lambda bus: bus.workflow,
        params=(
            Param("yaml", "--yaml", "print its file, as a starting point for .bulma/workflow.yaml", "switch"),
            Param("mermaid", "--mermaid", "print it as a Mermaid diagram", "switch"),
        ),
        example_args="--mermaid",
        render=workflow.outline,
        access=READS,
    ),
    Command(
        "doctor",
        "Check every invariant, and exit 1 if one fails",
        method=lambda bus: bus.doctor,
        params=(Param("fix", "--fix", "repair what can be repaired without loss", "switch"),),
        example_args="--fix",
        render=setup.diagnosis,
        exit_status=lambda diagnosis: 0 if diagnosis.ok else 1,
        access=WRITES,
    ),
    Command(
        "prune",
        "Remove old finished records",
        method=lambda bus: bus.prune,
        params=(
            Param("older_than", "--older-than DAYS", "keep what is newer", required=True),
            Param("jobs", "--jobs", "also this checkout's finished jobs, with their files", "switch"),
            DRY_RUN,
        ),
        example_args="--older-than 30 --dry-run",
        render=setup.pruned,
        access=WRITES.asking(),
    ),
    Command(
        "relink",
        "Adopt the bus that this checkout had before it was moved",
        method=lambda bus: bus.relink,
        params=(Param("old", "OLD", "the checkout's old path"),),
        example_args="/home/you/src/old-name",
        render=setup.relinked,
        access=WRITES.asking(),
    ),
    Command(
        "hook",
        "Answer a host's event from stdin; install sets this up",
        method=Server(lambda servers: servers.hook),
        params=(
            Param("wait", "--wait", "sleep until there is new mail, then exit 2 to wake Claude Code", "switch"),
            Param("at_start", "--at-start", "with --wait: the session is only just starting", "switch"),
        ),
        access=READS.asking(),
    ),
    Command(
        "mcp",
        "Serve the everyday commands as MCP tools on stdio",
        method=Server(lambda servers: servers.mcp),
        params=(Param("tools", "--tools SET", "default, or all for every command that is safe for an agent"), *BELL),
        access=READS.asking(),
    ),
)
