"""The rows of RUN_LOG.tsv."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from bulma_bus.store.clock import parse_time, stamp
from bulma_bus.store.logs import Log
from bulma_bus.store.transaction import Transaction
from bulma_bus.text import folded, one_line

FILE = "RUN_LOG.tsv"
COLUMNS = ("ts_iso", "epoch", "graph", "node", "event", "lap", "sha", "result", "detail")
EVENTS = frozenset({"enter", "exit", "switch", "claim", "release", "reclaim"})

# A spreadsheet runs a cell that starts with one of the first four; the last would swallow the cells after it.
_DANGEROUS = ("=", "+", "-", "@", '"')

_LATEST = 1e11  # seconds; the year 5138

# time, graph, node, event, lap, result, detail. A plain tuple, as a ledger can have millions.
LedgerRow = tuple[float, str, str, str, int, str, str]


def append_row(
    tx: Transaction,
    bus: Path,
    graph: str,
    event: str,
    detail: str,
    *,
    node: str = "",
    lap: int = 0,
    sha: str = "",
    result: str = "",
) -> None:
    cells = (stamp(tx.now), str(int(tx.now)), graph, node, event, str(lap or ""), sha, result, detail)
    tx.append(bus / FILE, "\t".join(map(_guarded, cells)), header="\t".join(COLUMNS))


class LedgerRows:
    """A ledger's readable rows, streamed. Afterwards `unreadable` counts the rest."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.unreadable = 0
        self.first_unreadable = 0

    def __iter__(self) -> Iterator[LedgerRow]:
        order: list[int] | None = None
        for number, line in enumerate(self.log.lines(), 1):
            cells = line.split("\t")
            if order is None and _is_plain(line, cells):
                yield int(cells[1]), cells[2], cells[3], cells[4], _lap(cells[5]), cells[7], cells[8]
                continue
            cells = [_unguarded(cell) for cell in _split(line)]
            if not any(cells) or cells[0].startswith("#"):
                continue
            titles = [folded(cell) for cell in cells]
            if "event" in titles and "graph" in titles:
                order = _column_order(titles)
            elif row := _read_in_order(cells, order):
                yield row
            else:
                self.unreadable += 1
                self.first_unreadable = self.first_unreadable or number


def _column_order(titles: list[str]) -> list[int] | None:
    """Where a header has each of the columns; None if all are in their usual places."""
    order = [titles.index(column) if column in titles else -1 for column in COLUMNS]
    return None if order == list(range(9)) else order


def _read_in_order(cells: list[str], order: list[int] | None) -> LedgerRow | None:
    """Rows appended below a reordered header are still in the usual order, so that is tried too."""
    cells = cells + [""] * 9
    return (order and _read([cells[at] for at in order])) or _read(cells)


def _read(cells: list[str]) -> LedgerRow | None:
    time, epoch, graph, node, event, lap, _, result, detail = cells[:9]
    # A spreadsheet may round the epoch to 1.79E+09, so only whole digits outrank the written time.
    moment = float(epoch) if epoch.replace(".", "", 1).isdecimal() and len(epoch) < 30 else parse_time(time)
    if moment is None or event.lower() not in EVENTS:
        return None
    while moment > _LATEST:  # milliseconds, or finer
        moment /= 1000
    return moment, folded(graph).removeprefix("bulma_"), node, event.lower(), _lap(lap), result, detail


def _is_plain(line: str, cells: list[str]) -> bool:
    """Whether the row is as the bus writes it, and so needs no cleaning."""
    if len(cells) != 9 or cells[4] not in EVENTS:
        return False
    decorated = "'" in line or '"' in line or "\t " in line or " \t" in line or line.endswith(" ")
    return not decorated and line.isascii() and len(cells[1]) == 10 and cells[1].isdecimal() and cells[2].islower()


def _split(line: str) -> list[str]:
    """A spreadsheet may have saved the row with commas or semicolons."""
    if "\t" in line:
        return line.split("\t")
    import csv

    try:
        return next(csv.reader([line], delimiter=max(",;", key=line.count)), [])
    except csv.Error:
        return [line]


def _lap(cell: str) -> int:
    whole = cell.partition(".")[0]
    return int(whole) if whole.isdecimal() and len(whole) < 10 else 0


def _guarded(value: str) -> str:
    cell = one_line(value, 500)
    return "'" + cell if cell.startswith(_DANGEROUS) else cell


def _unguarded(cell: str) -> str:
    from unicodedata import normalize

    cell = normalize("NFC", cell.strip())
    if len(cell) > 1 and cell[0] == cell[-1] == '"':
        cell = cell[1:-1].replace('""', '"').strip()
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_DANGEROUS) else cell
