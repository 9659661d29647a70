"""The help and the command reference, made from the declarations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bulma_bus.commands.declare import GLOBALS, Command, Param
from bulma_bus.commands.registry import GROUPS
from bulma_bus.system.program import NAME

if TYPE_CHECKING:
    from bulma_bus.handoff.workflow import Workflow

EXIT_STATUSES = "Exit: 0 done or queued, 1 disk or damaged file, 2 bad input, 3 refused by a rule, 4 timed out."


def overview(workflow: Workflow | None = None) -> str:
    blocks = [f"{NAME}: coding agents hand work to each other through plain files."]
    blocks += [f"{group.heading}\n{listing(group.commands(), workflow)}" for group in GROUPS]
    flags = (*GLOBALS, Param("", "--help", "explain a command"), Param("", "--version", "print the version"))
    return "\n\n".join([*blocks, f"Before or after any command\n{_params(flags)}", EXIT_STATUSES])


def listing(commands: Sequence[Command], workflow: Workflow | None = None) -> str:
    commands = [_following(each, workflow) for each in commands]
    return "\n".join(f"  {each.name:<21}{_summary(each)}\n  {'':<21}  $ {NAME} {each.example}" for each in commands)


def of_command(command: Command, workflow: Workflow | None = None) -> str:
    command = _following(command, workflow)
    params = _params((*command.params, *GLOBALS))
    return f"Usage: {usage(command)}\n\n{_summary(command)}.\n\n{params}\n\nExample: {NAME} {command.example}"


def usage(command: Command) -> str:
    words = []
    for param in command.params:
        word = f"[{param.usage}]" if param.flag and param.optional else param.usage
        words.append(word + "..." if param.flag and param.kind in ("list", "pairs") else word)
    return " ".join((NAME, command.name, *words))


def reference() -> str:
    """docs/commands.md."""
    blocks = [
        "# Commands",
        "Made from the command declarations by `python -m bulma_bus.cli.help > docs/commands.md`.",
        f"`{NAME}` and `python -m bulma_bus` are the same. These flags work before or after any command:",
        _rows(GLOBALS),
        f"{EXIT_STATUSES} With `--json`, stdout is the record that the [Python API](python.md) returns, "
        "and an error is "
        '`{"error": {"code": ..., "message": ...}}`. Flags are not abbreviated.',
    ]
    for group in GROUPS:
        blocks.append(f"## {group.heading}")
        for command in group.commands():
            blocks += [f"### {command.name}", f"{_summary(command)}.", f"```sh\n{NAME} {command.example}\n```"]
            if command.params:
                blocks.append(_rows(command.params))
    return "\n\n".join(blocks) + "\n"


def _following(command: Command, workflow: Workflow | None) -> Command:
    """With a team's own graphs and verdicts, in the example too."""
    if workflow is None:
        return command
    first = workflow[workflow.default_sender]
    called = next((name for name in workflow.graphs if workflow.callers(name)), "GRAPH")
    examples = {
        "start": f"{first.name} --job t-1 --body-file ticket.md",
        "job add": f"{first.name} --job t-2 --body-file ticket.md",
        "switch": f"{called} --body 'Check the login form.'",
        "finish": f"{first.name} {first.verdicts[0]} --job t-1 --body-file notes.md",
    }
    return command.following(workflow).replace(example_args=examples.get(command.name, command.example_args))


def _summary(command: Command) -> str:
    return command.summary + (" (a person only)" if command.access.person_only else "")


def _params(params: Sequence[Param]) -> str:
    return "\n".join(f"  {param.usage:<22}{param.meaning}" for param in params)


def _rows(params: Sequence[Param]) -> str:
    return "| Argument | Meaning |\n|---|---|\n" + "\n".join(
        f"| `{param.usage}` | {param.meaning} |" for param in params
    )


if __name__ == "__main__":
    print(reference(), end="")
