"""Moving the files of an old bus into the bus that commands now use, as one commit."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bulma_bus.errors import Refused, TimedOut
from bulma_bus.store import disk, journal, locks
from bulma_bus.store.location import Checkout, Location
from bulma_bus.store.moved import SHARED
from bulma_bus.store.repository import BUS, BUS_FILE, MACHINERY
from bulma_bus.store.transaction import SET_ASIDE, Transaction

_HAND_OFF = "hand-off"
# Agents join, and write to each other, before anyone notices the move. Their files are merged one by one.
_MERGED = frozenset({"agents", "mail", "threads", "keys", "config.yaml", SET_ASIDE, journal.CONFLICTS})
# Of these, both buses may have one with the same name.
_GIVES_WAY = ("agents/*", "mail/*/last-post")


@contextmanager
def settled(old: Location, current: Location, warn: journal.Warn) -> Iterator[None]:
    """Finish the commit that the old bus's last writer may have left, and keep other writers out."""
    if old.lock == current.lock or not old.staging.is_dir():
        yield
        return
    try:
        with locks.locked(old.lock):
            journal.recover(old, warn)
            yield
    except OSError as error:
        raise disk.refusal(error, disk.UNCHANGED, old.project.bus) from None


def plan(tx: Transaction, old: Checkout, heir: Checkout) -> dict[Path, Path]:
    """The hand-off goes to `heir`, and what is shared to the project. Returns each file's old path, by its new one."""
    project, moves = tx.location.project, {}
    _check_one_disk(tx.location, old, heir)
    taken = {owner.root: set(map(_part, _files(owner.root))) - _MERGED for owner in (heir, project)}
    for relative in _files(old.root, empty_folders=True):
        source, part = old.root / relative, _part(relative)
        owner = heir if part == _HAND_OFF else project
        if (target := owner.root / relative) == source:
            continue
        if stat.S_ISDIR(disk.mode_of(source) or 0):
            tx.make_folder(target)  # a job's folder counts even when it is empty
        elif part in taken[owner.root] or (tx.exists(target) and not _gives_way(relative)):
            raise Refused(
                f"{owner.bus} has work of its own ({part}), which {old.bus} would overwrite. {disk.UNCHANGED} "
                "Move what you can spare out of either folder, then run relink again."
            )
        elif tx.exists(target):
            aside = tx.unused(project.bus / SET_ASIDE / old.root.name / relative)
            tx.warnings.append(f"{target} is kept. The old bus's version is {aside}.")
            moves[aside] = source
        else:
            moves[target] = source
    return moves


def remove_empty(location: Location, folders: Iterable[Path]) -> None:
    """Commits remove only files. An empty folder does no harm, so errors are passed over."""
    with suppress(OSError, TimedOut), locks.locked(location.lock):
        if os.path.lexists(location.journal):
            return
        for top, _, _ in (each for folder in folders for each in os.walk(folder, topdown=False)):
            with suppress(OSError):
                os.rmdir(top)


def remove_remains(location: Location, old: Checkout) -> None:
    """What is left of a bus whose every file has been adopted."""
    with suppress(OSError):
        if not os.path.lexists(old.bus / BUS_FILE) and not _files(old.root):
            shutil.rmtree(old.bus / MACHINERY, ignore_errors=True)
            remove_empty(location, [old.root])


def _check_one_disk(location: Location, old: Checkout, heir: Checkout) -> None:
    """A bus may be a link to another disk, and a rename cannot go there."""
    folders = (location.home, old.bus, heir.bus, location.project.bus)
    if len({folder.stat().st_dev for folder in folders if folder.is_dir()}) > 1:
        raise Refused(f"{old.bus} or {heir.bus} is not on the home's disk. Move it there, then run relink again.")


def _files(root: Path, *, empty_folders: bool = False) -> list[Path]:
    """All that lies in a checkout's part of the home, but for BUS.md and the store's own folder."""
    found, folders = [], list(filter(Path.is_dir, [root]))
    while folders:
        for path in (folder := folders.pop()).iterdir():
            if path.name == ".DS_Store" or (folder == root / BUS and path.name in (BUS_FILE, MACHINERY)):
                continue
            is_folder = path == root / BUS or stat.S_ISDIR(path.lstat().st_mode)
            if not is_folder or (empty_folders and _is_an_empty_job(path)):
                found.append(path)
            else:
                folders.append(path)
    return sorted(path.relative_to(root) for path in found)


def _is_an_empty_job(folder: Path) -> bool:
    return folder.match(f"{BUS}/jobs/*") and not any(folder.iterdir())


def _part(relative: Path) -> str:
    """Records of one part refer to each other by number, so two buses' records of it cannot be mixed."""
    if relative.parts[0] != BUS:
        return _HAND_OFF
    name = relative.parts[1]
    return name if name in SHARED | _MERGED else _HAND_OFF


def _gives_way(relative: Path) -> bool:
    return any(relative.match(f"{BUS}/{pattern}") for pattern in _GIVES_WAY)
