"""`Bus`'s verbs for names."""

from __future__ import annotations

from bulma_bus.agents import identity, presence, sessions, wakes
from bulma_bus.agents.actor import Actor
from bulma_bus.api.context import Verbs
from bulma_bus.errors import BadInput
from bulma_bus.hosts.processes import start_time
from bulma_bus.store.document import check_title
from bulma_bus.store.transaction import Transaction
from bulma_bus.views.agents import Agent, Me, Progress, agent_of, agents_of, me_of


class AgentVerbs(Verbs):
    def join(
        self,
        name: str,
        *,
        type: str | None = None,
        role: str | None = None,
        nickname: str | None = None,
        host_version: str | None = None,
        pid: int | None = None,
        takeover: bool = False,
    ) -> Me:
        """Take a name, and bind it to this host session if there is one. Joining again updates the record."""
        from bulma_bus.agents import membership

        name, context = identity.check_own_name(name), self._context
        given = {"type": type, "role": role, "nickname": nickname, "host_version": host_version}
        details = {key: value and check_title(value, f"The {key}") for key, value in given.items() if value is not None}
        for key in details.keys() & ("type", "nickname"):  # mail can be addressed to these
            details[key] = details[key] and identity.check_own_name(details[key])
        if pid is not None:
            if pid <= 0:
                raise BadInput(f"{pid} is not a process id. Give that of the agent's own process, or leave it out.")
            details |= {"pid": str(pid), "pid_started": str(int(start_time(pid) or 0) or "")}
        caller = context.caller().replace(trust="")

        def rule(tx: Transaction) -> Me:
            membership.join(tx, caller, name, details, takeover)
            tx.seal()
            speaker = caller.replace(name=name, voice="" if caller.session else name)
            return me_of(tx, identity.identify(tx, speaker))

        me = context.write_unchecked(rule)
        presence.note(context.store, name)
        wakes.reset(context.store, name)
        if caller.session:
            inherited = "" if caller.voice or caller.name.lower() == name else caller.name.lower()
            sessions.note_name(context.store, caller.session, name, inherited)
        return me

    def leave(self) -> Agent:
        """Give the name up. Its mail is kept, and later mail is held."""
        from bulma_bus.agents import membership

        caller = self._context.caller()
        agent = self._context.write_unchecked(
            lambda tx: agent_of(tx, membership.leave(tx, identity.identify(tx, caller)))
        )
        if caller.session:
            sessions.note_name(self._context.store, caller.session, "")
        return agent

    def whoami(self) -> Me:
        return self._context.read(me_of)

    def agents(self) -> tuple[Agent, ...]:
        return self._context.look(agents_of)

    def progress(
        self,
        state: str,
        text: str,
        *,
        task: str | None = None,
        private: bool = False,
        to: str | None = None,
        key: str | None = None,
    ) -> Progress:
        """Say what this agent is doing: `start`, `update`, `done` or `error`. It renews the agent's tasks."""
        from bulma_bus.api.team import note_progress

        return note_progress(self._context, state, text, task, private, to, key)

    def confirm(self, name: str, *, session: str | None = None) -> Agent:
        """As a person, vouch that the session holding `name` is who it says. `require_bound` asks for this."""
        from bulma_bus.agents import membership

        def rule(tx: Transaction, actor: Actor) -> Agent:
            return agent_of(tx, membership.confirm(tx, actor, name, session))

        return self._context.write(rule, named=False)
