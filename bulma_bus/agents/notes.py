"""What the hooks remember about a session, in a hint. It is read on every tool call, so this imports almost nothing."""

from __future__ import annotations

import os

from bulma_bus.hosts.session import session_id

RENEW_SECONDS = 60
_TEXTS = ("name", "announced", "stopped_for", "ended")
_TIMES = ("active_at", "briefed_at", "stopped_at")


class Note:
    name = ""
    announced = ""  # the newest message that it was told of
    stopped_for = ""  # what its turn was last continued for
    ended = ""
    active_at = briefed_at = stopped_at = 0.0

    def __init__(self, machinery: str, session: str) -> None:
        self.path = os.path.join(machinery, note_path(session))
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                cells = os.read(descriptor, 4096).partition(b"\n")[0].decode().split("\t")
            finally:
                os.close(descriptor)
            values = [*cells[: len(_TEXTS)], *map(float, cells[len(_TEXTS) :])]
            self.__dict__.update(dict(zip((*_TEXTS, *_TIMES), values, strict=True)))
        except (OSError, ValueError):
            pass  # the slow path makes it anew

    def is_due(self, now: float) -> bool:
        return bool(self.ended) or abs(now - self.active_at) >= RENEW_SECONDS

    def is_news(self, message_id: str) -> bool:
        return (len(message_id), message_id) > (len(self.announced), self.announced)

    def line(self) -> str:
        return "\t".join(str(getattr(self, key)) for key in (*_TEXTS, *_TIMES))


def note_path(session: str) -> str:
    return "sessions/" + "".join(
        each if each.isalnum() and each.isascii() else "-" for each in session_id(session)[:100]
    )
