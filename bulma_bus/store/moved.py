"""Which buses belong to a repository, but lie where its commands no longer look."""

from __future__ import annotations

import os

from bulma_bus.store import origins, repository
from bulma_bus.store.location import Checkout, Location
from bulma_bus.store.origins import Origin
from bulma_bus.store.repository import BUS, Layout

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
    return [old for old in origins.every_origin(location.home) if _is_ours(location, old)]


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
