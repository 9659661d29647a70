"""`relink`: adopting the bus of a checkout's old path, as one commit."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.core import bus_file, disk, file_locks, journal
from bulma_bus.core.bus_file import SHARED
from bulma_bus.core.errors import BadInput, BusError, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout, Location, Origin, every_origin, slugs_in
from bulma_bus.core.repository import BUS, BUS_FILE, MACHINERY
from bulma_bus.core.text import one_line
from bulma_bus.core.transaction import SET_ASIDE, Transaction
from bulma_bus.setup.prune import rebuild_events

_HAND_OFF = "hand-off"
# Agents join, and write to each other, before anyone notices the move. Their files are merged one by one.
_MERGED = frozenset({"agents", "mail", "threads", "keys", "config.yaml", SET_ASIDE, journal.CONFLICTS})
# Of these, both buses may have one with the same name.
_GIVES_WAY = (f"{BUS}/agents/*", f"{BUS}/mail/*/last-post")


class Relinked(Frozen):
    """What `relink` adopted."""

    old_path: Path  # where the checkout was
    bus: Path  # the folder that now holds its work
    files: int  # how many were moved
    already_done: bool = False


def relink(context: Context, given: os.PathLike[str] | str) -> Relinked:
    location = context.location
    path = os.path.normpath(os.path.join(location.start, os.path.expanduser(given)))
    origin = _find(location, path)
    old = Checkout(origin.root, Path(origin.checkout or path))
    is_in_use = old.root in (each.root for each in _in_use(location))
    heir = old if is_in_use else _heir(location, origin)

    def rule(tx: Transaction, _: Actor) -> Relinked:
        bus_file.check_format(origin.document, old)
        return _adopt(tx, old, heir)

    with _settled(bus_file.location_of(location.home, origin), location, context.store.warn):
        done = context.write(rule, who="unchecked")
    with suppress(OSError):  # what is left of a bus whose every file has been adopted
        if not (is_in_use or os.path.lexists(old.bus_file) or _files(old.root)):
            shutil.rmtree(old.bus / MACHINERY, ignore_errors=True)
            context.store.remove_empty([old.root])
    try:
        context.store.write(lambda _: None)  # which migrates what was adopted
        rebuild_events(context)
    except BusError as error:
        context.store.warn(f"The bus is adopted, but doctor --fix has yet to rebuild its index. {error}")
    return done


@contextmanager
def _settled(old: Location, current: Location, warn: journal.Warn) -> Iterator[None]:
    """Finish the commit that the old bus's last writer may have left, and keep other writers out."""
    if old.lock == current.lock or not old.staging.is_dir():
        yield
        return
    try:
        with file_locks.locked(old.lock):
            journal.recover(old, warn)
            yield
    except OSError as error:
        raise disk.refusal(error, disk.UNCHANGED, old.project.bus) from None


# Which bus, and whose


def _find(location: Location, path: str) -> Origin:
    """By the checkout's old path, or by the bus's own folder."""
    for folder in (Path(path), Path(path).parent):
        if folder.parent == location.home and (found := Origin(folder)).bus.is_dir():
            return found
    as_given = Origin.at(location.home, path)
    with_real_parent = Origin.at(location.home, os.path.join(os.path.realpath(os.path.dirname(path)), Path(path).name))
    return with_real_parent if with_real_parent.checkout and not as_given.checkout else as_given


def _in_use(location: Location) -> list[Checkout]:
    """The checkouts that keep their hand-off, and can only give up what belongs to the project."""
    present = (each for each in location.worktrees() if not Origin(each.root).is_abandoned())
    return [location.checkout, location.project, *present]


def _heir(location: Location, origin: Origin) -> Checkout:
    if origin.checkout and not origin.is_abandoned():
        if location.layout and origin.checkout in location.layout.project_places():
            return location.project
        raise Refused(
            f"{origin.checkout} still exists, and {origin.bus} is its bus. "
            "If that is a copy which you no longer use, move or remove it, then run relink again."
        )
    return bus_file.heir(location, origin) or (location.project if origin.is_project else location.checkout)


def _already_done(tx: Transaction, old: Checkout, is_in_use: bool) -> Relinked:
    for checkout in tx.location.worktrees():
        document = tx.document(checkout.bus_file)
        if document and old.root.name in slugs_in(document, "adopted"):
            return Relinked(Path(str(old)), checkout.bus, 0, already_done=True)
    if is_in_use:
        raise BadInput(f"{old} is a checkout of this repository now. Give the path that it had before it was moved.")
    left = [each.checkout for each in every_origin(tx.location.home) if each.is_abandoned()]
    choices = f"These paths have one, and are gone: {', '.join(left[:10])}." if left else "doctor names those it finds."
    raise BadInput(f"There is no bus for {one_line(str(old), 300)} in {tx.location.home}. {choices}")


# Moving its files


def _adopt(tx: Transaction, old: Checkout, heir: Checkout) -> Relinked:
    """`heir` is `old` itself if that is still in use, and only gives up what belongs to the project."""
    moves = _plan(tx, old, heir)
    retires = heir is not old and tx.exists(old.bus_file)
    if not (moves or retires):
        return _already_done(tx, old, heir is old)
    for target, source in moves.items():
        is_agent = target.parent == Roster(tx).folder and target.suffix == ".md"
        if is_agent and (agent := tx.read_or_report(source, AgentFile.parse)):
            for key in ("folder", "worktree"):
                if agent.document.get(key) == str(old):
                    agent.document.set(key, str(heir))
            tx.delete(source)
            tx.write(target, agent.document.to_bytes())
        else:
            tx.move_unread(source, target)
    is_unmigrated = bus_file.has_earlier_format(tx, old)
    if retires:
        tx.delete(old.bus_file)
    bus_file.note_adoption(tx, old, heir)
    if is_unmigrated:  # its files were moved unread, so the next commit migrates them
        for checkout in (tx.location.project, heir):
            bus_file.set_format(tx, checkout, bus_file.FORMAT - 1)
    tx.hints[tx.location.events] = "# incomplete until it is rebuilt"
    return Relinked(Path(str(old)), tx.location.project.bus if heir is old else heir.bus, len(moves))


def _plan(tx: Transaction, old: Checkout, heir: Checkout) -> dict[Path, Path]:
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
        elif part in taken[owner.root] or (tx.exists(target) and not any(map(relative.match, _GIVES_WAY))):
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
