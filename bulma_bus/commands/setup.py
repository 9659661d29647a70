"""Commands for setting a bus up and looking after it."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.commands.declare import Command, Param
from bulma_bus.commands.render import setup, status


def _install(_: object, hosts: Sequence[str] = ()) -> object:
    from bulma_bus.hosts.install import install

    return install(hosts)


def _demo(_: object) -> object:
    from bulma_bus.commands.demo.handoff import play

    return play()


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
        "demo", "Play a hand-off on a throwaway home, showing the files", _demo, (), "demo", setup.demo, key="scenes"
    ),
    Command("init", "Create this checkout's bus now, not at the first write", "init", (), "init", status.render, True),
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
)
