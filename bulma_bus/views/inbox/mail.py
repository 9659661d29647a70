"""Mail's part of the inbox: the messages to the user, and the agents that cannot hear theirs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bulma_bus.agents.actor import BUS, USER
from bulma_bus.agents.roster import Roster
from bulma_bus.agents.step import Step
from bulma_bus.mail.messages import OPEN, UNREAD, Mailbox, order
from bulma_bus.store import answered
from bulma_bus.store.clock import stamp
from bulma_bus.tasks.board import COMPLETED, EXHAUSTED
from bulma_bus.text import count, quoted
from bulma_bus.views import agents
from bulma_bus.views.inbox.records import FAILING_BELL, MAIL, InboxItem, answer_step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.agents.actor import Actor
    from bulma_bus.mail.messages import Message
    from bulma_bus.store.transaction import Transaction

OLDER_READ = 200  # of the unread messages from before `since`; the notices of finished tasks pile up there


def items(tx: Transaction, actor: Actor, since: float, *, all_mail: bool) -> tuple[list[InboxItem], list[str]]:
    """The messages that the user has yet to read or answer, and what was left out."""
    start = stamp(since)
    messages, skipped = _waiting(Mailbox(tx, USER), "" if all_mail else start)
    found = [_item(tx, actor, each) for each in messages if not _is_told_elsewhere(each, start)]
    return found, list(_left_out(actor, [each for each in messages if ending_in(each) == COMPLETED], skipped, start))


def _left_out(actor: Actor, results: list[Message], skipped: int, start: str) -> Iterator[str]:
    read = actor.command("read")
    if results:
        earlier = sum(each.created_at < start for each in results)
        unlisted = f", {earlier} of them from before that time" if earlier else ""
        yield f"the unread results of {count(len(results), 'completed task')}{unlisted}. To read them: {read}"
    if skipped:
        yield f"{count(skipped, 'older unread message')}. Give an earlier --since, or: {read}"


def _waiting(box: Mailbox, start: str) -> tuple[list[Message], int]:
    """The open and the unread messages, oldest first, and how many from before `start` were skipped."""
    messages, unread, older = box.messages(OPEN), box.ids(UNREAD), 0
    while unread and older < OLDER_READ:
        if message := box.get(UNREAD, unread.pop()):
            messages.append(message)
            older += message.created_at < start
    return sorted(messages, key=lambda each: order(each.id)), len(unread)


def ending_in(message: Message) -> str:
    """How its task ended, if the message is only the notice of that."""
    if not message.task or message.reply_to or not (message.kind == "result" or message.sender == BUS):
        return ""
    found = re.match(rf"{re.escape(message.task)} is (completed|blocked|exhausted):", message.body)
    return found[1] if found else ""


def _is_told_elsewhere(message: Message, start: str) -> bool:
    """The board tells of a task. An exhausted one is listed only since `start`, and then its notice takes over."""
    ending = ending_in(message)
    return message.created_at >= start if ending == EXHAUSTED else bool(ending)


def _item(tx: Transaction, actor: Actor, message: Message) -> InboxItem:
    item = answered.id_of(tx, tx.location.project, message.id)
    verb = "asks" if message.kind == "question" else "wrote"
    about = f" about {quoted(message.task)}" if message.task else ""
    steps = [Step("If it needs no reply", (actor.command("ack", message.id),))]
    if is_answerable := message.sender not in (BUS, USER):
        steps.insert(0, answer_step(actor, item, "To reply"))
    return InboxItem(
        item,
        MAIL,
        message.body,
        f"{message.sender} {verb}{about}",
        tuple(steps),
        tx.location.project.path,
        message.created_at or None,
        is_answerable,
        task=message.task,
        agent=message.sender,
        message=message.id,
        refs=message.refs,
    )


def unheard(tx: Transaction, actor: Actor) -> Iterator[InboxItem]:
    """The agents whose bell fails, or that are no longer woken for their mail."""
    for file in Roster(tx).all():
        if file.left_at:
            continue
        agent = agents.agent_of(tx, file)
        if agent.bell_failure:
            text = f"The {agent.bell} bell of {agent.name} fails: {agent.bell_failure}"
            why = "Prompt it in its session, or start attend again with a bell that works. To see whether it rings"
            step = Step(why, (actor.command("agents"),))
        elif agent.needs_person:
            text = f"{agent.name} has {count(agent.unread or 0, 'unread message')}, and has reached its wake_limit."
            step = Step("To wake it, from your own terminal", (actor.command("send", agent.name, "TEXT"),))
        else:
            continue
        project = tx.location.project
        item = answered.id_of(tx, project, agent.name, agent.joined_at, agent.bell_failure)
        heading = f"{agent.name} cannot hear its mail"
        yield InboxItem(item, FAILING_BELL, text, heading, (step,), project.path, agent=agent.name)
