"""threads/: the replies to each first message. The bus does the counting, so no way of chaining them can dodge it."""

from __future__ import annotations

from pathlib import Path

from bulma_bus.agents.actor import BUS
from bulma_bus.errors import Refused
from bulma_bus.store.formats.encoding import decode, encode
from bulma_bus.store.formats.table import Table
from bulma_bus.store.names import check_name
from bulma_bus.store.transaction import Transaction

FOLDER = "threads"
_COLUMNS = ("id", "from", "reply_to")


class Thread:
    def __init__(self, tx: Transaction, thread: str) -> None:
        self._tx = tx
        self.id = thread
        self._path = tx.location.project.bus / FOLDER / f"{check_name(thread, 'thread')}.md"
        self._table = parse(self._path, tx.read(self._path) or b"")

    def add(self, message_id: str, sender: str, reply_to: str) -> None:
        """Record a reply. The first message of a thread has no row, so that a plain send commits one file."""
        sent, limit = sum(row["from"] != BUS for row in self._table.rows), self._tx.settings.thread_limit
        if self.id.startswith("msg-"):  # a task's thread has no first message
            sent += 1
        if sent >= limit and sender != BUS:
            raise Refused(
                f"The thread {self.id} has reached its limit of {limit:g} messages. "
                "Do not open a new one to go on: stop, and tell the user what is still open."
            )
        self._table.add({"id": message_id, "from": sender, "reply_to": reply_to})
        self._tx.write(self._path, encode(self._table.render()))

    def replies_to(self, message_id: str) -> list[str]:
        return [row["id"] for row in self._table.rows if row["reply_to"] == message_id]


def parse(path: Path, data: bytes) -> Table:
    return Table(path, decode(path, data), _COLUMNS)
