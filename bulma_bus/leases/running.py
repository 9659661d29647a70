"""Claims that last exactly as long as some processes do.

A process id would prove nothing across sandboxes, so each such claim has a locked file, which its command inherits. A
process that closes the files it inherits is still known by the token in its environment, wherever it can be seen.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bulma_bus.errors import BusError, Refused
from bulma_bus.leases import machine
from bulma_bus.store import locks
from bulma_bus.store.location import Checkout, Location
from bulma_bus.store.repository import MACHINERY
from bulma_bus.store.store import Store

VARIABLE = "BULMA_CLAIMS"
RUNNER = "runner"  # the lock of whoever drives a checkout's stack
RECHECK_SECONDS = 0.25  # how often a waiter looks, since a holder that dies makes no commit
_SETTLED_SECONDS = 60  # a younger file may be about to be locked


@contextmanager
def marked(store: Store, token: str) -> Iterator[int]:
    """The claim is alive while the block runs. If this process is killed, it lives on in all that have the file."""
    folder = _folder(store.location)
    store.make_folder(folder)
    _sweep(store, folder)
    try:
        with locks.held(folder / token, 0, Refused(f"The claim {token} is in use. Try again.")) as descriptor:
            yield descriptor
    finally:
        store.drop_hint(folder / token)


def environment(token: str) -> dict[str, str]:
    """What a command gets. The tokens of the runs that it is nested in stay."""
    return {VARIABLE: f"{os.environ.get(VARIABLE, '')} {token}".strip()}


def is_alive(location: Location, token: str) -> bool:
    return locks.is_held(_folder(location) / token) or bool(processes(token))


def launch_token(checkout: Checkout) -> str:
    """The same for every launch in a checkout, so that a later run can find one that has outlived its own."""
    import hashlib

    return "launch-" + hashlib.sha256(os.fsencode(checkout.root)).hexdigest()[:16]


def is_driven(location: Location, checkout: Checkout) -> bool:
    """Whether a runner drives the checkout's stack, or one of its launches is alive."""
    return locks.is_held(checkout.bus / MACHINERY / "locks" / RUNNER) or is_alive(location, launch_token(checkout))


def _folder(location: Location) -> Path:
    """In the home, since a claim on the QA slot may stand in a repository's files and the machine's."""
    return machine.location_in(location.home).machinery / "running"


def processes(token: str) -> list[int]:
    """The ids of the processes that can be seen to have the token in their environment."""
    import psutil

    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if token in psutil.Process(pid).environ().get(VARIABLE, "").split():
                found.append(pid)
    return found


def _sweep(store: Store, folder: Path) -> None:
    """Remove the files that killed processes have left."""
    with suppress(OSError, BusError):
        for path in folder.iterdir():
            if time.time() - path.lstat().st_mtime > _SETTLED_SECONDS and not locks.is_held(path):
                store.drop_hint(path)
