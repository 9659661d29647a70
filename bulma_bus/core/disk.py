"""The few system calls that everything is built from. They follow no symlink, and wait for the drive."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from bulma_bus.core.errors import DamagedFile, DiskError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO


IS_MACOS = sys.platform == "darwin"

# From <sys/fcntl.h>. Python has no name for the barrier.
F_FULLFSYNC, F_BARRIERFSYNC = 51, 85
_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY, errno.ENOSYS)

MAX_FILE_BYTES = 32 * 1024 * 1024
UNCHANGED = "Nothing was changed."
UNSYNCED = "The change was made, but may not survive a power cut."

_LONGEST_HINT = 1 << 16
_CAUTIOUS = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC


def in_order(descriptor: int) -> None:
    """Have this file or folder reach the drive before anything that is written later."""
    if not (IS_MACOS and (_ask(descriptor, F_BARRIERFSYNC) or _ask(descriptor, F_FULLFSYNC))):
        os.fsync(descriptor)


def empty_drive_cache(folder: os.PathLike[str]) -> None:
    """Wait until the folder's drive has stored all that was synced. Only macOS needs this."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC)
    try:
        _ask(descriptor, F_FULLFSYNC)
    finally:
        os.close(descriptor)


def _ask(descriptor: int, request: int) -> bool:
    """False if the file system has no such request, as on a network share. A failure of the disk is raised."""
    try:
        fcntl.fcntl(descriptor, request)
    except OSError as error:
        if error.errno in _UNSUPPORTED:
            return False
        raise
    return True


def read(path: Path, *, follow: bool = False) -> bytes | None:
    """A whole file, or None if there is none."""
    if (opened := _open_regular(path, follow)) is None:
        return None
    descriptor, size = opened
    try:
        if size > MAX_FILE_BYTES:
            raise DamagedFile(path, 0, f"it is larger than {MAX_FILE_BYTES >> 20} MiB", "Shorten it or move it away.")
        data = os.read(descriptor, size + 1)
        while len(data) != size and (more := os.read(descriptor, 1 << 16)):  # an editor is writing it in place
            data += more
        return data
    finally:
        os.close(descriptor)


def open_to_read(path: Path) -> BinaryIO | None:
    return open(opened[0], "rb") if (opened := _open_regular(path, False)) else None


def open_to_lock(path: Path) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | _CAUTIOUS, 0o600)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise _not_a_file(path)
    return descriptor


def try_flock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    if (file := open_to_read(path)) is None:
        return False
    with file:
        return not try_flock(file.fileno(), fcntl.LOCK_SH)


def mode_of(path: Path | str) -> int | None:
    """None if nothing is there. Unlike `os.path.lexists`, this does not take a locked folder for an empty one."""
    try:
        return os.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None


def names_in(folder: Path | str) -> list[str]:
    """Nothing for a folder that is gone, as the bus of a task's worktree can be at any moment."""
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def create(path: Path, data: bytes) -> None:
    _write(path, os.O_EXCL, data, sync=True)


def append(path: Path, data: bytes, *, sync: bool = True) -> None:
    _write(path, os.O_APPEND, data, sync=sync)


def write_hint(path: Path, line: str | None = None) -> None:
    """Overwrite the first line of a hint, by default with something new. In place, so that it is never seen empty."""
    data = f"{unique() if line is None else line}\n".encode(errors="replace")
    try:
        _write(path, 0, data, sync=False)
    except FileNotFoundError:
        os.mkdir(path.parent, 0o700)
        _write(path, 0, data, sync=False)


def read_hint(path: Path) -> str:
    """Its first line, or nothing if that cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | _CAUTIOUS)
        try:
            return os.read(descriptor, _LONGEST_HINT).partition(b"\n")[0].decode(errors="replace")
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def sync_folder(path: Path | str) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC)
    try:
        in_order(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    """Create a private folder and its missing parents, durably."""
    if path.is_dir():
        return
    make_folder(path.parent)
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        if not path.is_dir():
            raise
    sync_folder(path.parent)


def parent(path: Path | str) -> str:
    """Of an absolute path, for a tenth of the cost of `Path.parent`."""
    return str(path).rpartition(os.sep)[0] or os.sep


def unique() -> str:
    return os.urandom(8).hex()


def refusal(error: OSError, outcome: str, near: Path) -> DiskError:
    """An operating system error in the user's terms; `outcome` says what became of the change."""
    denied = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        cure = "Free some space"
    else:
        cure = "Allow access there" if denied else "Check the disk and the path"
    refused = DiskError(f"{error.filename or near}: {error.strerror}. {outcome} {cure}, then try again.")
    refused.denied = denied
    return refused


def _open_regular(path: Path, follow: bool) -> tuple[int, int] | None:
    """A descriptor and the file's size."""
    try:
        descriptor = os.open(path, os.O_RDONLY | (_CAUTIOUS & ~os.O_NOFOLLOW if follow else _CAUTIOUS))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENXIO):
            raise _not_a_file(path) from None
        if isinstance(error, PermissionError):
            raise DamagedFile(path, 0, "permission to read it is denied", "Make it readable.") from None
        raise
    if not stat.S_ISREG((found := os.fstat(descriptor)).st_mode):
        os.close(descriptor)
        raise _not_a_file(path)
    return descriptor, found.st_size


def _write(path: Path, flags: int, data: bytes, *, sync: bool) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | _CAUTIOUS | flags, 0o600)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
        if sync:
            in_order(descriptor)
    finally:
        os.close(descriptor)


def _not_a_file(path: Path) -> DamagedFile:
    return DamagedFile(path, 0, "it is not a regular file", "Put a real file in its place, or remove it.")


# Folders that other programs have filled. Some, such as Go's module cache, are read-only


def delete_tree(path: Path) -> None:
    """Whatever is there, if anything. It follows no link."""
    import shutil

    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        open_up(path)
        shutil.rmtree(path)


def open_up(top: Path) -> None:
    """Let the owner change every folder from `top` down."""
    _let_owner_change(top)
    for folder, below, _ in os.walk(top):
        for name in below:
            _let_owner_change(Path(folder, name))


def _let_owner_change(folder: Path) -> None:
    with suppress(OSError):
        mode = folder.lstat().st_mode
        if stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU:
            folder.chmod(mode | stat.S_IRWXU)
