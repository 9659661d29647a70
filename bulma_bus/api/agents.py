"""`Bus`'s methods for agents and their names."""

from __future__ import annotations

from bulma_bus.agents import membership
from bulma_bus.api.group import Group
from bulma_bus.services import directory, joining, progress
from bulma_bus.views import agents

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.views.agents import Agent, Me, Progress


class AgentApi(Group):
    """Who is on the bus. An agent joins under a name before it sends mail or claims a task."""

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
        """Take a name, and return the caller as the bus now sees it. Joining again updates the details given.

            ada = Bus(agent="ada")
            ada.join("ada", type="reviewer", role="Reviews the API")

        Inside a host, such as Claude Code, the name is bound to that session. Mail can be addressed to `type` and
        `nickname` as well as to the name. With `pid`, the agent counts as present while that process runs, and
        as away, with its tasks free to claim, once it has ended.

        Raises `Refused` if the name is reserved, if this session has another name, or if a session that is present
        holds it and `takeover` is not given. Raises `BadInput` if the name or nickname already means another agent.
        """
        details = {"type": type, "role": role, "nickname": nickname, "host_version": host_version}
        return joining.join(self._context, name, details, pid=pid, takeover=takeover)

    def leave(self) -> Agent:
        """Give the name up, and return the agent as others now see it. Its mail is kept, and later mail is held.

        Raises `Refused` if another session that is present holds the name.
        """
        return joining.leave(self._context)

    def whoami(self) -> Me:
        """Return the caller's name, how far the bus trusts it, and the mail that waits for it.

        Raises `Refused` if nothing says who is calling, and `BadInput` if the name given has not joined.
        """
        return self._context.read(agents.me_of)

    def agents(self, *, all: bool = False) -> tuple[Agent, ...]:
        """Return every agent that has joined, those that have left included, in the order of their names.

        With `all`, return those of every repository on this machine, each with the `address` that `send` takes.
        """
        if all:
            return directory.everyone(self._context)
        return self._context.read(lambda tx, _: agents.agents_of(tx), who="unchecked")

    def progress(
        self,
        state: str,
        text: str,
        *,
        task: str | int | None = None,
        private: bool = False,
        to: str | None = None,
        key: str | None = None,
    ) -> Progress:
        """Record one line on what the caller is doing, and return it. `state` is start, update, done or error.

            bus.progress("update", "The parser is done; writing its tests", task="task-0007")

        It renews the caller's claim on `task`, or else on all its tasks. Others see the line in `status` unless it
        is `private`, and nobody is woken unless it is also mailed `to` someone.

        Raises `BadInput` for an unknown state, task or recipient, and `LeaseLost` if `task` is not the caller's.
        """
        return progress.record(self._context, state, text, task, private, to, key)

    def confirm(self, name: str, *, session: str | None = None) -> Agent:
        """As a person, vouch for the session that holds `name`, and return that agent.

        With the setting `require_bound`, a session may write only once it is confirmed. Raises `Refused` if the
        caller is no person at a terminal, if no session holds the name, or if it is not the `session` given.
        """
        return self._context.write(
            lambda tx, actor: agents.agent_of(tx, membership.confirm(tx, actor, name, session)), who="anyone"
        )
