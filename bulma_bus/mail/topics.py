"""Posts for everyone. All topics share one sequence, numbered under the lock, so one cursor per agent skips nothing."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

from bulma_bus.agents.identity import Actor, whoever
from bulma_bus.agents.roster import Roster
from bulma_bus.core import disk, records
from bulma_bus.core.clock import DAY, parse_time, stamp
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import under
from bulma_bus.core.records import Records
from bulma_bus.core.transaction import Transaction
from bulma_bus.mail.files import Mailbox, Message, check_text, mailboxes

EVENT = "post"
REMOVED_IN_PASSING = 20
COUNTED_EXACTLY = 100
LOOKED_BACK = 20
ANCIENT_SECONDS = 90 * DAY  # a post so far past its window may mean a wrong clock, so only `prune` removes it


class Topic(Frozen):
    """A topic, counted over the posts that have not expired."""

    name: str
    posts: int
    unread: int  # by the caller
    last_from: str  # who posted last
    last_at: str


class Posted(Frozen):
    """A post that was published."""

    id: str
    topic: str
    already_done: bool = False


class Topics:
    def __init__(self, tx: Transaction) -> None:
        self.tx = tx
        self.records = Records(tx, tx.location.project.bus / "topics", "post")
        self._oldest_hint = under(tx.location.machinery, "oldest-post")

    def publish(self, actor: Actor, topic: str, kind: str, body: str, key: str | None) -> Posted:
        from bulma_bus.core import masking

        masking.refuse_approval_codes(body)
        content = (topic, kind, body)
        post_id, repeat = records.once(
            self.tx, f"publish {actor.name}", key, content, lambda: self._add(actor, *content)
        )
        return Posted(post_id, topic, repeat)

    def _add(self, actor: Actor, topic: str, kind: str, body: str) -> str:
        check_text(self.tx, body)
        post_id = self.records.new_id(lambda: max((self.cursor(box.name) for box in mailboxes(self.tx)), default=0))
        self._sweep()
        fields = {"topic": topic, "from": actor.name, "kind": kind, "trust": actor.trust}
        post = self.records.create(fields | {"created_at": stamp(self.tx.now)}, body, post_id)
        self.tx.announce(EVENT, post.path)
        return post_id

    def _sweep(self) -> None:
        """Posts that look ancient are left for `prune`, since it may be the clock that is wrong."""
        # This hint spares most posts a listing of all the others.
        oldest = self._get(self.records.id_of(self.records.number(disk.read_hint(self._oldest_hint))))
        if oldest and self._is_recent(oldest):
            return
        ids = self.records.ids()
        self.tx.hints[self._oldest_hint] = ids[0] if ids else ""
        start = bisect_left(ids, True, key=lambda each: not ((post := self._get(each)) and self._is_ancient(post)))
        for post_id in ids[start : start + REMOVED_IN_PASSING]:
            post = self.tx.read_or_set_aside(self.records.path(post_id), Message.parse)
            if post and self.is_expired(post) and not self._is_ancient(post):
                self.tx.delete(post.path)
            elif post and self._is_recent(post):
                return

    def _is_recent(self, post: Message) -> bool:
        return 0 <= self._age(post) <= self.tx.settings.topic_window

    def is_expired(self, post: Message) -> bool:
        return self._age(post) > self.tx.settings.topic_window

    def posts(self) -> Iterator[Message]:
        return (post for post in map(self._get, self.records.ids()) if post and not self.is_expired(post))

    def unread(self, name: str) -> Iterator[Message]:
        return self._unread_of(self._candidates(name), name)

    def count_unread(self, name: str) -> int:
        """Of a long backlog only the start is opened, so the agent's own posts further on are counted too."""
        ids = self._candidates(name)
        if len(ids) <= COUNTED_EXACTLY:
            return sum(1 for _ in self._unread_of(ids, name))
        first = next(self._unread_of(ids, name), None)
        return len(ids) - ids.index(first.id) if first else 0

    def _unread_of(self, ids: list[str], name: str) -> Iterator[Message]:
        return (post for post in map(self._get, ids) if post and post.sender != name and self._is_live(post, name))

    def _candidates(self, name: str) -> list[str]:
        """The ids after the agent's cursor. Old posts are neither listed nor opened, as far as that can be helped."""
        cursor, last = self.cursor(name), self._last_number()
        if last and last - cursor <= COUNTED_EXACTLY:
            return [self.records.id_of(number) for number in range(cursor + 1, last + 1)]
        ids = [each for each in self.records.ids() if self.records.number(each) > cursor]

        def is_live(post_id: str) -> bool:
            post = self._get(post_id)
            return post is None or self._is_live(post, name)

        # Posts are in the order of their times, except where a clock was wrong, so the search looks back a little.
        start = bisect_left(ids, True, key=is_live)
        while any(map(is_live, ids[max(0, start - LOOKED_BACK) : start])):
            start = max(0, start - LOOKED_BACK)
        return ids[start:]

    def _last_number(self) -> int:
        """Zero if the counter cannot be relied on."""
        digits = (self.tx.read(self.records.counter) or b"").strip()
        last = int(digits) if digits.isdigit() and len(digits) < 18 else 0
        return 0 if self.tx.exists(self.records.path(self.records.id_of(last + 1))) else last

    def _is_live(self, post: Message, reader: str) -> bool:
        """A post that looks ancient only by a wrong clock is still shown."""
        if not self._is_ancient(post):
            return not self.is_expired(post)
        agent = Roster(self.tx).get(reader)
        joined_at = parse_time(agent.joined_at) if agent else None
        if joined_at and self.tx.now - joined_at > ANCIENT_SECONDS:  # no session lasts so long, so the clock is ahead
            return True
        before = self._get(self.records.id_of(self.records.number(post.id) - 1))
        return before is not None and not self.is_expired(before)  # the poster's clock was behind

    def _is_ancient(self, post: Message) -> bool:
        return self._age(post) > self.tx.settings.topic_window + ANCIENT_SECONDS

    def _age(self, post: Message) -> float:
        return self.tx.now - (parse_time(post.created_at) or self.tx.modified(post.path) or self.tx.now)

    def _get(self, post_id: str) -> Message | None:
        return self.tx.read_or_report(self.records.path(post_id), Message.parse)

    def cursor(self, name: str) -> int:
        """The number of the last post that the agent has read."""
        return self.records.number((self.tx.read(self._cursor_path(name)) or b"").decode(errors="replace").strip())

    def advance(self, name: str, post_id: str) -> None:
        if self.records.number(post_id) > self.cursor(name):
            self.tx.write(self._cursor_path(name), f"{post_id}\n".encode())

    def summary(self, caller: Actor) -> tuple[Topic, ...]:
        name = whoever(self.tx, caller).name
        cursor, found = self.cursor(name) if name else None, dict[str, Topic]()
        for post in self.posts():
            topic = post.topic or ""
            earlier = found.get(topic, Topic(topic, 0, 0, "", ""))
            unread = cursor is not None and self.records.number(post.id) > cursor and post.sender != name
            found[topic] = Topic(topic, earlier.posts + 1, earlier.unread + unread, post.sender, post.created_at)
        return tuple(found[topic] for topic in sorted(found))

    def _cursor_path(self, name: str) -> Path:
        return Mailbox(self.tx, name).folder / "last-post"
