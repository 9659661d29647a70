"""Commands for setting a bus up and looking after it."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module

from bulma_bus.commands.declare import Command, Param
from bulma_bus.commands.render import setup, status
from bulma_bus.errors import BadInput
from bulma_bus.text import did_you_mean, one_line

STORIES = ("handoff", "mail", "team")


def _install(_: object, hosts: Sequence[str] = ()) -> object:
    from bulma_bus.hosts.install import install

    return install(hosts)


def _demo(_: object, story: str = STORIES[0]) -> object:
    if story not in STORIES:
        raise BadInput(f"There is no demo '{one_line(story, 40)}'. {did_you_mean(story, STORIES)}")
    return import_module(f"bulma_bus.commands.demo.{story}").play()


COMMANDS = (
    Command(
        "install",
        "Copy the skill into the agent hosts' folders",
        _install,
        (Param("hosts", "[HOST]...", "claude, codex or cursor (default: those found)", "list"),),
        "install claude",
        setup.installed,
        writes=True,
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
        "init", "Create this checkout's bus now, not at the first write", "init", (), "init", status.render, writes=True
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
    ),
    Command(
        "prune",
        "Remove old finished records",
        "prune",
        (
            Param("older_than", "--older-than DAYS", "keep what is newer", "number", required=True),
            Param("dry_run", "--dry-run", "only count", "switch"),
        ),
        "prune --older-than 30 --dry-run",
        setup.pruned,
        writes=True,
    ),
)
