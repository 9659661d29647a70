"""Sending and publishing: refuse an approval code, charge the task, deliver, and do it once per key."""

from __future__ import annotations

from bulma_bus.agents.actor import Actor
from bulma_bus.mail import sending
from bulma_bus.mail.sending import Draft, Sent
from bulma_bus.mail.topics import Posted, Topics
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.store.keys import once
from bulma_bus.store.transaction import Transaction


def send_once(tx: Transaction, actor: Actor, draft: Draft, key: str | None) -> Sent:
    refuse_approval_codes(draft.body, *draft.refs)
    fresh: list[Sent] = []

    def add() -> str:
        checked = sending.check(tx, actor, draft)  # first, as a message that is no good costs no turn
        if draft.task:
            from bulma_bus.services.task_mail import take_turn

            checked = checked.replace(task=take_turn(tx, actor, draft.task))
        fresh.append(sending.send(tx, actor, checked))
        return fresh[0].id

    content = (draft.target.lower(), draft.body, draft.kind, draft.reply_to, draft.refs, draft.task)
    message_id, _ = once(tx, f"send {actor.name}", key, content, add)
    return fresh[0] if fresh else sending.sent_before(tx, actor, message_id)


def publish(tx: Transaction, actor: Actor, topic: str, kind: str, body: str, key: str | None) -> Posted:
    refuse_approval_codes(body)
    scope, content = f"publish {actor.name}", (topic, kind, body)
    post_id, repeat = once(tx, scope, key, content, lambda: Topics(tx).publish(actor, *content))
    return Posted(post_id, topic, repeat)
