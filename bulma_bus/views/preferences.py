"""The user's preferences, which the Bulma skill pack keeps in the home's memory.md."""

from __future__ import annotations

from bulma_bus.errors import DamagedFile
from bulma_bus.store.formats.encoding import decode
from bulma_bus.store.transaction import Transaction
from bulma_bus.text import folded, one_line, undecorated


def chat_language(tx: Transaction) -> str | None:
    """The `language:` line under `## Chat`. The file is the pack's, so one that cannot be read is no problem here."""
    path = tx.location.home / "memory.md"
    try:
        text = decode(path, tx.read(path) or b"")
    except DamagedFile:
        return None
    section = ""
    for line in text.splitlines():
        key, _, value = line[:200].partition(":")
        if line.startswith("#"):
            section = folded(line[:200].strip("# "))
        elif section == "chat" and folded(key) == "language":
            return one_line(undecorated(value.partition(" #")[0].partition("<!--")[0]), 40) or None
    return None
