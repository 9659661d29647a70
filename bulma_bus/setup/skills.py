"""The skills that come with the program, and their copies in a host's folder.

Where the skill pack has a skill of the same name, only its SKILL.md gives way to ours. If that folder is a link into
the pack, a folder of links takes its place, so that the pack itself is never changed.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from bulma_bus.core.program import NAME
from bulma_bus.core.transaction import digest
from bulma_bus.setup.host_files import DRAFT, MANIFEST, Change, Site, Unusable

SKILL, THEIRS = "SKILL.md", "SKILL.pack.md"
LINK = ".was-a-link"  # holds where the link led
_REFERENCE = ("PROTOCOL.md", "JOBS.md", "LEDGER.md", "DISK.md", "INSIGHTS.md")


def bundle() -> Path:
    """Inside an installed wheel, or else the source checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "_bundle" if (package / "_bundle").is_dir() else package.parent


def names() -> list[str]:
    return sorted(path.parent.name for path in bundle().glob(f"skills/*/{SKILL}"))


def skill_files(skill: str) -> dict[str, str]:
    """The text of each file of a skill, by its path inside the skill's folder."""
    root = bundle()
    folder = root / "skills" / skill
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*.md"))}
    if skill == NAME:
        pages = [*(root / name for name in _REFERENCE), *sorted((root / "docs").glob("*.md"))]
        paths |= {f"references/{page.relative_to(root).as_posix()}": page for page in pages}
    return {name: path.read_text(encoding="utf-8") for name, path in paths.items()}


# An installed skill


def put(site: Site, folder: Path, files: Mapping[str, str], beside_pack: bool) -> None:
    """A file that the user has edited is reported, and stays."""
    if not _has_room(site, folder, beside_pack):
        return
    ours, wanted = manifest_of(folder) or {}, {name: text.encode() for name, text in files.items()}
    outdated = []
    for name in {**wanted, **ours}:
        if (found := _checksum(folder / name)) == digest(wanted.get(name)):
            continue
        if found in ("", ours.get(name)):
            outdated.append(name)
        else:
            site.left_alone.append(Change(folder / name, "you have edited it. Delete it to get the new one"))
    if not outdated and ours and _is_current(folder):
        return
    manifest = _edition(folder) + "".join(f"{digest(data)}  {name}\n" for name, data in wanted.items()).encode()
    if not ours:  # first, so that a kill leaves no file that uninstall does not know
        site.put(folder / MANIFEST, manifest)
    for name in outdated:
        site.put(folder / name, wanted.get(name))
    if ours:
        site.put(folder / MANIFEST, manifest)
    site.changes.append(Change(folder, "update the skill" if ours else "add the skill"))


def remove(site: Site, folder: Path) -> None:
    if (ours := manifest_of(folder)) is not None:
        found = {name: checksum for name in ours if (checksum := _checksum(folder / name))}
        edited = [name for name in found if found[name] != ours[name]]
        why = "you have edited it. Delete its folder once you no longer need it"
        site.left_alone += [Change(folder / name, why) for name in edited]
        # The manifest stays beside an edited file, so that a later install can complete the skill.
        removed = [name for name in found if name not in edited] if edited else [*found, MANIFEST]
        for name in removed:
            site.put(folder / name, None)
        if removed:
            site.changes.append(Change(folder, "remove the skill"))
        for top, _, _ in () if site.dry_run else os.walk(folder, topdown=False):
            with suppress(OSError):
                os.rmdir(top)
    _give_back(site, folder)


def faults(folder: Path) -> Iterator[Change]:
    if missing := [name for name in manifest_of(folder) or [SKILL] if not (folder / name).is_file()]:
        yield Change(folder / missing[0], "this installed file is missing")
    elif not _is_current(folder):
        yield Change(folder, "this skill is older than the program")


def manifest_of(folder: Path) -> dict[str, str] | None:
    """The checksums by file name. None if the skill is not ours."""
    if not (folder / MANIFEST).is_file():
        return None
    text = (folder / MANIFEST).read_text(encoding="utf-8", errors="replace")
    rows = (line.partition("  ") for line in text.splitlines())
    return {name: checksum for checksum, _, name in rows if name and not os.path.isabs(name) and ".." not in name}


def _is_current(folder: Path) -> bool:
    """Whether it was made from the skill that this program has."""
    return (folder / MANIFEST).read_bytes().split()[:1] == _edition(folder).split()


def _edition(folder: Path) -> bytes:
    """The manifest's first line. The files' own checksums will not do, since they depend on the program's path."""
    return f"{digest(json.dumps(skill_files(folder.name)).encode())}\n".encode()


def _checksum(path: Path) -> str:
    if path.is_symlink():
        return "a link"
    return digest(path.read_bytes() if path.is_file() else None)


# Another skill of the same name, such as the pack's


def _has_room(site: Site, folder: Path, beside_pack: bool) -> bool:
    is_free = not os.path.lexists(folder) or (folder.is_dir() and all(p.name.endswith(DRAFT) for p in folder.iterdir()))
    is_usable = is_free or manifest_of(folder) is not None
    if is_usable and not _is_shared(folder):
        return True
    if folder.name != NAME:
        site.left_alone.append(Change(folder, "it is another skill of that name, and is used in place of ours"))
        return False
    if not (_is_shared(folder) or (beside_pack and (folder / SKILL).is_file())):
        raise Unusable(
            f"it is another skill of that name, so /{NAME} does not use this program. If it is the Bulma skill "
            "pack's, do not move it, as the pack reads its files: add --beside-pack"
        )
    if site.dry_run:
        site.changes.append(Change(folder, f"keep its {SKILL} as {THEIRS}, and add ours"))
        return is_usable
    _make_room(site, folder)
    return True


def _make_room(site: Site, folder: Path) -> None:
    """Repeating this finishes a run that was cut short, and links the files that the pack has gained."""
    draft = _draft_folder(folder)
    if folder.is_symlink():
        site.put(draft / LINK, os.fsencode(os.readlink(folder)))
        _link_files(draft)
        os.unlink(folder)
    if not os.path.lexists(folder) and draft.is_dir():
        os.replace(draft, folder)
    if (folder / LINK).exists():
        _link_files(folder)
    if manifest_of(folder) is None:
        if not os.path.lexists(folder / THEIRS):
            os.replace(folder / SKILL, folder / THEIRS)
        site.put(folder / MANIFEST, b"")
        site.changes.append(Change(folder, f"keep its {SKILL} as {THEIRS}"))


def _is_shared(folder: Path) -> bool:
    """Also if that is only half done, or half undone."""
    return any(map(os.path.lexists, (folder / THEIRS, folder / LINK, _draft_folder(folder) / LINK)))


def _give_back(site: Site, folder: Path) -> None:
    """Once our files are gone."""
    if not _is_shared(folder) or (manifest_of(folder) is not None and not site.dry_run):
        return
    site.changes.append(Change(folder, "give the pack its skill back"))
    if site.dry_run:
        return
    draft = _draft_folder(folder)
    if (folder / LINK).exists() and _holds_only_links(folder):
        os.replace(folder, draft)
    elif os.path.lexists(folder / THEIRS):
        os.replace(folder / THEIRS, folder / SKILL)
    if (draft / LINK).exists():
        if not os.path.lexists(folder):
            folder.symlink_to(_link_text(draft))
        shutil.rmtree(draft)


def _link_files(folder: Path) -> None:
    pack = Path(os.path.realpath(folder.parent / _link_text(folder)))
    for top, folders, files in os.walk(pack):
        for name in (*files, *(each for each in folders if os.path.islink(os.path.join(top, each)))):
            relative = Path(top, name).relative_to(pack)
            link = folder / (THEIRS if relative == Path(SKILL) else relative)
            if not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(pack / relative)


def _holds_only_links(folder: Path) -> bool:
    paths = (Path(top, name) for top, _, files in os.walk(folder) for name in files)
    return all(path.is_symlink() or path.name == LINK for path in paths)


def _link_text(folder: Path) -> str:
    return os.fsdecode((folder / LINK).read_bytes())


def _draft_folder(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.draft")
