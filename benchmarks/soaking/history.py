"""The one log to which every process appends what the bus has acknowledged to it."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

VARIABLE = "SOAK_LOG"  # gives the scripts its path

# The lines by their first cell. Each is one append, so their order is the order in which they happened.
History = defaultdict[str, list[tuple[str, ...]]]


def note(*cells: object) -> None:
    with open(os.environ[VARIABLE], "ab", buffering=0) as log:
        log.write(("\t".join(" ".join(str(cell).split()) for cell in cells) + "\n").encode())


def read() -> History:
    whole_lines = Path(os.environ[VARIABLE]).read_text().split("\n")[:-1]
    return of(line.split("\t") for line in whole_lines)


def of(lines: Iterable[Iterable[str]]) -> History:
    history: History = defaultdict(list)
    for what, *cells in lines:
        history[what].append(tuple(cells))
    return history
