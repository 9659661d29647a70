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
    name: str  # for `help NAME`; no command has it, unless it is the first word of the whole group
    heading: str
    first_words: str  # of its commands, so that only the group of the chosen command is loaded
    commands: Callable[[], tuple[Command, ...]]


GROUPS = (
    Group("handoff", "Hand-off", "resume status start switch finish step state envelope", lambda: handoff.COMMANDS),
    Group("overnight", "Unattended work", "run", lambda: unattended.COMMANDS),
    Group("person", "What needs you", "inbox answer", lambda: inbox.COMMANDS),
    Group("qa", "The QA slot", "qa", lambda: qa.COMMANDS),
    Group("lock", "Resources", "lock", lambda: locks.COMMANDS),
    Group("job", "Jobs and workers", "job", lambda: jobs.COMMANDS),
    Group("ledger", "Ledger and insights", "node report insight", lambda: ledger.COMMANDS),
    Group(
        "mail", "Mail", "join send read wait ack broadcast publish topics whoami agents leave", lambda: mail.COMMANDS
    ),
    Group("waking", "Following and waking", "transcript watch attend", lambda: timeline.COMMANDS),
    Group("task", "Tasks", "task", lambda: tasks.COMMANDS),
    Group(
        "team",
        "Progress, artifacts and approvals",
        "progress worktree artifact approval confirm",
        lambda: team.COMMANDS,
    ),
    Group("knowledge", "Knowledge", "decision memory history", lambda: knowledge.COMMANDS),
    Group(
        "setup",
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
