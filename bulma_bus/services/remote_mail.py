"""Sending to another repository: one commit in the recipient's bus, and then one that records it in the sender's.

No two locks are ever held at once. The key is kept in both buses, so a repeat makes up a second commit that was lost.
"""

from __future__ import annotations

from bulma_bus.agents.actor import USER, Actor
from bulma_bus.context import Context
from bulma_bus.errors import BadInput, BusError
from bulma_bus.frozen import Frozen
from bulma_bus.mail import addresses, crossing, sending
from bulma_bus.mail.crossing import Outgoing
from bulma_bus.mail.messages import Mailbox, Message, find_anywhere, state_in, untagged
from bulma_bus.mail.sending import Draft, Sent
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.services import task_mail
from bulma_bus.store.keys import once
from bulma_bus.store.location import Location
from bulma_bus.store.origins import escaped
from bulma_bus.store.projects import Projects
from bulma_bus.store.store import Store
from bulma_bus.store.transaction import Transaction
from bulma_bus.store.waiting import cleaning_up
from bulma_bus.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.context import Who


class Route(Frozen):
    """Where an address leads."""

    name: str  # the target, without its repository
    there: Location
    label: str  # of that repository
    own_label: str
    asker: str | None  # who, in that repository, sent the message that this one answers


def route(context: Context, draft: Draft) -> Route:
    name, repository = addresses.split(draft.target)
    if not (name and repository):
        raise BadInput(f"'{one_line(draft.target, 60)}' is no address. Give an agent and a repository, as in ann@shop.")
    projects, parent = Projects(context.location), _parent(context, draft)
    # A name may have come to mean another repository since the message that this answers.
    if parent and addresses.tidied(draft.target) in (parent.sender, *parent.to):
        there = _other_end(projects, parent)
    else:
        there = projects.find(repository)
    asker = addresses.split(parent.sender)[0] if parent and _came_from(projects, parent, there) else None
    return Route(name, there, projects.label(there.project), projects.label(context.location.project), asker)


class Delivery:
    """One message on its way. A `speaker` stands in for the caller, and has been checked."""

    def __init__(self, context: Context, route: Route, draft: Draft, key: str | None, speaker: Actor | None) -> None:
        self._context, self._route, self._key, self._speaker = context, route, key, speaker
        self._who: Who = "unchecked" if speaker else "named"
        self._draft = draft.replace(target=route.name)
        self._content = (*sending.content_of(self._draft), str(route.there.project))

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
            to=tuple(addresses.address(name, label) for name in arrived.to),
            away=tuple(addresses.address(name, label) for name in arrived.away),
            thread=addresses.imported(outgoing.fields["thread"], outgoing.project) or arrived.id,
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
            return sending.sent_before(tx, actor, message_id)
        sending.check_content(tx, actor, self._draft)  # first, as a message that is no good exhausts no task
        return crossing.prepare(tx, actor, self._draft, self._take_turn(tx, actor), self._route.own_label)

    def _deliver(self, tx: Transaction, outgoing: Outgoing) -> Sent:
        fresh: list[Sent] = []

        def add() -> str:
            fresh.append(crossing.deliver(tx, outgoing))
            return fresh[0].id

        scope = f"send {outgoing.sender.name}@{escaped(str(outgoing.project))}"
        message_id, _ = once(tx, scope, self._key, self._content, add)
        return fresh[0] if fresh else sending.sent_before(tx, outgoing.sender, message_id)

    def _record(self, tx: Transaction, actor: Actor, sent: Sent, closes: bool) -> None:
        def add() -> str:
            if not Mailbox(tx, actor.name).find(sent.id):
                task = self._take_turn(tx, actor)
                crossing.record(tx, actor, self._draft, task, sent, self._route.there.project, closes)
            return sent.id

        once(tx, f"send {actor.name}", self._key, self._content, add)

    def _take_turn(self, tx: Transaction, actor: Actor) -> str:
        return task_mail.take_turn(tx, actor, str(self._draft.task)) if self._draft.task else ""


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
    name = addresses.split(other)[0]
    return next((each for each in candidates if state_in(each.project, name, stem)), candidates[0])


def _came_from(projects: Projects, message: Message, there: Location) -> bool:
    try:
        return bool(message.repository) and _other_end(projects, message).project.root == there.project.root
    except BadInput:
        return False
