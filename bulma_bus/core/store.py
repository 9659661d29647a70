"""The two ways into a bus: `read`, which takes no lock and writes nothing, and `write`, which is one commit.

The locks and the journal are imported where they are used, so that a look loads neither.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from bulma_bus.core import disk, logs
from bulma_bus.core.bus_file import is_first_write, open_buses, write_bus_file
from bulma_bus.core.clock import Clock
from bulma_bus.core.errors import BusError, TimedOut
from bulma_bus.core.location import Checkout, Location
from bulma_bus.core.repository import MACHINERY
from bulma_bus.core.transaction import Change, Transaction

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")


_READ_ATTEMPTS = 20
_WRITE_ATTEMPTS = 10
_CUT_OFF = (
    "This worktree's repository was moved or deleted, so work in its main checkout cannot be seen from here. "
    "Run git worktree repair there, and then resume."
)


class Store:
    """Holds no open file and no cache, which is what makes it safe across threads and forks.

    The functions given to `read` and `write` may run more than once, so they must touch nothing but their transaction.
    """

    def __init__(self, location: Location, clock: Clock, warn: Callable[[str], None]) -> None:
        self.location = location
        self.clock = clock
        self.warn = warn
        self.lock_seconds: float | None = None  # how long to wait for the lock, if not the usual time

    def read(self, look: Callable[[Transaction], T], *, hurried: bool = False) -> T:
        """What `look` makes of one consistent state of the bus.

        A `hurried` reader keeps others waiting, so it queues with the writers as soon as one has disturbed it.
        """
        try:
            for attempt in range(1 if hurried else _READ_ATTEMPTS):
                token, pending = disk.read(self.location.token), disk.read(self.location.journal)
                try:
                    tx, result = self._look(look, pending)
                except (BusError, OSError):
                    if self._undisturbed(token, pending):
                        raise
                else:
                    if self._undisturbed(token, pending):
                        return self._report(tx, result)
                    tx.close()
                time.sleep(0.0005 * attempt)
            # Writers are committing back to back. Queue with them rather than starve.
            with self._locked():
                tx, result = self._look(look, disk.read(self.location.journal))
            return self._report(tx, result)
        except OSError as error:
            raise disk.refusal(error, "The bus could not be read.", self.location.checkout.bus) from None

    def scan(self, look: Callable[[Transaction], T]) -> T:
        """One pass over more files than can be read between two commits. Each is whole, but their ages may differ."""
        try:
            return self._report(*self._look(look, disk.read(self.location.journal), caching=False))
        except OSError as error:
            raise disk.refusal(error, "The bus could not be read.", self.location.checkout.bus) from None

    def write_hint(self, path: Path, line: str) -> None:
        """Write something that may be lost, with no lock and no sync."""
        with suppress(OSError):
            disk.write_hint(path, line)

    def drop_hint(self, path: Path) -> None:
        with suppress(OSError):
            path.unlink()

    def replace_events(self, entries: Callable[[], list[logs.EventEntry]]) -> None:
        """`entries` is called under the lock."""
        self.make_folder(self.location.staging)
        try:
            with self._locked():
                disk.create(
                    draft := self.location.staging / disk.unique(), logs.EVENTS_HEADER + logs.event_lines(entries())
                )
                draft.replace(self.location.events)
        except OSError as error:
            self.warn(f"The event log was not rebuilt: {error.strerror}. doctor --fix tries again.")

    def write(self, change: Callable[[Transaction], T], *, create: bool = False) -> T:
        """Run `change` under the lock and commit what it did. `create` makes the bus even if it did nothing."""
        try:
            if not os.path.isdir(self.location.staging):
                # Rehearse first, so that a refusal or a no-op leaves no new folder behind.
                try:
                    tx, result, changes = self._prepare(change, create)
                    if not changes and not os.path.isdir(self.location.staging):
                        return self._report(tx, result)
                except BusError:
                    if not os.path.isdir(self.location.staging):
                        raise
                disk.make_folder(self.location.staging)
            with self._locked():
                tx, result = self._commit(change, create)
            return self._report(tx, result)
        except OSError as error:
            raise disk.refusal(error, disk.UNCHANGED, self.location.project.bus) from None

    @contextmanager
    def exclusive(
        self,
        name: str,
        seconds: float,
        busy: BusError,
        scope: Checkout | None = None,
        *,
        nests: bool = False,
        brief: bool = False,
    ) -> Iterator[None]:
        """A lock of its own, for work that outlasts a transaction. It ends with its process."""

        from bulma_bus.core import file_locks

        folder = (scope or self.location.project).bus / MACHINERY / "locks"
        self.make_folder(folder)
        with file_locks.held(folder / name, seconds, busy, nests=nests, brief=brief):
            yield

    def make_folder(self, folder: Path) -> None:
        """Create a private folder that holds no records."""
        try:
            disk.make_folder(folder)
        except OSError as error:
            raise disk.refusal(error, disk.UNCHANGED, folder) from None

    def remove_empty(self, folders: Iterable[Path]) -> None:
        """Commits remove only files. An empty folder does no harm, so errors are passed over."""
        with suppress(OSError, TimedOut), self._locked():
            if os.path.lexists(self.location.journal):
                return
            for top, _, _ in (each for folder in folders for each in os.walk(folder, topdown=False)):
                with suppress(OSError):
                    os.rmdir(top)

    def _locked(self) -> AbstractContextManager[int]:

        from bulma_bus.core import file_locks

        return file_locks.locked(self.location.lock, self.lock_seconds)

    def _look(
        self, look: Callable[[Transaction], T], pending: bytes | None, caching: bool = True
    ) -> tuple[Transaction, T]:
        changes = []
        if pending is not None:
            from bulma_bus.core import journal

            changes = journal.parse(self.location, pending)
        tx = Transaction(self.location, self.clock(), writing=False, pending=changes)
        tx.caching = caching
        open_buses(tx)
        return tx, look(tx)

    def _undisturbed(self, token: bytes | None, pending: bytes | None) -> bool:
        return disk.read(self.location.journal) == pending and disk.read(self.location.token) == token

    def _prepare(self, change: Callable[[Transaction], T], create: bool) -> tuple[Transaction, T, list[Change]]:
        tx = Transaction(self.location, self.clock(), writing=True)
        stale = open_buses(tx)
        if (layout := self.location.layout) and layout.is_cut_off:
            tx.warnings.append(_CUT_OFF)
        result = change(tx)
        if stale and (create or tx.changes()):
            for checkout in stale:
                write_bus_file(tx, checkout)
        return tx, result, tx.changes()

    def _commit(self, change: Callable[[Transaction], T], create: bool) -> tuple[Transaction, T]:

        from bulma_bus.core import journal, waiting

        waiting.begin_commit()  # the lock may have been long in coming
        warnings: list[str] = []
        journal.recover(self.location, warnings.append)
        for _ in range(_WRITE_ATTEMPTS):
            tx, result, changes = self._prepare(change, create)
            try:
                if changes:
                    tx.seal()  # damaged settings stop only the rules that go by them
                    fully = disk.IS_MACOS and tx.settings.full_sync
                    self._write_hints(tx)
                    journal.commit(self.location, changes, warnings.append, fully=fully)
            except journal.EditedMeanwhile as edit:
                path = edit.args[0]
                continue
            tx.warnings += warnings
            return tx, result
        raise TimedOut(f"{path} keeps changing under another program. Nothing was changed. Try again when it is done.")

    def _write_hints(self, tx: Transaction) -> None:
        for path, line in tx.hints.items():
            disk.write_hint(path, line)
        if is_first_write(tx) and not disk.read(self.location.events):
            disk.append(self.location.events, logs.EVENTS_HEADER, sync=False)
        if tx.events:
            disk.append(self.location.events, logs.event_lines(tx.events), sync=False)

    def _report(self, tx: Transaction, result: T) -> T:
        tx.close()
        for warning in dict.fromkeys(tx.warnings):
            self.warn(warning)
        return result
