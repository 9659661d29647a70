"""Making a set of changes durable, whole or not at all. DISK.md lists what a crash leaves at each step."""

from __future__ import annotations

import errno
import json
import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from bulma_bus.core import disk, logs
from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.location import Location
from bulma_bus.core.transaction import Change

_KINDS = ("folder", "write", "move", "delete", "append")
Warn = Callable[[str], None]

CONFLICTS = "conflicts"


class EditedMeanwhile(Exception):
    """A file changed between being read and being committed. Nothing was written, so the transaction can run again."""


def commit(location: Location, changes: Sequence[Change], warn: Warn, *, fully: bool) -> None:
    """Call with the lock held. `fully` also waits for the drive's own cache."""
    try:
        _check_writable(changes)
        for change in changes:
            if change.kind == "write":
                change.source = location.staging / disk.unique()
                disk.create(change.source, change.data)
        if len(changes) == 1 and changes[0].kind in ("write", "move", "delete"):
            _commit_one(location, changes[0])
        else:
            _commit_several(location, changes, warn)
    except (OSError, EditedMeanwhile) as error:
        with suppress(OSError):
            _clear_staging(location, os.listdir(location.staging))
        if isinstance(error, OSError):
            raise disk.refusal(error, disk.UNCHANGED, location.project.bus) from None
        raise
    _wake_waiters(location)
    if fully:
        try:
            disk.empty_drive_cache(location.staging)
        except OSError as error:
            raise disk.refusal(error, disk.UNSYNCED, location.project.bus) from None


def recover(location: Location, warn: Warn) -> None:
    """Finish or discard whatever the last writer left. Call with the lock held."""
    left = os.listdir(location.staging)
    if not left:
        return
    if location.journal.name in left:
        # Its writer may have died before syncing it, and must not be half applied if the power fails now.
        disk.sync_folder(location.staging)
        _finish(location, parse(location, disk.read(location.journal)), warn)
        _wake_waiters(location)
        left = os.listdir(location.staging)
    _clear_staging(location, left)


def strays(location: Location) -> list[Path]:
    """What someone else put into the staging folder. Writers leave it alone."""
    paths = sorted(location.staging.iterdir()) if location.staging.is_dir() else []
    return [path for path in paths if _is_folder(path) or not (path == location.journal or _is_staged_name(path.name))]


def parse(location: Location, journal: bytes | None) -> list[Change]:
    if journal is None:
        return []

    def inside_home(relative: str) -> Path:
        if os.path.isabs(relative) or os.pardir in Path(relative).parts:
            raise ValueError(relative)
        return location.home / relative

    try:
        changes = [
            Change(
                step["kind"],
                inside_home(step["path"]),
                data=step.get("text", "").encode(),
                source=inside_home(step["source"]) if step["kind"] in ("write", "move") else None,
                before=step.get("before", ""),
                offset=int(step.get("offset", 0)),
            )
            for step in json.loads(journal)
        ]
        if any(change.kind not in _KINDS for change in changes):
            raise ValueError(journal)
    except (ValueError, KeyError, TypeError, AttributeError):
        cure = "Move it away, which gives up the rest of that one change, then run doctor."
        raise DamagedFile(location.journal, 1, "the journal is unreadable", cure) from None
    return changes


def _commit_one(location: Location, change: Change) -> None:
    disk.write_hint(location.token)
    if change.edited_since():
        raise EditedMeanwhile(change.path)
    if change.source:
        os.replace(change.source, change.path)
    else:
        os.unlink(change.path)
    try:
        _sync_folders([change])
    except OSError as error:
        raise disk.refusal(error, disk.UNSYNCED, change.path) from None


def _commit_several(location: Location, changes: Sequence[Change], warn: Warn) -> None:
    draft = location.staging / disk.unique()
    disk.create(draft, _serialize(location, changes))
    disk.sync_folder(location.staging)  # the staged files must exist wherever the journal does
    disk.write_hint(location.token)  # or a token that cannot be written would only show once it is too late
    for change in changes:
        if change.edited_since():
            raise EditedMeanwhile(change.path)
    os.replace(draft, location.journal)
    try:
        disk.sync_folder(location.staging)
    except OSError as error:
        try:
            os.unlink(location.journal)
        except OSError:
            raise disk.refusal(error, disk.UNSYNCED, draft) from None
        disk.write_hint(location.token)
        raise
    try:
        _finish(location, changes, warn)
    except OSError as error:
        warn(f"The change is stored, but {error.filename or draft}: {error.strerror}. The next write completes it.")
    except DamagedFile as error:
        warn(f"The change is stored, and the next write completes it. {error}")


def _finish(location: Location, changes: Sequence[Change], warn: Warn) -> None:
    for change in changes:
        _apply(location, change, warn)
    _sync_folders(changes)
    disk.write_hint(location.token)
    os.unlink(location.journal)
    disk.sync_folder(location.staging)  # or a power cut could replay it over later commits


def _apply(location: Location, change: Change, warn: Warn) -> None:
    disk.make_folder(change.path if change.kind == "folder" else change.path.parent)
    if change.kind == "append":
        disk.append(change.path, logs.Log.after_append(change.path, change.offset, change.data).pending)
    elif change.kind == "delete" and not change.edited_since():
        os.unlink(change.path)
    elif change.source and os.path.lexists(change.source):
        target = change.path
        if change.edited_since():
            target = location.project.bus / CONFLICTS / change.source.name / change.path.relative_to(location.home)
            disk.make_folder(target.parent)
            warn(f"{change.path} was edited during a commit, and the edit is kept. The bus's version is {target}.")
        os.replace(change.source, target)
        if target != change.path:
            disk.sync_folder(target.parent)


def _wake_waiters(location: Location) -> None:
    with suppress(OSError):  # they also look every few seconds
        disk.write_hint(location.stamp)


def _sync_folders(changes: Sequence[Change]) -> None:
    folders = [disk.parent(change.path) for change in changes]
    folders += [disk.parent(change.source) for change in changes if change.kind == "move" and change.source]
    for folder in dict.fromkeys(folders):
        disk.sync_folder(folder)


def _check_writable(changes: Sequence[Change]) -> None:
    """Refuse now what would otherwise fail after the point of no return."""
    for change in changes:
        if change.kind == "move" and change.source and not os.access(change.source.parent, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(change.source.parent))
        target = str(change.path) if change.kind == "append" else disk.parent(change.path)
        while not os.access(target, os.W_OK):
            if os.path.lexists(target):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), target)
            target = disk.parent(target)


def _clear_staging(location: Location, names: list[str]) -> None:
    if location.journal.name not in names:
        for name in filter(_is_staged_name, names):
            if not _is_folder(location.staging / name):
                os.unlink(location.staging / name)


def _is_staged_name(name: str) -> bool:
    return len(name) == 16 and not name.strip("0123456789abcdef")


def _is_folder(path: Path) -> bool:
    return stat.S_ISDIR(disk.mode_of(path) or 0)


def _serialize(location: Location, changes: Sequence[Change]) -> bytes:
    steps = []
    for change in changes:
        step: dict[str, str | int] = {"kind": change.kind, "path": str(change.path.relative_to(location.home))}
        if change.source:
            step["source"] = str(change.source.relative_to(location.home))
        if change.before:
            step["before"] = change.before
        if change.kind == "append":
            step |= {"offset": change.offset, "text": change.data.decode()}
        steps.append(step)
    return json.dumps(steps, indent=1).encode()
