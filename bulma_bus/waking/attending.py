"""Standing beside an agent: keeping it present, and ringing its bell when there is mail."""

from __future__ import annotations

import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing

from bulma_bus.agents import membership, roster, sessions
from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import Actor
from bulma_bus.agents.roster import AgentFile
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.processes import Process
from bulma_bus.core.text import check_limit, did_you_mean, one_line
from bulma_bus.core.transaction import Transaction
from bulma_bus.core.waiting import commits, raise_if_cancelled
from bulma_bus.hosts.session import without_identity
from bulma_bus.mail.files import UNREAD, Mailbox
from bulma_bus.mail.reading import Waiting, waiting
from bulma_bus.waking.bells import Bell, BellFailed, NotNow, Program, Webhook
from bulma_bus.waking.tmux import Pane

SETTLE_SECONDS = 0.25  # a burst becomes one ring
RETRY_SECONDS = (0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0)  # the last one repeats
LOOK_AGAIN_SECONDS = 1.0
REPORT_SECONDS = 30


class Attended(Frozen):
    """How a call of `attend` went."""

    agent: str
    rings: int  # how often the bell was rung
    reason: str  # why it ended


class _Mail(Frozen):
    unread: frozenset[str]
    waiting: Waiting
    may_wake: bool


def bell_for(kind: str, pane: str | None, socket: str | None, url: str | None, command: Sequence[str]) -> Bell:
    if kind == "tmux" and (pane := pane or os.environ.get("TMUX_PANE")):
        return Pane(pane, socket)
    if kind == "webhook" and url:
        return Webhook(url)
    if kind == "command" and command and not isinstance(command, str):
        if not shutil.which(command[0]):
            raise BadInput(f"Cannot run {one_line(command[0], 80)}. Check its name and path.")
        return Program(command, without_identity(os.environ))
    needs = {"tmux": "--pane ID", "webhook": "--url URL", "command": "-- COMMAND"}
    if kind not in needs:
        raise BadInput(f"'{one_line(kind, 40)}' is not a bell. {did_you_mean(kind, needs)}")
    raise BadInput(f"The {kind} bell needs {needs[kind]}.")


class Attendant:
    def __init__(
        self, context: Context, bell: Bell, pid: int | None, per_minute: int, stop: threading.Event | None
    ) -> None:
        self._context, self._bell, self._stop = context, bell, stop or threading.Event()
        self._agent = context.read(membership.own_record)
        self._process = _process(self._agent, pid)
        self._recent: deque[float] = deque(maxlen=check_limit(per_minute))
        self._announced: frozenset[str] = frozenset()
        self._failure = self._held = ""
        self._failures = 0  # in a row
        self._retry_at = 0.0
        self._rings = 0
        self._reported = -float("inf")

    def run(self) -> Attended:
        name, store = self._agent.name, self._context.store
        if self._agent.left_at:
            raise Refused(f"{name} has left. Run join {name} first.")
        with store.exclusive(f"attend-{name}", 0, Refused(f"Another process attends {name} already. Use that one.")):
            sessions.reset_wakes(store, name)
            try:
                reason = self._attend()
            except (Refused, BadInput):
                reason = f"{name} has left, or was taken over"
            finally:
                roster.report_bell(store, name, "")
        return Attended(name, self._rings, reason)

    def _attend(self) -> str:
        with closing(commits(self._context.location, float("inf"))) as moments:
            while not (reason := self._reason_to_end()):
                if not self._ring_if_due():
                    next(moments)
        return reason

    def _reason_to_end(self) -> str:
        raise_if_cancelled()
        if self._stop.is_set():
            return "it was stopped"
        if self._process and not self._process.is_running():
            return f"the process {self._process.pid} has ended"
        agent = self._context.read(membership.own_record)
        if agent.left_at or (self._agent.session and not agent.is_session(self._agent.session)):
            raise Refused(agent.name)
        self._agent = agent
        if time.monotonic() - self._reported > REPORT_SECONDS:
            self._report()
        return self._bell.gone()

    def _ring_if_due(self) -> bool:
        """Whether to look again without waiting for a commit."""
        mail = self._look()
        if mail.unread <= self._announced:
            self._rest()
            return False
        if not mail.may_wake:
            self._hold("wake limit")
            return False
        if (pause := self._retry_at - time.monotonic()) > 0:
            self._stop.wait(min(pause, LOOK_AGAIN_SECONDS))
        elif len(self._recent) == self._recent.maxlen and time.monotonic() - self._recent[0] < 60:
            self._hold("rate limit")
            self._stop.wait(LOOK_AGAIN_SECONDS)
        elif not self._stop.wait(SETTLE_SECONDS):
            mail = self._look()
            if mail.unread - self._announced:
                self._ring(mail)
        return True

    def _ring(self, mail: _Mail) -> None:
        try:
            self._bell.ring(self._agent.name, mail.waiting.count, mail.waiting.senders)
        except NotNow as reason:
            self._failure = ""
            self._hold(str(reason))
            self._stop.wait(LOOK_AGAIN_SECONDS)
        except BellFailed as error:
            self._fail(one_line(str(error), 200))
        else:
            self._announced = mail.unread
            self._failure = self._held = ""
            self._failures = 0
            self._rings += 1
            self._recent.append(time.monotonic())
            sessions.count_wake(self._context.store, self._agent.name)
            self._report()

    def _fail(self, failure: str) -> None:
        self._failure, self._held = failure, ""
        self._retry_at = time.monotonic() + RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS) - 1)]
        self._failures += 1
        self._report()
        if self._failures == 1:
            name = self._agent.name
            self._context.store.warn(f"The bell of {name} failed: {failure}. It is tried again while mail is unread.")

    def _hold(self, reason: str) -> None:
        if reason != self._held:
            self._held = reason
            self._report()

    def _rest(self) -> None:
        if self._failures:
            # The mail was read, so a ring that seemed to fail may have woken the agent all the same.
            sessions.count_wake(self._context.store, self._agent.name)
            self._failures, self._retry_at = 0, 0.0
        self._hold("")

    def _look(self) -> _Mail:
        def look(tx: Transaction, actor: Actor) -> _Mail:
            unread = frozenset(Mailbox(tx, actor.name).ids(UNREAD))
            mail = _Mail(unread, waiting(tx, actor), sessions.may_wake(tx, actor.name))
            tx.damage.clear()  # `read` reports it, once
            return mail

        return self._context.read(look)

    def _report(self) -> None:
        self._reported = time.monotonic()
        roster.mark_seen(self._context.store, self._agent.name)
        roster.report_bell(self._context.store, self._agent.name, self._bell.kind, self._failure, self._held)


def _process(agent: AgentFile, pid: int | None) -> Process | None:
    """The agent's process, if one is known and can be seen from here."""
    if pid is None:
        return Process.find(int(agent.pid)) if agent.is_running() else None
    if (process := Process.find(pid)) is None:
        raise BadInput(f"No process {pid} is visible from here. Give the agent's own, or leave --pid out.")
    return process
