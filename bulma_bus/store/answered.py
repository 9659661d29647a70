"""The ids of the inbox's items, and answered/, which has a receipt for each one that was answered.

Looking writes nothing, so an id is a checksum of what sets its question apart from every other.
"""

from __future__ import annotations

import re
from pathlib import Path

from bulma_bus.store.clock import stamp
from bulma_bus.store.formats.document import Document
from bulma_bus.store.journal import digest
from bulma_bus.store.location import Checkout
from bulma_bus.store.transaction import Transaction

FOLDER = "answered"
_PREFIX, _LENGTH = "q-", 7
_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"  # without those that are easily mistaken for others


def is_id(text: str) -> bool:
    return re.fullmatch(f"{_PREFIX}[{_DIGITS}]{{{_LENGTH}}}", text) is not None


def first_id(checkout: Checkout, *marks: object) -> str:
    return _checksum(checkout.root.name, *marks)


def id_of(tx: Transaction, checkout: Checkout, *marks: object) -> str:
    """One that was answered is never given out again, even if a hand edit brings the very same question back."""
    found = first_id(checkout, *marks)
    while tx.exists(_path(tx, found)):
        found = _checksum(found)
    return found


def record(tx: Transaction, item: str, kind: str, subject: str, text: str) -> None:
    tx.save(Document(_path(tx, item), {"kind": kind, "subject": subject, "created_at": stamp(tx.now)}, text))


def receipt(tx: Transaction, item: str) -> Document | None:
    return tx.read_or_report(_path(tx, item), Document.parse)


def _path(tx: Transaction, item: str) -> Path:
    return tx.location.project.bus / FOLDER / f"{item}.md"


def _checksum(*marks: object) -> str:
    number = int(digest(ascii(marks).encode()), 16)
    return _PREFIX + "".join(_DIGITS[(number >> 5 * place) % 32] for place in range(_LENGTH))
