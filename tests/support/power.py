"""A model of what a power cut can leave on a disk.

A file's bytes are safe once the file is synced. A new name, a rename or a removal is safe once its folder is synced
(for a rename, the new one). Until then each may or may not have reached the disk, whatever became of the others. A
rename is whole.
"""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.interference import EVERY_FAULT, before_each_call


class Recording:
    def __init__(self, start):
        self._start = {path: None if data is None else path for path, data in start.items()}  # names, to files
        self._names = dict(self._start)
        self._bytes = {path: data for path, data in start.items() if data is not None}  # by file, as last synced
        self._changes = []  # each is [name that goes, name that comes, its file, safe]
        self._opened = {}
        self.cuts = []

    @contextmanager
    def running(self):
        def note_open(path, flags, *rest, real=os.open):
            descriptor, path = real(path, flags, *rest), os.fspath(path)
            if sys._getframe(1).f_globals["__name__"].startswith("bulma_bus."):
                self._opened[descriptor] = path
                if flags & os.O_CREAT and path not in self._names:
                    self._change(None, path, len(self._changes))
            return descriptor

        with pytest.MonkeyPatch.context() as patch, before_each_call(self._note):
            patch.setattr(os, "open", note_open)
            yield
        self.cuts.append(self._images())

    def _note(self, _, call, arguments):
        self.cuts.append(self._images())
        if call == "fsync" and os.path.isdir(path := self._opened[arguments[0]]):
            for change in self._changes:
                change[3] |= os.path.dirname(change[1] or change[0]) == path
        elif call == "fsync":
            self._bytes[self._names[path]] = Path(path).read_bytes()
        elif call == "replace":
            self._change(source := os.fspath(arguments[0]), os.fspath(arguments[1]), self._names[source])
        elif call == "unlink":
            self._change(os.fspath(arguments[0]), None, None)
        elif call == "mkdir":
            self._change(None, os.fspath(arguments[0]), None)

    def _change(self, goes, comes, file):
        self._changes.append([goes, comes, file, False])
        _apply(self._names, goes, comes, file)

    def _images(self):
        """With none of the unsafe changes, with all, with one alone, and with all but one.

        That one is the latest, so every change is singled out at some cut. With EVERY_FAULT it is each in turn.
        """
        unsafe = {at for at, change in enumerate(self._changes) if not change[3]}
        singled_out = unsafe if EVERY_FAULT else sorted(unsafe)[-1:]
        choices = [set(), unsafe, *({at} for at in singled_out), *(unsafe - {at} for at in singled_out)]
        return [self._image(lost) for lost in {frozenset(each) for each in choices}]

    def _image(self, lost):
        names = dict(self._start)
        for at, (goes, comes, file, _) in enumerate(self._changes):
            if at not in lost:
                _apply(names, goes, comes, file)
        gone = tuple(
            f"{comes}/" for _, comes, file, _ in self._changes if comes and file is None and comes not in names
        )
        return {
            path: None if file is None else self._bytes.get(file, b"")
            for path, file in names.items()
            if not path.startswith(gone)
        }


def _apply(names, goes, comes, file):
    names.pop(goes, None)
    if comes:
        names[comes] = file
