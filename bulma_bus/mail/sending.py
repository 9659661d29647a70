"""Checking a draft, and sending it once per key, within this repository or to another."""

from __future__ import annotations

import os
import re
from binascii import crc32
from collections.abc import Callable, Mapping

from bulma_bus import seam
from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import BOUND, BUS, PERSON, USER, Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.core.errors import BadInput, BusError, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout, escaped
from bulma_bus.core.masking import refuse_approval_codes
from bulma_bus.core.names import TAG_LENGTH
from bulma_bus.core.records import once
from bulma_bus.core.store import Store
from bulma_bus.core.transaction import Transaction
from bulma_bus.core.waiting import cleaning_up
from bulma_bus.mail import delivery, files
from bulma_bus.mail.delivery import Draft, Sent
from bulma_bus.mail.files import DONE, Mailbox, Message, Row, Thread, check_text, find_anywhere

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.agents.context import Who
    from bulma_bus.mail.repositories import Route

MAX_REFS = 50
_TAGGED = rf"(msg-[0-9a-z]{{8,9}}|.+\.)[0-9a-f]{{{TAG_LENGTH}}}"


def send(context: Context, draft: Draft, key: str | None, speaker: Actor | None = None) -> Sent:
    """To any target. A `speaker` stands in for the caller, and must have been checked."""
    who: Who = "unchecked" if speaker else "named"
    if names_repository(draft.target):
        from bulma_bus.mail import repositories

        route = repositories.route(context, draft.target, draft.reply_to)
        draft = draft.replace(target=route.name)
        if route.there.project.root != context.location.project.root:
            return _Transfer(route, draft, key).send(context, who, speaker)
    return context.write(lambda tx, actor: send_once(tx, speaker or actor, draft, key), who=who)


def names_repository(target: str) -> bool:
    return "@" in target[1:]  # `@ann` is plain ann


def send_once(tx: Transaction, actor: Actor, draft: Draft, key: str | None) -> Sent:
    """Within this repository."""
    refuse_approval_codes(draft.body, *draft.refs)
    return _once(tx, actor, f"send {actor.name}", key, _content(draft), lambda: _send_here(tx, actor, draft))


def _send_here(tx: Transaction, actor: Actor, draft: Draft) -> Sent:
    parent = _check(tx, actor, draft)
    if parent and parent.repository and parent.sender.startswith(f"{draft.target.lower()}@"):
        # The target is most likely the sender's name, with its repository left out.
        hint = f"{parent.id} came from another repository. To answer its sender, send to {parent.sender}."
        if not Roster(tx).get(draft.target) and draft.target.lower() != USER:
            raise BadInput(hint)
        tx.warnings.append(f"This went to the {draft.target} of this repository. {hint}")
    to = delivery.recipients(tx, actor.name, draft.target)
    fields = _charged(tx, actor, draft, parent)
    message_id = delivery.deliver(tx, list(to), fields, draft.body, actor.name)
    if parent and draft.kind == "result" and parent.sender in to:
        Mailbox(tx, actor.name).finish(parent)
    sent = Sent(message_id, tuple(to), delivery.note_arrival(tx, actor, to), fields["thread"] or message_id)
    if USER in to:
        seam.tasks().note_held_tasks(tx, actor, message_id)
    return sent


def _check(tx: Transaction, actor: Actor, draft: Draft) -> Message | None:
    """Check all but the target. Returns the message that it answers."""
    check_text(tx, draft.body)
    if len(draft.refs) > MAX_REFS or any(len(ref) > 1000 for ref in draft.refs):
        raise BadInput(f"A message takes up to {MAX_REFS} refs of up to 1,000 characters. Name a folder instead.")
    return find_anywhere(tx, draft.reply_to, actor.name) if draft.reply_to else None


def _charged(tx: Transaction, actor: Actor, draft: Draft, parent: Message | None) -> dict[str, str]:
    """Take a turn of its task, and return its keys. The checks come first, so that a bad message costs no turn."""
    task = seam.tasks().take_turn(tx, actor, str(draft.task)) if draft.task else ""
    return delivery.fields_of(tx, actor, draft, parent, task)


def _content(draft: Draft) -> tuple[object, ...]:
    """What a repeat with the same key must match."""
    return draft.target.lower(), draft.body, draft.kind, draft.reply_to, draft.refs, draft.task


def _once(
    tx: Transaction, actor: Actor, scope: str, key: str | None, content: object, send: Callable[[], Sent]
) -> Sent:
    fresh: list[Sent] = []

    def add() -> str:
        fresh.append(send())
        return fresh[0].id

    message_id, is_repeat = once(tx, scope, key, content, add)
    return _sent_before(tx, actor, message_id) if is_repeat else fresh[0]


def _sent_before(tx: Transaction, actor: Actor, message_id: str) -> Sent:
    try:
        first = find_anywhere(tx, message_id, actor.name)
    except BadInput:
        cause = f"This key sent {message_id}, whose file has gone since."
        raise Refused(f"{cause} To send it again, use a new key.") from None
    return Sent(first.id, first.to, (), first.thread, already_done=True)


# To another repository


class _Outgoing(Frozen):
    """What the recipient's bus needs to know from the sender's. Its ids are exported."""

    sender: Actor
    project: Checkout
    is_confirmed: bool
    fields: Mapping[str, str]  # of its front matter
    rows: tuple[Row, ...]  # the thread so far
    thread_limit: float


class _Transfer:
    """One message on its way. That is one commit in the recipient's bus, and then one here, so no two locks are held.

    The key is kept in both buses, so a repeat makes up a second commit that was lost. Each also keeps the whole of a
    thread's table. A message carries those rows along, so a row that one bus missed is made up.
    """

    def __init__(self, route: Route, draft: Draft, key: str | None) -> None:
        self._route, self._draft, self._key = route, draft, key
        self._content = (*_content(draft), str(route.there.project))

    def send(self, context: Context, who: Who, speaker: Actor | None) -> Sent:
        refuse_approval_codes(self._draft.body, *self._draft.refs)
        outgoing = context.write(lambda tx, actor: self._prepare(tx, speaker or actor), who=who, rehearse=True)
        if isinstance(outgoing, Sent):
            return outgoing
        there = Store(self._route.there, context.store.clock, context.store.warn)
        there.lock_seconds = context.store.lock_seconds
        scope = f"send {outgoing.sender.name}@{escaped(str(outgoing.project))}"
        arrived = there.write(
            lambda tx: _once(tx, outgoing.sender, scope, self._key, self._content, lambda: self._arrive(tx, outgoing))
        )
        sent = arrived.replace(
            to=tuple(files.address(name, self._route.label) for name in arrived.to),
            away=tuple(files.address(name, self._route.label) for name in arrived.away),
            thread=_imported(outgoing.fields["thread"], outgoing.project) or arrived.id,
        )
        closes = self._draft.kind == "result" and self._route.asker in arrived.to
        try:
            with cleaning_up():  # the message is out, so it is too late to cancel
                context.write(lambda tx, actor: self._record(tx, speaker or actor, sent, closes), who=who)
        except BusError as error:  # an error would tell the sender that the message had not gone out
            cure = " Run the same command again to record it." if self._key or self._draft.reply_to else ""
            context.store.warn(f"{sent.id} was delivered, but this repository has no record of it. {error}{cure}")
        return sent

    def _prepare(self, tx: Transaction, actor: Actor) -> _Outgoing | Sent:
        """A rehearsal in the sender's bus, so that what that would refuse is refused before anything goes out."""
        message_id, is_repeat = once(tx, f"send {actor.name}", self._key, self._content, str)
        if is_repeat:
            return _sent_before(tx, actor, message_id)
        project, label = tx.location.project, self._route.own_label
        fields = _charged(tx, actor, self._draft, _check(tx, actor, self._draft))
        rows = Thread(tx, fields["thread"]).rows() if fields["thread"] else []
        del fields["task"]  # the recipient's board has other tasks under the same ids
        fields |= {key: _exported(fields[key], project) for key in ("thread", "reply_to")}
        fields |= {"from": files.address(actor.name, label), "from_repository": escaped(str(project))}
        carried = tuple(
            Row(_exported(row.id, project), _addressed(row.sender, label), _exported(row.reply_to, project))
            for row in rows
        )
        agent = Roster(tx).get(actor.name) if actor.trust == BOUND else None
        is_confirmed = actor.trust in (PERSON, BUS) or bool(agent and agent.confirmed)
        return _Outgoing(actor, project, is_confirmed, fields, carried, tx.settings.thread_limit)

    def _arrive(self, tx: Transaction, outgoing: _Outgoing) -> Sent:
        """In the recipient's bus. The result has plain names."""
        draft, here = self._draft, tx.location.project
        if tx.settings.require_bound and not outgoing.is_confirmed:
            raise Refused(
                f"{here} has require_bound, so it takes mail only from a person or a session that one confirmed."
            )
        check_text(tx, draft.body)
        fields = {**outgoing.fields, **{key: _imported(outgoing.fields[key], here) for key in ("thread", "reply_to")}}
        try:
            to = delivery.recipients(tx, fields["from"], draft.target)
        except BadInput as error:
            raise BadInput(f"In {escaped(str(here))}: {error}") from None
        if fields["thread"]:
            thread = Thread(tx, fields["thread"])
            if earlier := self._unrecorded_reply(tx, outgoing, tuple(to), thread, fields["reply_to"]):
                return Sent(earlier.id, earlier.to, (), earlier.thread, already_done=True)
            thread.add(Row(_imported(row.id, here), row.sender, _imported(row.reply_to, here)) for row in outgoing.rows)
        sender = _addressed(outgoing.sender.name, self._route.own_label)
        message_id = delivery.deliver(
            tx, list(to), fields, draft.body, sender, tag=_tag(here), thread_limit=outgoing.thread_limit
        )
        away = delivery.note_arrival(tx, outgoing.sender, to)
        return Sent(message_id, tuple(to), away, fields["thread"] or message_id)

    def _unrecorded_reply(
        self, tx: Transaction, outgoing: _Outgoing, to: tuple[str, ...], thread: Thread, reply_to: str
    ) -> Message | None:
        """This very reply, if it arrived before and its sender was killed before it could record that."""
        draft, recorded = self._draft, {row.id for row in outgoing.rows}
        wanted = (outgoing.sender.name, str(outgoing.project), to, draft.kind, draft.body, draft.refs)
        unrecorded = [each for each in thread.replies_to(reply_to) if reply_to and each not in recorded]
        for each in filter(None, map(Mailbox(tx, to[0]).find, unrecorded)):
            if (files.split(each.sender)[0], each.repository, each.to, each.kind, each.body, each.refs) == wanted:
                return each
        return None

    def _record(self, tx: Transaction, actor: Actor, sent: Sent, closes: bool) -> None:
        """In the sender's bus: keep a copy, and if it `closes` the message that it answers, do that."""
        box = Mailbox(tx, actor.name)
        _, is_repeat = once(tx, f"send {actor.name}", self._key, self._content, lambda: sent.id)
        if is_repeat or box.find(sent.id):
            return
        parent = _check(tx, actor, self._draft)
        fields = _charged(tx, actor, self._draft, parent) | {"to_repository": escaped(str(self._route.there.project))}
        if fields["thread"]:
            Thread(tx, fields["thread"]).add([Row(sent.id, actor.name, fields["reply_to"])])
        delivery.write(tx, [box.path(DONE, sent.id)], sent.id, sent.to, fields, self._draft.body)
        if parent and closes:
            box.finish(parent)


def _addressed(sender: str, label: str) -> str:
    """As another repository's threads list it. The bus stays itself, since its rows do not count."""
    return sender if sender == BUS or "@" in sender else files.address(sender, label)


def _tag(project: Checkout) -> str:
    """Each bus counts its ids by itself. This ending keeps them apart from those of other buses."""
    return f"{crc32(os.fsencode(project.root.name)):08x}"[:TAG_LENGTH]


def _exported(record: str, project: Checkout) -> str:
    """The id by which other repositories know a message or a task of this one."""
    return record if not record or re.fullmatch(_TAGGED, record) else f"{record}.{_tag(project)}"


def _imported(record: str, project: Checkout) -> str:
    return record.removesuffix(f".{_tag(project)}")
