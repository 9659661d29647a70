"""A YAML file of tasks that name each other."""

from __future__ import annotations

import re
from pathlib import Path

from bulma_bus.errors import BadInput, DamagedFile
from bulma_bus.store import disk
from bulma_bus.store.formats.encoding import decode
from bulma_bus.store.formats.header import load_yaml
from bulma_bus.tasks.adding import Plan
from bulma_bus.text import did_you_mean, folded, one_line, undecorated

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_CHARACTERS = 1024 * 1024
_KEYS = ("name", "title", "needs", "paths", "assign", "budget", "body")
_ALIASES = {
    "id": "name",
    "depends_on": "needs",
    "path": "paths",
    "assignee": "assign",
    "budgets": "budget",
    "description": "body",
}
_HASH = "\ue000"  # stands in for a # that YAML must not see
_SHAPE = "Write a list of tasks, each with a name and a title; see docs/tasks.md."


def read_graph(path: Path) -> dict[str, Plan]:
    """By local name, in lower case."""
    try:
        if (data := disk.read(path, follow=True)) is None:
            raise BadInput(f"There is no file {path}. Check the path.")
        found = load_yaml(path, 1, _tidied(decode(path, data)), MAX_CHARACTERS)
    except DamagedFile as error:  # the caller's file, not one of the bus's
        raise BadInput(str(error)) from None
    except ValueError as error:
        line, cause = error.args
        cure = "Put a value that has a colon in quotes."
        raise BadInput(f"{path}:{line}: this is not valid YAML ({cause}). {cure}") from None
    plans: dict[str, Plan] = {}
    for number, (name, entry) in enumerate(_entries(path, found), 1):
        fields = _fields(f"{path}: task {name or number}", entry)
        name = undecorated(name or _text(path, fields, "name")).lower() or f"#{number}."
        if name in plans:
            raise BadInput(f"{path}: two tasks are called {one_line(name, 40)}. Rename one.")
        plans[name] = _plan(path, name, fields)
    return plans


def _entries(path: Path, found: Any) -> list[tuple[str, Any]]:
    if isinstance(found, dict):
        found = next((value for key, value in found.items() if folded(key) == "tasks"), found)
    if not found or not isinstance(found, dict | list):
        raise BadInput(f"{path} holds no tasks. {_SHAPE}")
    return list(found.items()) if isinstance(found, dict) else [("", entry) for entry in found]


def _fields(where: str, entry: Any) -> dict[str, Any]:
    if isinstance(entry, list):
        raise BadInput(f"{where} is a list. {_SHAPE}")
    fields = {}
    for key, value in (entry if isinstance(entry, dict) else {"title": entry}).items():
        if (usual := _ALIASES.get(folded(key), folded(key))) not in _KEYS:
            raise BadInput(f"{where} has the unknown key '{one_line(key, 40)}'. {did_you_mean(key, _KEYS)}")
        if usual in fields:
            raise BadInput(f"{where} gives {usual} twice. Keep one.")
        fields[usual] = value
    return fields


def _plan(path: Path, name: str, fields: dict[str, Any]) -> Plan:
    budget = fields.get("budget") or {}
    if not isinstance(budget, dict) and undecorated(str(budget)):
        raise BadInput(f"{path}: the budget of {name} is not a mapping. Write it as budget: {{turns: 10}}.")
    return Plan(
        _text(path, fields, "title") or ("" if name.startswith("#") else name),
        tuple(undecorated(need).lower() for need in _list(path, fields, "needs")),
        _list(path, fields, "paths"),
        undecorated(_text(path, fields, "assign")) or None,
        budget if isinstance(budget, dict) else {},
        _text(path, fields, "body"),
    )


def _text(path: Path, fields: dict[str, Any], key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise BadInput(f"{path}: the {key} {one_line(str(value), 60)} is not text. Put it in quotes.")
    return value.replace(_HASH, "#")


def _tidied(text: str) -> str:
    """Without the code fence, tabs and no-break spaces that a file gets when it is pasted from a chat."""
    text = re.sub(r"(?m)^```\w*[ \t]*$", "", text)
    text = re.sub(r"(?m)^[ \t\xa0-]*+(\w++:\xa0)?", lambda lead: lead[0].replace("\xa0", " ").replace("\t", "  "), text)
    return "\n".join(map(_keeping_hashes, text.split("\n")))


def _keeping_hashes(line: str) -> str:
    """As in front matter, `fix #12` is no comment."""
    return line if line.lstrip().startswith("#") else re.sub(r"(?<=\s)#(?=\S)", _HASH, line)


def _list(path: Path, fields: dict[str, Any], key: str) -> tuple[str, ...]:
    items = fields[key] if isinstance(fields.get(key), list) else _text(path, fields, key).split(",")
    return tuple(item.strip() for item in (_text(path, {key: each}, key) for each in items) if undecorated(item))
