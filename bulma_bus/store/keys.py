"""`--key`: adding a record at most once, however often the command is repeated."""

from __future__ import annotations

from collections.abc import Callable

from bulma_bus.errors import BadInput, Refused
from bulma_bus.store.clock import stamp
from bulma_bus.store.formats.document import Document
from bulma_bus.store.journal import digest
from bulma_bus.store.transaction import Transaction
from bulma_bus.text import one_line

FOLDER = "keys"


def once(tx: Transaction, scope: str, key: str | None, content: object, add: Callable[[], str]) -> tuple[str, bool]:
    """The id that `add` returns now, or returned the first time; and whether this is a repeat.

    `scope` keeps apart the keys of different commands and agents. `content` is plain data, compared by its repr.
    """
    if key is None:
        return add(), False
    if not key.strip() or len(key) > 200:
        raise BadInput("A key is any text of 1 to 200 characters, such as release-1.4.")
    path = tx.location.project.bus / FOLDER / f"{digest(ascii((scope, key)).encode())[:32]}.md"
    checksum = digest(ascii(content).encode())
    if earlier := tx.document(path):
        if earlier.get("content") != checksum:
            cause = f"The key '{one_line(key, 40)}' was used for {one_line(earlier.get('record'), 60)}"
            raise Refused(f"{cause}, with other content. Choose a new key.")
        return earlier.get("record"), True
    fields = {"key": key, "scope": scope, "record": add(), "content": checksum, "created_at": stamp(tx.now)}
    tx.save(Document(path, fields))
    return fields["record"], False
