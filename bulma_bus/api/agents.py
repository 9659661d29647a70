"""`Bus`'s verbs for names."""

from __future__ import annotations

from bulma_bus.agents import identity, membership
from bulma_bus.agents.actor import Actor
from bulma_bus.api.group import Group
from bulma_bus.errors import BadInput
from bulma_bus.services import joining
from bulma_bus.store.formats.document import check_title
from bulma_bus.store.transaction import Transaction
from bulma_bus.system.processes import start_time
from bulma_bus.views.agents import Agent, Me, Progress, agent_of, agents_of, me_of


class AgentVerbs(Group):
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
        name = identity.check_own_name(name)
        given = {"type": type, "role": role, "nickname": nickname, "host_version": host_version}
        details = {key: value and check_title(value, f"The {key}") for key, value in given.items() if value is not None}
        for key in details.keys() & ("type", "nickname"):  # mail can be addressed to these
            details[key] = details[key] and identity.check_own_name(details[key])
        if pid is not None:
            if pid <= 0:
                raise BadInput(f"{pid} is not a process id. Give that of the agent's own process, or leave it out.")
            details |= {"pid": str(pid), "pid_started": str(int(start_time(pid) or 0) or "")}
        return joining.join(self._context, name, details, takeover=takeover)

    def leave(self) -> Agent:
        """Give the name up. Its mail is kept, and later mail is held."""
        return joining.leave(self._context)

    def whoami(self) -> Me:
        return self._context.read(me_of)

    def agents(self) -> tuple[Agent, ...]:
        return self._context.read(lambda tx, _: agents_of(tx), who="unchecked")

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
        from bulma_bus.api.team import record_progress

        return record_progress(self._context, state, text, task, private, to, key)

    def confirm(self, name: str, *, session: str | None = None) -> Agent:
        """As a person, vouch that the session holding `name` is who it says. `require_bound` asks for this."""

        def rule(tx: Transaction, actor: Actor) -> Agent:
            return agent_of(tx, membership.confirm(tx, actor, name, session))

        return self._context.write(rule, who="anyone")
