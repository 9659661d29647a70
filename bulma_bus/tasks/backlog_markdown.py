"""A Markdown checklist as a backlog."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bulma_bus.core.errors import BadInput
from bulma_bus.core.text import quoted, refuse_conflict, with_lf
from bulma_bus.tasks.importing import FINISHED, Backlog, Item, marks_of, plan_of

MAX_LINES = 200_000

_BULLET = r"(?:[-*+•–]|\d{1,9}[.)])"
_BOX = rf"{_BULLET}[^\S\n]*+\[(?P<mark>[^\S\n]*+(?:[xX]|[^\w\s\]]{{1,2}})?[^\S\n]*+)\](?!\()"
_ITEM = re.compile(rf"\s*+{_BOX}(?P<title>.*)")
_LISTED = re.compile(rf"\s*+{_BULLET}\s")
_HEADING = re.compile(r" {0,3}#{1,6}\s(.*)")
_OTHER_BLOCK = re.compile(rf"\s*+(?:{_BULLET}\s|#{{1,6}}\s|[-*_=]{{3}}|[<>|]|```|~~~|\*\*)")
_FENCE = re.compile(rf"\s*+(?:{_BULLET}\s++)?(`{{3,}}+(?!.*`)|~{{3,}}+)")
_ID = re.compile(r"[*\[]*+(T\d{2,}+[a-z]?)\b[*\]:]*+\s*+")  # spec-kit's
_DEPENDS = re.compile(r"(?i)\bdepends on:?((?:[\s,&]++(?:and\s++)?T\d++[a-z]?(?:\s*+[-–]\s*+T\d++)?)++)")
_UNSEEN = re.compile(r"\x1b\[[\d;]*+m|(?m:^)[\u200b\ufeff]++")  # left by pasting, and would hide an item
_TICKS = ("x", "X", "✓", "✔", "✔\ufe0f", "✅")


class _Entry:
    def __init__(self, number: int, indent: int, box: re.Match[str], section: str) -> None:
        self.number, self.indent, self.section = number, indent, section
        mark, self.title = box["mark"].strip(), box["title"].strip()
        self.below: list[str] = []
        self.why_not = ""
        if mark in _TICKS or re.fullmatch("~~.*~~", self.title):
            self.why_not = FINISHED
        elif mark or not self.title:
            self.why_not = f"it is marked {quoted(mark)}" if mark else "it has no text"


def has_box_at_margin(text: str) -> bool:
    return re.search(f"(?m)^{_BOX}", text) is not None


def read(path: Path, text: str) -> Backlog | None:
    rows = _UNSEEN.sub("", with_lf(text)).split("\n", MAX_LINES)
    if len(rows) > MAX_LINES:
        raise BadInput(f"{path} has more than {MAX_LINES:,} lines. Give only the open items.")
    refuse_conflict(path, rows)
    entries = list(_entries(path, rows))
    if not entries:
        return None
    names = _names(entries)
    ids = {name: at for at, name in enumerate(names) if name.startswith("T")}
    heading = next((found[1].strip() for found in map(_HEADING.match, rows) if found), "")
    sections = Counter(title for title, _ in {(entry.title, entry.section) for entry in entries})
    items = (_item(entry, name, ids, sections[entry.title] > 1) for entry, name in zip(entries, names, strict=True))
    return Backlog(tuple(items), heading)


def _entries(path: Path, rows: list[str]) -> Iterator[_Entry]:
    entry, section, in_list, after_text = None, "", False, False
    for number, row, is_literal in _scanned(path, rows):
        indent = _indent(row)
        box = None if is_literal else _ITEM.match(row)
        is_wrapped = after_text and not (is_literal or box or _OTHER_BLOCK.match(row))
        # An item that is one space further in is a slip, and Markdown takes it for the next one too.
        is_below = entry and (not row.strip() or indent > entry.indent + bool(box) or is_literal == "inside")
        after_text = bool(row.strip()) and not is_literal
        if entry and (is_below or is_wrapped):
            entry.below.append(row)
            if box and entry.why_not and not (inner := _Entry(number, indent, box, section)).why_not:
                inner.why_not = "it is below an item that is left out"
                yield inner
            continue
        entry = None
        if row.strip() and indent < 4:  # further in, and outside a list, it is code
            in_list = bool(box or _LISTED.match(row)) or (in_list and indent > 0)
        if box and in_list:
            yield (entry := _Entry(number, indent, box, section))
        elif not is_literal and row.lstrip().startswith(">") and (cited := _ITEM.match(row.lstrip("> \t"))):
            left = _Entry(number, indent, cited, section)
            left.why_not = left.why_not or "it is in a quotation"
            yield left
        elif not is_literal and (heading := _HEADING.match(row)):
            section = heading[1].strip()


def _scanned(path: Path, rows: list[str]) -> Iterator[tuple[int, str, str]]:
    """Each line with its number, and whether it `opens` a code block or a comment, or is `inside` one."""
    end, opened = "", 0
    for number, row in enumerate(rows, 1):
        if end:
            yield number, row, "inside"
            end = "" if re.search(end, row) else end
            continue
        if fence := _FENCE.match(row):
            end, opened = rf"^\s*+{fence[1]}{fence[1][0]}*+\s*+$", number
        elif row.lstrip().startswith("<!--") and "-->" not in row:
            end, opened = "-->", number
        yield number, row, "opens" if end else ""
    if end and any(map(_ITEM.match, rows[opened:])):
        raise BadInput(f"{path}:{opened}: this code block or comment never ends, and hides the items below. Close it.")


def _indent(row: str) -> int:
    return len(row[: len(row) - len(row.lstrip())].expandtabs(4))


def _names(entries: list[_Entry]) -> list[str]:
    names: dict[str, None] = {}
    for entry in entries:
        found = _ID.match(entry.title)
        names[found[1] if found and found[1] not in names else f"line {entry.number}"] = None
    return list(names)


def _item(entry: _Entry, name: str, ids: dict[str, int], is_ambiguous: bool) -> Item:
    """A title that stands under several headings gets its own in front."""
    margins = [row[: len(row) - len(row.lstrip())] for row in entry.below if row.strip()]
    margin = min(filter(None, margins), key=len, default="")
    body = "\n".join(row.removeprefix(margin) for row in entry.below).rstrip().lstrip("\n")
    needs = [need for need in _needs(f"{entry.title}\n{body}", ids) if need != name]
    # A plan is numbered anew when an item is put in, so the numbers are no part of what an item is.
    words = re.sub(r"\bT\d{2,}+[a-z]?\b", "", entry.title).strip("~").split()
    marks = marks_of((words, entry.section, body.split()), (words, entry.section), words)
    title = f"{entry.section}: {entry.title}" if is_ambiguous and entry.section else entry.title
    return Item(name, plan_of(title, body, needs), marks, why_not=entry.why_not)


def _needs(text: str, ids: dict[str, int]) -> Iterator[str]:
    """From words such as `depends on T003, T005-T008`."""
    for first, last in re.findall(r"(T\d+[a-z]?)(?:\s*[-–]\s*(T\d+))?", " ".join(_DEPENDS.findall(text))):
        if first in ids and last in ids:
            yield from (name for name, at in ids.items() if ids[first] <= at <= ids[last])
        else:
            yield from filter(None, (first, last))
