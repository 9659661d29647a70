"""From a command line's words to a command and the keywords of its method.

Not argparse: it takes a text that begins with a dash for a flag, and loading it costs a tenth of a command.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence

from bulma_bus.agents.reach import Reach
from bulma_bus.core.errors import BadInput
from bulma_bus.core.program import NAME
from bulma_bus.core.text import MAX_BODY_BYTES, did_you_mean, one_line
from bulma_bus.front.registry import FEATURES, SECTIONS, Section, commands_for
from bulma_bus.verbs import GLOBALS, Command, Param

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


BODY_FILE = "--body-file"
_TWO_BODIES = f"The text is given twice. Give it directly or with {BODY_FILE}, not both."


def flags_of(command: Command) -> dict[str, Param]:
    flags = {param.flag: param for param in command.params if param.flag}
    return flags | {flag: param for param in command.params if param.kind == "body" for flag in ("--body", BODY_FILE)}


def bind(
    command: Command, flagged: Sequence[tuple[str, str | None]], words: Sequence[str], rest: Sequence[str]
) -> dict[str, Any]:
    """`rest` is what followed `--`. Reads --body-file."""
    given = _flag_values(command, flagged)
    takes_rest = any(param.kind == "rest" for param in command.params)
    left = list(map(_text, words if takes_rest else [*words, *rest]))
    arguments: dict[str, Any] = {}
    for param in command.params:
        values = given.get(param.name, [])
        if param.kind == "rest":
            arguments[param.name] = list(rest)
            continue
        if not param.flag:
            taken = len(left) if param.kind in ("list", "pairs") else 1
            values, left = [*left[:taken], *values], left[taken:]
        if values:
            arguments[param.name] = _value(command, param, values)
        elif not param.optional:
            raise _misuse(command, f"{param.usage} is missing.")
    if left:
        raise _misuse(command, f"'{one_line(left[0], 40)}' is one argument too many. {_cure(command, left[0])}.")
    return arguments


def _cure(command: Command, extra: str) -> str:
    if any(param.name == "command" for param in command.params):
        return "Put -- before the command"
    if " " in extra and any(param.flag == "--body" for param in command.params):
        return "Give a text with --body"
    return "Put a text with spaces in quotes"


def _flag_values(command: Command, flagged: Sequence[tuple[str, str | None]]) -> dict[str, list[str]]:
    """By the name of their parameter."""
    flags, given = flags_of(command), dict[str, list[str]]()
    for flag, value in flagged:
        if flag not in flags:
            raise _misuse(command, _unknown(flag, flags))
        param = flags[flag]
        if param.kind == "switch" and value is not None:
            raise _misuse(command, f"{flag} takes no value.")
        if param.kind == "body" and param.name in given:
            raise BadInput(_TWO_BODIES)
        read = _read_body if flag == BODY_FILE else _text
        given.setdefault(param.name, []).append(read(value or ""))
    return given


def _value(command: Command, param: Param, values: list[str]) -> Any:
    if param.kind == "list":
        return values
    if param.kind == "pairs":
        return _pairs(values)
    if param.kind == "body" and len(values) > 1:
        raise BadInput(_TWO_BODIES)
    if param.kind == "switch":
        return True
    if len(set(values)) > 1:
        raise _misuse(command, f"{param.flag} is given twice, with different values. Give it once.")
    try:
        return {"number": float, "integer": int}.get(param.kind, str)(values[-1])
    except ValueError:
        what = "a whole number" if param.kind == "integer" else "a number"
        raise _misuse(command, f"{param.flag or param.usage} takes {what}, not '{one_line(values[-1], 40)}'.") from None


def _unknown(flag: str, flags: dict[str, Param]) -> str:
    from difflib import get_close_matches

    known = {each.lstrip("-"): each for each in (*flags, *(str(param.flag) for param in GLOBALS))}
    if flag in known.values():
        return f"{flag} takes no value."
    if close := get_close_matches(flag.lstrip("-").lower(), known, n=1, cutoff=0.65):
        return f"{one_line(flag, 40)} is not one of its flags. Did you mean {known[close[0]]}?"
    listed = ", ".join(flags) or "it has none"
    return f"{one_line(flag, 40)} is not one of its flags ({listed}). If it is text, put -- before it."


def _text(word: str) -> str:
    """In an ASCII locale, Python leaves the other bytes of an argument undecoded."""
    return word.encode(errors="surrogateescape").decode(errors="surrogateescape")


def _misuse(command: Command, cause: str) -> BadInput:
    return BadInput(f"{command.name}: {cause}\n  Example: {NAME} {command.example}")


def _pairs(words: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            cure = "To empty a key, write KEY= with nothing after it."
            raise BadInput(f"'{one_line(word, 40)}' is not KEY=VALUE. {cure}")
        if pairs.setdefault(key.strip(), value) != value:
            raise BadInput(f"{one_line(key, 40)} is given twice, with different values. Give it once.")
    return pairs


def _read_body(path: str) -> str:
    if path != "-" and (reach := Reach.of_shell()):
        reach.check(path)
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(MAX_BODY_BYTES + 1)
    except (OSError, AttributeError) as error:
        cause = getattr(error, "strerror", "it is closed")
        raise BadInput(f"Cannot read the body from {path}: {cause}. Check the path.") from None
    if len(data) > MAX_BODY_BYTES:
        raise BadInput(f"{path} is over {MAX_BODY_BYTES >> 20} MiB. Send the file's path instead of its content.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8, or send its path instead.") from None


class Invocation:
    """`command` is None if the words name none, and ask for help or the version."""

    def __init__(self, argv: list[str]) -> None:
        self.json = False
        self.help = False
        self.version = False
        self.everything = False  # --help --all
        self.group: Section | None = None  # the one whose help is asked for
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
        self.group = next((group for group in SECTIONS if group.name == name), None)
        if self.group and self._asks_for_help():
            return
        if not self.family:
            raise _unknown_command(first)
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


def _unknown_command(word: str) -> BadInput:
    if any(group.name == word for group in SECTIONS):
        return BadInput(f"{word} is a group, and not part of a command's name. See {NAME} help {word}.")
    hint = "A command's flags come after it." if word.startswith("-") else did_you_mean(word, FEATURES)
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
