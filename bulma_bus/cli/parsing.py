"""From words to a command and the arguments of its API method."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from typing import Any, NoReturn

from bulma_bus.commands import GROUPS, commands_for
from bulma_bus.commands.declare import Command, Param
from bulma_bus.errors import BadInput
from bulma_bus.hosts.program import NAME
from bulma_bus.store.encoding import MAX_BODY_BYTES, encoding_of
from bulma_bus.text import did_you_mean, one_line

GLOBALS = (
    Param("json", "--json", "print one JSON object", "switch"),
    Param("folder", "-C DIR", "use the bus of the checkout that DIR is in"),
    Param("agent", "--as NAME", "speak as this agent"),
)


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
            elif self.command:
                # Joined, so that a value may begin with a dash, as a list or a rule in a body does.
                self._words.append(f"{word}={_value_of(word, words)}" if word in _value_flags(self.command) else word)
            elif word == "help" and not names:
                self.help = True
            else:
                self._choose([*names, word])
                names.append(word)
        if not self.command:
            self.command = next((command for command in self.family if command.name == " ".join(names)), None)
        if self.family and not self.command and not self.help:
            verbs = ", ".join(command.name.split()[1] for command in self.family)
            raise BadInput(f"{names[0]} needs one of: {verbs}.")

    def arguments(self) -> dict[str, Any]:
        """The keywords for the command's method. Reads --body-file."""
        assert self.command
        takes_rest = any(param.kind == "rest" for param in self.command.params)
        # Marked, so that argparse takes none of them for a flag.
        literal = [] if takes_rest else [f"\0{word}" for word in self._rest]
        texts = [f"\0{word}" if word.startswith("-") and not _looks_like_flag(word) else word for word in self._words]
        given = vars(_parser(self.command).parse_intermixed_args(texts + literal))
        arguments = {}
        for param in self.command.params:
            value: Any = self._rest if param.kind == "rest" else _unmarked(given.get(param.name))
            if param.kind == "body":
                value = _one_body(param, self.command.example, value, given.get("body_flag"), given["body_file"])
            if value is not None:
                arguments[param.name] = _pairs(value) if param.kind == "pairs" else value
        return arguments

    def _choose(self, names: list[str]) -> None:
        self.family = commands_for(names[0])
        if not self.family:
            known = [word for _, _, words in GROUPS for word in words]
            what = "comes before its command" if names[0].startswith("-") else "is not a command"
            raise BadInput(f"'{one_line(names[0], 40)}' {what}. {did_you_mean(names[0], known)} See {NAME} --help.")
        self.command = next((command for command in self.family if command.name == " ".join(names)), None)
        if not self.command and len(names) > 1:
            known = [command.name for command in self.family]
            raise BadInput(
                f"'{one_line(' '.join(names), 40)}' is not a command. {did_you_mean(' '.join(names), known)}"
            )


class _Parser(argparse.ArgumentParser):
    command: Command

    def error(self, message: str) -> NoReturn:
        unknown = [word for word in message.partition("unrecognized arguments: ")[2].split() if word.startswith("--")]
        flags = [param.flag for param in (*self.command.params, *GLOBALS) if param.flag]
        hint = f" {did_you_mean(unknown[0].partition('=')[0], flags)}" if unknown else ""
        cause = one_line(message.replace("\0", ""), 200)
        raise BadInput(f"{self.command.name}: {cause}.{hint}\n  Example: {NAME} {self.command.example}")


def _parser(command: Command) -> _Parser:
    # A fixed width keeps argparse from importing shutil to measure the terminal.
    parser = _Parser(
        NAME, usage="", add_help=False, allow_abbrev=False, formatter_class=partial(argparse.HelpFormatter, width=80)
    )
    parser.command = command
    for param in command.params:
        many = param.kind in ("list", "pairs")
        convert = {"number": float, "integer": int}.get(param.kind, str)
        if param.kind == "rest":
            continue
        if param.flag and param.kind == "switch":
            parser.add_argument(param.flag, dest=param.name, action="store_true", default=None)
        elif param.flag:
            action = "append" if many else "store"
            parser.add_argument(param.flag, dest=param.name, type=convert, action=action, required=param.required)
        else:
            count = (
                ("*" if param.optional else "+") if many else "?" if param.optional or param.kind == "body" else None
            )
            parser.add_argument(param.name, metavar=param.usage.strip("[]."), type=convert, nargs=count)
        if param.kind == "body":
            parser.add_argument("--body-file")
            if not param.flag:
                parser.add_argument("--body", dest="body_flag")
    return parser


def _value_flags(command: Command) -> set[str]:
    flags = {param.flag for param in command.params if param.flag and param.kind != "switch"}
    return flags | {"--body", "--body-file"} if any(param.kind == "body" for param in command.params) else flags


def _value_of(flag: str, words: Any) -> str:
    value: str | None = next(words, None)
    if value is None:
        raise BadInput(f"{flag} needs a value.")
    return value


def _looks_like_flag(word: str) -> bool:
    name = word.partition("=")[0].removeprefix("-").removeprefix("-")
    return name[:1].isalpha() and name.replace("-", "").isalnum()


def _unmarked(value: Any) -> Any:
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    if not isinstance(value, str):
        return value
    # In an ASCII locale Python leaves the other bytes of an argument undecoded.
    return value.removeprefix("\0").encode(errors="surrogateescape").decode(errors="surrogateescape")


def _pairs(words: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise BadInput(
                f"'{one_line(word, 40)}' is not KEY=VALUE. To empty a key, write KEY= with nothing after it."
            )
        if pairs.setdefault(key.strip(), value) != value:
            raise BadInput(f"{one_line(key, 40)} is given twice, with different values. Give it once.")
    return pairs


def _one_body(param: Param, example: str, text: str | None, flagged: str | None, path: str | None) -> str | None:
    if sum(each is not None for each in (text, flagged, path)) > 1:
        raise BadInput("Give the text or --body-file, not both.")
    if path is not None:
        return _read_body(path)
    body = text if flagged is None else _unmarked(flagged)
    if body is None and not param.optional:
        raise BadInput(
            f"An argument is missing. The text comes last, or from --body-file.\n  Example: {NAME} {example}"
        )
    return body


def _read_body(path: str) -> str:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(MAX_BODY_BYTES + 1)
    except (OSError, AttributeError) as error:
        raise BadInput(
            f"Cannot read the body from {path}: {getattr(error, 'strerror', 'it is closed')}. Check the path."
        ) from None
    if len(data) > MAX_BODY_BYTES:
        raise BadInput(f"{path} is over {MAX_BODY_BYTES >> 20} MiB. Send the file's path instead of its content.")
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8, or send its path instead.") from None
