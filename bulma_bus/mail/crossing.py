"""A message to another repository: `prepare` in the sender's bus, `deliver` in the recipient's, and `record` at home.

Each bus keeps the whole of a thread's table. A message carries its rows along, so a row that one bus missed is made up.
"""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.agents.actor import BOUND, BUS, PERSON, Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.errors import BadInput, Refused
from bulma_bus.frozen import Frozen
from bulma_bus.mail import addresses, sending
from bulma_bus.mail.messages import DONE, UNREAD, Mailbox, Message, check_text
from bulma_bus.mail.sending import Draft, Sent
from bulma_bus.mail.threads import Row, Thread
from bulma_bus.store.location import Checkout
from bulma_bus.store.origins import escaped
from bulma_bus.store.transaction import Transaction


class Outgoing(Frozen):
    """All that the recipient's bus needs to know. Its ids are exported."""

    draft: Draft  # its target is without the repository
    sender: Actor
    address: str  # the sender's
    project: Checkout  # the sender's
    is_confirmed: bool
    fields: Mapping[str, str]  # of its front matter
    rows: tuple[Row, ...]  # the thread so far
    thread_limit: float


def prepare(tx: Transaction, actor: Actor, draft: Draft, task: str, label: str) -> Outgoing:
    """`label` is what others call this repository."""
    project, address = tx.location.project, addresses.address(actor.name, label)
    fields = sending.fields_of(tx, draft, sending.check_content(tx, actor, draft), task)
    rows = Thread(tx, fields["thread"]).rows() if fields["thread"] else []
    del fields["task"]  # the recipient's board has other tasks under the same ids
    fields |= {key: addresses.exported(fields[key], project) for key in ("thread", "reply_to")}
    fields |= {"from_address": address, "from_repository": escaped(str(project))}
    carried = tuple(_exported(row, project, label) for row in rows)
    return Outgoing(draft, actor, address, project, _is_confirmed(tx, actor), fields, carried, tx.settings.thread_limit)


def deliver(tx: Transaction, outgoing: Outgoing) -> Sent:
    """In the recipient's bus. The result has plain names."""
    draft, sender, here = outgoing.draft, outgoing.sender, tx.location.project
    if tx.settings.require_bound and not outgoing.is_confirmed:
        raise Refused(f"{here} has require_bound, so it takes mail only from a person or a session that one confirmed.")
    check_text(tx, draft.body)
    try:
        to = sending.recipients(tx, outgoing.address, draft.target)
    except BadInput as error:
        raise BadInput(f"In {escaped(str(here))}: {error}") from None
    fields = {**outgoing.fields}
    fields |= {key: addresses.imported(fields[key], here) for key in ("thread", "reply_to")}
    if earlier := _unrecorded_reply(tx, outgoing, tuple(to), fields):
        return Sent(earlier.id, earlier.to, (), earlier.thread, already_done=True)
    stem, _ = sending.unused_id(tx, list(to))
    message_id = stem + addresses.tag(here)
    if fields["thread"]:
        thread = Thread(tx, fields["thread"])
        thread.merge(_imported(row, here) for row in outgoing.rows)
        row = Row(message_id, BUS if sender.name == BUS else outgoing.address, fields["reply_to"])
        thread.add(row, sender.trust, min(outgoing.thread_limit, tx.settings.thread_limit))
    head = sending.head_of(tx, message_id, addresses.stand_in(outgoing.address), sender.trust, list(to), draft.kind)
    sending.write(tx, [Mailbox(tx, name).path(UNREAD, stem) for name in to], head | fields, draft.body)
    return Sent(message_id, tuple(to), sending.note_arrival(tx, sender, to), fields["thread"] or message_id)


def record(tx: Transaction, actor: Actor, draft: Draft, task: str, sent: Sent, there: Checkout, closes: bool) -> None:
    """In the sender's bus: keep a copy, and if it `closes` the message that it answers, do that."""
    box = Mailbox(tx, actor.name)
    parent = sending.check_content(tx, actor, draft)
    fields = sending.fields_of(tx, draft, parent, task) | {"to_repository": escaped(str(there))}
    if fields["thread"]:
        Thread(tx, fields["thread"]).merge([Row(sent.id, actor.name, fields["reply_to"])])
    head = sending.head_of(tx, sent.id, actor.name, actor.trust, sent.to, draft.kind)
    sending.write(tx, [box.path(DONE, sent.id)], head | fields, draft.body)
    if parent and closes:
        box.finish(parent)


def _is_confirmed(tx: Transaction, actor: Actor) -> bool:
    agent = Roster(tx).get(actor.name) if actor.trust == BOUND else None
    return actor.trust in (PERSON, BUS) or bool(agent and agent.confirmed)


def _unrecorded_reply(
    tx: Transaction, outgoing: Outgoing, to: tuple[str, ...], fields: Mapping[str, str]
) -> Message | None:
    """This very reply, if it arrived before and its sender was killed before it could record that."""
    if not fields["reply_to"]:
        return None
    draft, recorded = outgoing.draft, {row.id for row in outgoing.rows}
    wanted = (outgoing.sender.name, str(outgoing.project), to, draft.kind, draft.body, draft.refs)
    for message_id in Thread(tx, fields["thread"]).replies_to(fields["reply_to"]):
        each = None if message_id in recorded else Mailbox(tx, to[0]).find(message_id)
        if each and wanted == (
            addresses.split(each.sender)[0],
            each.repository,
            each.to,
            each.kind,
            each.body,
            each.refs,
        ):
            return each
    return None


def _exported(row: Row, project: Checkout, label: str) -> Row:
    sender = row.sender if row.sender == BUS or "@" in row.sender else addresses.address(row.sender, label)
    return Row(addresses.exported(row.id, project), sender, addresses.exported(row.reply_to, project))


def _imported(row: Row, project: Checkout) -> Row:
    return Row(addresses.imported(row.id, project), row.sender, addresses.imported(row.reply_to, project))
