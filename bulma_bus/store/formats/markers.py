"""The marks that a merge leaves in a file when it could not decide."""

from __future__ import annotations

import re
from pathlib import Path

from bulma_bus.errors import DamagedFile

CAUSE = "it has the markers of a merge conflict"
CURE = "Keep one side, and delete the markers."

_MARKER = re.compile(r"(?:<{7}|>{7})(?:\s|$)")


def first_marker(lines: list[str], *, in_code: bool = False) -> int:
    """Its line's number, or 0. Unless `in_code`, one in a fenced code block is taken for a quotation."""
    fenced = False
    for number, line in enumerate(lines, 1):
        if line.startswith(("```", "~~~")) and not in_code:
            fenced = not fenced
        elif not fenced and _MARKER.match(line):
            return number
    return 0


def refuse(path: Path, lines: list[str], *, in_code: bool = False) -> None:
    if number := first_marker(lines, in_code=in_code):
        raise DamagedFile(path, number, CAUSE, CURE)
