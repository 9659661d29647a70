"""Standing beside an agent: keeping it present, and ringing its bell when there is mail."""

from __future__ import annotations

import threading
import time
from collections import deque
from contextlib import closing

from bulma_bus.agents import membership, presence
from bulma_bus.agents.actor import Actor
from bulma_bus.agents.roster import Member
from bulma_bus.api.context import Context
from bulma_bus.errors import BadInput, Refused
from bulma_bus.frozen import Frozen
from bulma_bus.hosts.bells import Bell, BellFailed, NotNow
from bulma_bus.hosts.processes import is_running, start_time
from bulma_bus.mail import reading
from bulma_bus.mail.messages import UNREAD, Mailbox
from bulma_bus.mail.reading import Waiting
from bulma_bus.store.transaction import Transaction
from bulma_bus.store.waking import commits
from bulma_bus.text import check_limit, one_line

SETTLE_SECONDS = 0.25  # a burst becomes one ring
RETRY_SECONDS = (0.5, 1.0, 2.0)
LOOK_AGAIN_SECONDS = 1.0
REPORT_SECONDS = 30


class Attended(Frozen):
    agent: str
    rings: int
    reason: str  # why it ended


class Attendant:
    def __init__(self, context: Context, bell: Bell, pid: int | None, per_minute: int, stop: threading.Event) -> None:
        self._context, self._bell, self._stop = context, bell, stop
        self._member = context.read(membership.own_record)
        self._process = _process(self._member, pid)
        self._recent: deque[float] = deque(maxlen=check_limit(per_minute))
        self._announced: set[str] = set()
        self._failure = ""
        self._rings = 0
        self._reported = -float("inf")

    def run(self) -> Attended:
        name, store = self._member.name, self._context.store
        if self._member.left_at:
            raise Refused(f"{name} has left. Run join {name} first.")
        with store.exclusive(f"attend-{name}", 0, Refused(f"Another process attends {name} already. Use that one.")):
            try:
                reason = self._attend()
            except (Refused, BadInput):
                reason = f"{name} has left, or was taken over"
            finally:
                presence.note_bell(store, name, "")
        return Attended(name, self._rings, reason)

    def _attend(self) -> str:
        with closing(commits(self._context.location, float("inf"))) as moments:
            while True:
                next(moments)
                while not (reason := self._reason_to_end()) and self._ring_if_due():
                    pass
                if reason:
                    return reason

    def _reason_to_end(self) -> str:
        if self._stop.is_set():
            return "it was stopped"
        if self._process and not is_running(*self._process):
            return f"the process {self._process[0]} has ended"
        member = self._context.read(membership.own_record)
        if member.left_at or (self._member.session and not member.is_session(self._member.session)):
            raise Refused(member.name)
        self._member = member
        if time.monotonic() - self._reported > REPORT_SECONDS:
            self._report()
        return self._bell.gone()

    def _ring_if_due(self) -> bool:
        """Whether to look again without waiting for a commit."""
        if not self._look()[0] - self._announced:
            return False
        if len(self._recent) == self._recent.maxlen and time.monotonic() - self._recent[0] < 60:
            self._stop.wait(LOOK_AGAIN_SECONDS)
            return True
        self._stop.wait(SETTLE_SECONDS)
        unread, waiting = self._look()
        try:
            if unread - self._announced:
                self._ring(waiting)
        except NotNow:
            self._stop.wait(LOOK_AGAIN_SECONDS)
            return True
        self._announced = unread
        return True

    def _ring(self, waiting: Waiting) -> None:
        for pause in (*RETRY_SECONDS, 0):
            try:
                self._bell.ring(waiting.agent, waiting.count, waiting.senders)
                self._failure = ""
                self._rings += 1
            except BellFailed as error:
                self._failure = one_line(str(error), 200)
            self._report()
            if not self._failure or self._stop.wait(pause):
                break
        if self._failure:
            self._context.store.warn(f"The bell of {waiting.agent} failed: {self._failure}. New mail tries it again.")
        self._recent.append(time.monotonic())

    def _look(self) -> tuple[set[str], Waiting]:
        def look(tx: Transaction, actor: Actor) -> tuple[set[str], Waiting]:
            found = set(Mailbox(tx, actor.name).ids(UNREAD)), reading.waiting(tx, actor)
            tx.damage.clear()  # `read` reports it, once
            return found

        return self._context.read(look)

    def _report(self) -> None:
        self._reported = time.monotonic()
        presence.note(self._context.store, self._member.name)
        presence.note_bell(self._context.store, self._member.name, self._bell.kind, self._failure)


def _process(member: Member, pid: int | None) -> tuple[str, str] | None:
    """The agent's process, if one is known and can be seen from here."""
    if pid is None:
        return (member.pid, member.pid_started) if is_running(member.pid, member.pid_started) else None
    if (started := start_time(pid)) is None:
        raise BadInput(f"No process {pid} is visible from here. Give the agent's own, or leave --pid out.")
    return str(pid), str(int(started))
