"""From a target and a text to files in inboxes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from bulma_bus.agents import roster, sessions
from bulma_bus.agents.identity import BUS, PERSON, USER, Actor
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.core import disk
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import Document, joined
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import under
from bulma_bus.core.names import is_handle
from bulma_bus.core.text import did_you_mean, one_line
from bulma_bus.core.transaction import Transaction
from bulma_bus.mail import files
from bulma_bus.mail.files import (
    EVENT,
    EVERYONE,
    UNREAD,
    Mailbox,
    Message,
    check_text,
    find_anywhere,
    mailboxes,
)

MAX_REFS = 50
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


class Draft(Frozen):
    """A message as its sender gave it, before any check."""

    target: str
    body: str
    kind: str
    reply_to: str | None = None
    refs: tuple[str, ...] = ()
    task: str | int | None = None


class Addressed(Frozen):
    """A draft that was found to be deliverable."""

    draft: Draft
    to: Mapping[str, AgentFile | None]
    parent: Message | None
    task: str = ""


class Sent(Frozen):
    """A message that was delivered."""

    id: str
    to: tuple[str, ...]  # the names that the target stood for
    away: tuple[str, ...]  # those of them that are not present; the mail is held for them
    thread: str  # the id of the message or the task that began its thread
    already_done: bool = False
    reply: Message | None = None  # the reply, if one was waited for


# Checking


def check(tx: Transaction, actor: Actor, draft: Draft) -> Addressed:
    parent = check_content(tx, actor, draft)
    if parent and parent.repository and parent.sender.startswith(f"{draft.target.lower()}@"):
        # The target is most likely the sender's name, with its repository left out.
        hint = f"{parent.id} came from another repository. To answer its sender, send to {parent.sender}."
        if not Roster(tx).get(draft.target) and draft.target.lower() != USER:
            raise BadInput(hint)
        tx.warnings.append(f"This went to the {draft.target} of this repository. {hint}")
    return Addressed(draft, recipients(tx, actor.name, draft.target), parent)


def check_content(tx: Transaction, actor: Actor, draft: Draft) -> Message | None:
    """Check all but the target. Returns the message that it answers."""
    check_text(tx, draft.body)
    if len(draft.refs) > MAX_REFS or any(len(ref) > 1000 for ref in draft.refs):
        raise BadInput(f"A message takes up to {MAX_REFS} refs of up to 1,000 characters. Name a folder instead.")
    return find_anywhere(tx, draft.reply_to, actor.name) if draft.reply_to else None


def recipients(tx: Transaction, sender: str, target: str) -> dict[str, AgentFile | None]:
    """A name, else a nickname, else a type or `*`, which leave the sender out. The person has no record."""
    roster, wanted = Roster(tx), target.lower().removeprefix("@")
    if wanted == USER:
        return {USER: None}
    if is_handle(wanted) and (agent := roster.get(wanted)):
        return {wanted: agent}
    agents = roster.all()
    if wanted and (group := _group(agents, wanted, sender)):
        return {each.name: each for each in group}
    known = [USER, *(word for each in agents for word in (each.name, each.nickname, each.type) if word)]
    raise BadInput(
        f"'{one_line(target, 40)}' is no agent's name, nickname or type. {did_you_mean(wanted, known)} "
        "An agent has to join once before mail can be held for it."
    )


def _group(agents: Sequence[AgentFile], wanted: str, sender: str) -> list[AgentFile]:
    """Those whom a nickname, a type or `*` stands for. Empty if `wanted` is none of these."""
    if nicknamed := [each for each in agents if each.nickname.lower() == wanted]:
        return nicknamed[:1]
    group = [each for each in agents if wanted in (EVERYONE, each.type.lower())]
    others = [each for each in group if each.name != sender]
    if not others and (group or wanted == EVERYONE):
        raise BadInput(f"'{wanted}' means nobody but the sender. Others have to join first.")
    return others


def content_of(draft: Draft) -> tuple[object, ...]:
    """What a repeat with the same key must match."""
    return draft.target.lower(), draft.body, draft.kind, draft.reply_to, draft.refs, draft.task


# Delivering


def send(tx: Transaction, actor: Actor, checked: Addressed) -> Sent:
    draft, to, parent = checked.draft, checked.to, checked.parent
    fields = fields_of(tx, draft, parent, checked.task)
    message_id = _deliver(tx, actor.name, actor.trust, list(to), draft.kind, draft.body, fields)
    if parent and draft.kind == "result" and parent.sender in to:
        Mailbox(tx, actor.name).finish(parent)
    return Sent(message_id, tuple(to), note_arrival(tx, actor, to), fields["thread"] or message_id)


def sent_before(tx: Transaction, actor: Actor, message_id: str) -> Sent:
    try:
        first = find_anywhere(tx, message_id, actor.name)
    except BadInput:
        cause = f"This key sent {message_id}, whose file has gone since."
        raise Refused(f"{cause} To send it again, use a new key.") from None
    return Sent(first.id, first.to, (), first.thread, already_done=True)


def send_notice(tx: Transaction, name: str, body: str, task: str) -> None:
    """The bus's own notice about a task. No limit applies to it."""
    _about_task(tx, BUS, BUS, name, "note", body, task)


def send_result(tx: Transaction, actor: Actor, name: str, body: str, task: str) -> None:
    """A task's result, in its holder's name. No limit applies to it either."""
    _about_task(tx, actor.name, actor.trust, name, "result", body, task)


def note_arrival(tx: Transaction, sender: Actor, to: Mapping[str, AgentFile | None]) -> tuple[str, ...]:
    """A person's word lets its recipients be woken again. Returns those who are away."""
    if sender.trust == PERSON:
        for name in to:
            sessions.reset_wakes_on_commit(tx, name)
    return tuple(name for name, agent in to.items() if agent and not roster.is_present(tx, agent))


def _about_task(tx: Transaction, sender: str, trust: str, name: str, kind: str, body: str, task: str) -> None:
    _deliver(tx, sender, trust, [name], kind, body, {"thread": task, "task": task}, counted=kind != "result")


def _deliver(
    tx: Transaction,
    sender: str,
    trust: str,
    to: Sequence[str],
    kind: str,
    body: str,
    fields: Mapping[str, str],
    counted: bool = True,
) -> str:
    message_id, paths = unused_id(tx, to)
    if thread := fields.get("thread"):
        row = files.Row(message_id, sender if counted else BUS, fields.get("reply_to", ""))
        files.Thread(tx, thread).add(row, trust, tx.settings.thread_limit)
    write(tx, paths, {**head_of(tx, message_id, sender, trust, to, kind), **fields}, body)
    return message_id


# A message's file


def unused_id(tx: Transaction, to: Sequence[str]) -> tuple[str, list[Path]]:
    """And where each recipient's copy goes."""
    while True:
        message_id = _new_id(tx)
        paths = [Mailbox(tx, name).path(UNREAD, message_id) for name in to]
        if all(tx.read(path) is None for path in paths):
            return message_id, paths


def head_of(tx: Transaction, message_id: str, sender: str, trust: str, to: Sequence[str], kind: str) -> dict[str, str]:
    head = {"id": message_id, "from": sender, "to": ",".join(to), "kind": kind, "trust": trust}
    return head | {"created_at": stamp(tx.now)}


def fields_of(tx: Transaction, draft: Draft, parent: Message | None, task: str) -> dict[str, str]:
    """The keys of a message's file that may be empty."""
    fields = {"thread": task, "reply_to": "", "task": task}
    if parent:
        fields |= {"thread": parent.thread, "reply_to": parent.id}
    if draft.refs:
        fields |= {"refs": joined(draft.refs), "folder": tx.location.start}
    return fields


def write(tx: Transaction, paths: Sequence[Path], fields: Mapping[str, str], body: str) -> None:
    data = Document(paths[0], {key: value for key, value in fields.items() if value}, body).to_bytes()
    for path in paths:
        tx.write(path, data)
    tx.announce(EVENT, paths[0])


def _new_id(tx: Transaction) -> str:
    """Milliseconds in base 36, but always above the last id, so that a clock that jumps back reorders nothing.

    A counter would be a second synced file in every send. This hint can be lost, and the time makes up for it.
    """
    hint = under(tx.location.machinery, "last-message")
    last = _number(tx.hints.get(hint) or disk.read_hint(hint))
    last = last or max((_number(each) for box in mailboxes(tx) for each in box.ids(UNREAD)), default=0)
    number, digits = max(last + 1, int(tx.now * 1000)), ""
    while number:
        number, digit = divmod(number, 36)
        digits = _DIGITS[digit] + digits
    tx.hints[hint] = message_id = f"msg-{digits:0>8}"
    return message_id


def _number(message_id: str) -> int:
    digits = message_id.removeprefix("msg-")
    return int(digits, 36) if digits != message_id and 8 <= len(digits) <= 9 and not digits.strip(_DIGITS) else 0
