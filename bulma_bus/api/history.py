"""`bus.history`."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.api.group import Group
from bulma_bus.knowledge import search
from bulma_bus.services import timeline
from bulma_bus.views.history import BUDGET, PROMPT_BUDGET, PROMPT_EVENTS, History


class HistoryApi(Group):
    """What happened on the bus, merged with the prompts that people gave to agents in this project.

    The prompts come from the hosts' own transcripts on this machine. Secrets are masked, and long texts are cut.
    """

    def show(self, limit: int = 20) -> History:
        """Return the newest events and prompts. Raises `BadInput` if `limit` is below 1."""
        return timeline.with_prompts(self._context, (), limit, BUDGET)

    def search(self, words: Sequence[str] | str, *, limit: int = 20) -> History:
        """Return the newest events and prompts that have all the words. Raises `BadInput` without a word."""
        return timeline.with_prompts(self._context, search.check_words(words), limit, BUDGET)

    def prompt(self) -> History:
        """Return as much of the recent history as suits the prompt of an agent that is new here."""
        return timeline.with_prompts(self._context, (), PROMPT_EVENTS, PROMPT_BUDGET)
