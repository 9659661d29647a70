"""tasks/finished.log: when each task finished, so that the latest are found without listing them all."""

from __future__ import annotations

from pathlib import Path

from bulma_bus.store.clock import parse_time, stamp
from bulma_bus.store.records import Records

FILE = "finished.log"
OLDER_PASSED = 20  # a few older lines among the newer ones may be from a wrong clock


def add(records: Records, task: str) -> None:
    records.tx.append(records.folder / FILE, f"{stamp(records.tx.now)} {task}")


def since(records: Records, moment: float) -> list[Path]:
    """The files of the tasks that may have finished since `moment`."""
    tasks, older = set(), 0
    for line in records.tx.log(records.folder / FILE).newest_first():
        written, _, task = line.partition(" ")
        if (at := parse_time(written)) is None:
            continue
        if at >= int(moment):
            tasks.add(task.strip())
        elif (older := older + 1) > OLDER_PASSED:
            break
    paths = set(filter(None, map(records.find, tasks)))
    return sorted(paths if older else paths | _changed_since(records, moment))


def _changed_since(records: Records, moment: float) -> set[Path]:
    """For a log that does not reach back far enough, since it was deleted or an earlier version kept none."""
    modified = records.tx.modified
    if (modified(records.finished) or 0) < moment:
        return set()
    return {path for path in records.paths(finished=True) if (modified(path) or 0) >= moment}
