"""Getting what was written onto the drive. On macOS, `fsync` leaves it in the drive's cache, which may reorder it."""

from __future__ import annotations

import errno
import fcntl
import os
import sys

IS_MACOS = sys.platform == "darwin"

# From <sys/fcntl.h>. Python has no name for the barrier.
F_FULLFSYNC, F_BARRIERFSYNC = 51, 85
_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY, errno.ENOSYS)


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
