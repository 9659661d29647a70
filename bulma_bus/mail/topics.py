"""Posts for everyone. All topics share one sequence, numbered under the lock, so one cursor per agent skips nothing."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from bulma_bus import masking
from bulma_bus.agents.actor import Actor
from bulma_bus.frozen import Frozen
from bulma_bus.mail.messages import Mailbox, Message, check_text, mailboxes
from bulma_bus.store import keys
from bulma_bus.store.clock import parse_time, stamp
from bulma_bus.store.names import check_handle
from bulma_bus.store.records import Records
from bulma_bus.store.transaction import Transaction

EVENT = "post"
REMOVED_IN_PASSING = 20
COUNTED_EXACTLY = 100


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

    def publish(self, actor: Actor, topic: str, kind: str, body: str, key: str | None) -> Posted:
        masking.refuse_approval_codes(body)
        content = (topic, kind, body)
        post_id, repeat = keys.once(self.tx, f"publish {actor.name}", key, content, lambda: self._add(actor, *content))
        return Posted(post_id, topic, repeat)

    def _add(self, actor: Actor, topic: str, kind: str, body: str) -> str:
        check_text(self.tx, body)
        post_id = self.records.new_id(lambda: max((self.cursor(box.name) for box in mailboxes(self.tx)), default=0))
        self.sweep()
        fields = {"topic": topic, "from": actor.name, "kind": kind, "trust": actor.trust}
        post = self.records.create(fields | {"created_at": stamp(self.tx.now)}, body, post_id)
        self.tx.announce(EVENT, post.path)
        return post_id

    def sweep(self) -> None:
        for path in self.records.paths()[:REMOVED_IN_PASSING]:
            if post := self.tx.read_or_set_aside(path, Message.parse):
                if not self.is_expired(post):
                    return
                self.tx.delete(path)

    def is_expired(self, post: Message) -> bool:
        posted = parse_time(post.created_at) or self.tx.modified(post.path) or self.tx.now
        return self.tx.now - posted > self.tx.settings.topic_window

    def posts(self, after: int = 0) -> Iterator[Message]:
        ids = (each for each in self.records.ids() if self.records.number(each) > after)
        found = (self.tx.read_or_report(self.records.path(each), Message.parse) for each in ids)
        return (post for post in found if post and not self.is_expired(post))

    def unread(self, name: str) -> Iterator[Message]:
        return (post for post in self.posts(self.cursor(name)) if post.sender != name)

    def count_unread(self, name: str) -> int:
        """Of a long backlog only the start is opened, so the agent's own posts further on are counted too."""
        cursor = self.cursor(name)
        ids = [each for each in self.records.ids() if self.records.number(each) > cursor]
        if len(ids) <= COUNTED_EXACTLY:
            return sum(1 for _ in self.unread(name))
        first = next(self.unread(name), None)
        return len(ids) - ids.index(first.id) if first else 0

    def cursor(self, name: str) -> int:
        """The number of the last post that the agent has read."""
        return self.records.number((self.tx.read(self._cursor_path(name)) or b"").decode(errors="replace").strip())

    def advance(self, name: str, post_id: str) -> None:
        if self.records.number(post_id) > self.cursor(name):
            self.tx.write(self._cursor_path(name), f"{post_id}\n".encode())

    def summary(self, name: str) -> tuple[Topic, ...]:
        cursor, found = self.cursor(name) if name else None, dict[str, Topic]()
        for post in self.posts():
            topic = post.topic or ""
            earlier = found.get(topic, Topic(topic, 0, 0, "", ""))
            unread = cursor is not None and self.records.number(post.id) > cursor and post.sender != name
            found[topic] = Topic(topic, earlier.posts + 1, earlier.unread + unread, post.sender, post.created_at)
        return tuple(found[topic] for topic in sorted(found))

    def _cursor_path(self, name: str) -> Path:
        return Mailbox(self.tx, name).folder / "last-post"


def check_topic(given: str) -> str:
    return check_handle(given.removeprefix("#"), "topic")
