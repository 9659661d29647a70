"""BUS.md: a bus's format version and of the folder that it belongs to."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.errors import DamagedFile, Refused
from bulma_bus.store import disk
from bulma_bus.store.formats.document import Document
from bulma_bus.store.location import Checkout, Location, under
from bulma_bus.store.repository import BUS
from bulma_bus.store.transaction import Transaction

FORMAT = 1
BUS_FILE = "BUS.md"


def check_bus_files(tx: Transaction) -> list[Checkout]:
    """Refuse a bus that is not ours to read. Returns the checkouts whose BUS.md is missing or out of date."""
    stale = []
    for checkout in {each.root: each for each in (tx.location.project, tx.location.checkout)}.values():
        try:
            document = tx.document(under(checkout.bus, BUS_FILE))
            if document is not None:
                _check(document, checkout)
        except DamagedFile as error:
            tx.complain(error)
            continue
        if checkout.path and (document is None or document.get("checkout") != str(checkout.path)):
            stale.append(checkout)
    return stale


def write_bus_file(tx: Transaction, checkout: Checkout) -> None:
    path = checkout.bus / BUS_FILE
    document = tx.document(path) or Document(path, body="This folder is a Bulma Bus. `bulma-bus status` explains it.\n")
    document.update({"format": str(FORMAT), "checkout": str(checkout.path), "project": str(tx.location.project.path)})
    tx.save(document)


def is_first_write(tx: Transaction) -> bool:
    return disk.mode_of(under(tx.location.project.bus, BUS_FILE)) is None


def every_location(home: Path) -> list[Location]:
    """Every bus under the home."""
    found = []
    for root in sorted(home.iterdir()) if home.is_dir() else []:
        if not (root / BUS).is_dir():
            continue
        try:
            document = Document.parse(root / BUS / BUS_FILE, disk.read(root / BUS / BUS_FILE) or b"")
        except DamagedFile:  # reported when the bus is read
            document = Document(root)
        checkout = Checkout(root, Path(document.get("checkout")) if document.get("checkout") else None)
        found.append(
            Location(home, checkout, Checkout.of(home, project) if (project := document.get("project")) else checkout)
        )
    return found


def _check(document: Document, checkout: Checkout) -> None:
    version = document.name("format")
    if not version.isdecimal():
        raise DamagedFile(
            document.path, document.line("format"), "format is not a number", "Correct it, or delete the file."
        )
    if int(version) > FORMAT:
        raise Refused(f"{checkout.bus} has format {version}, and this version reads {FORMAT}. Upgrade bulma-bus.")
    owner = document.get("checkout")
    if checkout.path and owner != str(checkout.path) and _is_another_folder(owner, checkout):
        raise Refused(
            f"{checkout.path} and {owner} have the same slug, and {checkout.bus} belongs to the latter. "
            "Rename one of the folders, or give one its own BULMA_HOME."
        )


def _is_another_folder(owner: str, checkout: Checkout) -> bool:
    """A bus that was copied from another slug, or whose folder is gone, is adopted."""
    same_slug = Checkout.of(checkout.root.parent, owner).root == checkout.root
    return same_slug and os.path.isdir(owner) and os.path.realpath(owner) != str(checkout.path)
