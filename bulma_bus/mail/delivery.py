"""From a target and a text to files in inboxes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bulma_bus.agents import roster, sessions
from bulma_bus.agents.identity import BUS, PERSON, USER, Actor
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.core import disk
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import Document, joined
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import under
from bulma_bus.core.names import is_handle
from bulma_bus.core.text import did_you_mean, one_line
from bulma_bus.core.transaction import Transaction
from bulma_bus.mail.files import EVENT, EVERYONE, UNREAD, Mailbox, Message, Row, Thread, mailboxes

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


class Draft(Frozen):
    """A message as its sender gave it, before any check."""

    target: str
    body: str
    kind: str
    reply_to: str | None = None
    refs: tuple[str, ...] = ()
    task: str | int | None = None


class Sent(Frozen):
    """A message that was delivered."""

    id: str
    to: tuple[str, ...]  # the names that the target stood for
    away: tuple[str, ...]  # those of them that are not present; the mail is held for them
    thread: str  # the id of the message or the task that began its thread
    already_done: bool = False
    reply: Message | None = None  # the reply, if one was waited for


# Recipients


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


def note_arrival(tx: Transaction, sender: Actor, to: Mapping[str, AgentFile | None]) -> tuple[str, ...]:
    """A person's word lets its recipients be woken again. Returns those who are away."""
    if sender.trust == PERSON:
        for name in to:
            sessions.reset_wakes_on_commit(tx, name)
    return tuple(name for name, agent in to.items() if agent and not roster.is_present(tx, agent))


# Delivering


def send_notice(tx: Transaction, name: str, body: str, task: str) -> None:
    """The bus's own notice about a task. No limit applies to it."""
    deliver(tx, [name], {"from": BUS, "kind": "note", "trust": BUS, "thread": task, "task": task}, body, BUS)


def send_result(tx: Transaction, actor: Actor, name: str, body: str, task: str) -> None:
    """A task's result, in its holder's name. No limit applies to it either."""
    deliver(tx, [name], fields_of(tx, actor, Draft(name, body, "result"), None, task), body, BUS)


def fields_of(tx: Transaction, actor: Actor, draft: Draft, parent: Message | None, task: str) -> dict[str, str]:
    """The keys of a message's file that are known before it is delivered."""
    fields = {"from": actor.name, "kind": draft.kind, "trust": actor.trust}
    fields |= {"thread": parent.thread if parent else task, "reply_to": parent.id if parent else "", "task": task}
    if draft.refs:
        fields |= {"refs": joined(draft.refs), "folder": tx.location.start}
    return fields


def deliver(
    tx: Transaction,
    to: Sequence[str],
    fields: Mapping[str, str],
    body: str,
    counts_for: str,
    *,
    tag: str = "",
    thread_limit: float = float("inf"),
) -> str:
    """Put a new message into these inboxes and into its thread, which lists it under `counts_for`. Returns its id.

    One from another repository has a `tag` at the end of its id, and its sender's `thread_limit` holds too.
    """
    while True:
        stem = _new_id(tx)
        paths = [Mailbox(tx, name).path(UNREAD, stem) for name in to]
        if all(tx.read(path) is None for path in paths):
            break
    if fields["thread"]:
        thread, limit = Thread(tx, fields["thread"]), min(thread_limit, tx.settings.thread_limit)
        if counts_for != BUS and fields["trust"] != PERSON:  # the limit is there to hand the matter to the person
            thread.check_room(limit)
        thread.add([Row(stem + tag, counts_for, fields.get("reply_to", ""))])
    write(tx, paths, stem + tag, to, fields, body)
    return stem + tag


def write(
    tx: Transaction, paths: Sequence[Path], message_id: str, to: Iterable[str], fields: Mapping[str, str], body: str
) -> None:
    head = {"id": message_id, "from": "", "to": ",".join(to), "kind": "", "trust": "", "created_at": stamp(tx.now)}
    data = Document(paths[0], {key: value for key, value in {**head, **fields}.items() if value}, body).to_bytes()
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
