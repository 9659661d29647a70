"""One declaration per command. The parser, the help and the command reference are made from these."""

from __future__ import annotations

from importlib import import_module

from bulma_bus.commands.declare import Command
from bulma_bus.lazy import load_on_use

load_on_use(__name__)


# Module, heading and first words, in the order of the help. Only the module of the chosen command is imported.
GROUPS = (
    ("handoff", "Hand-off", ("resume", "status", "start", "switch", "finish", "state", "envelope")),
    ("qa", "The QA slot", ("qa",)),
    ("jobs", "Jobs and workers", ("job",)),
    ("ledger", "Ledger and insights", ("node", "report", "insight")),
    (
        "mail",
        "Mail",
        ("join", "send", "read", "wait", "ack", "broadcast", "publish", "topics", "whoami", "agents", "leave"),
    ),
    ("timeline", "Following and waking", ("transcript", "watch", "attend")),
    ("tasks", "Tasks", ("task",)),
    ("team", "Progress, artifacts and approvals", ("progress", "worktree", "artifact", "approval", "confirm")),
    ("knowledge", "Knowledge", ("decision", "memory", "history")),
    ("setup", "Setup and care", ("install", "uninstall", "demo", "init", "doctor", "prune", "hook", "mcp")),
)


def commands_in(module: str) -> tuple[Command, ...]:
    commands: tuple[Command, ...] = import_module(f"{__name__}.{module}").COMMANDS
    return commands


def commands_for(word: str) -> list[Command]:
    """The commands whose name begins with `word`."""
    modules = [module for module, _, words in GROUPS if word in words]
    return [command for module in modules for command in commands_in(module) if command.name.split()[0] == word]


def all_commands() -> list[Command]:
    return [command for module, _, _ in GROUPS for command in commands_in(module)]
