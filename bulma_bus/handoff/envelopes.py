"""Requests and results: ENVELOPE.md, and all of them under envelopes/."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from bulma_bus.core import disk
from bulma_bus.core.clock import parse_time, stamp
from bulma_bus.core.document import Document
from bulma_bus.core.errors import BadInput, DamagedFile
from bulma_bus.core.frozen import Frozen, jsonable
from bulma_bus.core.names import is_name
from bulma_bus.core.records import Records
from bulma_bus.core.repository import BUS
from bulma_bus.core.text import check_body, did_you_mean, folded, one_line, quoted, undecorated
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff.graph import Graph, graph_name
from bulma_bus.handoff.workflow import Workflow, built_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


_GITHUB = "https://github.com/"
_LINK = (
    r"(?i)(?<![\w.-])(https?://)?(?:[^\s/@]+@)?(?:www\.)?([\w.-]+(?::\d+)?)/([\w.%/~-]+?)"
    r"/(pulls?|(?:-/)?merge_requests|pull-?requests?)/(\d{1,12})(?!\w)"
)


class Pull(Frozen):
    url: str
    repo: str
    number: str

    def same(self, other: Pull | None) -> bool:
        return other is not None and self._identity() == other._identity()

    def _identity(self) -> tuple[str, str, str]:
        return self.url.split("/")[2], self.repo.lower(), self.number


def find_pull(text: str) -> Pull | None:
    """The pull request that `text` links to, without credentials, tab or anchor."""
    # The written form first, because compiling the pattern is slow and most commands need no more.
    repo, _, number = text.removeprefix(_GITHUB).rpartition("/pull/")
    plain = (
        text.startswith(_GITHUB)
        and text.isascii()
        and all(part.isalnum() for part in repo.replace("-", "/").split("/"))
    )
    if plain and repo.count("/") == 1 and number.isdecimal() and number[0] != "0" and len(number) <= 12:
        return Pull(text, repo, number)
    found = re.search(_LINK, text[:1000]) if "/" in text else None
    if not found:
        return None
    scheme, host, repo, kind, number = found.groups()
    number = str(int(number))
    return Pull(f"{(scheme or 'https://').lower()}{host.lower()}/{repo}/{kind.lower()}/{number}", repo, number)


def check_pull(text: str) -> Pull:
    if pull := find_pull(text):
        return pull
    raise BadInput(
        f"'{one_line(text, 80)}' is not a link to a pull request. "
        "Give the whole link, such as https://github.com/owner/repo/pull/7."
    )


EVENT = "hand-off"
INLINE_BYTES = 64 * 1024

# What the work is about. A result repeats these from its request.
FACTS = ("pr_url", "pr_number", "repo", "branch", "sha", "tracker_id", "feature")
KEYS = ("schema", "id", "from", "to", "type", *FACTS, "payload_path", "job_id", "created_at")
# origin: `start` or `bus`, if no graph wrote it. text_from: the parked request whose text it carries.
# uncommitted: a checksum of the changes on top of `sha`. anew: it hands a graph at work a later commit.
RESERVED = frozenset({*KEYS, "status", "origin", "text_from", "uncommitted", "anew", "body"}) - set(FACTS)


class Envelope(Frozen):
    """A request or a result. Its JSON is its front-matter keys and `body`."""

    fields: Mapping[str, Any]  # the front matter; PROTOCOL.md lists its keys
    body: str  # the text; see `full_body`
    path: Path  # the file

    @classmethod
    def parse(cls, path: Path, data: bytes, workflow_of: Callable[[str], Workflow] | None = None) -> Envelope:
        """Read a file's bytes. Raises DamagedFile if they are no envelope.

        `workflow_of` gives a job's workflow, which spells its verdicts.
        """
        document = Document.parse(path, data)
        fields = document.values((*FACTS, *RESERVED, "classification"))
        if not document.name("type") and not document.name("to"):
            raise DamagedFile(path, 1, "it has neither a type nor a to key", "Add its front matter, or delete it.")
        tidy = {
            "from": graph_name(document.get("from")),
            "to": graph_name(document.get("to")),
            "type": folded(document.get("type")).upper(),
            "job_id": document.name("job_id"),
            "pr_url": pull.url if (pull := find_pull(document.get("pr_url"))) else document.name("pr_url"),
            "created_at": stamp(at) if (at := parse_time(document.get("created_at"))) else document.get("created_at"),
        }
        fields |= {key: value for key, value in tidy.items() if key in fields}
        if fields.get("payload_path"):
            fields["payload_path"] = _present_payload(path, document.get("payload_path"))
        if tidy["type"].endswith("_RESULT"):
            workflow = workflow_of(tidy["job_id"]) if workflow_of and is_name(tidy["job_id"]) else built_in()
            if status := _status(document, workflow.graphs.get(tidy["from"])):
                fields["status"] = status
        return cls(fields, document.body, path)

    def get(self, key: str) -> str:
        """A field as text, or ""."""
        return str(self.fields.get(key) or "")

    @property
    def id(self) -> str:
        """Such as `env-0007`."""
        return self.get("id") or self.path.stem

    @property
    def sender(self) -> str:
        """The graph that wrote it; "" for a job's opening request."""
        return self.get("from")

    @property
    def to(self) -> str:
        """The graph that it is for; "" for a result that ends a job."""
        return self.get("to")

    @property
    def type(self) -> str:
        """Such as `QA_REQUEST`."""
        return self.get("type")

    @property
    def status(self) -> str:
        """A result's verdict."""
        return self.get("status")

    @property
    def job(self) -> str:
        """The id of its job, or ""."""
        return self.get("job_id") if is_name(self.get("job_id")) else ""

    @property
    def pr_url(self) -> str:
        """The link to its pull request, or ""."""
        return self.get("pr_url")

    @property
    def is_result(self) -> bool:
        """Whether it is a result, and not a request."""
        return self.type.endswith("_RESULT")

    def full_body(self) -> str:
        """The body, read from `payload_path` if it was too large to keep inline."""
        payload = disk.read(self.path.parent / self.get("payload_path")) if self.get("payload_path") else None
        return self.body if payload is None else payload.decode(errors="replace")

    def to_json(self) -> dict[str, Any]:
        return {**jsonable(self.fields), "body": self.body}


class Work(Frozen):
    """What an envelope is about, and a verdict holds for: a commit, with the uncommitted changes on top of it."""

    sha: str = ""  # empty where no commit can be known
    uncommitted: str | None = None  # a checksum of the changes to tracked files; None if nobody has looked
    branch: str = ""
    is_lost: bool = False  # git does not know the branch
    complaint: str = ""  # why git gave no answer

    @classmethod
    def named_in(cls, envelope: Envelope | None) -> Work:
        return cls(envelope.get("sha"), envelope.get("uncommitted")) if envelope else cls()

    @property
    def facts(self) -> dict[str, str]:
        """For an envelope."""
        found = {"sha": self.sha, "uncommitted": self.uncommitted or ""} if self.sha or self.is_lost else {}
        return found | ({"branch": self.branch} if self.branch else {})

    @property
    def mark(self) -> str:
        """For job.md."""
        return "+".join(filter(None, (self.sha or "unknown", self.uncommitted)))

    def how_moved(self, judged: Work) -> str:
        """How it differs from the work that a verdict was for, as the end of a sentence; or ""."""
        if self.is_lost:
            return f"was for {judged.sha[:10] or 'no commit'}, and git knows no branch {self.branch} here"
        if not self.sha:
            return ""
        if not same_commit(self.sha, judged.sha):
            return f"was for {judged.sha[:10] or 'no commit'}, and the work is at {self.sha[:10]}"
        if None not in (self.uncommitted, judged.uncommitted) and self.uncommitted != judged.uncommitted:
            return f"was for {judged.sha[:10]}, whose tracked files have been edited since"
        return ""


def same_commit(one: str, other: str) -> bool:
    short, full = sorted((one.lower(), other.lower()), key=len)
    return short == full or (len(short) >= 7 and full.startswith(short))


def records_in(tx: Transaction, bus: Path) -> Records:
    return Records(tx, bus / "envelopes", "env")


class Envelopes:
    """One checkout's envelopes."""

    def __init__(self, tx: Transaction, bus: Path, workflow_of: Callable[[str], Workflow] | None = None) -> None:
        self._workflow_of = workflow_of
        self.tx = tx
        self.bus = bus
        self.latest_path = bus / "ENVELOPE.md"
        self.records = records_in(tx, bus)

    def _parse(self, path: Path, data: bytes) -> Envelope:
        return Envelope.parse(path, data, self._workflow_of)

    def read(self, path: Path) -> Envelope | None:
        return self.tx.read_or_set_aside(path, lambda path, data: self._parse(path, data) if data.strip() else None)

    def latest(self) -> Envelope | None:
        return self.read(self.latest_path)

    @cached_property
    def by_hand(self) -> Envelope | None:
        """ENVELOPE.md, if someone else wrote or edited it."""
        latest = self.latest()
        return None if latest is None or self.is_kept(latest) else latest

    def is_kept(self, envelope: Envelope) -> bool:
        return is_name(envelope.id) and self.tx.read(self.records.path(envelope.id)) == self.tx.read(envelope.path)

    def kept(self) -> list[Envelope]:
        return list(filter(None, (self.read(self.records.path(each)) for each in self.records.ids())))

    def all(self) -> list[Envelope]:
        return list(filter(None, (*self.kept(), self.by_hand)))

    def find(self, wanted: str | None) -> Envelope | None:
        """By id or number, or else the latest. Here damage is an error, as it is the very thing asked for."""
        if not wanted:
            data = self.tx.read(self.latest_path)
            return self._parse(self.latest_path, data) if data and data.strip() else None
        path = self.records.path(self.records.id_from(wanted))
        if (data := self.tx.read(path)) is not None:
            return self._parse(path, data)
        by_id = {envelope.id: envelope for envelope in self.all()}
        if wanted not in by_id:
            raise BadInput(f"There is no envelope {wanted}. {did_you_mean(wanted, by_id)}")
        return by_id[wanted]

    def issue(self, fields: Mapping[str, str], body: str) -> Envelope:
        """Write a new envelope into envelopes/."""
        return self.write(self.records.path(new := self.records.new_id()), {**fields, "id": new}, body)

    def write(self, path: Path, fields: Mapping[str, str], body: str) -> Envelope:
        document = Document(path, dict.fromkeys(KEYS, ""), body)
        fields = {key: value for key, value in fields.items() if value or key != "uncommitted"}
        document.update({**fields, "schema": "1", "created_at": stamp(self.tx.now)})
        if len(data := check_body(body)) > INLINE_BYTES:
            payload = self.tx.unused(path.with_suffix(".payload.md"))
            self.tx.write(payload, data)
            document.set("payload_path", str(payload))
            document.body = f"The body has {len(data):,} bytes, and is in the file that payload_path names.\n"
        self.tx.save(document)
        self.tx.announce(EVENT, path)
        return self._parse(path, document.to_bytes())

    def write_opening(self, path: Path, fields: Mapping[str, str], body: str) -> Envelope:
        """The request that a job starts with. It is no hop, so it has no number."""
        return self.write(path, {**fields, "id": f"{fields['job_id']}-request", "origin": "start"}, body)

    def reissue(self, envelope: Envelope, fields: Mapping[str, str]) -> Envelope:
        """Take an envelope that was written by hand into envelopes/, with all that it holds."""
        document = Document.parse(envelope.path, self.tx.read(envelope.path) or b"")
        document.path = self.records.path(new := self.records.new_id())
        document.update({**fields, "id": new})
        self.tx.save(document)
        self.tx.announce(EVENT, document.path)
        return self._parse(document.path, document.to_bytes())

    def copy(self, envelope: Envelope, path: Path) -> None:
        self.tx.write(path, self.tx.read(envelope.path) or b"")

    def text(self, envelope: Envelope) -> str:
        """The whole body. Only a payload inside this bus is read."""
        data = self.tx.read(payload) if (payload := _own_payload(envelope.get("payload_path"), self.bus)) else None
        return envelope.body if data is None else data.decode(errors="replace")


def pull_facts(pull: Pull | None) -> dict[str, str]:
    return {"pr_url": pull.url, "pr_number": pull.number, "repo": pull.repo} if pull else {}


def _present_payload(envelope: Path, written: str) -> str:
    """Programs open `payload_path`, so after a move it is given as this bus's own copy."""
    bus = next((folder for folder in envelope.parents if folder.name == BUS), None)
    own = _own_payload(written, bus) if bus else None
    return str(own) if own and os.path.lexists(own) else written


def _own_payload(written: str, bus: Path) -> Path | None:
    """The file in `bus` that a `payload_path` names, wherever that bus lay when it was written."""
    _, found, inside = written.rpartition(f"/{BUS}/")
    path = bus / inside
    return path if found and path.is_relative_to(bus) and ".." not in Path(inside).parts else None


def _status(document: Document, sender: Graph | None) -> str:
    status = document.get("status") or document.get("classification")
    if not status:
        line = re.search(r"(?im)^[ \t]*[-*+][ \t*_`]+(?:status|classification)[*_`]*:(.*)$", document.body)
        status = undecorated(line[1]) if line else ""
    declared = sender.verdicts if sender and not sender.open_verdicts else ()
    return next((verdict for verdict in declared if folded(verdict) == folded(status)), one_line(status))


def summary_of(envelope: Envelope, graph: str) -> str:
    if envelope.sender and envelope.to:
        return f"{quoted(envelope.sender, 40)}→{quoted(envelope.to, 40)} {quoted(envelope.type, 40)}"
    return f"{quoted(graph, 40) if graph else ''} {'finished' if envelope.is_result else 'started'}"
