"""RUN_LOG.tsv, and each job's open steps, which spare a command the reading of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from bulma_bus.core.clock import parse_time, stamp
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.logs import Log
from bulma_bus.core.table import Row, Table, cell_text
from bulma_bus.core.text import decode, encode, folded, one_line, quoted
from bulma_bus.core.transaction import Transaction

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


_COLUMNS = ("graph", "node", "lap", "state", "since")
_STEP_LAP = "step_lap"  # the lap that `step` opened; the column is added at its first use


class Node(Frozen):
    """A visit to one node, or step, of a graph."""

    graph: str
    node: str
    job: str
    lap: int  # how often this job has entered the node, this visit included
    since: str  # when it was entered
    open: bool  # entered, and not yet exited
    already_done: bool = False


class NodeTable:
    """The rows are in the order of their last entry."""

    def __init__(self, tx: Transaction, bus: Path, folder: Path, graph: str) -> None:
        self._tx = tx
        self._bus = bus
        self._path = folder / "nodes.md"
        self._job = folder.name
        self._graph = graph
        found = tx.read_or_set_aside(self._path, lambda path, data: Table(path, decode(path, data), _COLUMNS))
        self._table = found or Table(self._path, "", _COLUMNS)

    def open_node(self) -> Node | None:
        return next(map(self._node, self._open_rows()), None)

    def last_entered(self) -> float | None:
        rows = self._rows()
        return parse_time(rows[-1]["since"]) if rows else None

    def enter(self, node: str, sha: str) -> Node:
        row = self._row(node)
        if (innermost := self.open_node()) and innermost.node == row["node"]:
            return innermost.replace(already_done=True)
        row["lap"], row["since"] = str(self._node(row).lap + 1), stamp(self._tx.now)
        self._table.rows.remove(row)
        self._table.rows.append(row)
        return self._record(row, "enter", sha)

    def exit(self, node: str, sha: str, result: str) -> Node:
        row = self._row(node)
        if row["state"] == "exited":
            return self._node(row).replace(already_done=True)
        if not row["state"]:
            self._tx.warnings.append(
                f"{self._graph}/{quoted(row['node'], 200)} was never entered, so its time is unknown."
            )
        return self._record(row, "exit", sha, result)

    def step(self, node: str, sha: str) -> Node:
        """Exit the open nodes, and enter this one. If it is open already, it only becomes a step."""
        row = self._row(node)
        if row["state"] == "open":
            entered = self._node(row).replace(already_done=True)
        else:
            for each in self._open_rows():
                self._record(each, "exit", sha)
            entered = self.enter(node, sha)
        if not _is_step(row):
            self._table.widen((_STEP_LAP,))
            row[_STEP_LAP] = row["lap"]
            self._save()
        return entered

    def end_step(self, sha: str, result: str = "") -> None:
        """Exit the node that `step` opened. One that `enter` opened stays open."""
        for row in filter(_is_step, self._open_rows()):
            self._record(row, "exit", sha, result)

    def close_run(self) -> None:
        """The graph's run is over. Its open nodes stay unexited in the ledger, but the next run starts afresh."""
        for row in self._open_rows():
            row["state"] = "left"
            self._save()

    def _open_rows(self) -> list[Row]:
        """The innermost first."""
        return [row for row in reversed(self._rows()) if row["state"] == "open"]

    def _rows(self) -> list[Row]:
        return [row for row in self._table.rows if row["graph"] == self._graph]

    def _row(self, node: str) -> Row:
        name = cell_text(node)
        if not 0 < len(name) <= 200:
            raise BadInput("A node needs a name of up to 200 characters, such as plan.")
        known = next((row for row in self._rows() if row["node"] == name), None)
        return known or self._table.add({"graph": self._graph, "node": name})

    def _node(self, row: Row) -> Node:
        lap = int(row["lap"]) if row["lap"].isdecimal() else 0
        return Node(self._graph, row["node"], self._job, lap, row["since"], row["state"] == "open")

    def _record(self, row: Row, event: str, sha: str, result: str = "") -> Node:
        row["state"] = "open" if event == "enter" else "exited"
        node = self._node(row)
        append_row(
            self._tx, self._bus, self._graph, event, self._job, node=node.node, lap=node.lap, sha=sha, result=result
        )
        self._save()
        return node

    def _save(self) -> None:
        self._tx.write(self._path, encode(self._table.render()))


def _is_step(row: Row) -> bool:
    return bool(row[_STEP_LAP]) and row[_STEP_LAP] == row["lap"]


class Span:
    """One visit to a node. `end` is None if it never exited."""

    __slots__ = ("end", "graph", "job", "lap", "node", "start")

    def __init__(self, graph: str, node: str, job: str, lap: int, start: float) -> None:
        self.graph = graph
        self.node = node
        self.job = job
        self.lap = lap
        self.start = start
        self.end: float | None = None


class Spans:
    """The spans of one ledger, streamed. Afterwards the counters say which exits were of no use."""

    def __init__(self, rows: Iterable[LedgerRow]) -> None:
        self._rows = rows
        self.unpaired = 0
        self.backwards = 0

    def __iter__(self) -> Iterator[Span]:
        entered: dict[tuple[str, str], dict[str, Span]] = {}
        for moment, graph, node, event, lap, _, job in self._rows:
            if event == "enter":
                by_job = entered.setdefault((graph, node), {})
                if earlier := by_job.get(job):
                    if job and lap and earlier.lap == lap:
                        continue
                    yield earlier
                by_job[job] = Span(graph, node, job, lap, moment)
            elif event == "exit":
                span = _take(entered.get((graph, node), {}), job)
                if span is None:
                    self.unpaired += 1
                elif moment < span.start:
                    self.backwards += 1
                else:
                    span.end = moment
                    yield span
        for by_job in entered.values():
            yield from by_job.values()


def _take(by_job: dict[str, Span], job: str) -> Span | None:
    """Hand-written rows often name no job on one side; they pair only where that leaves no doubt."""
    if span := by_job.pop(job, None) or by_job.pop("", None):
        return span
    return by_job.popitem()[1] if not job and len(by_job) == 1 else None
