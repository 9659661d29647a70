"""BUS.md: a bus's format, the folder that it belongs to, and how to find the bus after that has moved."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from bulma_bus import seam
from bulma_bus.core import repository
from bulma_bus.core.document import Document
from bulma_bus.core.errors import DamagedFile, Refused
from bulma_bus.core.location import (
    Checkout,
    Location,
    Origin,
    escaped,
    every_origin,
    in_home,
    marks_to_record,
    path_in,
    slugs_in,
    worktree_mark,
)
from bulma_bus.core.repository import BUS, Layout
from bulma_bus.core.transaction import Transaction

FORMAT = 3
# What only a project's bus holds.
SHARED = frozenset(
    {
        "config.yaml",
        "agents",
        "resources",
        "mail",
        "topics",
        "threads",
        "keys",
        "tasks",
        "artifacts",
        "approvals",
        "decisions",
        "memory",
    }
)


# Opening a bus


def open_buses(tx: Transaction) -> list[Checkout]:
    """Refuse a bus that is not ours to read, and migrate one of an earlier format.

    Returns the checkouts whose BUS.md is missing or out of date.
    """
    stale, formats = [], []
    for checkout in tx.location.checkouts:
        try:
            if (document := tx.document(checkout.bus_file)) is not None:
                _check(document, checkout)
                formats.append(int(document.name("format")))
        except DamagedFile as error:
            tx.complain(error)
            continue
        if checkout.path and (document is None or _is_out_of_date(tx.location, document, checkout)):
            stale.append(checkout)
    if min(formats, default=FORMAT) < FORMAT:
        seam.migrate(tx)
    return stale


def check_format(document: Document, checkout: Checkout) -> None:
    if (version := document.name("format")).isdecimal() and int(version) > FORMAT:
        raise Refused(f"{checkout.bus} has format {version}, and this version reads {FORMAT}. Upgrade bulma-bus.")


def has_earlier_format(tx: Transaction, checkout: Checkout) -> bool:
    document = tx.read_or_report(checkout.bus_file, Document.parse)
    return document is not None and (version := document.name("format")).isdecimal() and int(version) < FORMAT


def is_first_write(tx: Transaction) -> bool:
    return tx.is_new(tx.location.project.bus_file)


def _check(document: Document, checkout: Checkout) -> None:
    version = document.name("format")
    if not version.isdecimal():
        raise DamagedFile(
            document.path, document.line("format"), "format is not a number", "Correct it, or delete the file."
        )
    check_format(document, checkout)
    owner = path_in(document, "checkout")
    if checkout.path and owner != str(checkout.path) and _is_another_folder(owner, checkout):
        raise Refused(
            f"{checkout.path} and {owner} have the same slug, and {checkout.bus} belongs to the latter. "
            "Rename one of the folders, or give one its own BULMA_HOME."
        )


def _is_another_folder(owner: str, checkout: Checkout) -> bool:
    """A bus that was copied from another slug, or whose folder is gone, is adopted."""
    same_slug = Checkout.of(checkout.root.parent, owner).root == checkout.root
    return same_slug and os.path.isdir(owner) and os.path.realpath(owner) != str(checkout.path)


def _is_out_of_date(location: Location, document: Document, checkout: Checkout) -> bool:
    if path_in(document, "checkout") != str(checkout.path):
        return True
    if location.layout is None:
        return False
    if "marks" not in document or path_in(document, "project") != str(location.project.path):
        return True
    if checkout is not location.checkout or not (location.layout.common and location.layout.worktree):
        return False
    # The worktree may have been removed, and another added in its place.
    return worktree_mark(location.layout.common, location.layout.worktree) not in document.names("marks")


# Writing BUS.md


def write_bus_file(tx: Transaction, checkout: Checkout) -> None:
    location, document = tx.location, _document(tx, checkout)
    document.set("format", document.name("format") or str(FORMAT))
    _set_path(document, "checkout", str(checkout.path))
    _set_path(document, "project", str(location.project.path))
    if location.layout:
        _describe(tx, document, checkout, location.layout)
    tx.save(document)
    if checkout.root != location.project.root:
        _list_worktrees(tx, checkout)


def set_format(tx: Transaction, checkout: Checkout, version: int) -> None:
    document = _document(tx, checkout)
    document.set("format", str(version))
    tx.save(document)


def note_adoption(tx: Transaction, old: Checkout, heir: Checkout) -> None:
    """Say in the heir's BUS.md what it took over, and point the old project's worktrees to this one."""
    write_bus_file(tx, heir)
    document = _document(tx, heir)
    earlier = Origin(old.root).slugs("adopted")  # so that a reply finds a repository that has moved twice
    _set_slugs(document, "adopted", [*slugs_in(document, "adopted"), *earlier, old.root.name])
    tx.save(document)
    for each in every_origin(tx.location.home):
        if each.project == str(old) and not each.is_project and not each.is_abandoned():
            write_bus_file(tx, Checkout(each.root, Path(each.checkout)))


def _document(tx: Transaction, checkout: Checkout) -> Document:
    path = checkout.bus_file
    return tx.document(path) or Document(path, body="This folder is a Bulma Bus. `bulma-bus status` explains it.\n")


def _describe(tx: Transaction, document: Document, checkout: Checkout, layout: Layout) -> None:
    """The home is searched now, so that everyday commands need not."""
    if checkout.root == tx.location.project.root:
        layout = Layout(layout.top, layout.common, layout.common, layout.project)
        _set_worktrees(
            document,
            [each.root.name for each in tx.location.worktrees() if each.bus.is_dir() and each.root != checkout.root],
        )
    elif checkout.root != tx.location.checkout.root:
        layout = Layout.of(str(checkout))
    document.set("marks", ",".join(marks_to_record(layout)))
    if layout.worktree:
        document.set("worktree", escaped(layout.worktree))
    _set_slugs(document, "earlier", [each.root.name for each in search(tx.location)])


def _set_path(document: Document, key: str, path: str) -> None:
    document.set(key, readable := os.fsencode(path).decode(errors="replace"))
    if readable != path or f"{key}_escaped" in document:
        document.set(f"{key}_escaped", escaped(path))


def _set_slugs(document: Document, key: str, names: list[str]) -> None:
    if names or key in document:
        document.set(key, ",".join(map(escaped, sorted(set(names)))))


# The project's list of worktrees


def removed_worktrees(tx: Transaction) -> list[Checkout]:
    """Those whose bus may still have something for the user."""
    home, document = tx.location.home, tx.read_or_report(tx.location.project.bus_file, Document.parse)
    if names := set(_listed(document) if document else ()):
        names -= {each.root.name for each in tx.location.worktrees()}
    return [location_of(home, Origin(home / name)).checkout for name in sorted(names)]


def keep_in_sight(tx: Transaction, checkout: Checkout) -> None:
    """List a worktree that the project's BUS.md has lost as removed."""
    document, name = _document(tx, tx.location.project), checkout.root.name
    if "format" in document and name not in (*_listed(document), *(each.root.name for each in tx.location.worktrees())):
        _set_slugs(document, "removed", [*slugs_in(document, "removed"), name])
        tx.save(document)


def forget_removed(tx: Transaction, is_settled: Callable[[Checkout], bool]) -> None:
    home, document = tx.location.home, _document(tx, tx.location.project)
    names = slugs_in(document, "removed")
    kept = [name for name in names if not is_settled(location_of(home, Origin(home / name)).checkout)]
    if kept != names:
        _set_slugs(document, "removed", kept)
        tx.save(document)


def _list_worktrees(tx: Transaction, new: Checkout) -> None:
    project = tx.location.project
    if not tx.exists(project.bus_file) or "marks" not in _document(tx, project):
        write_bus_file(tx, project)
    document = _document(tx, project)
    others = (each for each in (*tx.location.worktrees(), new) if each.root != project.root)
    _set_worktrees(document, [each.root.name for each in others if tx.exists(each.bus_file)])
    tx.save(document)


def _set_worktrees(document: Document, names: list[str]) -> None:
    """One that drops out is listed as removed, until the hand-off has seen that nothing waits there."""
    before = _listed(document)
    _set_slugs(document, "worktrees", names)
    _set_slugs(document, "removed", [name for name in before if name not in names])


def _listed(document: Document) -> list[str]:
    return [*slugs_in(document, "worktrees"), *slugs_in(document, "removed")]


# Finding buses in the home, such as that of a checkout which has moved


def every_location(home: Path) -> list[Location]:
    """Every bus under the home."""
    return [location_of(home, each) for each in every_origin(home)]


def location_of(home: Path, origin: Origin) -> Location:
    checkout = Checkout(origin.root, Path(in_home(home, origin.checkout)) if origin.checkout else None)
    return Location(home, checkout, Checkout.of(home, origin.project) if origin.project else checkout)


def heir(location: Location, old: Origin) -> Checkout | None:
    """The checkout of this repository that an abandoned bus seems to belong to."""
    layout = location.layout
    if layout is None or old.root in (location.checkout.root, location.project.root) or not old.is_abandoned():
        return None
    if os.path.isdir(old.checkout) and Layout.of(old.checkout).top == layout.top:
        return location.checkout  # the old path is now a link to this checkout, or a folder inside it
    if old.project != str(location.project.path) and not _was_our_project(location, layout, old):
        return None
    if old.is_project:
        return location.project
    path = _new_path(location, layout.common, old) if layout.common else None
    return Checkout.of(location.home, path) if path else None


def search(location: Location) -> list[Origin]:
    """The abandoned buses of this checkout and of its project. This lists the whole home."""
    return [old for old in every_origin(location.home) if _is_ours(location, old)]


def known(location: Location) -> list[Origin]:
    """As `search`, but a bus that exists has noted what was found when it was made."""
    notes = [Origin(root) for root in dict.fromkeys((location.checkout.root, location.project.root))]
    if any("marks" not in each.document for each in notes):
        return search(location)
    names = dict.fromkeys(name for each in notes for name in each.slugs("earlier"))
    found = (Origin(location.home / name) for name in names)
    return [old for old in found if _is_ours(location, old)]


def former_projects(location: Location, checkouts: list[Checkout]) -> list[Checkout]:
    """Those of `checkouts`, and of the project's other places, whose bus holds what belongs in the project's."""
    places = location.layout.project_places() if location.layout else []
    found = {each.root: each for each in (*checkouts, *(Checkout.of(location.home, place) for place in places))}
    return [each for root, each in found.items() if root != location.project.root and _holds_shared_files(each)]


def _new_path(location: Location, common: str, old: Origin) -> str | None:
    linked = repository.linked_worktrees(common)
    if old.project == str(location.project):
        return old.successor(common, linked)
    # A copy of the repository has the same names, but other file times.
    return linked.get(old.document.get("worktree") or os.path.basename(old.checkout))


def _was_our_project(location: Location, layout: Layout, old: Origin) -> bool:
    project = Origin.at(location.home, old.project)
    if project.root.name in Origin(location.project.root).slugs("adopted"):
        return True
    return project.is_abandoned() and project.resembles(layout)


def _is_ours(location: Location, old: Origin) -> bool:
    found = heir(location, old)
    return found is not None and found.root in (location.checkout.root, location.project.root)


def _holds_shared_files(checkout: Checkout) -> bool:
    try:
        names = SHARED.intersection(os.listdir(checkout.root / BUS)) - {"config.yaml"}
    except OSError:
        return False
    return any(files for name in names for _, _, files in os.walk(checkout.bus / name))
