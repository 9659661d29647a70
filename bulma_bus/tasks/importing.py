"""Putting a backlog's items on the board: which are new, what they need, and what is said of the rest."""

from __future__ import annotations

import json
import os
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bulma_bus.agents.identity import Actor
from bulma_bus.core.document import MAX_TITLE
from bulma_bus.core.errors import BadInput, DamagedFile, Refused
from bulma_bus.core.frozen import Frozen, jsonable
from bulma_bus.core.records import once
from bulma_bus.core.text import count, decode, did_you_mean, joined, lines, quoted, repeat, some, table, titled
from bulma_bus.core.transaction import digest
from bulma_bus.tasks import adding
from bulma_bus.tasks.adding import Plan
from bulma_bus.tasks.files import COMPLETED, TaskBoard
from bulma_bus.tasks.text import LISTED

RECEIPTS = "imported.jsonl"
MAX_TASKS = 10_000  # others wait while they are written
FINISHED, BEFORE = "finished", "imported before"


class Item(Frozen):
    """One entry of a backlog. The needs of its plan are the names or links of other items."""

    name: str  # no other in its backlog has it
    plan: Plan
    marks: tuple[str, ...]  # checksums by which it is known again, the most exact first
    link: str = ""  # one that is its alone, by which it is known in any backlog
    why_not: str = ""  # why it is left out, if the backlog says so


class Backlog(Frozen):
    items: tuple[Item, ...]
    heading: str = ""
    file: str = ""  # from the checkout's top if it is inside; empty for a pipe
    is_own: bool = False  # in our own YAML, a need may be a task's number, and an unknown one is a mistake


class ImportedItem(Frozen):
    """An item of a backlog, and what became of it."""

    name: str  # its name or id there, or its line
    title: str
    task: str | None  # the one that it is, since this import or an earlier one
    why: str | None = None  # why it was left out, such as `finished` or `imported before`


class Imported(Frozen):
    """What `task.import_` added, and what it left out."""

    ids: Mapping[str, str]  # each task's id by its name in the file, also if it was imported before
    already_done: bool  # all that it would add was imported before
    added: tuple[ImportedItem, ...] = ()
    left_out: tuple[ImportedItem, ...] = ()
    dry_run: bool = False


def marks_of(*identities: object) -> tuple[str, ...]:
    return tuple(digest(ascii(each).encode())[:16] for each in identities)


def plan_of(title: str, body: str, needs: Sequence[str]) -> Plan:
    """Other tools allow longer titles. The body then begins with the whole of it."""
    if len(line := " ".join(title.split())) > MAX_TITLE:
        line, body = f"{line[: MAX_TITLE - 1].rstrip()}…", joined("\n\n", line, body)
    return Plan(line, tuple(needs), body=body)


def import_(board: TaskBoard, actor: Actor, backlog: Backlog, key: str | None) -> Imported:
    receipts = _Receipts(board, backlog)
    ids = receipts.tasks()
    why_not = {item.name: item.why_not or BEFORE for item in backlog.items if item.why_not or item.name in ids}

    def add() -> str:
        _add_new(board, actor, backlog, receipts, ids, why_not)
        return ",".join(ids.get(item.name, "") for item in backlog.items)

    content = jsonable({item.name: item.plan for item in backlog.items})
    record, is_repeat = once(board.tx, f"task {actor.name}", key, content, add)
    told = []
    for item, task in zip(backlog.items, record.split(","), strict=False):
        why = (BEFORE if task else item.why_not or "left out before") if is_repeat else why_not.get(item.name)
        told.append(ImportedItem(item.name, item.plan.title, task or None, why))
    added, left_out = tuple(each for each in told if not each.why), tuple(each for each in told if each.why)
    already_done = not added and any(each.why == BEFORE for each in left_out)
    return Imported({each.name: each.task for each in told if each.task}, already_done, added, left_out)


def as_rehearsal(done: Imported) -> Imported:
    """Without the ids of the new tasks, which others may take meanwhile."""
    earlier = {each.name: each.task for each in done.left_out if each.task}
    return done.replace(ids=earlier, added=tuple(each.replace(task=None) for each in done.added), dry_run=True)


def _add_new(
    board: TaskBoard, actor: Actor, backlog: Backlog, receipts: _Receipts, ids: dict[str, str], why_not: dict[str, str]
) -> None:
    """`ids` has the tasks of the items that were imported before, and gains the new ones."""
    needs = _needs(board, backlog, receipts, ids, why_not)
    new = [item for item in backlog.items if item.name not in why_not]
    if len(new) > MAX_TASKS:
        raise BadInput(f"This would add {len(new):,} tasks, and one import adds up to {MAX_TASKS:,}. Split the list.")
    adding.refuse_cycle({item.name: needs[item.name] for item in new})
    ids |= {item.name: board.records.new_id() for item in new}
    for item in new:
        try:
            adding.add(board, actor, item.plan.replace(needs=needs[item.name]), ids[item.name], ids)
        except (BadInput, Refused) as error:
            raise type(error)(f"In the task {quoted(item.name, 40)}: {error}") from None
    receipts.add(new, ids)


def _needs(
    board: TaskBoard, backlog: Backlog, receipts: _Receipts, ids: Mapping[str, str], why_not: dict[str, str]
) -> dict[str, tuple[str, ...]]:
    """Of each new item, the items and tasks that it waits for. One that would wait in vain joins `why_not`."""
    items = {word.lower(): item for item in backlog.items for word in (item.link, item.name) if word}
    needs: dict[str, tuple[str, ...]] = {}
    needed_by, missing = defaultdict(list), []
    for item in (each for each in backlog.items if each.name not in why_not):
        found = []
        for need in item.plan.needs:
            other = items.get(need.lower())
            task = ids.get(other.name) if other else _on_the_board(board, backlog, need) or receipts.task_named(need)
            earlier = board.find(task) if task else None  # a pruned one had ended
            if other and other.why_not == FINISHED:  # only for the sake of its work, which may not be merged yet
                found += [other.name] if earlier and earlier.status == COMPLETED else []
            elif task:
                found += [other.name if other else task] if earlier else []
            elif other:
                found.append(other.name)
                needed_by[other.name].append(item.name)
            elif backlog.is_own:
                hint = did_you_mean(need, items)
                raise BadInput(f"{quoted(item.name, 40)} needs {quoted(need, 40)}, which is no task. {hint}")
            else:
                missing.append((item.name, f"needs {quoted(need)}, which is not in the list"))
        needs[item.name] = tuple(found)
    why_not.update(reversed(missing))
    reached = list(why_not)
    while reached:
        for name in needed_by[need := reached.pop()]:
            if name not in why_not:
                why_not[name] = f"needs {quoted(need)}, which is left out"
                reached.append(name)
    return needs


def _on_the_board(board: TaskBoard, backlog: Backlog, need: str) -> str | None:
    task = board.records.id_from(need) if backlog.is_own else need
    return task if board.records.find(task) else None


class _Receipt(Frozen):
    task: str
    name: str
    file: str
    heading: str  # a checksum
    link: str
    marks: str


class _Receipts:
    """A line for each item that has been imported. It outlives the task, so that a pruned one does not come back."""

    def __init__(self, board: TaskBoard, backlog: Backlog) -> None:
        self._tx, self._backlog, self._path = board.tx, backlog, board.records.folder / RECEIPTS
        self._heading = marks_of(backlog.heading)[0]
        self._text = decode(self._path, self._tx.read(self._path) or b"").rstrip()
        receipts = list(self._read())
        self._by_link = {each.link.lower(): each.task for each in receipts if each.link}
        sources = {source for source in {(each.file, each.heading) for each in receipts} if self._is_same(*source)}
        self._own = [each for each in receipts if (each.file, each.heading) in sources]
        self._by_name = {each.name.lower(): each.task for each in self._own}

    def tasks(self) -> dict[str, str]:
        """By the name of each item that was imported before. A receipt counts once, as two items may read alike."""
        items = sorted(self._backlog.items, key=lambda item: bool(item.why_not))  # a ticked twin may never have had one
        found = {item.name: task for item in items if (task := self._by_link.get(item.link.lower()))}
        taken, by_mark = set(found.values()), defaultdict[str, deque[_Receipt]](deque)
        for receipt in self._own:
            for mark in receipt.marks.split():
                by_mark[mark].append(receipt)
        for rank in range(max((len(item.marks) for item in items), default=0)):
            for item in (each for each in items if rank < len(each.marks)):
                alike = by_mark[item.marks[rank]]
                while alike and item.name not in found:
                    receipt = alike.popleft()
                    if receipt.task not in taken and not (receipt.link and item.link):
                        found[item.name] = receipt.task
                        taken.add(receipt.task)
        return found

    def task_named(self, need: str) -> str | None:
        return self._by_link.get(need.lower()) or self._by_name.get(need.lower())

    def add(self, items: Sequence[Item], ids: Mapping[str, str]) -> None:
        source = self._backlog.file, self._heading
        new = [_Receipt(ids[each.name], each.name, *source, each.link, " ".join(each.marks)) for each in items]
        if new:
            self._tx.write(self._path, f"{lines(self._text, *(json.dumps(each.to_json()) for each in new))}\n".encode())

    def _is_same(self, file: str, heading: str) -> bool:
        """A pipe has no path, and a file may have been moved. Then only the heading can tell."""
        if file and file == self._backlog.file:
            return True
        is_another = file and self._backlog.file and os.path.exists(Path(str(self._tx.location.checkout), file))
        return not is_another and heading == self._heading

    def _read(self) -> Iterator[_Receipt]:
        for number, line in enumerate(self._text.split("\n"), 1):
            try:
                if line.strip():
                    fields = json.loads(line)
                    yield _Receipt(*(str(fields[key]) for key in _Receipt._fields))
            except (ValueError, TypeError, KeyError):
                cure = "Put it right, or delete it; its item is then imported again."
                raise DamagedFile(self._path, number, "this line is not an import's receipt", cure) from None


def text(done: Imported) -> str:
    verb, left = ("Would add", "Would leave out") if done.dry_run else ("Added", "Left out")
    rows = [(each.name, each.task or "", quoted(each.title, 70)) for each in done.added[:LISTED]]
    usual = {why: sum(each.why == why for each in done.left_out) for why in (FINISHED, BEFORE)}
    others = [
        f"{quoted(each.name, 40)} {quoted(each.title, 50)}: {each.why}"
        for each in done.left_out
        if each.why not in usual
    ]
    counts = [f"{number} {why}" for why, number in usual.items() if number]
    return lines(
        repeat(done.already_done, f"{verb} {count(len(done.added), 'task')}."),
        table(("name", "task", "title"), rows),
        len(done.added) > LISTED and f"and {len(done.added) - LISTED} more; --json has them all",
        titled(f"{left} {len(done.left_out)}:", [*counts, *some(others, LISTED, "--json")]),
    )
