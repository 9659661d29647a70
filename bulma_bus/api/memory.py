"""`bus.memory`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from bulma_bus.api.group import Group
from bulma_bus.knowledge.memory import Change, Memories, Memory, best_matches, tags_of


class MemoryApi(Group):
    """Lasting facts about the project, one to a file, which all its agents share.

        bus.memory.add("The tests need Docker", tags=["testing"], body="Start it with make up.")
        best = bus.memory.search("docker tests")[0]

    A memory is named by its id, such as `mem-0003`, or by its number; an unknown one is `BadInput`.
    """

    def add(self, title: str, *, tags: Sequence[str] | str = (), body: str = "", key: str | None = None) -> Memory:
        """Add a memory, and return it. `Memory.similar` names its near-duplicates, if there are any.

        Raises `BadInput` for an empty title, and `Refused` for a text that holds a secret.
        """
        return self._context.write(
            lambda tx, actor: Memories(tx).add(actor, title, tags_of(tags), body, key), who="anyone"
        )

    def list(self, *, tag: Sequence[str] | str | None = None, all: bool = False) -> tuple[Memory, ...]:
        """Return the memories, oldest first: those that have `tag`, if it is given, and with `all` the forgotten."""
        return self._context.read(lambda tx, _: Memories(tx).tagged(tag or "", archived=all), who="unchecked")

    def show(self, memory: str | int) -> Memory:
        """Return one memory, also a forgotten one."""
        return self._context.read(lambda tx, _: Memories(tx).get(str(memory)), who="unchecked")

    def search(self, words: Sequence[str] | str) -> tuple[Memory, ...]:
        """Return the memories that have any of the words, the best match first. Raises `BadInput` without a word."""
        return best_matches(self.list(), words)

    def edit(
        self,
        memory: str | int,
        *,
        title: str | None = None,
        tags: Sequence[str] | str | None = None,
        body: str | None = None,
        if_rev: str | None = None,
    ) -> Memory:
        """Replace the parts that are given, and return the memory. `audit` keeps the earlier text.

        Raises `BadInput` if no part is given. Raises `Refused` if the memory is forgotten, if a text holds a secret,
        or if `if_rev` is given and is no longer its `Memory.rev`, which means that someone has changed it since.
        """
        return self._context.write(
            lambda tx, actor: Memories(tx).edit(actor, str(memory), title, tags, body, if_rev), who="anyone"
        )

    def forget(self, memory: str | int) -> Memory:
        """Move a memory to the archive, where `search` and `resume` no longer see it, and return it."""
        return self._context.write(lambda tx, actor: Memories(tx).forget(actor, str(memory)), who="anyone")

    def audit(self, memory: str | int) -> tuple[Change, ...]:
        """Return every change to a memory, oldest first, those that were made by hand included."""
        return self._context.read(lambda tx, _: Memories(tx).audit(str(memory)), who="unchecked")

    def rebuild_index(self) -> Path:
        """Rewrite `memory/INDEX.md`, as is needed after an edit by hand, and return its path."""
        return self._context.write(lambda tx, _: Memories(tx).write_index(), who="anyone")
