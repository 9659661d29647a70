"""threads/: the replies to each first message. The bus does the counting, so no way of chaining them can dodge it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from bulma_bus.agents.actor import BUS, PERSON
from bulma_bus.errors import Refused
from bulma_bus.frozen import Frozen
from bulma_bus.store.formats.encoding import decode, encode
from bulma_bus.store.formats.table import Table
from bulma_bus.store.names import check_name
from bulma_bus.store.transaction import Transaction

FOLDER = "threads"
_COLUMNS = ("id", "from", "reply_to")


class Row(Frozen):
    id: str
    sender: str
    reply_to: str


class Thread:
    def __init__(self, tx: Transaction, thread: str) -> None:
        self._tx = tx
        self.id = thread
        self._path = tx.location.project.bus / FOLDER / f"{check_name(thread, 'thread')}.md"
        self._table = parse(self._path, tx.read(self._path) or b"")

    def add(self, row: Row, trust: str, limit: float) -> None:
        """Record a reply. The first message of a thread has no row, so that a plain send commits one file."""
        if row.sender != BUS and trust != PERSON:  # the limit is there to hand the matter to the person
            self._check_room(limit)
        self.merge([row])

    def _check_room(self, limit: float) -> None:
        sent = sum(row["from"] != BUS for row in self._table.rows)
        if self.id.startswith("msg-"):  # a task's thread has no first message
            sent += 1
        if sent >= limit:
            raise Refused(
                f"The thread {self.id} has reached its limit of {limit:g} messages. "
                "Do not open a new one to go on: stop, and tell the user what is still open."
            )

    def merge(self, rows: Iterable[Row]) -> None:
        """Add those that it lacks, whatever the limit."""
        known = {row["id"] for row in self._table.rows}
        for row in rows:
            if row.id not in known:
                self._table.add({"id": row.id, "from": row.sender, "reply_to": row.reply_to})
        self._tx.write(self._path, encode(self._table.render()))

    def rows(self) -> list[Row]:
        return [Row(row["id"], row["from"], row["reply_to"]) for row in self._table.rows]

    def replies_to(self, message_id: str) -> list[str]:
        return [row["id"] for row in self._table.rows if row["reply_to"] == message_id]


def parse(path: Path, data: bytes) -> Table:
    return Table(path, decode(path, data), _COLUMNS)
