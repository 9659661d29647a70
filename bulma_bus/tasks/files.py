"""tasks/: the files, and the states that follow from them."""

from __future__ import annotations

import os
import time
from functools import cached_property, lru_cache
from pathlib import Path

from bulma_bus.agents import roster
from bulma_bus.agents.identity import BUS
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.core import disk
from bulma_bus.core.clock import parse_time, stamp
from bulma_bus.core.document import Document, Key
from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.lease import Lease
from bulma_bus.core.location import FolderKey, Location
from bulma_bus.core.names import is_handle, is_name
from bulma_bus.core.records import Records
from bulma_bus.core.text import folded, lines, one_line, quoted
from bulma_bus.core.transaction import Transaction
from bulma_bus.hosts.session import has_died, same_session

WAITING, OPEN, CLAIMED, COMPLETED = "waiting", "open", "claimed", "completed"
BLOCKED, CANCELLED, EXHAUSTED = "blocked", "cancelled", "exhausted"
STATES = (WAITING, OPEN, CLAIMED, COMPLETED, BLOCKED, CANCELLED, EXHAUSTED)
FINISHED = (COMPLETED, CANCELLED, EXHAUSTED)
SETTLED = (COMPLETED, CANCELLED)
BUDGETS = ("seconds", "turns", "tokens", "cost")
FOLDER = "tasks"
RUN_PREFIX = "run-"  # of the names of run's own agents
START = "start"  # in `builds_on`
RUN_TASK = "run_task"  # a key that only the files of run's own agents have

_BUDGET_KEYS = [(name, f"budget_{name}") for name in BUDGETS]
_SPENT_KEYS = [(name, f"spent_{name}") for name in BUDGETS]

SYNONYMS = {"done": COMPLETED, "complete": COMPLETED, "canceled": CANCELLED}

_MARKED = "Its file was edited to say completed. That does not count for work that run has begun."

QUESTION_KEPT = 8000
# Some disks keep times no finer than this, so a file that is younger could change again without showing it.
SETTLING_SECONDS = 2.0
FINISH_LOG = "finished.log"
OLDER_PASSED = 20  # a few older lines among the newer ones may be from a wrong clock


class TaskFile:
    title = Key()
    claim = Key()
    session = Key()
    claimed_at = Key()
    renewed_at = Key()
    renewed_before = Key()  # the last renewal before a gap of more than a lease, which may be only a wrong clock
    ignores_case = Key()  # whether its holder's disk does
    worktree = FolderKey()  # where its holder works
    base = Key()  # the commit there at the claim
    reason = Key()  # why it stopped
    created_at = Key()
    blocked_at = Key()
    finished_at = Key()
    branch = Key()  # where its work is
    job = Key()  # its latest job
    job_checkout = Key()  # the name of the folder under the home that has that job's bus
    job_holder = Key()  # who held it when that job began; empty once the job is over
    edited = Key()  # set if it was edited after that job took its text
    question = Key()  # what that job waits for the user to answer
    asked = Key()  # the ids of its holders' questions to the user that name no task, and so are not on its thread
    artifacts = Key()  # the ids of those that it was completed with
    caveat = Key()  # what to know before relying on its work, such as `waived`
    # The rest are for a task that `run` works on.
    branch_start = Key()  # the commit at which its branch began
    starts_from = Key()  # the branch that had that commit
    text_given = Key()  # a checksum of the text that its agent was last shown, until the task is completed
    text_given_at = Key()  # its branch's tip then, if that was in the middle of a launch
    no_change = Key()  # set if its agent said that it needs no commit
    handed_in = Key()  # when, while it waits to be accepted
    ended_on = Key()  # the commit with which its job handed it in
    sent_back = Key()  # why it last was
    times_sent_back = Key()  # since it last stopped
    unaccepted = Key()  # how many commits of its own it had when `run` left it to the user
    verdicts_told = Key()  # how many of its job's results its story has
    owes_check = Key()  # set once a run with --check has begun it
    set_up = Key()  # a checksum of the --setup that its worktree is ready for; empty for a new worktree
    tidy_to = Key()  # the commit to put its worktree back to, while one of run's own steps is under way there
    conflicts = Key()  # the commits whose merge its agents have been given
    commit = Key()  # the one that was accepted
    merged = Key()  # its branch's tip after run's clean merges on top of that, which keep its verdicts
    checked = Key()  # the last of those two that passed --check
    onto = Key()  # the branch that it is to land on, or has landed on
    landing = Key()  # the commit that that branch is being moved to. Git says whether it was
    landed = Key()  # the commit with which it is on that branch
    reworks = Key()  # the commit that had its work when the user last reopened it, to which its branch has to add
    graph = Key()  # the one that `run` starts its jobs in. It owes their verdicts, as it may owe a check
    diff = Key()  # the two commits between which its own work lies, once it is completed
    lines = Key()  # how many that adds and removes, as in `+12 -3`
    held_up = Key()  # why it cannot go on or land until the user has done something, which is no answer

    def __init__(self, document: Document, records: Records) -> None:
        self.document = document
        self.id = document.path.stem
        self.status = _status(document)
        if not self.title:
            raise DamagedFile(document.path, 1, "it has no title", "Add a title key, or delete the file.")
        self.needs = tuple(records.id_from(word) for need in document.names("needs") for word in need.split())
        self.creator, self.assignee, self.holder = map(self._agent, ("creator", "assignee", "holder"))
        self.budget = {name: limit for name, key in _BUDGET_KEYS if (limit := document.number(key))}
        self.spent = {name: document.number(key) for name, key in _SPENT_KEYS}
        if self.status == CLAIMED and not self.holder:
            self.status = OPEN
        if self.status == COMPLETED and self.text_given:
            # An edit is only a claim once `run` has launched an agent, which may have made it.
            self.status, self.finished_at, self.unaccepted = BLOCKED, "", self.unaccepted or "1"
            self.reason = lines(_MARKED, self.reason)

    @cached_property
    def paths(self) -> tuple[str, ...]:
        return self.document.paths("paths")

    @property
    def builds_on(self) -> dict[str, str]:
        """The commits that its branch must contain: by the task whose work each is, and by `start` for the rest."""
        pairs = (each.rpartition("=") for each in self.document.paths("builds_on"))
        return {name: commit for name, _, commit in pairs if name and commit.isalnum()}

    @builds_on.setter
    def builds_on(self, commits: dict[str, str]) -> None:
        if commits != self.builds_on:
            self.document.set("builds_on", ",".join(f"{name}={commit}" for name, commit in commits.items()))

    @property
    def has_job(self) -> bool:
        """Whether a job is under way for it."""
        if not self.job_holder:
            return False
        is_folder_name = self.job_checkout not in ("", os.pardir) and os.sep not in self.job_checkout
        return is_name(self.job) and is_folder_name

    @property
    def is_with_run(self) -> bool:
        return bool(self.branch_start) and self.holder.startswith(RUN_PREFIX)

    @property
    def waits_for_user(self) -> bool:
        """Whether its job does."""
        return bool(self.question) and self.has_job

    @property
    def waits_to_land(self) -> bool:
        """Whether it is completed, and the user has to do something before it can land."""
        return self.status == COMPLETED and bool(self.held_up) and not self.landed

    @property
    def is_filed_away(self) -> bool:
        """A finished task that waits for the user, as an exhausted one does, stays beside the unfinished ones."""
        return self.status in SETTLED and not self.waits_to_land

    def _agent(self, key: str) -> str:
        if (name := self.document.name(key).lower().removeprefix("@")) and not is_handle(name):
            cause = f"{key} is '{one_line(name, 40)}'"
            raise DamagedFile(self.document.path, self.document.line(key), cause, "Write one agent's name.")
        return name


def run_lock(location: Location, name: str) -> Path:
    """The one that a run holds while it works on a task, by the name of the task's agent; or another of a run's."""
    return location.machinery / "locks" / name


def _status(document: Document) -> str:
    written = folded(document.get("status") or document.get("state"))
    status = OPEN if written in ("", WAITING) else SYNONYMS.get(written, written)
    if status not in STATES:
        cause, cure = f"'{one_line(written, 40)}' is not a status", f"Write one of {', '.join(STATES[1:])}."
        raise DamagedFile(document.path, document.line("status"), cause, cure)
    return status


class Notice(Frozen):
    """Mail that goes out in the same commit."""

    to: str
    text: str
    task: str
    is_result: bool = False


class TaskBoard:
    def __init__(self, tx: Transaction, *, ignores_case: bool = False) -> None:
        self.tx = tx
        self.records = Records(tx, tx.location.project.bus / FOLDER, "task")
        self.notices: list[Notice] = []
        self.dropped_jobs: dict[str, str] = {}  # by id, what happened to each task whose job this commit aborts
        self.ignores_case = ignores_case  # whether the caller's disk is known to
        self._files: dict[str, TaskFile | None] = {}
        self._shared: dict[str, TaskFile] = {}  # from `_open_tasks`

    def get(self, given: str) -> TaskFile:
        """The task that a caller names, in a copy that may be changed."""
        if task := self._files.get(given):
            return task
        document = self.records.get(given)
        task = self._files.get(document.path.stem) or TaskFile(document, self.records)
        self._files[task.id] = task
        return task

    def find(self, task_id: str) -> TaskFile | None:
        """None if it is missing, or damaged, which is reported."""
        if task_id not in self._files:
            if task_id in self._shared:
                return self._shared[task_id]
            path = self.records.find(task_id)
            self._files[task_id] = self.read(path) if path else None
        return self._files[task_id]

    def read(self, path: Path) -> TaskFile | None:
        return self.tx.read_or_report(path, lambda path, data: TaskFile(Document.parse(path, data), self.records))

    @cached_property
    def live(self) -> list[TaskFile]:
        """The unfinished tasks, oldest first. To change one that is open, `get` it first."""
        known, found = _open_tasks(self.records.folder), []
        ids = self.records.stems()
        if len(known) > 2 * len(ids):  # most have finished
            known.clear()
        for task_id in ids:
            task = self._listed(task_id, known)
            if task and task.status not in FINISHED:
                found.append(task)
        return found

    @property
    def ended_in_sight(self) -> list[TaskFile]:
        """The finished tasks that are not filed away."""
        ended = set(self.records.stems()) - {task.id for task in self.live}
        return [task for task in map(self.find, sorted(ended)) if task and not task.is_filed_away]

    def _listed(self, task_id: str, known: dict[str, tuple[Signature, TaskFile]]) -> TaskFile | None:
        if task_id in self._files:
            return self._files[task_id]
        earlier, task = known.get(task_id, (None, None))
        path = task.document.path if task else self.records.folder / f"{task_id}.md"  # a new one is slow to make
        current = None if self.tx.has_changed(path) else signature(path)  # a commit has its own version
        if current is None or current != earlier:
            task = self.read(path)
        if current and task and task.status == OPEN:
            known[task_id], self._shared[task_id] = (current, task), task
        else:
            self._files[task_id] = task
        return task

    def everything(self) -> list[TaskFile]:
        found = filter(None, map(self.read, (*self.records.paths(), *self.records.paths(finished=True))))
        return sorted(found, key=lambda task: self.records.order(task.id))

    def state(self, task: TaskFile) -> str:
        if task.status != OPEN or not self.waits_on(task):
            return task.status
        return BLOCKED if task.id in self._stopped_by else WAITING

    def waits_on(self, task: TaskFile) -> tuple[str, ...]:
        return self.unmet(task) if task.status == OPEN and task.needs else ()

    def unmet(self, task: TaskFile) -> tuple[str, ...]:
        return tuple(need for need in task.needs if not ((found := self.find(need)) and found.status == COMPLETED))

    def stopped_by(self, task: TaskFile) -> str | None:
        """The task further up that keeps this one from ever opening."""
        return self._stopped_by.get(task.id) if self.waits_on(task) else None

    def cause(self, task: TaskFile) -> str:
        """Why it is stopped, if it is."""
        if (root := self.stopped_by(task)) is None:
            return task.reason if task.status in (BLOCKED, CANCELLED, EXHAUSTED) else ""
        found = self.find(root)
        if not found:
            return f"{quoted(root)} is missing or damaged"
        return f"{root} is {found.status}: {found.reason}".removesuffix(": ")

    def lease(self, task: TaskFile) -> Lease | None:
        if task.status != CLAIMED:
            return None
        renewed = roster.nearest_time(self.tx.now, task.renewed_at, task.renewed_before)
        renewed = renewed or self.tx.modified(task.document.path) or self.tx.now
        return Lease(task.holder, task.claim, task.session, renewed, self.tx.settings.task_lease_minutes * 60)

    def is_held(self, task: TaskFile) -> bool:
        lease = self.lease(task)
        if lease and task.is_with_run and disk.is_locked(run_lock(self.tx.location, task.holder)):
            return True  # whatever the clock says, as after the machine has slept
        if lease and task.has_job:  # a job outlasts the sessions that work on it
            return bool(task.question) or not (lease.expired(self.tx.now) or self._run_was_killed(task))
        return lease is not None and not lease.expired(self.tx.now) and not self.holder_has_died(task)

    def holder_has_died(self, task: TaskFile) -> bool:
        agent = self._agents.get(task.holder)
        if agent is None:
            return False
        # The claim may have been made with --as, by someone whom the end of the agent's host does not concern.
        in_host = same_session(task.session, agent.session) or has_died(task.session)
        return roster.was_killed(agent) or (in_host and has_died(agent.session))

    def has_gap(self, task: TaskFile) -> bool:
        """Whether its last renewal is more than a lease away. Either nobody was at work, or a clock was wrong."""
        lease = self.lease(task)
        return lease is not None and abs(self.tx.now - self._last_stamp(task, lease)) > lease.seconds

    def held_by_others(self, name: str) -> list[TaskFile]:
        """The live claims on paths. The bus holds tasks for callers without a name, who are not one agent."""
        claimed = (task for task in self.live if task.status == CLAIMED and (task.holder != name or name == BUS))
        return [task for task in claimed if task.paths and self.is_held(task)]

    def held_by(self, name: str) -> list[TaskFile]:
        return [task for task in self.live if task.status == CLAIMED and task.holder == name]

    def open_for(self, name: str) -> list[TaskFile]:
        return [task for task in self.live if task.assignee == name and self.state(task) == OPEN]

    def spent(self, task: TaskFile) -> dict[str, float]:
        """Seconds run while it is claimed, but not through a gap in its renewals, or a wait for the user.

        `run` charges its own tasks, by a clock that stands still while the machine sleeps.
        """
        running = 0.0
        if (lease := self.lease(task)) and not (task.waits_for_user or task.is_with_run):
            until = self._last_stamp(task, lease) if self.has_gap(task) else self.tx.now
            running = max(0.0, until - (parse_time(task.claimed_at) or until))
        return task.spent | {"seconds": task.spent["seconds"] + int(running)}

    def save(self, task: TaskFile) -> None:
        document = task.document
        written = {"status": task.status, "holder": task.holder}
        written |= {f"spent_{key}": f"{used:.12g}" for key, used in task.spent.items() if used}
        document.update({key: value for key, value in written.items() if document.get(key) != value})
        if task.status in FINISHED and not task.finished_at:
            task.finished_at = stamp(self.tx.now)
            self.tx.append(self.records.folder / FINISH_LOG, f"{task.finished_at} {task.id}")
        self.records.file(document, finished=task.is_filed_away)
        self._files[task.id] = task
        for derived in ("live", "_stopped_by"):
            self.__dict__.pop(derived, None)

    def tell(self, to: str, task: TaskFile, text: str) -> None:
        self.notices.append(Notice(to, text, task.id))

    def result_path(self, task_id: str) -> Path:
        return self.records.folder / "results" / f"{task_id}.md"

    def result(self, task: TaskFile) -> str | None:
        data = self.tx.read(self.result_path(task.id)) if task.status in FINISHED else None
        return None if data is None else data.decode(errors="replace")

    def answers_folder(self, task_id: str) -> Path:
        return self.records.folder / "answers" / task_id

    def _run_was_killed(self, task: TaskFile) -> bool:
        """`run` holds a task for all the sessions of its job, so without it nobody is at work."""
        agent = self._agents.get(task.holder)
        return bool(agent and agent.document.get(RUN_TASK) and not agent.left_at and roster.was_killed(agent))

    def _last_stamp(self, task: TaskFile, lease: Lease) -> float:
        return parse_time(task.renewed_at) or lease.renewed_at

    @cached_property
    def _agents(self) -> dict[str, AgentFile]:
        return {agent.name: agent for agent in Roster(self.tx).all()}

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


# Not reading an open task twice


Signature = tuple[int, int, int, int]


def signature(path: Path) -> Signature | None:
    """Take it before reading. If it is the same later, so is the content. None if that could not be relied on."""
    try:
        found = os.lstat(path)
    except OSError:
        return None
    if abs(time.time() - found.st_ctime) < SETTLING_SECONDS:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


@lru_cache(maxsize=4)
def _open_tasks(folder: Path) -> dict[str, tuple[Signature, TaskFile]]:
    """The open tasks that this process last read in `folder`, by id. Threads share them, so none is changed.

    They are most of a large board. With them, a reader that must start again and a writer under the lock are brief.
    """
    return {}


# The log of finished tasks


def finished_since(records: Records, moment: float) -> list[Path]:
    """The files of the tasks that may have finished since `moment`."""
    tasks, older = set(), 0
    for line in records.tx.log(records.folder / FINISH_LOG).newest_first():
        written, _, task = line.partition(" ")
        if (at := parse_time(written)) is None:
            continue
        if at >= int(moment):
            tasks.add(task.strip())
        elif (older := older + 1) > OLDER_PASSED:
            break
    paths = set(filter(None, map(records.find, tasks)))
    modified = records.tx.modified
    if not older and (modified(records.finished) or 0) >= moment:  # the log does not reach back, as if it was deleted
        paths |= {path for path in records.paths(finished=True) if (modified(path) or 0) >= moment}
    return sorted(paths)


# The user's answers


class TaskAnswer(Frozen):
    """What the user said about a task."""

    at: str  # when, in UTC
    question: str  # what an agent or its job asked, or why the task was blocked
    text: str
    relayed: bool  # it did not come from a person's terminal
    item: str  # what was answered: an id in the inbox, a message's id, or a job's


def add_answer(
    board: TaskBoard, task: TaskFile, *, question: str, text: str, relayed: bool, item: str, at: str = ""
) -> None:
    fields = {"created_at": at or stamp(board.tx.now), "question": as_kept(question), "item": item}
    _answer_records(board, task).create(fields | {"by": "relayed" if relayed else "user"}, text)


def keep_reason(board: TaskBoard, task: TaskFile) -> None:
    """A blocked task is reopened. Its next holder should know what stopped the last, even if nobody answered."""
    if task.reason and as_kept(task.reason) not in (each.question for each in exchanges(board, task)):
        _answer_records(board, task).create({"created_at": stamp(board.tx.now), "question": as_kept(task.reason)}, "")


def answers_of(board: TaskBoard, task: TaskFile) -> tuple[TaskAnswer, ...]:
    """Oldest first."""
    return tuple(each for each in exchanges(board, task) if each.text.strip())


def exchanges(board: TaskBoard, task: TaskFile) -> list[TaskAnswer]:
    """The answers; and with no text, why it was blocked each time that it was reopened without one."""
    return [
        TaskAnswer(each.get("created_at"), each.get("question"), each.body, each.name("by") != "user", each.get("item"))
        for each in _answer_records(board, task).documents()
    ]


def as_kept(question: str) -> str:
    return question.strip()[:QUESTION_KEPT]


def _answer_records(board: TaskBoard, task: TaskFile) -> Records:
    return Records(board.tx, board.answers_folder(task.id), "answer")
