"""The commands for the board."""

from __future__ import annotations

from bulma_bus.commands.declare import BODY, CLAIM, KEY, Command, Param
from bulma_bus.commands.render import tasks

_ID = Param("task", "ID", "the task's id or number")

COMMANDS = (
    Command(
        "task add",
        "Put a task on the board",
        "task.add",
        (
            Param("title", "TITLE", "one line"),
            Param("needs", "--needs ID", "a task that must complete first; repeatable", "list"),
            Param(
                "paths",
                "--path PATH",
                "a file or folder that it may change, from the repository's top; repeatable",
                "list",
            ),
            Param("assign", "--assign NAME", "the agent that it is meant for"),
            Param("budget", "--budget KEY=N", "seconds, turns, tokens or cost; repeatable", "pairs"),
            BODY,
            KEY,
        ),
        "task add 'Add the login route' --path src/api --assign bob",
        tasks.changed,
        writes=True,
    ),
    Command(
        "task list",
        "List the unfinished tasks",
        "task.list",
        (
            Param("state", "--state S", "waiting, open, claimed, completed, blocked, cancelled or exhausted"),
            Param("all", "--all", "the finished ones too", "switch"),
        ),
        "task list --state open",
        tasks.listing,
        key="tasks",
    ),
    Command(
        "task claim",
        "Take a task, for one lease",
        "task.claim",
        (
            _ID.replace(usage="[ID]"),
            Param("next", "--next", "the oldest that is free for you, or the one that you hold", "switch"),
            Param("wait", "--wait SECONDS", "with --next: wait this long for one, then exit 4", "number"),
        ),
        "task claim --next",
        tasks.shown,
        writes=True,
    ),
    Command(
        "task done",
        "Complete your task, and mail the result to its creator",
        "task.done",
        (_ID, Param("artifacts", "--artifact ID", "what it produced; repeatable", "list"), BODY, CLAIM),
        "task done task-0001 --body 'The route is in, with tests.'",
        tasks.changed,
        writes=True,
    ),
    Command(
        "task block",
        "Give your task up, and tell its creator why",
        "task.block",
        (_ID, Param("reason", "REASON", "what is in the way"), CLAIM),
        "task block task-0001 'It needs a deploy approval.'",
        tasks.changed,
        writes=True,
    ),
    Command("task show", "Show one task", "task.show", (_ID,), "task show 1", tasks.shown),
    Command(
        "task import",
        "Add a whole graph of tasks from a YAML file, or nothing",
        "task.import_",
        (Param("file", "FILE", "tasks with local names"), KEY),
        "task import plan.yaml",
        tasks.imported,
        writes=True,
    ),
    Command(
        "task renew",
        "Keep your task for another lease",
        "task.renew",
        (_ID, CLAIM),
        "task renew 1",
        tasks.changed,
        writes=True,
    ),
    Command(
        "task check",
        "List your changed files that lie outside your task's paths",
        "task.check",
        (_ID.replace(usage="[ID]", help="default: all that you hold"),),
        "task check",
        tasks.path_check,
    ),
    Command(
        "task usage",
        "Add to the tokens and cost that your task has spent",
        "task.usage",
        (
            _ID,
            Param("tokens", "--tokens N", "since your last report", "number"),
            Param("cost", "--cost N", "since your last report", "number"),
            CLAIM,
            KEY,
        ),
        "task usage 1 --tokens 12000",
        tasks.changed,
        writes=True,
    ),
    Command("task retry", "Reopen a blocked task", "task.retry", (_ID,), "task retry 1", tasks.changed, writes=True),
    Command(
        "task cancel",
        "Cancel a task that you created, and tell its holder",
        "task.cancel",
        (_ID, Param("reason", "--reason TEXT", "for the holder")),
        "task cancel 1",
        tasks.changed,
        writes=True,
    ),
)
