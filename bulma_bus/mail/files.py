"""Messages and threads. A message never changes, and the folder that it lies in says whether it is read."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from bulma_bus.agents.identity import ASSERTED, BOUND, BUS, PERSON
from bulma_bus.core.clock import parse_time, stamp
from bulma_bus.core.document import Document
from bulma_bus.core.errors import BadInput, DamagedFile, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout, under, unescaped
from bulma_bus.core.names import TAG_LENGTH, check_handle, check_name, is_handle, is_name
from bulma_bus.core.table import Table
from bulma_bus.core.text import check_body, decode, did_you_mean, encode, folded, one_line
from bulma_bus.core.transaction import Transaction

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

EVENT = "message"
EVERYONE = "*"
KINDS = ("note", "task", "question", "finding", "decision", "result")
NEEDS_ANSWER = ("task", "question")
UNREAD, OPEN, DONE = STATES = "unread", "open", "done"
_SHORTEST_TAGGED = len("msg-") + 8 + TAG_LENGTH

THREADS = "threads"
_THREAD_COLUMNS = ("id", "from", "reply_to")


class Message(Frozen):
    """A message to one or more agents, or a post to a topic. In JSON, `sender` is `from`."""

    id: str
    sender: str  # a name, or an address such as ann@shop if it came from another repository
    to: tuple[str, ...]  # empty for a post
    kind: str  # note, task, question, finding, decision or result
    body: str
    created_at: str
    trust: str  # the sender's: bound (to a checked session), asserted (only by its own word), person, or bus
    thread: str  # the id of the message or the task that began the thread
    reply_to: str | None  # the id of the message that it answers
    task: str | None  # the task whose budget it was charged to
    refs: tuple[str, ...]  # files to look at
    folder: str | None  # the sender's, which `refs` are relative to
    topic: str | None  # None for a message
    path: Path  # its file
    repository: str | None = None  # the path of the sender's repository, if that is another
    to_repository: str | None = None  # that of the recipients', if this is the copy of a message sent to another

    @classmethod
    def parse(cls, path: Path, data: bytes) -> Message:
        document = Document.parse(path, data)
        message_id, to = path.stem, tuple(name.lower() for name in document.names("to"))
        repository = to_repository = None
        if "from_repository" in document:  # its id ends in a tag, which the name of its file lacks
            repository, tagged = unescaped(document.get("from_repository")), document.name("id")
            message_id = tagged if is_name(tagged) and untagged(tagged) == path.stem else path.stem
        elif "to_repository" in document:  # the copy that its sender keeps
            to_repository = unescaped(document.get("to_repository"))
            to = tuple(map(tidied, document.get("to").split(",")))
        kind, trust, thread = folded(document.get("kind")), folded(document.get("trust")), document.name("thread")
        moment = parse_time(document.get("created_at"))
        return cls(
            message_id,
            _sender(document),
            to,
            kind if kind in KINDS else KINDS[0],
            document.body,
            "" if moment is None else stamp(moment),
            trust if trust in (BOUND, PERSON, BUS) else ASSERTED,
            thread if is_name(thread) else message_id,
            document.name("reply_to") or None,
            document.name("task") or None,
            document.paths("refs"),
            document.get("folder") or None,
            document.get("topic").strip().lower() or None,
            path,
            repository,
            to_repository,
        )

    def to_json(self) -> dict[str, Any]:
        return {"from" if key == "sender" else key: value for key, value in super().to_json().items()}


def _sender(document: Document) -> str:
    """An address if the message is from another repository, so that it cannot pass for one of this. Else a name."""
    if "from_repository" in document:
        # A message never changes, and format 2 had the address in a key of its own.
        sender = tidied((document.get("from_address") or document.get("from")).strip())
        name, repository = split(sender)
        is_valid, cause = is_handle(name) and bool(repository), "it names no sender like ann@shop"
    else:
        sender = document.name("from").lower()
        is_valid, cause = is_handle(sender), "it names no sender"
    if not is_valid:
        raise DamagedFile(document.path, document.line("from"), cause, "Add a from key, or delete the file.")
    return sender


def state_of(message: Message) -> str:
    return message.path.parent.name


def order(message_id: str) -> tuple[int, str]:
    return len(message_id), message_id


def check_text(tx: Transaction, body: str) -> None:
    if not body.strip():
        raise BadInput("The text is empty. Give it as an argument, or with --body-file PATH.")
    size, limit = len(check_body(body)), tx.settings.body_limit_bytes
    if size > limit:
        raise BadInput(f"The text has {size:,} bytes, and the limit is {limit:,.0f}. Put it in a file, and give --ref.")


def check_kind(kind: str) -> str:
    if kind.lower() not in KINDS:
        raise BadInput(f"'{one_line(kind, 40)}' is not a kind of message. {did_you_mean(kind, KINDS)}")
    return kind.lower()


# Mailboxes


class Mailbox:
    """The messages of one agent, or of the user, in a folder for each of the `STATES`."""

    def __init__(self, tx: Transaction, name: str) -> None:
        self.tx = tx
        self.name = name
        self.folder = under(mail_folder(tx), check_handle(name, "agent name"))

    def ids(self, state: str) -> list[str]:
        """Oldest first."""
        names = self.tx.names(self.folder / state)
        return sorted((name[:-3] for name in names if name.endswith(".md")), key=order)

    def path(self, state: str, message_id: str) -> Path:
        return under(self.folder, state) / f"{message_id}.md"

    def get(self, state: str, message_id: str) -> Message | None:
        """None if it is not there, or damaged, which is reported."""
        return self.tx.read_or_report(self.path(state, message_id), Message.parse)

    def messages(self, state: str, limit: int | None = None) -> list[Message]:
        return list(filter(None, (self.get(state, each) for each in self.ids(state)[:limit])))

    def find(self, message_id: str) -> Message | None:
        if "/" in message_id or "\0" in message_id or len(message_id) > 200:
            return None
        found = next(filter(None, (self.get(state, message_id) for state in STATES)), None)
        if found or untagged(message_id) == message_id:
            return found
        found = self.find(untagged(message_id))
        return found if found and found.id == message_id else None

    def finish(self, message: Message) -> bool:
        """Mark it as dealt with. False if it was sent to someone else."""
        is_own = message.path.parent.parent == self.folder and not message.to_repository
        if is_own:
            self.file(message, DONE)
        return is_own

    def file(self, message: Message, state: str) -> None:
        if (target := self.path(state, message.path.stem)) != message.path:
            self.tx.move(message.path, self.tx.unused(target))


def mail_folder(tx: Transaction) -> Path:
    return under(tx.location.project.bus, "mail")


def mailboxes(tx: Transaction) -> list[Mailbox]:
    folder = mail_folder(tx)
    return [Mailbox(tx, name) for name in tx.names(folder) if is_handle(name) and not (folder / name).is_file()]


def find_anywhere(tx: Transaction, message_id: str, first: str) -> Message:
    """A message by its id, looked for in the mailbox of `first` and then in all."""
    own = Mailbox(tx, first)
    if found := own.find(message_id):
        return found
    for box in mailboxes(tx):
        if found := box.find(message_id):
            return found
    for error in tx.damage:
        if Path(error.path).stem in (message_id, untagged(message_id)):
            raise DamagedFile(error.path, error.line, error.cause, "Correct it, or run read, which sets it aside.")
    nearest = did_you_mean(message_id, [*own.ids(OPEN), *own.ids(UNREAD)[:100]], otherwise="transcript lists them.")
    raise BadInput(f"There is no message '{one_line(message_id, 40)}'. {nearest}")


# Threads


class Row(Frozen):
    """A reply, as its thread lists it."""

    id: str
    sender: str
    reply_to: str


class Thread:
    """The table of a thread's replies, which counts them towards its limit."""

    def __init__(self, tx: Transaction, thread: str) -> None:
        self._tx = tx
        self.id = thread
        self._path = tx.location.project.bus / THREADS / f"{check_name(thread, 'thread')}.md"
        self._table = parse_thread(self._path, tx.read(self._path) or b"")

    def check_room(self, limit: float) -> None:
        sent = sum(row["from"] != BUS for row in self._table.rows)
        if self.id.startswith("msg-"):  # a task's thread has no first message
            sent += 1
        if sent >= limit:
            raise Refused(
                f"The thread {self.id} has reached its limit of {limit:g} messages. "
                "Do not open a new one to go on: stop, and tell the user what is still open."
            )

    def add(self, rows: Iterable[Row]) -> None:
        """Those that it lacks. The first message of a thread has no row, so that a plain send commits one file."""
        known = {row["id"] for row in self._table.rows}
        for row in rows:
            if row.id not in known:
                self._table.add({"id": row.id, "from": row.sender, "reply_to": row.reply_to})
        self._tx.write(self._path, encode(self._table.render()))

    def rows(self) -> list[Row]:
        return [Row(row["id"], row["from"], row["reply_to"]) for row in self._table.rows]

    def replies_to(self, message_id: str) -> list[str]:
        return [row["id"] for row in self._table.rows if row["reply_to"] == message_id]


def parse_thread(path: Path, data: bytes) -> Table:
    return Table(path, decode(path, data), _THREAD_COLUMNS)


# Addresses and ids between repositories


def address(name: str, repository: str) -> str:
    """`ann@shop`. It has `%XX` for odd characters, so that it is one harmless word in a shell, a list or a prompt."""
    return f"{name}@" + "".join(char if char.isalnum() else quote(os.fsencode(char)) for char in repository)


def split(target: str) -> tuple[str, str]:
    """The agent in lower case, and the repository, which is empty if none is named."""
    name, _, repository = target.removeprefix("@").partition("@")
    return name.lower(), repository


def tidied(written: str) -> str:
    """An address from a file or a caller, as `address` writes it."""
    name, repository = split(written)
    return address(name, unescaped(repository)) if repository else name


def untagged(message_id: str) -> str:
    """The name of a received message's file. Those are all of one length, since their order is that of arrival."""
    return message_id[:-TAG_LENGTH] if len(message_id) >= _SHORTEST_TAGGED else message_id


def states_abroad(tx: Transaction, copy: Message) -> dict[str, str]:
    """The state of a message sent to another repository, for each recipient that still has it there."""
    there = Checkout.of(tx.location.home, copy.to_repository or "")
    states = {each: state_in(there, split(each)[0], untagged(copy.id)) for each in copy.to}
    return {each: state for each, state in states.items() if state}


def state_in(project: Checkout, name: str, stem: str) -> str | None:
    """A message only moves on through the states, so one look at each in turn finds it, with no transaction."""
    box = project.bus / "mail" / name
    return next((each for each in STATES if is_handle(name) and os.path.lexists(box / each / f"{stem}.md")), None)
