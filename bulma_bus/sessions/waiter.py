"""Sleeping beside an idle session until it has mail. Its hooks start the waiter, and it ends with the session."""

from __future__ import annotations

import time
from contextlib import closing

from bulma_bus.agents import roster, sessions
from bulma_bus.agents.sessions import BEFORE_FIRST_TURN, IN_TURN
from bulma_bus.core.errors import Refused
from bulma_bus.core.processes import Process
from bulma_bus.core.program import WAKE_LINE
from bulma_bus.core.text import one_line
from bulma_bus.core.waiting import commits
from bulma_bus.hosts.host import CannotWake, Host
from bulma_bus.hosts.session import session_id
from bulma_bus.mail.reading import Waiting
from bulma_bus.sessions.rules import HostSession

WAIT_SECONDS = 86_000  # just under the timeout that install gives it
HEAD_START_SECONDS = 1.0  # it starts beside another hook, which should have the first word
NAME_SECONDS = 10  # how long that hook may take to join
RETRY_SECONDS = 30


class Waiter:
    def __init__(self, session: HostSession, host: Host, process: Process | None) -> None:
        self._session = session
        self._host = host
        self._process = process
        self._store = session.store
        self._failed_at = -float("inf")

    def run(self, *, at_start: bool) -> Waiting | None:
        """The mail that the session is woken for. None if it has no name, has ended, or has a waiter already."""
        if not self._await_name(NAME_SECONDS if at_start else 0):
            return None
        name = f"wake-{sessions.file_name(session_id(self._session.session))}"
        with self._store.exclusive(name, HEAD_START_SECONDS, Refused("Another waiter is there.")):
            time.sleep(HEAD_START_SECONDS)
            return self._await_mail()

    def _await_name(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._session.mail():
            if time.monotonic() >= deadline or self._host_has_ended():
                return False
            time.sleep(0.5)
        return True

    def _await_mail(self) -> Waiting | None:
        context = self._session.context
        keep_present = context.heartbeat(context.read(lambda _, actor: actor))
        with closing(commits(self._session.location, time.monotonic() + WAIT_SECONDS)) as moments:
            for _ in moments:
                if self._session.state().ended or self._host_has_ended() or not (mail := self._session.mail()):
                    break
                keep_present()
                if self._is_due(mail) and self._wake(mail):
                    sessions.count_wake(self._store, mail.agent)
                    return mail
        return None

    def _host_has_ended(self) -> bool:
        return self._process is not None and not self._process.is_running()

    def _is_due(self, mail: Waiting) -> bool:
        turn = self._session.record().turn
        if self._host.takes_prompts and turn == IN_TURN:  # the prompt would come after the turn, and be stale by then
            return False
        # The model sees a briefing only in its first turn, so the mail that is named there is still news.
        unseen = self._session.state().is_news(mail.newest) or (turn == BEFORE_FIRST_TURN and mail.count > 0)
        return unseen and self._session.read(lambda tx, _: sessions.may_wake(tx, mail.agent))

    def _wake(self, mail: Waiting) -> bool:
        if self._host.wakes_on_exit:
            return bool(self._session.announce(mail)) or self._session.record().turn == BEFORE_FIRST_TURN
        own_id, in_use = session_id(self._session.session), sessions.processes_in_use(self._session.location.home)
        if time.monotonic() - self._failed_at < RETRY_SECONDS or self._host.may_be_off_screen(own_id, in_use):
            return False
        try:
            self._host.prompt(own_id, WAKE_LINE)
        except CannotWake as error:
            self._failed_at = time.monotonic()
            roster.report_bell(self._store, mail.agent, self._host.name, one_line(str(error), 200))
            return False
        if self._failed_at > 0:
            roster.report_bell(self._store, mail.agent, "")
        return True
