"""`Bus`'s methods for what needs a person."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bulma_bus.api.group import Group
from bulma_bus.services import answers

if TYPE_CHECKING:
    from bulma_bus.handoff.hop import Hop


class InboxVerbs(Group):
    """The methods of `Bus` that show and answer what waits for the user."""

    def answer(self, id: str, text: str) -> Hop:
        """Give the user's answer to the job `id`, which waits on a question or a lap cap, and return the `Hop`.

            bus.answer("t-1", "Yes, try once more.")

        At a lap cap it allows one more lap. The job may be another checkout's. The answer is kept as the user's own
        words only if a person's terminal gave it, and otherwise as relayed. Raises BadInput for an unknown job or an
        empty text, and Refused if the job does not wait for the user, or if the caller is a subagent.
        """
        return answers.answer(self._context, id, text)
