"""A skill's folder. Its manifest lists the files that install wrote; a folder without one is someone else's."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from bulma_bus.hosts.installing.files import Change, Site, Unusable
from bulma_bus.store.journal import digest

MANIFEST = ".installed-by-bulma-bus"


def put_skill(site: Site, folder: Path, files: Mapping[str, str]) -> None:
    if (
        (ours := manifest_of(folder)) is None
        and os.path.lexists(folder)
        and (not folder.is_dir() or any(folder.iterdir()))
    ):
        raise Unusable("it is another skill of that name. To get this one, move it away")
    earlier, wanted = ours or {}, {name: text.encode() for name, text in files.items()}
    found = {name: _checksum(folder / name) for name in (*earlier, *wanted)}
    edited = [name for name in found if found[name] not in ("", earlier.get(name), digest(wanted.get(name)))]
    site.left_alone += [Change(folder / name, "you have edited it. Delete it to get the new one") for name in edited]
    writes = {name: data for name, data in wanted.items() if name not in edited and found[name] != digest(data)}
    stale = [name for name in earlier if name not in wanted and name not in edited and found[name]]
    if writes or stale:
        if ours is None:
            site.put(folder / MANIFEST, b"")
        for name, data in writes.items():
            site.put(folder / name, data)
        for name in stale:
            site.remove(folder / name)
        site.put(folder / MANIFEST, "".join(f"{digest(data)}  {name}\n" for name, data in wanted.items()).encode())
        site.changes.append(Change(folder, "update the skill" if ours else "add the skill"))


def remove_skill(site: Site, folder: Path) -> None:
    if (ours := manifest_of(folder)) is None:
        return
    found = {name: checksum for name in ours if (checksum := _checksum(folder / name))}
    edited = [name for name in found if found[name] != ours[name]]
    site.left_alone += [
        Change(folder / name, "you have edited it. Delete its folder once you no longer need it") for name in edited
    ]
    # The manifest stays beside an edited file, so that a later install can complete the skill.
    removed = [name for name in found if name not in edited] + [MANIFEST] * (not edited)
    for name in removed:
        site.remove(folder / name)
    if removed:
        site.changes.append(Change(folder, "remove the skill"))
    for top, _, _ in os.walk(folder, topdown=False) if not site.dry_run else ():
        with suppress(OSError):
            os.rmdir(top)


def manifest_of(folder: Path) -> dict[str, str] | None:
    """The checksums by file name."""
    if not (folder / MANIFEST).is_file():
        return None
    rows = (
        line.partition("  ") for line in (folder / MANIFEST).read_text(encoding="utf-8", errors="replace").splitlines()
    )
    return {name: checksum for checksum, _, name in rows if name and not os.path.isabs(name) and ".." not in name}


def _checksum(path: Path) -> str:
    return "a link" if path.is_symlink() else digest(path.read_bytes() if path.is_file() else None)
