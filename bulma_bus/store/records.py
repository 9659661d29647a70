"""Numbered records of one kind, one file each."""

from __future__ import annotations

from pathlib import Path

from bulma_bus.store.names import check_name
from bulma_bus.store.transaction import Transaction


class Records:
    def __init__(self, tx: Transaction, folder: Path, prefix: str) -> None:
        self.tx = tx
        self.folder = folder
        self.prefix = prefix

    def path(self, record_id: str) -> Path:
        return self.folder / f"{check_name(record_id, 'id')}.md"

    def ids(self) -> list[str]:
        """Every id, oldest first. This lists the whole folder, so everyday commands do not call it."""
        names = (name.removesuffix(".md") for name in self.tx.names(self.folder) if name.endswith(".md"))
        return sorted((name for name in names if self.number(name)), key=self.number)

    def number(self, record_id: str) -> int:
        """Zero for a name that is not one of these ids."""
        prefix, _, digits = record_id.rpartition("-")
        return int(digits) if prefix == self.prefix and digits.isdecimal() else 0

    def id_of(self, number: int) -> str:
        return f"{self.prefix}-{number:04}"

    def new_id(self) -> str:
        counter = self.folder / ".last"
        hint = (self.tx.read(counter) or b"").strip()
        last = int(hint) if hint.isdigit() and len(hint) < 18 else 0
        if not last or self.tx.exists(self.path(self.id_of(last + 1))):
            last = max([last, *map(self.number, self.ids())])
        self.tx.write(counter, b"%d\n" % (last + 1))
        return self.id_of(last + 1)
