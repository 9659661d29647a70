"""`bus.decision`."""

from __future__ import annotations

from bulma_bus.api.group import Group
from bulma_bus.knowledge.decisions import Decision, Decisions, Register


class DecisionApi(Group):
    """What was settled about the plan, and why. A decision stays in `resume` until it is resolved."""

    def new(
        self, title: str, *, body: str = "", context: str = "", implications: str = "", key: str | None = None
    ) -> Decision:
        """Record a decision, and return it. Its file has the sections Context, Decision and Implications.

            bus.decision.new("Keep sessions in Redis", body="One instance, no cluster.", context="We run two servers.")

        Raises `BadInput` for an empty title or a section that is given twice, and `Refused` for a text with a secret.
        """
        return self._context.write(
            lambda tx, actor: Register(tx).new(actor, title, body, context, implications, key), who="anyone"
        )

    def list(self, *, status: str | None = None, limit: int = 20) -> Decisions:
        """Return the newest decisions. Raises `BadInput` if `status` is neither open nor resolved."""
        return self._context.read(lambda tx, _: Register(tx).list(status and status.lower(), limit), who="unchecked")

    def show(self, decision: str | int) -> Decision:
        """Return a decision by its id, such as `dec-0003`, or its number. Raises `BadInput` if there is none."""
        return self._context.read(lambda tx, _: Register(tx).get(str(decision)), who="unchecked")

    def resolve(self, decision: str | int) -> Decision:
        """Mark a decision as carried out or superseded, and return it. Raises `BadInput` if there is none."""
        return self._context.write(lambda tx, actor: Register(tx).resolve(actor, str(decision)))
