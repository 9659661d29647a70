"""Joining and leaving: the commit, and then the hints that follow from it."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.agents import identity, membership, presence, sessions, wakes
from bulma_bus.agents.actor import Actor
from bulma_bus.context import Context
from bulma_bus.store.transaction import Transaction
from bulma_bus.views.agents import Agent, Me, agent_of, me_of


def join(
    context: Context, name: str, given: Mapping[str, str | None], *, pid: int | None = None, takeover: bool = False
) -> Me:
    name, details = identity.check_own_name(name), membership.check_details(given, pid)
    caller = context.caller().replace(trust="")

    def rule(tx: Transaction, _: Actor) -> Me:
        membership.join(tx, caller, name, details, takeover)
        tx.seal()
        speaker = caller.replace(name=name, voice="" if caller.session else name)
        return me_of(tx, identity.identify(tx, speaker))

    me = context.write(rule, who="unchecked")
    presence.mark_seen(context.store, name)
    wakes.reset(context.store, name)
    if caller.session:
        inherited = "" if caller.voice or caller.name.lower() == name else caller.name.lower()
        sessions.record_name(context.store, caller.session, name, inherited)
    return me


def leave(context: Context) -> Agent:
    def rule(tx: Transaction, caller: Actor) -> Agent:
        return agent_of(tx, membership.leave(tx, identity.identify(tx, caller)))

    agent = context.write(rule, who="unchecked")
    if session := context.caller().session:
        sessions.record_name(context.store, session, "")
    return agent
