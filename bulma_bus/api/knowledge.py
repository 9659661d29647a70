"""`bus.decision`, `bus.memory` and `bus.history`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bulma_bus.agents.actor import Actor
from bulma_bus.api.group import Group
from bulma_bus.errors import BadInput
from bulma_bus.knowledge import search
from bulma_bus.knowledge.decisions import Decision, Decisions, Register
from bulma_bus.knowledge.memory import Change, Memories, Memory, tags_of
from bulma_bus.store.keys import once
from bulma_bus.store.transaction import Transaction
from bulma_bus.text import as_tuple, check_limit

if TYPE_CHECKING:
    from bulma_bus.views.history import History

PROMPT_BUDGET = 7000


class DecisionVerbs(Group):
    def new(
        self, title: str, *, body: str = "", context: str = "", implications: str = "", key: str | None = None
    ) -> Decision:
        texts = (title, body, context, implications)

        def rule(tx: Transaction, actor: Actor) -> Decision:
            new, repeat = once(tx, f"decision {actor.name}", key, texts, lambda: Register(tx).new(actor, *texts))
            return Register(tx).get(new).replace(already_done=repeat)

        return self._context.write(rule, who="anyone")

    def list(self, *, status: str | None = None, limit: int = 20) -> Decisions:
        return self._context.read(
            lambda tx, _: Register(tx).list(status and status.lower(), check_limit(limit)), who="unchecked"
        )

    def show(self, decision: str | int) -> Decision:
        return self._context.read(lambda tx, _: Register(tx).get(str(decision)), who="unchecked")

    def resolve(self, decision: str | int) -> Decision:
        return self._context.write(lambda tx, actor: Register(tx).resolve(actor, str(decision)))


class MemoryVerbs(Group):
    def add(self, title: str, *, tags: Sequence[str] = (), body: str = "", key: str | None = None) -> Memory:
        """`Memory.similar` names the near-duplicates, if there are any."""

        def rule(tx: Transaction, actor: Actor) -> Memory:
            memories, content = Memories(tx), (title, tags_of(tags), body)
            new, repeat = once(tx, f"memory {actor.name}", key, content, lambda: memories.add(actor, *content))
            memory = memories.get(new)
            return memory.replace(similar=search.near_duplicates(memories.all(), memory), already_done=repeat)

        return self._context.write(rule, who="anyone")

    def list(self, *, tag: str | None = None, all: bool = False) -> tuple[Memory, ...]:
        found = self._context.read(lambda tx, _: Memories(tx).all(archived=all), who="unchecked")
        return tuple(memory for memory in found if set(tags_of(tag or "")) <= set(memory.tags))

    def show(self, memory: str) -> Memory:
        return self._context.read(lambda tx, _: Memories(tx).get(memory), who="unchecked")

    def search(self, words: Sequence[str]) -> tuple[Memory, ...]:
        """The best match first."""
        return tuple(search.ranked(self.list(), " ".join(_words(words))))

    def edit(
        self,
        memory: str,
        *,
        title: str | None = None,
        tags: Sequence[str] | None = None,
        body: str | None = None,
        if_rev: str | None = None,
    ) -> Memory:
        """With `if_rev`, refuse if anyone has changed it since that revision was read."""
        return self._context.write(
            lambda tx, actor: Memories(tx).edit(actor, memory, title, tags, body, if_rev), who="anyone"
        )

    def forget(self, memory: str) -> Memory:
        """Move it to the archive."""
        return self._context.write(lambda tx, actor: Memories(tx).forget(actor, memory), who="anyone")

    def audit(self, memory: str) -> tuple[Change, ...]:
        return self._context.read(lambda tx, _: Memories(tx).audit(memory), who="unchecked")

    def rebuild_index(self) -> Path:
        return self._context.write(lambda tx, _: Memories(tx).write_index(), who="anyone")


class HistoryVerbs(Group):
    def show(self, limit: int = 20) -> History:
        return self._history((), limit)

    def search(self, words: Sequence[str], *, limit: int = 20) -> History:
        """The newest events and prompts that have all the words."""
        return self._history(_words(words), limit)

    def prompt(self) -> History:
        """As much of the recent history as suits the prompt of an agent that is new here."""
        return self._history((), 40, PROMPT_BUDGET)

    def _history(self, words: tuple[str, ...], limit: int, budget: int | None = None) -> History:
        from bulma_bus.views.history import BUDGET, history_of
        from bulma_bus.views.timeline import Filter, transcript_of

        wanted = Filter(words=words)
        on_the_bus = self._context.read(
            lambda tx, _: transcript_of(tx, wanted, check_limit(limit)), who="unchecked", scan=True
        )
        return history_of(self._context.location, on_the_bus, wanted, limit, budget or BUDGET)


def _words(given: Sequence[str]) -> tuple[str, ...]:
    if not (words := tuple(" ".join(as_tuple(given)).split())):
        raise BadInput("Nothing to search for. Give one word or more.")
    return words
