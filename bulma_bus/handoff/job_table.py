"""JOBS.md, with the QA slot, its queue and the job table."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from pathlib import Path

from bulma_bus.core import disk, names
from bulma_bus.core.clock import parse_time, stamp
from bulma_bus.core.document import Document
from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import in_home
from bulma_bus.core.names import PACK_SCRIPT_PREFIX
from bulma_bus.core.settings import positive_number
from bulma_bus.core.table import Row, Table, cell_for, table_line, value_in
from bulma_bus.core.text import folded, one_line, undecorated, with_lf
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff.envelopes import find_pull
from bulma_bus.handoff.graph import FINISHED, graph_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


COLUMNS = ("id", "kind", "lane", "status", "tracker", "pr", "worktree", "worker_id")
ALIASES = {"linear": "tracker", "job_id": "id", "job": "id", "pr_url": "pr"}
STOPPED = ("escalated", "blocked")  # finished, with the work not done
FOREGROUND, WORKER = "foreground", "worker"
RUNNING, PAUSED, PARKED, UNAPPLIED, QUEUED, TESTING = "running", "paused", "parked", "unapplied", "queued", "testing"
# Unfinished, but with nobody's hands on it. Such a job does not make the main thread busy.
RESTING = frozenset({PAUSED, PARKED, UNAPPLIED, QUEUED, TESTING})
KEEP_FINISHED = 50
EMPTIED = "it is missing, empty or cut short, so it does not say who holds the QA slot"

_FREE_TEXT = ("tracker", "worktree", "worker_id")
_LEASE = "qa_lease_minutes"
_COPIED_LEASE = "lease_from_settings"  # while the two are equal, the first is only a copy of the setting

_BLANK = {"schema": "2", "qa_active": "", "qa_claimed_at": "", "qa_waiting": ""}


class Job(Frozen):
    """A row of the job table. Its JSON is keyed by column."""

    id: str  # unique in its checkout, whatever the case
    kind: str  # the graph that it began with
    lane: str  # foreground or worker
    status: str  # see JOBS.md
    tracker: str  # its ticket's id
    pr: str  # a link
    worktree: str  # its own checkout, if it has one
    worker_id: str  # the host's name for its subagent, if someone noted it
    other: Mapping[str, str]  # the user's own columns
    caveat: str = ""  # of a job that is done: `not tested`, `waived` or `doubted`. It is no column of the file

    @classmethod
    def of(cls, row: Row) -> Job:
        return cls(
            undecorated(row["id"]),
            graph_name(row["kind"]),
            folded(row["lane"]),
            folded(row["status"]),
            value_in(row["tracker"]),
            pull.url if (pull := find_pull(row["pr"])) else undecorated(row["pr"]),
            value_in(row["worktree"]),
            value_in(row["worker_id"]),
            {column: cell for column, cell in row.cells.items() if column not in COLUMNS},
        )

    @property
    def finished(self) -> bool:
        """Whether its status is one that ends a job."""
        return self.status in FINISHED

    def to_json(self) -> dict[str, Any]:
        return {column: getattr(self, column) for column in COLUMNS} | {"caveat": self.caveat} | dict(self.other)


class JobTable:
    """Change rows through `put`, then `save`. `holder`, `claimed_at` and `waiting` are for `QaSlot` to change."""

    def __init__(self, tx: Transaction, bus: Path, data: bytes | None) -> None:
        self.tx = tx
        self.path = bus / "JOBS.md"
        self.archive = bus / "JOBS.archive.md"
        blank = Document(self.path, _BLANK, "# Jobs\n")
        self._document = document = Document.parse(self.path, data) if data is not None else blank
        self._table = Table(self.path, document.body, COLUMNS, first=document.body_line, aliases=ALIASES)
        if not ("qa_active" in document or "qa_waiting" in document or self._table.has_header):
            raise DamagedFile(self.path, 0, EMPTIED, "Undo that in your editor, or rebuild it: bulma-bus doctor --fix")
        self._rows: dict[str, Row] = {}
        self._jobs: dict[str, Job] = {}
        self.strays: list[Row] = []  # rows without a valid id, which are kept and ignored
        for row in self._table.rows:
            self._index(row)
        holders = self._ids("qa_active")
        if len(holders) > 1:
            raise DamagedFile(self.path, document.line("qa_active"), "qa_active names several jobs", "Keep one.")
        self.holder = holders[0] if holders else ""
        self.claimed_at = parse_time(document.name("qa_claimed_at")) or tx.modified(self.path) or tx.now
        self.waiting: list[str] = []
        self.repeats: list[str] = []  # named again after their first place; the next write drops those
        seen = {self.holder.lower()}
        for job in self._ids("qa_waiting"):
            (self.repeats if job.lower() in seen else self.waiting).append(job)
            seen.add(job.lower())
        self.updated_at = parse_time(document.name("updated_at"))
        own_lease = document.name(_LEASE) not in ("", document.name(_COPIED_LEASE))
        self._lease_minutes = positive_number(document, _LEASE) if own_lease else None
        self._slot_as_found = self._slot()
        self.changed: dict[str, None] = {}  # the jobs whose rows `put` has changed

    @property
    def lease_minutes(self) -> float:
        return self._lease_minutes or self.tx.settings.qa_lease_minutes

    @property
    def columns(self) -> list[str]:
        return self._table.columns

    def all(self) -> list[Job]:
        return list(self._jobs.values())

    def get(self, job: str) -> Job | None:
        return self._jobs.get(job.lower())

    def is_finished(self, job: str) -> bool:
        row = self.get(job)
        return row is not None and row.finished

    def put(self, job: str, **cells: str) -> Job:
        """Add a row, or change some of its cells."""
        key, before = job.lower(), self.get(job)
        row = self._rows.get(key) or self._rows.setdefault(key, self._table.add({"id": job}))
        for column, value in cells.items():
            if before is None or before.to_json().get(column, "") != value:
                row[column] = cell_for(value) if column in _FREE_TEXT else value
        after = self._job(row)
        if after.finished and before and not before.finished and len(self._finished()) >= KEEP_FINISHED:
            # The archive takes rows from the top, and this is now the newest finished one.
            self._table.rows.remove(row)
            self._table.rows.append(row)
            del self._jobs[key]
        self._jobs[key] = after
        if after != before:
            self.changed[after.id] = None
        return after

    def slot_changed(self) -> bool:
        return self._slot() != self._slot_as_found

    def save(self, waits: Callable[[str], bool]) -> None:
        """A job that `waits` for the user is never archived."""
        if self.changed or self.slot_changed():
            _let_script_settle(self.path.parent, self.holder, self.tx.now - self.claimed_at)
            self._archive_old_rows(waits)
            self._document.set("updated_at", stamp(self.tx.now))
            self.tx.write(self.path, self.normalised(), urgent=True)

    def normalised(self) -> bytes:
        """The file in the only form that the skill pack's line-by-line scripts can read."""
        self._document.update(self._slot())
        self._show_lease()
        if self._document.name("schema") in ("", "1"):
            self._document.set("schema", "2")
        for key, row in self._rows.items():
            row["id"] = self._jobs[key].id
            if self._jobs[key].finished:
                row["status"] = self._jobs[key].status
        self._document.body = with_lf(self._table.render())
        return self._document.to_bytes()

    def _show_lease(self) -> None:
        """The pack's script takes the lease's length only from this file. A copy is rounded up to whole minutes."""
        document = self._document
        if self._lease_minutes:
            document.set(_LEASE, document.name(_LEASE))
            if document.name(_COPIED_LEASE):
                document.set(_COPIED_LEASE, "")
        elif document.name(_LEASE) or self.lease_minutes != SCRIPT_LEASE_MINUTES:
            document.update(dict.fromkeys((_LEASE, _COPIED_LEASE), str(math.ceil(self.lease_minutes))))

    def _slot(self) -> dict[str, str]:
        claimed_at = stamp(self.claimed_at) if self.holder else ""
        return {"qa_active": self.holder, "qa_claimed_at": claimed_at, "qa_waiting": ",".join(self.waiting)}

    def _job(self, row: Row) -> Job:
        job = Job.of(row)
        return job.replace(worktree=in_home(self.tx.location.home, job.worktree)) if job.worktree else job

    def _index(self, row: Row) -> None:
        job = self._job(row)
        if not names.is_name(job.id):
            self.strays.append(row)
        elif self._jobs.setdefault(job.id.lower(), job) != job:
            cause = f"the job {job.id} is also on line {self._rows[job.id.lower()].number}, with other cells"
            raise DamagedFile(self.path, row.number, cause, "Delete the wrong row.")
        elif self._rows.setdefault(job.id.lower(), row) is not row:
            self._table.rows = [other for other in self._table.rows if other is not row]

    def _ids(self, key: str) -> list[str]:
        if is_script_job(text := self._document.get(key)) and names.is_name(text):
            return [text]  # a last '_' is part of it, and no emphasis
        ids = [undecorated(word) for name in self._document.names(key) for word in name.split()]
        for job in ids:
            if not names.is_name(job):
                cause = f"'{one_line(job, 40)}' in {key} is not a job id"
                raise DamagedFile(self.path, self._document.line(key), cause, names.RULE)
        return [row.id if (row := self.get(job)) else job for job in ids]

    def _finished(self) -> list[Job]:
        return [job for job in self._jobs.values() if job.finished]

    def _archive_old_rows(self, waits: Callable[[str], bool]) -> None:
        for job in self._finished()[:-KEEP_FINISHED]:
            if job.id != self.holder and not waits(job.id):  # a holder's finished row marks its claim as abandoned
                self.move_to_archive(job)

    def move_to_archive(self, job: Job) -> None:
        header = table_line([*COLUMNS, "other"]) + "\n" + "|---" * (len(COLUMNS) + 1) + "|"
        row = self._rows.pop(job.id.lower())
        other = "; ".join(f"{column}={cell}" for column, cell in job.other.items() if cell)
        self.tx.append(self.archive, table_line([*(row[column] for column in COLUMNS), other]), header=header)
        self._table.rows.remove(row)
        del self._jobs[job.id.lower()]

    def archived(self) -> list[Job]:
        text = "\n".join(self.tx.log(self.archive).lines())
        return [Job.of(row) for row in Table(self.archive, text, COLUMNS).rows]


# Sharing the file with the skill pack's QA script. For its whole run, that holds an exclusive `flock` on a file beside
# JOBS.md, and it gives up if it cannot have it. We take the same lock shared, so it keeps out the script, and shows us
# the script, but never holds up one of us.


SCRIPT_LOCK = "thread-qa.lock"
SCRIPT_LEASE_MINUTES = 90  # what it assumes if JOBS.md names none
SCRIPT_CLAIM_SECONDS = 1  # in this time it has claimed the slot, or has given up or failed


def is_script_job(job: str) -> bool:
    return job.lower().startswith(PACK_SCRIPT_PREFIX)


def script_is_running(bus: Path) -> bool:
    """If it is not, it cannot start until the caller's commit is complete."""
    from bulma_bus.core import file_locks

    return not file_locks.share_until_committed(bus / SCRIPT_LOCK)


def _let_script_settle(bus: Path, holder: str, claim_age: float) -> None:
    """Call before changing JOBS.md, which a script that has just begun will replace. Our rule then runs again.

    Later in its run we must write beside it, since it may keep its lock for hours.
    """
    has_settled = is_script_job(holder) and abs(claim_age) > 2 * SCRIPT_CLAIM_SECONDS
    if disk.mode_of(bus / SCRIPT_LOCK) is not None and not has_settled:
        from bulma_bus.core import file_locks

        file_locks.share_until_committed(bus / SCRIPT_LOCK, SCRIPT_CLAIM_SECONDS)
