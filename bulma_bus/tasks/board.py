"""tasks/: the files, and the states that follow from them. Waiting, and being blocked from above, are never stored."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from bulma_bus.errors import DamagedFile
from bulma_bus.frozen import Frozen
from bulma_bus.leases.lease import Lease
from bulma_bus.store.clock import parse_time, stamp
from bulma_bus.store.formats.document import Document, Key
from bulma_bus.store.names import is_handle
from bulma_bus.store.records import Records
from bulma_bus.store.transaction import Transaction
from bulma_bus.text import folded, one_line

WAITING, OPEN, CLAIMED, COMPLETED = "waiting", "open", "claimed", "completed"
BLOCKED, CANCELLED, EXHAUSTED = "blocked", "cancelled", "exhausted"
STATES = (WAITING, OPEN, CLAIMED, COMPLETED, BLOCKED, CANCELLED, EXHAUSTED)
FINISHED = (COMPLETED, CANCELLED, EXHAUSTED)
BUDGETS = ("seconds", "turns", "tokens", "cost")

SYNONYMS = {"done": COMPLETED, "complete": COMPLETED, "canceled": CANCELLED}


class Notice(Frozen):
    """Mail that goes out in the same commit."""

    to: str
    text: str
    task: str
    is_result: bool = False


class TaskFile:
    title = Key()
    claim = Key()
    session = Key()
    claimed_at = Key()
    renewed_at = Key()
    worktree = Key()  # where its holder works
    base = Key()  # the commit there at the claim
    reason = Key()  # why it stopped
    created_at = Key()
    finished_at = Key()

    def __init__(self, document: Document, records: Records) -> None:
        self.document = document
        self.id = document.path.stem
        self.status = _status(document)
        if not self.title:
            raise DamagedFile(document.path, 1, "it has no title", "Add a title key, or delete the file.")
        self.needs = tuple(records.id_from(word) for need in document.names("needs") for word in need.split())
        self.creator, self.assignee, self.holder = (self._agent(key) for key in ("creator", "assignee", "holder"))
        self.budget = {key: limit for key in BUDGETS if (limit := document.number(f"budget_{key}"))}
        self.spent = {key: document.number(f"spent_{key}") for key in BUDGETS}
        if self.status == CLAIMED and not self.holder:
            self.status = OPEN

    @property
    def paths(self) -> tuple[str, ...]:
        return self.document.paths("paths")

    def _agent(self, key: str) -> str:
        if (name := self.document.name(key).lower().removeprefix("@")) and not is_handle(name):
            cause = f"{key} is '{one_line(name, 40)}'"
            raise DamagedFile(self.document.path, self.document.line(key), cause, "Write one agent's name.")
        return name


def _status(document: Document) -> str:
    written = folded(document.get("status") or document.get("state"))
    status = OPEN if written in ("", WAITING) else SYNONYMS.get(written, written)
    if status not in STATES:
        cause, cure = f"'{one_line(written, 40)}' is not a status", f"Write one of {', '.join(STATES[1:])}."
        raise DamagedFile(document.path, document.line("status"), cause, cure)
    return status


class TaskBoard:
    def __init__(self, tx: Transaction) -> None:
        self.tx = tx
        self.records = Records(tx, tx.location.project.bus / "tasks", "task")
        self.notices: list[Notice] = []
        self._files: dict[str, TaskFile | None] = {}

    def get(self, given: str) -> TaskFile:
        document = self.records.get(given)
        task = self._files.get(document.path.stem) or TaskFile(document, self.records)
        self._files[task.id] = task
        return task

    def find(self, task_id: str) -> TaskFile | None:
        """None if it is missing, or damaged, which is reported."""
        if task_id not in self._files:
            path = self.records.find(task_id)
            self._files[task_id] = self.read(path) if path else None
        return self._files[task_id]

    def read(self, path: Path) -> TaskFile | None:
        return self.tx.read_or_report(path, lambda path, data: TaskFile(Document.parse(path, data), self.records))

    @cached_property
    def live(self) -> list[TaskFile]:
        """The unfinished tasks, oldest first."""
        for path in (paths := self.records.paths()):
            if path.stem not in self._files:
                self._files[path.stem] = self.read(path)
        return [task for path in paths if (task := self._files[path.stem]) and task.status not in FINISHED]

    def everything(self) -> list[TaskFile]:
        found = filter(None, map(self.read, (*self.records.paths(), *self.records.paths(finished=True))))
        return sorted(found, key=lambda task: self.records.order(task.id))

    def state(self, task: TaskFile) -> str:
        if task.status != OPEN or not self.waits_on(task):
            return task.status
        return BLOCKED if task.id in self._stopped_by else WAITING

    def waits_on(self, task: TaskFile) -> tuple[str, ...]:
        needs = task.needs if task.status == OPEN else ()
        return tuple(need for need in needs if not ((found := self.find(need)) and found.status == COMPLETED))

    def stopped_by(self, task: TaskFile) -> str | None:
        """The task further up that keeps this one from ever opening."""
        return self._stopped_by.get(task.id) if self.waits_on(task) else None

    def cause(self, task: TaskFile) -> str:
        """Why it is stopped, if it is."""
        if (root := self.stopped_by(task)) is None:
            return task.reason if task.status in (BLOCKED, CANCELLED, EXHAUSTED) else ""
        found = self.find(root)
        return (
            f"{root} is {found.status}: {found.reason}".removesuffix(": ") if found else f"{root} is missing or damaged"
        )

    def lease(self, task: TaskFile) -> Lease | None:
        if task.status != CLAIMED:
            return None
        renewed = parse_time(task.renewed_at) or self.tx.modified(task.document.path) or self.tx.now
        return Lease(task.holder, task.claim, task.session, renewed, self.tx.settings.task_lease_minutes * 60)

    def is_held(self, task: TaskFile) -> bool:
        return (lease := self.lease(task)) is not None and not lease.expired(self.tx.now)

    def held_by(self, name: str) -> list[TaskFile]:
        return [task for task in self.live if task.status == CLAIMED and task.holder == name]

    def open_for(self, name: str) -> list[TaskFile]:
        return [task for task in self.live if task.assignee == name and self.state(task) == OPEN]

    def spent(self, task: TaskFile) -> dict[str, float]:
        """Seconds run while it is claimed, but no further than the end of the lease."""
        running = 0.0
        if lease := self.lease(task):
            until = min(self.tx.now, lease.renewed_at + lease.seconds)
            running = max(0.0, until - (parse_time(task.claimed_at) or until))
        return task.spent | {"seconds": task.spent["seconds"] + int(running)}

    def save(self, task: TaskFile) -> None:
        document, finished = task.document, task.status in FINISHED
        written = {"status": task.status, "holder": task.holder}
        written |= {f"spent_{key}": f"{used:.12g}" for key, used in task.spent.items() if used}
        document.update({key: value for key, value in written.items() if document.get(key) != value})
        if finished:
            task.finished_at = task.finished_at or stamp(self.tx.now)
        self.records.file(document, finished=finished)
        self._files[task.id] = task
        for derived in ("live", "_stopped_by"):
            self.__dict__.pop(derived, None)

    def result_path(self, task_id: str) -> Path:
        return self.records.folder / "results" / f"{task_id}.md"

    @cached_property
    def _stopped_by(self) -> dict[str, str]:
        below: dict[str, list[str]] = {}
        for task in self.live:
            for need in self.waits_on(task):
                below.setdefault(need, []).append(task.id)
        stopped = [need for need in below if not (found := self.find(need)) or found.status not in (OPEN, CLAIMED)]
        causes: dict[str, str] = {}
        for root in stopped:
            reached = list(below[root])
            while reached:
                if (each := reached.pop()) not in causes:
                    causes[each] = root
                    reached += below.get(each, ())
        return causes
