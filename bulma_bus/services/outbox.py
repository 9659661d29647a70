"""Sending: refuse an approval code, charge the task, deliver, and do it once per key."""

from __future__ import annotations

from bulma_bus.agents.actor import USER, Actor
from bulma_bus.context import Context
from bulma_bus.mail import sending
from bulma_bus.mail.sending import Draft, Sent
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.services import asking, remote_mail, task_mail
from bulma_bus.store.keys import once
from bulma_bus.store.transaction import Transaction


def send(context: Context, draft: Draft, key: str | None, speaker: Actor | None = None) -> Sent:
    """To any target. A `speaker` stands in for the caller, and must have been checked."""
    if names_repository(draft.target):
        route = remote_mail.route(context, draft)
        if route.there.project.root != context.location.project.root:
            return remote_mail.Delivery(context, route, draft, key, speaker).send()
        draft = draft.replace(target=route.name)
    return context.write(
        lambda tx, actor: send_once(tx, speaker or actor, draft, key), who="unchecked" if speaker else "named"
    )


def names_repository(target: str) -> bool:
    return "@" in target[1:]  # `@ann` is plain ann


def send_once(tx: Transaction, actor: Actor, draft: Draft, key: str | None) -> Sent:
    """Within this repository."""
    refuse_approval_codes(draft.body, *draft.refs)
    fresh: list[Sent] = []

    def add() -> str:
        checked = sending.check(tx, actor, draft)  # first, as a message that is no good costs no turn
        if draft.task:
            checked = checked.replace(task=task_mail.take_turn(tx, actor, str(draft.task)))
        fresh.append(sending.send(tx, actor, checked))
        if USER in fresh[0].to:
            asking.note_held_tasks(tx, actor, fresh[0].id)
        return fresh[0].id

    message_id, _ = once(tx, f"send {actor.name}", key, sending.content_of(draft), add)
    return fresh[0] if fresh else sending.sent_before(tx, actor, message_id)
