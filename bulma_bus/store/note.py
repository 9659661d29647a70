"""BUS.md: the note of a bus's format version and of the folder that it belongs to."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.errors import DamagedFile, Refused
from bulma_bus.store import disk
from bulma_bus.store.document import Document
from bulma_bus.store.location import Checkout, Location, under
from bulma_bus.store.repository import BUS
from bulma_bus.store.transaction import Transaction

FORMAT = 1
NOTE = "BUS.md"


def check_notes(tx: Transaction) -> list[Checkout]:
    """Refuse a bus that is not ours to read. Returns the checkouts whose notes are missing or out of date."""
    stale = []
    for checkout in {each.root: each for each in (tx.location.project, tx.location.checkout)}.values():
        try:
            note = tx.document(under(checkout.bus, NOTE))
            if note is not None:
                _check(note, checkout)
        except DamagedFile as error:
            tx.complain(error)
            continue
        if checkout.path and (note is None or note.get("checkout") != str(checkout.path)):
            stale.append(checkout)
    return stale


def write_note(tx: Transaction, checkout: Checkout) -> None:
    path = checkout.bus / NOTE
    note = tx.document(path) or Document(path, body="This folder is a Bulma Bus. `bulma-bus status` explains it.\n")
    note.update({"format": str(FORMAT), "checkout": str(checkout.path), "project": str(tx.location.project.path)})
    tx.save(note)


def is_first_write(tx: Transaction) -> bool:
    return disk.mode_of(under(tx.location.project.bus, NOTE)) is None


def every_location(home: Path) -> list[Location]:
    """Every bus under the home."""
    found = []
    for root in sorted(home.iterdir()) if home.is_dir() else []:
        if not (root / BUS).is_dir():
            continue
        try:
            note = Document.parse(root / BUS / NOTE, disk.read(root / BUS / NOTE) or b"")
        except DamagedFile:  # reported when the bus is read
            note = Document(root)
        checkout = Checkout(root, Path(note.get("checkout")) if note.get("checkout") else None)
        found.append(
            Location(home, checkout, Checkout.of(home, project) if (project := note.get("project")) else checkout)
        )
    return found


def _check(note: Document, checkout: Checkout) -> None:
    version = note.name("format")
    if not version.isdecimal():
        raise DamagedFile(note.path, note.line("format"), "format is not a number", "Correct it, or delete the file.")
    if int(version) > FORMAT:
        raise Refused(f"{checkout.bus} has format {version}, and this version reads {FORMAT}. Upgrade bulma-bus.")
    owner = note.get("checkout")
    if checkout.path and owner != str(checkout.path) and _is_another_folder(owner, checkout):
        raise Refused(
            f"{checkout.path} and {owner} have the same slug, and {checkout.bus} belongs to the latter. "
            "Rename one of the folders, or give one its own BULMA_HOME."
        )


def _is_another_folder(owner: str, checkout: Checkout) -> bool:
    """A bus that was copied from another slug, or whose folder is gone, is adopted."""
    same_slug = Checkout.of(checkout.root.parent, owner).root == checkout.root
    return same_slug and os.path.isdir(owner) and os.path.realpath(owner) != str(checkout.path)
