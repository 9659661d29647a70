"""Reading a backlog from a file or a pipe, in whichever of the three forms it has."""

from __future__ import annotations

import os
import re
from pathlib import Path

from bulma_bus.core import disk
from bulma_bus.core.errors import BadInput, DamagedFile
from bulma_bus.core.text import decode
from bulma_bus.tasks import backlog_json, backlog_markdown, backlog_yaml
from bulma_bus.tasks.importing import Backlog

FORMS = (
    "task import reads a Markdown checklist (- [ ] Title), a list of issues with titles in JSON or JSON Lines, "
    "or a plan in YAML (tasks:). See docs/tasks.md."
)

_JSON = re.compile(r'\s*+(?:(?:\[\s*+)?\{\s*+"|\[\s*+\]\s*+\Z)')
_YAML = re.compile(r"(?:[ \t]*+(?:#.*+|---)?\n)*+ *+(?:- ++)?(?:[\[{]|[\w-]++:)")  # how a plan begins


def read(given: str, top: Path) -> Backlog:
    """`given` is a path, or - for stdin. `top` is the checkout's folder, as all worktrees have the same files."""
    is_pipe = given in ("-", "/dev/stdin") or os.path.dirname(given) == "/dev/fd"
    path = Path("stdin" if given == "-" else given)
    try:
        found = _parse(path, decode(path, _from_pipe(given, path) if is_pipe else _from_file(path)))
    except DamagedFile as error:  # the caller's file, not one of the bus's
        raise BadInput(str(error)) from None
    if found is None:
        raise BadInput(f"{path} holds no tasks. {FORMS}")
    if is_pipe:
        return found
    real = path.resolve()
    return found.replace(file=str(real.relative_to(top) if real.is_relative_to(top) else real))


def _from_file(path: Path) -> bytes:
    if (data := disk.read(path, follow=True)) is None:
        raise BadInput(f"There is no file {path}. Check the path.")
    return data


def _from_pipe(given: str, path: Path) -> bytes:
    try:
        with open(0 if given == "-" else given, "rb", closefd=given != "-") as pipe:
            data = pipe.read(disk.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Give a file instead.") from None
    if len(data) > disk.MAX_FILE_BYTES:
        raise BadInput(f"{path} is larger than {disk.MAX_FILE_BYTES >> 20} MiB. Give only the open items.")
    return data


def _parse(path: Path, text: str) -> Backlog | None:
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return backlog_yaml.read(path, text)
    if suffix in (".md", ".markdown"):
        return backlog_markdown.read(path, text)
    if suffix in (".json", ".jsonl") or _JSON.match(text):
        return backlog_json.read(path, text)
    # A checklist in a plan's body is indented, and a Markdown file may begin with front matter.
    if not _YAML.match(text) or backlog_markdown.has_box_at_margin(text):
        return backlog_markdown.read(path, text)
    try:
        return backlog_yaml.read(path, text)
    except (BadInput, DamagedFile) as error:
        raise BadInput(f"{error}\nIt was read as YAML. {FORMS}") from None
