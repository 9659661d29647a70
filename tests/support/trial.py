"""A scenario that is run again and again, each time disturbed at another point."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

from support import files, put, recorded
from support.interference import calls_of
from support.scenarios import SCENARIOS


class Trial:
    """It can be put back to its start, and knows how the bus reads and lies before and after."""

    def __init__(self, name, home, **world):
        self.home, self.world = home, SimpleNamespace(**world)
        prepare, self._command = SCENARIOS[name]
        home.mkdir(exist_ok=True)
        prepare(self.world)
        self.bus, self.side = self.world.bus, self.world.side
        self.start, self._judged = self.snapshot(), {}
        self.before = self.settle()
        self._problems = {"before": self.bus.doctor().problems if name.startswith("relink") else (), "after": ()}
        self.restore(self.start)
        self.calls = calls_of(self.command)
        self.after = self.settle()
        assert self.before != self.after

    def command(self):
        return self._command(self.world)

    def snapshot(self):
        """Every path under the home with its bytes, which are None for a folder."""
        found = {}
        for top, folders, names in os.walk(self.home):
            found |= {os.path.join(top, name): None for name in folders}
            found |= {(path := os.path.join(top, name)): _read(path) for name in names}
        return found

    def restore(self, wanted):
        found = self.snapshot()
        for path in sorted(found.keys() - wanted.keys(), reverse=True):
            shutil.rmtree(path) if found[path] is None else os.unlink(path)
        for path, data in sorted(wanted.items() - found.items()):
            os.makedirs(path, exist_ok=True) if data is None else put(Path(path), data)

    def settle(self):
        """How the bus reads now, and its files after the next write."""
        buses = (self.bus, self.side, *getattr(self.world, "agents", ()))
        reading = (
            [recorded(bus) for bus in buses],
            self.bus.envelopes(),
            self.bus.report(tokens=False),
            sorted(self.bus.transcript().events, key=lambda event: event.id),
        )
        calls_of(self.bus.init)
        return reading, files(self.home)

    def outcome(self):
        return self.outcome_of(self.snapshot())

    def outcome_of(self, snapshot):
        """`before` or `after`. Anything else fails. Many disturbances leave the same files, which are judged once."""
        committed = any(path.endswith("/staged/journal") for path in snapshot)
        state = frozenset(
            (path, data)
            for path, data in snapshot.items()
            if "/.store/" not in path or (committed and "/staged/" in path)
        )
        if state not in self._judged:
            self.restore(snapshot)
            found = self.settle()
            name = self._judged[state] = "before" if found == self.before else "after"
            assert found == getattr(self, name)
            assert self.bus.doctor().problems == self._problems[name]
        return self._judged[state]


def _read(path):
    with open(path, "rb", buffering=0) as file:
        return file.read()
