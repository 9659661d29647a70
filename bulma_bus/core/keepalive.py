"""Claims that last as long as some processes do, keeping any claim through sleep, and renewing it in the background.

A process id would prove nothing across sandboxes, so each such claim has a locked file, which its command inherits. A
process that closes the files it inherits is still known by the token in its environment, wherever it can be seen.
"""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from bulma_bus.core import disk, file_locks, machine
from bulma_bus.core.errors import BusError, LeaseLost, Refused
from bulma_bus.core.lease import new_token
from bulma_bus.core.location import Checkout, Location
from bulma_bus.core.repository import MACHINERY
from bulma_bus.core.store import Store
from bulma_bus.core.table import cell_text

VARIABLE = "BULMA_CLAIMS"
RUNNER = "runner"  # the lock of whoever drives a checkout's stack
RECHECK_SECONDS = 0.25  # how often a waiter looks, since a holder that dies makes no commit
_SETTLED_SECONDS = 60  # a younger file may be about to be locked
_TICK_SECONDS = 1  # how often a keeper reads the clocks
_MOST_READINGS = 500  # which fit into a hint

_own: set[Path] = set()  # the marks that this process holds, which it need not test
os.register_at_fork(after_in_child=_own.clear)


@contextmanager
def marked(store: Store, token: str) -> Iterator[int]:
    """The claim is alive while the block runs. If this process is killed, it lives on in all that have the file."""
    with _locked(store, path := _mark(store.location.home, token)) as descriptor:
        _own.add(path)
        try:
            yield descriptor
        finally:
            _own.discard(path)


@contextmanager
def _locked(store: Store, path: Path) -> Iterator[int]:
    store.make_folder(path.parent)
    _sweep(store, path.parent)
    busy = Refused(f"The claim {path.name} is in use. Try again.")
    try:
        with file_locks.held(path, RECHECK_SECONDS, busy, brief=True) as descriptor:  # a look holds it for an instant
            yield descriptor
    finally:
        store.drop_hint(path)


def environment(token: str) -> dict[str, str]:
    """What a command gets. The tokens of the runs that it is nested in stay."""
    return {VARIABLE: f"{os.environ.get(VARIABLE, '')} {token}".strip()}


def is_alive(location: Location, token: str) -> bool:
    mark = _mark(location.home, token)
    return mark in _own or disk.is_locked(mark) or bool(processes(token))


def launch_token(checkout: Checkout) -> str:
    """The same for every launch in a checkout, so that a later run can find one that has outlived its own."""
    import hashlib

    return "launch-" + hashlib.sha256(os.fsencode(checkout.root)).hexdigest()[:16]


def is_driven(location: Location, checkout: Checkout) -> bool:
    """Whether a runner drives the checkout's stack, or one of its launches is alive."""
    return disk.is_locked(checkout.bus / MACHINERY / "locks" / RUNNER) or is_alive(location, launch_token(checkout))


@lru_cache(maxsize=1024)  # each look at a queue asks for every waiter's, and a path is slow to make
def _mark(home: Path, token: str) -> Path:
    """In the home, since a claim on the QA slot may stand in a repository's files and the machine's."""
    return _folder(home) / token


@lru_cache(maxsize=8)
def _folder(home: Path) -> Path:
    return machine.location_in(home).machinery / "running"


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
        for entry in list(os.scandir(folder)):
            age = time.time() - entry.stat(follow_symlinks=False).st_mtime
            if age > _SETTLED_SECONDS and not disk.is_locked(path := Path(entry)):
                store.drop_hint(path)


@contextmanager
def through_sleep(store: Store, *names: str) -> Iterator[None]:
    """Be a keeper of the claims with these names while the block runs, so that no jump of the clock ends them.

    A name is a token, a job in lower case, a checkout or `places_in` one. The monotonic clock stands still in sleep,
    and all processes share it. So a keeper publishes how the two clocks stood before each jump, and at its last look.
    """
    path, stop = _keepers(store.location) / new_token(), threading.Event()
    readings: list[tuple[float, float]] = []

    def publish() -> None:
        awake, shown = time.monotonic(), store.clock()
        if readings and abs(shown - readings[-1][1] - (awake - readings[-1][0])) < 2 * _TICK_SECONDS:
            readings.pop()
        readings.append((awake, shown))
        store.write_hint(path, json.dumps([list(map(cell_text, names)), readings[-_MOST_READINGS:]]))

    def tick() -> None:
        while not stop.wait(_TICK_SECONDS):
            publish()

    with ExitStack() as stack:
        with suppress(BusError):  # it is only a hint, and the work matters more
            stack.enter_context(_locked(store, path))
            publish()
            thread = threading.Thread(target=tick, name="bulma-bus-keep", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(stop.set)
        yield


def clocks(location: Location, names: Iterable[str], seconds: float) -> Iterator[float]:
    """What the clock would show now if it had not jumped, according to the live keepers of any of `names`.

    Only what they saw in the last `seconds` of waking time counts, so one that is suspended soon has no say.
    """
    wanted = set(map(cell_text, names))
    with suppress(OSError):
        for path in _keepers(location).iterdir():
            with suppress(OSError, BusError, ValueError, TypeError):  # it is being made, or is gone
                kept, readings = json.loads(disk.read_hint(path))
                if wanted.intersection(kept) and disk.is_locked(path):
                    now = time.monotonic()
                    yield from (shown + now - awake for awake, shown in readings if 0 <= now - awake <= seconds)


def _keepers(location: Location) -> Path:
    """Not with the machine's resources, whose folder makes every `status` look at them."""
    return location.home / MACHINERY / "keepers"


LONGEST_PAUSE_SECONDS = 30


@contextmanager
def renewing(renew: Callable[[], object], lease_seconds: float) -> Iterator[threading.Event]:
    """Yields an event that is set if the lease is lost, or is about to end because renewals fail or hang."""
    stop, lost = threading.Event(), threading.Event()
    pause = min(lease_seconds / 4, LONGEST_PAUSE_SECONDS)

    def start_alarm(renewed_at: float) -> threading.Event:
        """Setting the event calls it off."""
        # A process that was suspended beyond its lease has time for one try, since nobody may have taken over.
        due, off = max(renewed_at + lease_seconds - pause / 2, time.monotonic() + pause), threading.Event()

        def ring() -> None:
            while (left := due - time.monotonic()) > 0:  # on macOS, a timed wait may go by the wall clock
                if off.wait(min(left, pause)):
                    return
            lost.set()

        threading.Thread(target=ring, name="bulma-bus-alarm", daemon=True).start()
        return off

    def beat() -> None:
        renewed_at, alarm = time.monotonic(), None
        while not stop.wait(pause):
            alarm, began = alarm or start_alarm(renewed_at), time.monotonic()
            try:
                renew()
            except LeaseLost:
                lost.set()
                break
            except Exception:  # a busy lock or a full disk may pass before the lease does
                continue
            alarm.set()
            renewed_at, alarm = began, None
        if alarm:
            alarm.set()

    thread = threading.Thread(target=beat, name="bulma-bus-renew", daemon=True)
    thread.start()
    try:
        yield lost
    finally:
        stop.set()
        thread.join()
