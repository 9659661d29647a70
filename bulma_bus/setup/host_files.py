"""Writing skills and other files into other programs' folders, with a record of what was done there.

Where the skill pack has a skill of the same name, only its SKILL.md gives way to ours. If that folder is a link into
the pack, a folder of links takes its place, so that the pack itself is never changed.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bulma_bus.core import disk, git, repository
from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.transaction import digest

BUS_SKILL = "bulma-bus"
_REFERENCE = ("PROTOCOL.md", "JOBS.md", "LEDGER.md", "DISK.md", "INSIGHTS.md")

RECORD = "installed.json"
MANIFEST = ".installed-by-bulma-bus"
_DRAFT = ".bulma-draft"

_EDITED = "you have edited it. Delete its folder once you no longer need it"

SKILL, THEIRS = "SKILL.md", "SKILL.pack.md"
LINK = ".was-a-link"  # holds where the link led


class Change(Frozen):
    """A file or folder, and what was done to it or why it was left alone."""

    path: Path
    what: str


class Unusable(Exception):
    """A file that has to be left as it is. The message says why, and what the user can do."""


class Site:
    """One run's view of the disk. In a dry run it lists the changes, and makes none."""

    def __init__(self, home: Path, dry_run: bool) -> None:
        self.dry_run = dry_run
        self.changes: list[Change] = []
        self.left_alone: list[Change] = []
        self.missing: list[str] = []  # what does not work yet, each with its cure
        self.home = home
        self._path = home / RECORD
        self._as_found = disk.read(self._path)
        try:
            record = json.loads(self._as_found or "{}")
            if not _has_left_traces(record):  # as when the home was restored on another machine
                record = {}
            # What was added to each settings file, whom each skill folder is for, and the folders that were made.
            self.settings: dict[str, Any] = dict(record.get("settings", {}))
            self.skills: dict[str, list[str]] = dict(record.get("skills", {}))
            self.folders: list[str] = list(record.get("folders", []))
            # For each personal file in a checkout, git's exclude file that names it.
            self.excluded: dict[str, str] = dict(record.get("excluded", {}))
        except (ValueError, TypeError, AttributeError):
            raise DamagedFile(self._path, 1, "this is not the record that install wrote", "Delete it.") from None

    @contextmanager
    def attempt(self, path: Path, otherwise: str) -> Iterator[None]:
        """One step, whose failure stops no other. `otherwise` says what the user is then left with."""
        try:
            yield
        except (OSError, Unusable) as error:
            cause = str(error)
            if isinstance(error, OSError):
                cause = f"it cannot be changed ({error.strerror}). Correct that"
            self.left_alone.append(Change(path, f"{cause}, and run this again"))
            self.missing.append(f"{otherwise}: see {path} above.")

    def put(self, path: Path, data: bytes) -> None:
        """Through a symlink, and with the file's mode. The record goes first, so that a kill leaves nothing unknown."""
        if self.dry_run:
            return
        real = Path(os.path.realpath(path))
        self.folders += [str(each) for each in real.parents if not each.exists()]
        self.save()
        real.parent.mkdir(parents=True, exist_ok=True)
        _replace(real, data, real.stat().st_mode & 0o7777 if real.exists() else None)

    def remove(self, path: Path) -> None:
        if not self.dry_run:
            Path(os.path.realpath(path)).unlink(missing_ok=True)

    def remove_empty_folders(self) -> None:
        for folder in sorted(self.folders, reverse=True) if not self.dry_run else ():
            with suppress(OSError):
                os.rmdir(folder)
        self.folders = [folder for folder in self.folders if os.path.isdir(folder)]

    def save(self) -> None:
        record = {
            "settings": self.settings,
            "skills": self.skills,
            "folders": self.folders,
            "excluded": self.excluded,
        }
        data = None
        if self.settings or self.skills or self.excluded:
            data = json.dumps(record, indent=2).encode() + b"\n"
        if self.dry_run or data == self._as_found:
            return
        try:
            if data:
                disk.make_folder(self.home)
                _replace(self._path, data, 0o600)  # it holds copies of the hosts' settings
            else:
                self._path.unlink(missing_ok=True)
        except OSError as error:
            outcome = "Only some of the changes were made; repeating this is safe."
            raise disk.refusal(error, outcome, self.home) from None
        self._as_found = data


def _has_left_traces(record: dict[str, Any]) -> bool:
    if any(os.path.isfile(Path(folder, MANIFEST)) for folder in record.get("skills", ())):
        return True
    for path in filter(os.path.isfile, record.get("settings", ())):
        with suppress(OSError):
            if b"bulma" in Path(path).read_bytes():
                return True
    return not record.get("skills")


def is_draft(path: Path) -> bool:
    return path.name.endswith(_DRAFT)


def _draft_of(path: Path) -> Path:
    """Always the same name, so that the next run clears away what a killed one left."""
    return path.with_name(f".{path.name}{_DRAFT}")


def _replace(path: Path, data: bytes, mode: int | None) -> None:
    draft = _draft_of(path)
    draft.unlink(missing_ok=True)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)
        os.replace(draft, path)
        with suppress(OSError):  # the file is in place, and an error would make the record deny that
            disk.sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


# Keeping a personal file out of git


def exclude(site: Site, checkout: Path, path: Path) -> None:
    git_folder = repository.locate(str(checkout))[2]
    if not git_folder:
        return
    is_tracked, _ = git.run(checkout, "ls-files", "--error-unmatch", "--", str(path))
    if is_tracked:
        raise Unusable("git tracks it, and it would hold your own paths. Untrack it with git rm --cached")
    file = Path(git_folder, "info", "exclude")
    text, lines = _bytes_or_empty(file), _exclude_lines(checkout, path)
    site.excluded[str(path)] = str(file)
    if lines not in text:
        site.put(file, text + lines)
        site.changes.append(Change(file, f"keep {path.relative_to(checkout)} out of git"))


def stop_excluding(site: Site, checkout: Path, path: Path) -> None:
    name = site.excluded.pop(str(path), None)
    if not name or name in site.excluded.values():  # a repository's worktrees share the file
        return
    file = Path(name)
    text, lines = _bytes_or_empty(file), _exclude_lines(checkout, path)
    if lines not in text:
        return
    if rest := text.replace(lines, b""):
        site.put(file, rest)
    else:
        site.remove(file)
    site.changes.append(Change(file, f"remove {path.relative_to(checkout)}"))


def _exclude_lines(checkout: Path, path: Path) -> bytes:
    return f"\n# Added by bulma-bus install\n/{path.relative_to(checkout).as_posix()}\n".encode()


def _bytes_or_empty(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


# The skills that come with the program


def skill_names() -> list[str]:
    return sorted(path.parent.name for path in _bundle().glob("skills/*/SKILL.md"))


def skill_files(skill: str) -> dict[str, str]:
    """The text of each file of a skill, by its path inside the skill's folder."""
    root = _bundle()
    folder = root / "skills" / skill
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*.md"))}
    if skill == BUS_SKILL:
        pages = [*(root / name for name in _REFERENCE), *sorted((root / "docs").glob("*.md"))]
        paths |= {f"references/{page.relative_to(root).as_posix()}": page for page in pages}
    return {name: path.read_text(encoding="utf-8") for name, path in paths.items()}


def example_workflow() -> Path:
    """A folder that is ready to be a checkout's `.bulma`."""
    return _bundle() / "examples" / "workflow"


def _bundle() -> Path:
    """Inside an installed wheel, or else the source checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "_bundle" if (package / "_bundle").is_dir() else package.parent


# An installed skill


def put_skill(site: Site, folder: Path, files: Mapping[str, str]) -> None:
    ours = manifest_of(folder)
    wanted = {name: text.encode() for name, text in files.items()}
    outdated = _outdated(site, folder, ours or {}, wanted)
    manifest = _edition(folder) + "".join(f"{digest(data)}  {name}\n" for name, data in wanted.items()).encode()
    if not outdated and ours and is_current(folder):
        return
    if not ours:  # first, so that a kill leaves no file that uninstall does not know
        site.put(folder / MANIFEST, manifest)
    for name in outdated:
        if name in wanted:
            site.put(folder / name, wanted[name])
        else:
            site.remove(folder / name)
    if ours:
        site.put(folder / MANIFEST, manifest)
    site.changes.append(Change(folder, "update the skill" if ours else "add the skill"))


def is_current(folder: Path) -> bool:
    """Whether it was made from the skill that this program has."""
    return (folder / MANIFEST).read_bytes().split()[:1] == _edition(folder).split()


def is_someone_elses(folder: Path) -> bool:
    if not os.path.lexists(folder) or manifest_of(folder) is not None:
        return False
    return not folder.is_dir() or not all(map(is_draft, folder.iterdir()))


def remove_skill(site: Site, folder: Path) -> None:
    ours = manifest_of(folder)
    if ours is None:
        return
    removed, any_edited = [], False
    for name, written in ours.items():
        found = _checksum(folder / name)
        if found not in ("", written):
            any_edited = True
            site.left_alone.append(Change(folder / name, _EDITED))
        elif found:
            removed.append(name)
    if not any_edited:  # the manifest stays beside an edited file, so that a later install can complete the skill
        removed.append(MANIFEST)
    for name in removed:
        site.remove(folder / name)
    if removed:
        site.changes.append(Change(folder, "remove the skill"))
    if not site.dry_run:
        for top, _, _ in os.walk(folder, topdown=False):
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


def _edition(folder: Path) -> bytes:
    """The manifest's first line. The files' own checksums will not do, since they depend on the program's path."""
    return f"{digest(json.dumps(skill_files(folder.name)).encode())}\n".encode()


def _outdated(site: Site, folder: Path, earlier: Mapping[str, str], wanted: Mapping[str, bytes]) -> list[str]:
    """The files to write or to remove. One that the user has edited is reported instead."""
    found = {name: _checksum(folder / name) for name in (*earlier, *wanted)}
    differing = [name for name in found if found[name] != digest(wanted.get(name))]
    edited = [name for name in differing if found[name] not in ("", earlier.get(name))]
    site.left_alone += [Change(folder / name, "you have edited it. Delete it to get the new one") for name in edited]
    return [name for name in {**wanted, **earlier} if name in differing and name not in edited]


def _checksum(path: Path) -> str:
    if path.is_symlink():
        return "a link"
    return digest(path.read_bytes() if path.is_file() else None)


# Sharing a folder with the skill pack


def make_room(site: Site, folder: Path) -> None:
    """Repeating this finishes a run that was cut short, and links the files that the pack has gained."""
    if site.dry_run:
        site.changes.append(Change(folder, f"keep its {SKILL} as {THEIRS}, and add ours"))
        return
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


def is_shared(folder: Path) -> bool:
    """Also if that is only half done, or half undone."""
    return any(map(os.path.lexists, (folder / THEIRS, folder / LINK, _draft_folder(folder) / LINK)))


def give_back(site: Site, folder: Path) -> None:
    """Once our files are gone."""
    if not is_shared(folder) or (manifest_of(folder) is not None and not site.dry_run):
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
    for top, folders, names in os.walk(pack):
        for name in (*names, *(each for each in folders if os.path.islink(os.path.join(top, each)))):
            relative = Path(top, name).relative_to(pack)
            link = folder / (THEIRS if relative == Path(SKILL) else relative)
            if not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(pack / relative)


def _holds_only_links(folder: Path) -> bool:
    files = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
    return all(path.is_symlink() or path.name == LINK for path in files)


def _link_text(folder: Path) -> str:
    return os.fsdecode((folder / LINK).read_bytes())


def _draft_folder(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.draft")
