"""Sending, once per key. Mail to another repository is one commit in the recipient's bus, and then one here.

Each bus keeps the whole of a thread's table. A message carries its rows along, so a row that one bus missed is made up.

No two locks are ever held at once. The key is kept in both buses, so a repeat makes up a second commit that was lost.
"""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus import seam
from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import BOUND, BUS, PERSON, USER, Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.core.errors import BadInput, BusError, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout, Location, escaped
from bulma_bus.core.masking import refuse_approval_codes
from bulma_bus.core.records import once
from bulma_bus.core.store import Store
from bulma_bus.core.text import one_line
from bulma_bus.core.transaction import Transaction
from bulma_bus.core.waiting import cleaning_up
from bulma_bus.mail import delivery, files
from bulma_bus.mail.delivery import Draft, Sent
from bulma_bus.mail.files import (
    DONE,
    UNREAD,
    Mailbox,
    Message,
    Row,
    Thread,
    check_text,
    find_anywhere,
    state_in,
    untagged,
)
from bulma_bus.mail.repositories import Projects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.agents.context import Who


def send(context: Context, draft: Draft, key: str | None, speaker: Actor | None = None) -> Sent:
    """To any target. A `speaker` stands in for the caller, and must have been checked."""
    if names_repository(draft.target):
        route = _route_to(context, draft)
        if route.there.project.root != context.location.project.root:
            return _Transfer(context, route, draft, key, speaker).send()
        draft = draft.replace(target=route.name)
    return context.write(
        lambda tx, actor: send_once(tx, speaker or actor, draft, key), who="unchecked" if speaker else "named"
    )


def send_once(tx: Transaction, actor: Actor, draft: Draft, key: str | None) -> Sent:
    """Within this repository."""
    refuse_approval_codes(draft.body, *draft.refs)
    fresh: list[Sent] = []

    def add() -> str:
        checked = delivery.check(tx, actor, draft)  # first, as a message that is no good costs no turn
        if draft.task:
            checked = checked.replace(task=seam.tasks().take_turn(tx, actor, str(draft.task)))
        fresh.append(delivery.send(tx, actor, checked))
        if USER in fresh[0].to:
            seam.tasks().note_held_tasks(tx, actor, fresh[0].id)
        return fresh[0].id

    message_id, _ = once(tx, f"send {actor.name}", key, delivery.content_of(draft), add)
    return fresh[0] if fresh else delivery.sent_before(tx, actor, message_id)


def names_repository(target: str) -> bool:
    return "@" in target[1:]  # `@ann` is plain ann


# Finding another repository


class Route(Frozen):
    """Where an address leads."""

    name: str  # the target, without its repository
    there: Location
    label: str  # of that repository
    own_label: str
    asker: str | None  # who, in that repository, sent the message that this one answers


def _route_to(context: Context, draft: Draft) -> Route:
    name, repository = files.split(draft.target)
    if not (name and repository):
        raise BadInput(f"'{one_line(draft.target, 60)}' is no address. Give an agent and a repository, as in ann@shop.")
    projects, parent = Projects(context.location), _parent(context, draft)
    # A name may have come to mean another repository since the message that this answers.
    if parent and files.tidied(draft.target) in (parent.sender, *parent.to):
        there = _other_end(projects, parent)
    else:
        there = projects.find(repository)
    asker = files.split(parent.sender)[0] if parent and _came_from(projects, parent, there) else None
    return Route(name, there, projects.label(there.project), projects.label(context.location.project), asker)


def _parent(context: Context, draft: Draft) -> Message | None:
    """The message that the draft answers, if that went between two repositories."""
    if not (message_id := draft.reply_to):
        return None
    parent = context.read(lambda tx, _: find_anywhere(tx, message_id, USER), who="unchecked")
    return parent if parent.repository or parent.to_repository else None


def _other_end(projects: Projects, message: Message) -> Location:
    """If one repository has moved away and another taken its path, it is the one that has this message too."""
    candidates = projects.once_at(message.repository or message.to_repository or "")
    if message.repository:
        other, stem = message.sender, message.id
    else:
        other, stem = message.to[0], untagged(message.id)
    name = files.split(other)[0]
    return next((each for each in candidates if state_in(each.project, name, stem)), candidates[0])


def _came_from(projects: Projects, message: Message, there: Location) -> bool:
    try:
        return bool(message.repository) and _other_end(projects, message).project.root == there.project.root
    except BadInput:
        return False


# Sending to it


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


class _Transfer:
    """One message on its way. A `speaker` stands in for the caller, and has been checked."""

    def __init__(self, context: Context, route: Route, draft: Draft, key: str | None, speaker: Actor | None) -> None:
        self._context, self._route, self._key, self._speaker = context, route, key, speaker
        self._who: Who = "unchecked" if speaker else "named"
        self._draft = draft.replace(target=route.name)
        self._content = (*delivery.content_of(self._draft), str(route.there.project))

    def send(self) -> Sent:
        refuse_approval_codes(self._draft.body, *self._draft.refs)
        context, label = self._context, self._route.label
        outgoing = context.write(self._prepare, who=self._who, rehearse=True)
        if isinstance(outgoing, Sent):
            return outgoing
        store = Store(self._route.there, context.store.clock, context.store.warn)
        store.lock_seconds = context.store.lock_seconds
        arrived = store.write(lambda tx: self._deliver(tx, outgoing))
        sent = arrived.replace(
            to=tuple(files.address(name, label) for name in arrived.to),
            away=tuple(files.address(name, label) for name in arrived.away),
            thread=files.imported(outgoing.fields["thread"], outgoing.project) or arrived.id,
        )
        closes = self._draft.kind == "result" and self._route.asker in arrived.to
        try:
            with cleaning_up():  # the message is out, so it is too late to cancel
                context.write(lambda tx, actor: self._record(tx, self._speaker or actor, sent, closes), who=self._who)
        except BusError as error:  # an error would tell the sender that the message had not gone out
            cure = " Run the same command again to record it." if self._key or self._draft.reply_to else ""
            context.store.warn(f"{sent.id} was delivered, but this repository has no record of it. {error}{cure}")
        return sent

    def _prepare(self, tx: Transaction, caller: Actor) -> Outgoing | Sent:
        """A rehearsal, so that what this bus would refuse is refused before anything goes out."""
        actor = self._speaker or caller
        message_id, is_repeat = once(tx, f"send {actor.name}", self._key, self._content, str)
        if is_repeat:
            return delivery.sent_before(tx, actor, message_id)
        delivery.check_content(tx, actor, self._draft)  # first, as a message that is no good exhausts no task
        return _outgoing(tx, actor, self._draft, self._take_turn(tx, actor), self._route.own_label)

    def _deliver(self, tx: Transaction, outgoing: Outgoing) -> Sent:
        fresh: list[Sent] = []

        def add() -> str:
            fresh.append(_arrive(tx, outgoing))
            return fresh[0].id

        scope = f"send {outgoing.sender.name}@{escaped(str(outgoing.project))}"
        message_id, _ = once(tx, scope, self._key, self._content, add)
        return fresh[0] if fresh else delivery.sent_before(tx, outgoing.sender, message_id)

    def _record(self, tx: Transaction, actor: Actor, sent: Sent, closes: bool) -> None:
        def add() -> str:
            if not Mailbox(tx, actor.name).find(sent.id):
                task = self._take_turn(tx, actor)
                _keep_copy(tx, actor, self._draft, task, sent, self._route.there.project, closes)
            return sent.id

        once(tx, f"send {actor.name}", self._key, self._content, add)

    def _take_turn(self, tx: Transaction, actor: Actor) -> str:
        return seam.tasks().take_turn(tx, actor, str(self._draft.task)) if self._draft.task else ""


def _outgoing(tx: Transaction, actor: Actor, draft: Draft, task: str, label: str) -> Outgoing:
    """`label` is what others call this repository."""
    project, address = tx.location.project, files.address(actor.name, label)
    fields = delivery.fields_of(tx, draft, delivery.check_content(tx, actor, draft), task)
    rows = Thread(tx, fields["thread"]).rows() if fields["thread"] else []
    del fields["task"]  # the recipient's board has other tasks under the same ids
    fields |= {key: files.exported(fields[key], project) for key in ("thread", "reply_to")}
    fields |= {"from_repository": escaped(str(project))}
    carried = tuple(_exported(row, project, label) for row in rows)
    return Outgoing(draft, actor, address, project, _is_confirmed(tx, actor), fields, carried, tx.settings.thread_limit)


def _arrive(tx: Transaction, outgoing: Outgoing) -> Sent:
    """In the recipient's bus. The result has plain names."""
    draft, sender, here = outgoing.draft, outgoing.sender, tx.location.project
    if tx.settings.require_bound and not outgoing.is_confirmed:
        raise Refused(f"{here} has require_bound, so it takes mail only from a person or a session that one confirmed.")
    check_text(tx, draft.body)
    try:
        to = delivery.recipients(tx, outgoing.address, draft.target)
    except BadInput as error:
        raise BadInput(f"In {escaped(str(here))}: {error}") from None
    fields = {**outgoing.fields}
    fields |= {key: files.imported(fields[key], here) for key in ("thread", "reply_to")}
    if earlier := _unrecorded_reply(tx, outgoing, tuple(to), fields):
        return Sent(earlier.id, earlier.to, (), earlier.thread, already_done=True)
    stem, _ = delivery.unused_id(tx, list(to))
    message_id = stem + files.tag(here)
    if fields["thread"]:
        thread = Thread(tx, fields["thread"])
        thread.merge(_imported(row, here) for row in outgoing.rows)
        row = Row(message_id, BUS if sender.name == BUS else outgoing.address, fields["reply_to"])
        thread.add(row, sender.trust, min(outgoing.thread_limit, tx.settings.thread_limit))
    head = delivery.head_of(tx, message_id, outgoing.address, sender.trust, list(to), draft.kind)
    delivery.write(tx, [Mailbox(tx, name).path(UNREAD, stem) for name in to], head | fields, draft.body)
    return Sent(message_id, tuple(to), delivery.note_arrival(tx, sender, to), fields["thread"] or message_id)


def _keep_copy(
    tx: Transaction, actor: Actor, draft: Draft, task: str, sent: Sent, there: Checkout, closes: bool
) -> None:
    """In the sender's bus: keep a copy, and if it `closes` the message that it answers, do that."""
    box = Mailbox(tx, actor.name)
    parent = delivery.check_content(tx, actor, draft)
    fields = delivery.fields_of(tx, draft, parent, task) | {"to_repository": escaped(str(there))}
    if fields["thread"]:
        Thread(tx, fields["thread"]).merge([Row(sent.id, actor.name, fields["reply_to"])])
    head = delivery.head_of(tx, sent.id, actor.name, actor.trust, sent.to, draft.kind)
    delivery.write(tx, [box.path(DONE, sent.id)], head | fields, draft.body)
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
            files.split(each.sender)[0],
            each.repository,
            each.to,
            each.kind,
            each.body,
            each.refs,
        ):
            return each
    return None


def _exported(row: Row, project: Checkout, label: str) -> Row:
    sender = row.sender if row.sender == BUS or "@" in row.sender else files.address(row.sender, label)
    return Row(files.exported(row.id, project), sender, files.exported(row.reply_to, project))


def _imported(row: Row, project: Checkout) -> Row:
    return Row(files.imported(row.id, project), row.sender, files.imported(row.reply_to, project))
