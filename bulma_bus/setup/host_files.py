"""Writing files into other programs' folders, with a record of what was done there."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bulma_bus.core import disk, git, repository
from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.frozen import Frozen

MANIFEST = ".installed-by-bulma-bus"  # in each skill's folder
DRAFT = ".bulma-draft"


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
        self._path = home / "installed.json"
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

    def put(self, path: Path, data: bytes | None) -> None:
        """Write a file, through a symlink and with its mode. With None, remove it."""
        if self.dry_run:
            return
        real = Path(os.path.realpath(path))
        if data is None:
            real.unlink(missing_ok=True)
            return
        self.folders += [str(each) for each in real.parents if not each.exists()]
        self.save()  # first, so that a kill leaves nothing unknown
        real.parent.mkdir(parents=True, exist_ok=True)
        _replace(real, data, real.stat().st_mode & 0o7777 if real.exists() else None)

    def remove_empty_folders(self) -> None:
        for folder in sorted(self.folders, reverse=True) if not self.dry_run else ():
            with suppress(OSError):
                os.rmdir(folder)
        self.folders = [folder for folder in self.folders if os.path.isdir(folder)]

    def save(self) -> None:
        record = {"settings": self.settings, "skills": self.skills, "folders": self.folders, "excluded": self.excluded}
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


def _replace(path: Path, data: bytes, mode: int | None) -> None:
    draft = path.with_name(f".{path.name}{DRAFT}")  # always this name, so that a run clears what a killed one left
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
    if lines in text:
        site.put(file, text.replace(lines, b"") or None)
        site.changes.append(Change(file, f"remove {path.relative_to(checkout)}"))


def _exclude_lines(checkout: Path, path: Path) -> bytes:
    return f"\n# Added by bulma-bus install\n/{path.relative_to(checkout).as_posix()}\n".encode()


def _bytes_or_empty(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
