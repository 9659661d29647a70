"""A log that other programs append to as well, under `flock` on the file itself."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from bulma_bus.store import disk
from bulma_bus.store.locks import locked
from bulma_bus.store.logs import Log


def lines(path: Path) -> Iterator[str]:
    try:
        yield from Log.as_it_stands(path).lines()
    except OSError as error:
        raise disk.refusal(error, "It could not be read.", path) from None


def append_unless(path: Path, line: str, is_there: Callable[[Iterator[str]], bool]) -> bool:
    """Whether the line was added."""
    try:
        disk.make_folder(path.parent)
        with locked(path, notes=False) as descriptor:
            if is_there(lines(path)):
                return False
            size = os.fstat(descriptor).st_size
            try:
                disk.append(path, Log.after_append(path, size, f"{line}\n".encode()).pending)
                disk.sync_folder(path.parent)
            except OSError:
                os.ftruncate(descriptor, size)
                raise
        return True
    except OSError as error:
        raise disk.refusal(error, disk.UNCHANGED, path) from None
