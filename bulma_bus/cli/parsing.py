"""Finding the command and the global flags among the words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from bulma_bus.cli.arguments import bind, flags_of
from bulma_bus.commands import GROUPS, commands_for
from bulma_bus.commands.declare import Command
from bulma_bus.errors import BadInput
from bulma_bus.system.program import NAME
from bulma_bus.text import did_you_mean, one_line


class Invocation:
    """`command` is None if the words name none, and ask for help or the version."""

    def __init__(self, argv: list[str]) -> None:
        self.json = False
        self.help = False
        self.version = False
        self.folder: str | None = None
        self.agent: str | None = None
        self.command: Command | None = None
        self.family: list[Command] = []
        self._argv = argv
        self._flagged: list[tuple[str, str | None]] = []
        self._words: list[str] = []
        self._rest: list[str] = []

    def find_command(self) -> None:
        """Take the global flags out, wherever they stand, and find the command."""
        names: list[str] = []
        words = iter(self._argv)
        for word in words:
            flag, equals, value = word.partition("=")
            if word == "--":
                self._rest = list(words)
            elif word in ("--json", "--help", "-h", "--version"):
                setattr(self, "help" if word == "-h" else word[2:], True)
            elif flag in ("-C", "--as"):
                setattr(self, "folder" if flag == "-C" else "agent", value if equals else _value_of(flag, words))
            elif self.command and _looks_like_flag(flag):
                takes_value = (param := flags_of(self.command).get(flag)) and param.kind != "switch"
                given = _value_of(flag, words) if takes_value and not equals else None
                if given and flag != "--body" and given.startswith("--") and _looks_like_flag(given):
                    raise BadInput(
                        f"{flag} needs a value, and {given} is a flag. If it is the value, join them with =."
                    )
                self._flagged.append((flag, value if equals else given))
            elif self.command:
                self._words.append(word)
            elif word in ("help", "version") and not names:
                setattr(self, word, True)
            else:
                self._choose([*names, word])
                names.append(word)
        if not self.command:
            self.command = next((command for command in self.family if command.name == " ".join(names)), None)
        if self._rest and not self.family:
            raise BadInput(f"The command comes before the --. See {NAME} --help.")
        if self.family and not self.command and not self.help:
            verbs = ", ".join(command.name.split()[1] for command in self.family)
            raise BadInput(f"{names[0]} needs one of: {verbs}.")

    def arguments(self) -> dict[str, Any]:
        """The keywords for the command's method."""
        assert self.command
        return bind(self.command, self._flagged, self._words, self._rest)

    def _choose(self, names: list[str]) -> None:
        self.family = commands_for(names[0])
        if not self.family:
            known = [word for _, _, words in GROUPS for word in words]
            hint = "A command's flags come after it." if names[0].startswith("-") else did_you_mean(names[0], known)
            raise BadInput(f"'{one_line(names[0], 40)}' is not a command. {hint} See {NAME} --help.")
        self.command = next((command for command in self.family if command.name == " ".join(names)), None)
        if not self.command and len(names) > 1:
            known = [command.name for command in self.family]
            hint = f"{did_you_mean(' '.join(names), known)} {NAME} {names[0]} --help lists them."
            raise BadInput(f"'{one_line(' '.join(names), 40)}' is not a command. {hint}")


def _value_of(flag: str, words: Iterator[str]) -> str:
    if (value := next(words, None)) is None:
        raise BadInput(f"{flag} needs a value.")
    return value


def _looks_like_flag(word: str) -> bool:
    name = word.removeprefix("-").removeprefix("-")
    return name != word and name[:1].isalpha() and name.replace("-", "").isalnum()
