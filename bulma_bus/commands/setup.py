"""Commands for setting a bus up and looking after it."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from bulma_bus.commands import all_commands
from bulma_bus.commands.declare import BELL, Command, Param
from bulma_bus.commands.render import setup, status
from bulma_bus.errors import BadInput
from bulma_bus.hosts.setup import Allowed
from bulma_bus.text import did_you_mean, one_line

if TYPE_CHECKING:
    from bulma_bus.api.bus import Bus

STORIES = ("handoff", "mail", "team")
_HOSTS = Param(
    "hosts", "[HOST]...", "claude, codex, cursor, gemini, copilot, opencode or grok (default: those found)", "list"
)
_PROJECT = Param("project", "--project", "in this checkout's folders, not the user's", "switch")
_DRY_RUN = Param("dry_run", "--dry-run", "only say what would change", "switch")


def _install(
    bus: Bus,
    hosts: Sequence[str] = (),
    project: bool = False,
    mcp: bool = False,
    no_hooks: bool = False,
    no_graphs: bool = False,
    no_permissions: bool = False,
    dry_run: bool = False,
) -> object:
    from bulma_bus.hosts.installing.install import install

    where = bus.checkout if project else None
    allowed = None if no_permissions else _allowed()
    return install(bus.home, hosts, where, allowed, mcp=mcp, hooks=not no_hooks, graphs=not no_graphs, dry_run=dry_run)


def _uninstall(bus: Bus, hosts: Sequence[str] = (), project: bool = False, dry_run: bool = False) -> object:
    from bulma_bus.hosts.installing.install import uninstall

    return uninstall(bus.home, hosts, bus.checkout if project else None, _allowed(), dry_run=dry_run)


def _allowed() -> Allowed:
    commands = all_commands()
    allowed = [command for command in commands if command.permission == "allowed"]
    exact = [command.name for command in commands if command.permission == "without arguments"]
    return Allowed(
        commands=tuple(command.name for command in allowed),
        exact_commands=(*exact, "--help", "--version"),
        tools=tuple(command.tool_name for command in allowed),
    )


def _demo(_: object, story: str = STORIES[0]) -> object:
    if story not in STORIES:
        raise BadInput(f"There is no demo '{one_line(story, 40)}'. {did_you_mean(story, STORIES)}")
    return import_module(f"bulma_bus.commands.demo.{story}").play()


COMMANDS = (
    Command(
        "install",
        "Put the skill, the starter graphs, the hooks and allow rules into the agent hosts",
        _install,
        (
            _HOSTS,
            _PROJECT,
            Param("mcp", "--mcp", "also register the MCP server", "switch"),
            Param("no_hooks", "--no-hooks", "leave the hooks out", "switch"),
            Param("no_graphs", "--no-graphs", "leave the starter graphs out", "switch"),
            Param("no_permissions", "--no-permissions", "leave the allow rules out, so that the host asks", "switch"),
            _DRY_RUN,
        ),
        "install claude --dry-run",
        setup.installed,
        writes=True,
        exit_status=lambda done: int(done.failed),
    ),
    Command(
        "uninstall",
        "Remove exactly what install added, and no bus data",
        _uninstall,
        (_HOSTS, _PROJECT, _DRY_RUN),
        "uninstall",
        setup.installed,
        writes=True,
        exit_status=lambda done: int(done.failed),
    ),
    Command(
        "demo",
        "Play a story on a throwaway home, showing the files",
        _demo,
        (Param("story", "[STORY]", "handoff (default), mail or team"),),
        "demo",
        setup.demo,
        key="scenes",
    ),
    Command(
        "init",
        "Create this checkout's bus now, not at the first write",
        "init",
        (),
        "init",
        status.render,
        writes=True,
        permission="allowed",
    ),
    Command(
        "doctor",
        "Check every invariant, and exit 1 if one fails",
        "doctor",
        (Param("fix", "--fix", "repair what can be repaired without loss", "switch"),),
        "doctor --fix",
        setup.diagnosis,
        writes=True,
        exit_status=lambda diagnosis: 0 if diagnosis.ok else 1,
        permission="allowed",
    ),
    Command(
        "prune",
        "Remove old finished records",
        "prune",
        (
            Param("older_than", "--older-than DAYS", "keep what is newer", required=True),
            _DRY_RUN,
        ),
        "prune --older-than 30 --dry-run",
        setup.pruned,
        writes=True,
    ),
    Command(
        "hook",
        "Answer a host's event from stdin; install sets this up",
        "",
        (
            Param("wait", "--wait", "sleep until there is new mail, then exit 2 to wake Claude Code", "switch"),
            Param("at_start", "--at-start", "with --wait: the session is only just starting", "switch"),
        ),
        "hook",
        str,
    ),
    Command(
        "mcp",
        "Serve the everyday commands as MCP tools on stdio",
        "",
        (Param("tools", "--tools SET", "default, or all for every command that is safe for an agent"), *BELL),
        "mcp",
        str,
    ),
)
