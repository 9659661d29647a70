"""Finding a subagent's use of a command that is its parent's, in hosts whose hooks alone can tell the two apart."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, takewhile

from bulma_bus.commands.declare import Command
from bulma_bus.commands.registry import all_commands
from bulma_bus.hosts.event import Event
from bulma_bus.system.program import NAME

_TOOL_PREFIX = f"mcp__{NAME}__"
_OPERATORS = "();<>|&`\n"
_HERE_DOCUMENT = r"(?<!<)<<-?[ \t]*['\"\\]?(\w+)"


def forbidden_command(event: Event) -> Command | None:
    tool, given = event.text("tool_name"), event.fields.get("tool_input")
    arguments = given if isinstance(given, dict) else {}
    reserved = [command for command in all_commands() if command.access.as_agent]
    if tool.startswith(_TOOL_PREFIX):
        if arguments.get("worker"):
            return None
        calls = [tool.removeprefix(_TOOL_PREFIX).split("_")]
    else:
        calls = list(_calls(str(arguments.get("command", ""))))
    for words in calls:
        for command in reserved:
            name = command.name.split()
            if words[: len(name)] == name and {"--worker", "--help", "-h"}.isdisjoint(words):
                return command
    return None


def _calls(script: str) -> Iterator[list[str]]:
    """The words after each mention of the program in a shell script, without the global flags."""
    words = _split(_without_here_documents(script))
    for at, word in enumerate(words):
        if os.path.basename(word) in (NAME, "bulma_bus"):
            yield _without_global_flags(list(takewhile(lambda each: each.strip(_OPERATORS), words[at + 1 :])))
    for before, word in pairwise(["", *words]):
        is_script = re.fullmatch(r"-\w*c|eval", before) is not None
        if word != script and (is_script or "$(" in word):
            yield from _calls(word)


def _without_global_flags(words: list[str]) -> list[str]:
    while words and words[0].partition("=")[0] in ("--json", "-C", "--as"):
        words = words[2:] if words[0] in ("-C", "--as") else words[1:]
    return words


def _without_here_documents(script: str) -> str:
    kept, end = [], None
    for line in script.replace("\\\n", " ").split("\n"):
        if end is None:
            kept.append(line)
            opening = re.search(_HERE_DOCUMENT, line)
            end = opening[1] if opening else None
        elif line.strip() == end:
            end = None
    return "\n".join(kept)


def _split(script: str) -> list[str]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    with suppress(ValueError):  # a quote that is never closed; the words before it still count
        for word in lexer:
            words.append(word)
    return words
