"""One job's lap counters and open nodes, so that no command has to read the ledger."""

from __future__ import annotations

from pathlib import Path

from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.ledger import rows as ledger
from bulma_bus.store.clock import parse_time, stamp
from bulma_bus.store.formats.encoding import decode, encode
from bulma_bus.store.formats.table import Row, Table, cell_text
from bulma_bus.store.transaction import Transaction
from bulma_bus.text import quoted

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


class Laps:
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
        ledger.append_row(
            self._tx, self._bus, self._graph, event, self._job, node=node.node, lap=node.lap, sha=sha, result=result
        )
        self._save()
        return node

    def _save(self) -> None:
        self._tx.write(self._path, encode(self._table.render()))


def _is_step(row: Row) -> bool:
    return bool(row[_STEP_LAP]) and row[_STEP_LAP] == row["lap"]
