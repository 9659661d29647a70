"""A Markdown table inside a document's body. Prose, unknown columns and untouched rows survive an update."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.text import folded, printable, undecorated, with_lf


class Row:
    def __init__(self, cells: Mapping[str, str], text: str = "", number: int = 0) -> None:
        self.cells = dict(cells)
        self.text = text
        self.number = number

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def __setitem__(self, column: str, value: str) -> None:
        value = cell_text(value)
        if self[column] != value:
            self.cells[column], self.text = value, ""


class Table:
    """The table whose header has `columns[0]`. It is written with `columns` first, in that order."""

    def __init__(
        self, path: Path, text: str, columns: Sequence[str], *, first: int = 1, aliases: Mapping[str, str] | None = None
    ) -> None:
        self.rows: list[Row] = []
        self._path = path
        self._key = columns[0]
        self._aliases = aliases or {}
        self._titles: dict[str, str] = {}
        self._heading: list[str] = []
        self._before: list[str] = []
        self._after: list[str] = []
        self._read(with_lf(text).removesuffix("\n").split("\n") if text else [], first)
        self.columns = list(dict.fromkeys([*columns, *self._titles]))
        self._as_found = self.columns == list(self._titles) and len(self._heading) == 2

    @property
    def has_header(self) -> bool:
        return bool(self._titles)

    def add(self, cells: Mapping[str, str]) -> Row:
        self.rows.append(Row({column: cell_text(value) for column, value in cells.items()}))
        return self.rows[-1]

    def widen(self, columns: Sequence[str]) -> None:
        """Add those of `columns` that it lacks."""
        if new := [column for column in columns if column not in self.columns]:
            self.columns += new
            self._as_found = False

    def render(self) -> str:
        titles = [self._titles.get(column, column) for column in self.columns]
        tidy = self._as_found and self._heading[0].startswith("|")
        heading = self._heading if tidy else [table_line(titles), "|---" * len(titles) + "|"]
        rows = [
            row.text if tidy and row.text.startswith("|") else table_line([row[column] for column in self.columns])
            for row in self.rows
        ]
        gap = [""] if not self._titles and self._before and self._before[-1] else []
        return "\n".join([*self._before, *gap, *heading, *rows, *self._after]) + "\n"

    def _read(self, lines: list[str], first: int) -> None:
        in_code = in_other_table = False
        for at, line in enumerate(lines):
            in_code ^= line.lstrip().startswith("```")
            if "|" not in line:
                in_other_table = False
            elif not (in_code or in_other_table):
                heads_a_table = at + 1 < len(lines) and _is_rule(lines[at + 1])
                if self._take(line, first + at, heads_a_table):
                    continue
                in_other_table = heads_a_table
            (self._after if self._titles else self._before).append(line)

    def _take(self, line: str, number: int, heads_a_table: bool) -> bool:
        """Whether `line` belongs to this table. A row counts wherever it stands, as people append them with `>>`."""
        cells = cells_of(line)
        if not self._titles:
            return self._take_header(cells, line, number, heads_a_table)
        adjacent = not any(self._after)
        looks_like_row = not self._after or (adjacent and len(cells) > 3)
        if _is_rule(line):
            self._heading = [*self._heading, line][:2]  # the first rule counts
        elif heads_a_table:
            if self._key not in (columns := self._columns(cells)):
                return False
            if columns != list(self._titles):
                raise DamagedFile(self._path, number, "a second table has other columns", "Merge the two tables.")
        elif not (line.lstrip().startswith("|") or looks_like_row):
            return False
        elif any(cells):
            self._read_row(cells, line, number)
        if adjacent:
            self._after.clear()
        return True

    def _take_header(self, cells: Sequence[str], line: str, number: int, heads_a_table: bool) -> bool:
        has_border = line.lstrip().startswith("|")
        if self._key in self._columns(cells) and (heads_a_table or has_border):
            self._read_header(cells, line, number)
        elif has_border and not heads_a_table:
            raise DamagedFile(self._path, number, "this row has no header", "Put the table's header above it.")
        return bool(self._titles)

    def _read_row(self, cells: Sequence[str], line: str, number: int) -> None:
        if any(cells[len(self._titles) :]):
            cause = f"this row has {len(cells)} cells, but the table has {len(self._titles)} columns"
            raise DamagedFile(self._path, number, cause, "Write a | inside a cell as \\|, or add the column.")
        self.rows.append(Row(dict(zip(self._titles, cells, strict=False)), line, number))

    def _read_header(self, cells: Sequence[str], line: str, number: int) -> None:
        for column, title in zip(self._columns(cells), cells, strict=True):
            if column in self._titles:
                raise DamagedFile(self._path, number, f"the column {column} appears twice", "Rename or delete one.")
            self._titles[column] = title
        self._heading = [line]

    def _columns(self, titles: Sequence[str]) -> list[str]:
        names = [folded(title) or f"column_{at + 1}" for at, title in enumerate(titles)]
        return [name if self._aliases.get(name, name) in names else self._aliases[name] for name in names]


def cell_text(value: str) -> str:
    return printable(" ".join(filter(None, map(str.strip, value.replace("\t", " ").splitlines()))))


def value_in(cell: str) -> str:
    """Free text, without what a hand has put around the whole of it. Between backticks it is exact."""
    if len(cell) > 2 and cell[0] == cell[-1] == "`":
        return cell[1:-1]
    plain = undecorated(cell)
    return cell if plain and (cell.startswith(plain) or cell.endswith(plain)) else plain


def cell_for(value: str) -> str:
    """The cell that `value_in` reads as this value."""
    text = cell_text(value)
    return text if value_in(text) == text else f"`{text}`"


def table_line(cells: Sequence[str]) -> str:
    return "|" + "|".join(" " + cell.replace("|", "\\|") + " " if cell else " " for cell in cells) + "|"


@lru_cache(maxsize=1024)  # a queue is read again and again, with few rows changed
def cells_of(line: str) -> tuple[str, ...]:
    line = line.strip().removeprefix("|")
    parts = re.split(r"(?<!\\)\|", line) if "\\" in line else line.split("|")
    if len(parts) > 1 and not parts[-1]:
        parts.pop()
    return tuple([part.strip().replace("\\|", "|") for part in parts])


def _is_rule(line: str) -> bool:
    return "|" in line and "-" in line and not line.strip("|-: \t")
