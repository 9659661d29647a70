"""Hearing of each commit. The waits of a process share one watcher, since Linux allows a user only 128 by default."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from watchdog.observers.api import BaseObserver

REWATCH_SECONDS = 60.0  # between two attempts to start it

_watchers: dict[Path, Watcher] = {}
_lock = threading.RLock()  # the garbage collector may end a wait inside another


def _forget_inherited() -> None:
    """A forked child has none of their threads."""
    global _lock
    _lock = threading.RLock()
    _watchers.clear()


os.register_at_fork(after_in_child=_forget_inherited)


def subscribe(folder: Path, listener: Callable[[], None]) -> Watcher:
    with _lock:
        watcher = _watchers.setdefault(folder, Watcher(folder))
        watcher.listeners.add(listener)
        return watcher


class Watcher:
    """Calls its listeners when a file in `folder` is written. It only saves polling, so no failure is raised."""

    def __init__(self, folder: Path) -> None:
        self.listeners: set[Callable[[], None]] = set()
        self._folder = folder
        self._observer: BaseObserver | None = None
        self._next_start = -float("inf")

    def is_working(self) -> bool:
        with _lock:
            if self._observer is None:
                return False
            return self._observer.is_alive() and all(emitter.is_alive() for emitter in self._observer.emitters)

    def start_if_due(self) -> None:
        with _lock:
            if self.is_working() or time.monotonic() < self._next_start or not self._folder.is_dir():
                return
            self._next_start = time.monotonic() + REWATCH_SECONDS
            self._stop()
            try:
                self._start()
            except Exception:  # OSError when the system has no watches left, SystemError in a macOS sandbox, and so on
                self._stop()
            self._tell()  # of a commit that came before it was watching

    def unsubscribe(self, listener: Callable[[], None]) -> None:
        with _lock:
            self.listeners.discard(listener)
            if not self.listeners and _watchers.get(self._folder) is self:
                del _watchers[self._folder]
                self._stop()

    def _tell(self) -> None:
        for listener in self.listeners.copy():
            listener()

    def _stop(self) -> None:
        observer, self._observer = self._observer, None
        if observer is None:
            return

        def stop_quietly() -> None:
            with suppress(Exception):
                observer.stop()

        # Stopping waits for the observer's threads, and the caller has news to hand on.
        with suppress(RuntimeError):  # no thread can be started
            threading.Thread(target=stop_quietly, name="bulma-bus-unwatch", daemon=True).start()

    def _start(self) -> None:
        from watchdog.events import FileModifiedEvent, FileSystemEvent, FileSystemEventHandler
        from watchdog.observers import Observer

        tell = self._tell

        class Handler(FileSystemEventHandler):
            def on_any_event(self, event: FileSystemEvent) -> None:
                tell()

        self._observer = Observer()
        self._observer.schedule(Handler(), str(self._folder), event_filter=[FileModifiedEvent])
        self._observer.start()
