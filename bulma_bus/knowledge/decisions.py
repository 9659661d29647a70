"""decisions/: what was settled about the plan, and why."""

from __future__ import annotations

import re
from pathlib import Path

from bulma_bus.agents.identity import Actor
from bulma_bus.core import masking, records
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import Document, check_title, title_of
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.records import Records
from bulma_bus.core.text import check_body, check_limit, did_you_mean, folded, one_line
from bulma_bus.core.transaction import Transaction

OPEN, RESOLVED = STATUSES = "open", "resolved"
SECTIONS = ("Context", "Decision", "Implications")


class Decision(Frozen):
    """Something that was settled about the plan, and why."""

    id: str
    number: int | None  # None for a file that was added by hand under another name
    title: str
    status: str  # open or resolved
    author: str
    created_at: str
    resolved_by: str | None
    resolved_at: str | None
    body: str  # Markdown, with the sections Context, Decision and Implications
    path: Path  # its file
    already_done: bool = False


class Decisions(Frozen):
    """A list of decisions."""

    decisions: tuple[Decision, ...]  # newest first
    more: int  # how many older ones the limit left out


class Register:
    def __init__(self, tx: Transaction) -> None:
        self.tx = tx
        self.records = Records(tx, tx.location.project.bus / "decisions", "dec", "decision", finished=RESOLVED)

    def new(self, actor: Actor, title: str, body: str, context: str, implications: str, key: str | None) -> Decision:
        texts = (title, body, context, implications)
        new, repeat = records.once(self.tx, f"decision {actor.name}", key, texts, lambda: self._create(actor, *texts))
        return self.get(new).replace(already_done=repeat)

    def _create(self, actor: Actor, title: str, body: str, context: str, implications: str) -> str:
        masking.learn_secrets(self.tx.location.checkouts)
        masking.refuse_secrets(title, body, context, implications)
        fields = {"title": check_title(title, "A decision's title"), "status": OPEN, "author": actor.name}
        text = _with_sections(body, context, implications)
        check_body(text)
        return self.records.create(fields | {"trust": actor.trust, "created_at": stamp(self.tx.now)}, text).path.stem

    def get(self, given: str) -> Decision:
        return self._decision(self.records.get(given))

    def resolve(self, actor: Actor, given: str) -> Decision:
        document = self.records.get(given)
        if is_resolved(document):
            return self._decision(document).replace(already_done=True)
        document.update({"status": RESOLVED, "resolved_by": actor.name, "resolved_at": stamp(self.tx.now)})
        self.records.file(document, finished=True)
        return self._decision(document)

    def list(self, status: str | None, limit: int) -> Decisions:
        check_limit(limit)
        if status not in (None, *STATUSES):
            raise BadInput(f"'{one_line(str(status), 40)}' is not a status. {did_you_mean(str(status), STATUSES)}")
        folders = (False,) if status == OPEN else (False, True)
        found = (self._decision(each) for finished in folders for each in self.records.documents(finished=finished))
        wanted = [each for each in found if status in (None, each.status)]
        wanted.sort(key=lambda each: self.records.order(each.id))
        return Decisions(tuple(wanted[::-1][:limit]), max(0, len(wanted) - limit))

    def _decision(self, document: Document) -> Decision:
        return Decision(
            document.path.stem,
            self.records.number(document.path.stem) or None,
            title_of(document),
            RESOLVED if is_resolved(document) else OPEN,
            document.get("author"),
            document.get("created_at"),
            document.get("resolved_by") or None,
            document.get("resolved_at") or None,
            document.body,
            document.path,
        )


def is_resolved(document: Document) -> bool:
    return folded(document.get("status")) in (RESOLVED, "closed", "done", "superseded")


def _with_sections(body: str, context: str, implications: str) -> str:
    """A body with no headings of its own is the Decision. Each section that it lacks is added."""
    present = {name.title() for name in re.findall(rf"(?im)^#+[ \t]*({'|'.join(SECTIONS)})\b", body)}
    for name, text in (("Context", context), ("Implications", implications)):
        if text and name in present:
            raise BadInput(f"The body has its own {name} section. Leave out --{name.lower()}.")
    texts = dict(zip(SECTIONS, (context, "" if present else body, implications), strict=True))
    blocks = [f"## {name}\n\n{text}".rstrip() for name, text in texts.items() if name not in present]
    if present:
        blocks.insert(0 if "Context" in present else 1, body.rstrip())  # after an added Context
    return "\n\n".join(blocks) + "\n"
