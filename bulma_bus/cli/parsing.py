"""Finding the command and the global flags among the words."""

from __future__ import annotations

from collections.abc import Iterator

from bulma_bus.cli.arguments import bind, flags_of
from bulma_bus.commands.declare import Command
from bulma_bus.commands.registry import GROUPS, Group, commands_for
from bulma_bus.errors import BadInput
from bulma_bus.system.program import NAME
from bulma_bus.text import did_you_mean, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Invocation:
    """`command` is None if the words name none, and ask for help or the version."""

    def __init__(self, argv: list[str]) -> None:
        self.json = False
        self.help = False
        self.version = False
        self.everything = False  # --help --all
        self.group: Group | None = None  # the one whose help is asked for
        self.folder: str | None = None
        self.agent: str | None = None
        self.command: Command | None = None
        self.family: list[Command] = []  # the commands that begin with the first word
        self._argv = argv
        self._names: list[str] = []  # the words of the command's name so far
        self._flagged: list[tuple[str, str | None]] = []
        self._words: list[str] = []
        self._rest: list[str] = []

    def find_command(self) -> None:
        """Take the global flags out, wherever they stand, and find the command."""
        words = iter(self._argv)
        for word in words:
            if word == "--":
                self._rest = list(words)
            elif not self._take_global(word, words):
                self._take(word, words)
        self._check_command()

    def arguments(self) -> dict[str, Any]:
        """The keywords for the command's method."""
        assert self.command
        return bind(self.command, self._flagged, self._words, self._rest)

    def _take_global(self, word: str, following: Iterator[str]) -> bool:
        """Whether `word` is a global flag. Before any command, `help` and `version` need no dashes."""
        flag, equals, value = word.partition("=")
        if word in ("help", "version") and not self._names:
            word = f"--{word}"
        if word == "--json":
            self.json = True
        elif word in ("--help", "-h"):
            self.help = True
        elif word == "--version":
            self.version = True
        elif flag == "-C":
            self.folder = value if equals else _value_of(flag, following)
        elif flag == "--as":
            self.agent = value if equals else _value_of(flag, following)
        else:
            return False
        return True

    def _asks_for_help(self) -> bool:
        return self.help or "--help" in self._argv or "-h" in self._argv

    def _take(self, word: str, following: Iterator[str]) -> None:
        flag, equals, value = word.partition("=")
        if not self.command and word == "--all" and self._asks_for_help():
            self.everything = True
        elif not self.command:
            self._extend_name(word)
        elif not _looks_like_flag(flag):
            self._words.append(word)
        elif equals:
            self._flagged.append((flag, value))
        else:
            self._flagged.append((flag, _own_value(self.command, flag, following)))

    def _extend_name(self, word: str) -> None:
        self._names.append(word)
        first, name = self._names[0], " ".join(self._names)
        self.family = commands_for(first)
        self.group = next((group for group in GROUPS if group.name == name), None)
        if self.group and self._asks_for_help():
            return
        if not self.family:
            raise _unknown(first)
        by_name = {command.name: command for command in self.family}
        self.command = by_name.get(name)
        if not self.command and len(self._names) > 1:
            hint = f"{did_you_mean(name, by_name)} {NAME} {first} --help lists them."
            raise BadInput(f"'{one_line(name, 40)}' is not a command. {hint}")

    def _check_command(self) -> None:
        if self._rest and not self.family:
            raise BadInput(f"The command comes before the --. See {NAME} --help.")
        if self.family and not self.command and not self.help:
            verbs = ", ".join(command.name.split()[1] for command in self.family)
            raise BadInput(f"{self._names[0]} needs one of: {verbs}.")


def _unknown(word: str) -> BadInput:
    if any(group.name == word for group in GROUPS):
        return BadInput(f"{word} is a group, and not part of a command's name. See {NAME} help {word}.")
    known = [each for group in GROUPS for each in group.first_words.split()]
    hint = "A command's flags come after it." if word.startswith("-") else did_you_mean(word, known)
    return BadInput(f"'{one_line(word, 40)}' is not a command. {hint} See {NAME} --help.")


def _own_value(command: Command, flag: str, following: Iterator[str]) -> str | None:
    """The next word, if this flag of the command takes one."""
    param = flags_of(command).get(flag)
    if not param or param.kind == "switch":
        return None
    value = _value_of(flag, following)
    if flag != "--body" and value.startswith("--") and _looks_like_flag(value):
        raise BadInput(f"{flag} needs a value, and {value} is a flag. If it is the value, join them with =.")
    return value


def _value_of(flag: str, words: Iterator[str]) -> str:
    if (value := next(words, None)) is None:
        raise BadInput(f"{flag} needs a value.")
    return value


def _looks_like_flag(word: str) -> bool:
    name = word.removeprefix("-").removeprefix("-")
    return name != word and name[:1].isalpha() and name.replace("-", "").isalnum()
