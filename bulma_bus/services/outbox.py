"""Sending: refuse an approval code, charge the task, deliver, and do it once per key."""

from __future__ import annotations

from bulma_bus.agents.actor import Actor
from bulma_bus.mail import sending
from bulma_bus.mail.sending import Draft, Sent
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.services import task_mail
from bulma_bus.store.keys import once
from bulma_bus.store.transaction import Transaction


def send_once(tx: Transaction, actor: Actor, draft: Draft, key: str | None) -> Sent:
    refuse_approval_codes(draft.body, *draft.refs)
    fresh: list[Sent] = []

    def add() -> str:
        checked = sending.check(tx, actor, draft)  # first, as a message that is no good costs no turn
        if draft.task:
            checked = checked.replace(task=task_mail.take_turn(tx, actor, str(draft.task)))
        fresh.append(sending.send(tx, actor, checked))
        return fresh[0].id

    content = (draft.target.lower(), draft.body, draft.kind, draft.reply_to, draft.refs, draft.task)
    message_id, _ = once(tx, f"send {actor.name}", key, content, add)
    return fresh[0] if fresh else sending.sent_before(tx, actor, message_id)
