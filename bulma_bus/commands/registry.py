"""Every command, in the groups and the order of the help."""

from __future__ import annotations

from collections.abc import Callable

from bulma_bus.commands import (
    handoff,
    inbox,
    install,
    jobs,
    knowledge,
    ledger,
    locks,
    mail,
    qa,
    setup,
    tasks,
    team,
    timeline,
    unattended,
)
from bulma_bus.commands.declare import Command
from bulma_bus.frozen import Frozen


class Group(Frozen):
    heading: str
    first_words: str  # of its commands, so that only the group of the chosen command is loaded
    commands: Callable[[], tuple[Command, ...]]


GROUPS = (
    Group("Hand-off", "resume status start switch finish step state envelope", lambda: handoff.COMMANDS),
    Group("Unattended work", "run", lambda: unattended.COMMANDS),
    Group("What needs you", "inbox answer", lambda: inbox.COMMANDS),
    Group("The QA slot", "qa", lambda: qa.COMMANDS),
    Group("Resources", "lock", lambda: locks.COMMANDS),
    Group("Jobs and workers", "job", lambda: jobs.COMMANDS),
    Group("Ledger and insights", "node report insight", lambda: ledger.COMMANDS),
    Group("Mail", "join send read wait ack broadcast publish topics whoami agents leave", lambda: mail.COMMANDS),
    Group("Following and waking", "transcript watch attend", lambda: timeline.COMMANDS),
    Group("Tasks", "task", lambda: tasks.COMMANDS),
    Group("Progress, artifacts and approvals", "progress worktree artifact approval confirm", lambda: team.COMMANDS),
    Group("Knowledge", "decision memory history", lambda: knowledge.COMMANDS),
    Group(
        "Setup and care",
        "install uninstall demo init workflow doctor prune relink hook mcp",
        lambda: install.commands(all_commands) + setup.COMMANDS,
    ),
)


def commands_for(word: str) -> list[Command]:
    """The commands whose name begins with `word`."""
    groups = [group for group in GROUPS if word in group.first_words.split()]
    return [command for group in groups for command in group.commands() if command.name.split()[0] == word]


def all_commands() -> list[Command]:
    return [command for group in GROUPS for command in group.commands()]
