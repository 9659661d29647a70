"""Telling from a file's status that it need not be read again."""

from __future__ import annotations

import os
import time
from pathlib import Path

# Some disks keep times no finer than this, so a file that is younger could change again without showing it.
SETTLING_SECONDS = 2.0

Signature = tuple[int, int, int, int]


def signature(path: Path) -> Signature | None:
    """Take it before reading. If it is the same later, so is the content. None if that could not be relied on."""
    try:
        found = os.lstat(path)
    except OSError:
        return None
    if abs(time.time() - found.st_ctime) < SETTLING_SECONDS:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
