"""YAML as PyYAML reads it, with every scalar as text, within limits, and with errors that name the line.

The library takes longer to import than most commands take to run, so everyday commands never load this module.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.text import one_line, refuse_conflict

MAX_CHARACTERS = 64 * 1024
MAX_DEPTH = 16

# YAML takes these spaces for letters, so an indented key would silently become another key.
_ODD_SPACE = r"(?m)^[ -]*+(?:[\w-]++:)?[\xa0\u200b]"
_STRAY = {
    "\t": ("YAML allows no tab here", "Replace each tab by spaces."),
    "`": ("YAML allows no backtick here", "Delete the code fence, or put the value in quotes."),
}


class NotYaml(DamagedFile):
    """The library cannot read it."""


class Node(Frozen):
    """Text, a list (`items`) or a mapping (`pairs`), with the line on which it begins."""

    line: int
    text: str = ""
    items: tuple[Node, ...] = ()
    pairs: tuple[tuple[Node, Node], ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.items or self.pairs)

    def plain(self) -> Any:
        """As dicts, lists and strings."""
        pairs = {key.text: value.plain() for key, value in self.pairs}
        return pairs or [item.plain() for item in self.items] or self.text


def parse(path: Path, text: str, limit: int = MAX_CHARACTERS) -> Node:
    """A whole file. Raises DamagedFile."""
    _check_size(path, 1, text, limit)
    refuse_conflict(path, text.split("\n"), in_code=True)
    if odd := re.search(_ODD_SPACE, text):
        line = text.count("\n", 0, odd.end()) + 1
        raise NotYaml(path, line, "this line has a no-break or zero-width space", "Replace each by a plain space.")
    with _checked(path, 1, text, is_whole=True):
        documents = [_node(each) for each in yaml.compose_all(text, Loader=yaml.BaseLoader)]
    first, *others = [each for each in documents if not each.is_empty] or [Node(1)]
    if others:
        raise DamagedFile(path, others[0].line, "a second YAML document begins here", "Join the two, or delete one.")
    return first


def in_header(path: Path, first: int, text: str) -> Any:
    """A part of a file's front matter, which begins on the line `first`. Raises DamagedFile."""
    from frontmatter.default_handlers import YAMLHandler

    _check_size(path, first, text, MAX_CHARACTERS)
    with _checked(path, first, text):
        return YAMLHandler().load(text, Loader=yaml.BaseLoader)


def render(keys: dict[str, Any]) -> str:
    return yaml.safe_dump(keys, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _node(node: yaml.Node) -> Node:
    line = node.start_mark.line + 1
    if isinstance(node, yaml.MappingNode):
        return Node(line, pairs=tuple((_node(key), _node(value)) for key, value in node.value))
    if isinstance(node, yaml.SequenceNode):
        return Node(line, items=tuple(map(_node, node.value)))
    return Node(line, node.value)


def _check_size(path: Path, first: int, text: str, limit: int) -> None:
    if len(text) > limit:
        raise DamagedFile(path, first, f"this YAML is over {limit >> 10} KiB", "Shorten it.")


@contextmanager
def _checked(path: Path, first: int, text: str, *, is_whole: bool = False) -> Iterator[None]:
    """Lets the library at `text` if that is within the limits, and puts its errors into our words."""
    try:
        _check_structure(path, first, text, is_whole)
        yield
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark.index if error.problem_mark else 0
        cause, cure = _STRAY.get(text[at : at + 1]) or (
            f"this is not valid YAML ({error.problem})",
            "Check its indentation and brackets. Put a space after a key's colon, and a value with a colon in quotes.",
        )
        # For a bracket or a quote that is never closed, the problem shows later than the mistake.
        unclosed = "flow" in (error.context or "") or "while scanning" in (error.context or "")
        mark = (unclosed and error.context_mark) or error.problem_mark
        raise NotYaml(path, first + (mark.line if mark else 0), cause, cure) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        line = first + text.count("\n", 0, getattr(error, "position", 0))
        raise NotYaml(path, line, "a control character is not allowed here", "Delete it.") from None


def _check_structure(path: Path, first: int, text: str, is_whole: bool) -> None:
    """The library would drop a repeated key, and aliases or deep nesting could keep it busy for good."""
    opened: list[set[str] | None] = []  # for a mapping, its keys so far
    at_key = [False]  # at each depth, whether the last node was a key
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        line = first + (event.start_mark.line if event.start_mark else 0)
        if isinstance(event, yaml.AliasEvent):
            raise DamagedFile(path, line, "YAML aliases are not read", "Write the value out, or quote it.")
        if isinstance(event, yaml.NodeEvent) and opened and (keys := opened[-1]) is not None:
            at_key[-1], item = not at_key[-1], getattr(event, "value", "")
            if at_key[-1] and item in keys:
                raise DamagedFile(path, line, f"the key {one_line(item, 40)} is given twice", "Delete one.")
            if at_key[-1]:
                keys.add(item)
        if is_whole and isinstance(event, yaml.ScalarEvent) and (event.anchor or (event.tag or "").startswith("!")):
            raise DamagedFile(path, line, "YAML would drop a first word that begins with ! or &", "Quote the value.")
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append(set() if isinstance(event, yaml.MappingStartEvent) else None)
            at_key.append(False)
        elif isinstance(event, yaml.CollectionEndEvent):
            del opened[-1], at_key[-1]
        if len(opened) > MAX_DEPTH:
            raise DamagedFile(path, line, f"this is nested more than {MAX_DEPTH} deep", "Flatten it.")
