"""What happens on the bus as an agent's session begins, works, stops and ends. None of it consumes mail."""

from __future__ import annotations

import os
import time
from binascii import crc32
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bulma_bus.agents import identity, membership, presence
from bulma_bus.agents.actor import BOUND
from bulma_bus.agents.notes import Note
from bulma_bus.api.bus import Bus
from bulma_bus.errors import BusError, Refused, TimedOut
from bulma_bus.frozen import Frozen
from bulma_bus.hosts.processes import host_process, is_running
from bulma_bus.hosts.session import same_session
from bulma_bus.mail import reading
from bulma_bus.mail.reading import Waiting
from bulma_bus.store import disk
from bulma_bus.store.clock import parse_time
from bulma_bus.store.transaction import Transaction
from bulma_bus.store.waking import commits
from bulma_bus.tasks.board import Board

if TYPE_CHECKING:
    from bulma_bus.handoff.desk import Desk
    from bulma_bus.views.briefing import Briefing

CLEAR_SECONDS = 60
REPEAT_SECONDS = 10
UNGUARDED_STOP_SECONDS = 600
WAIT_SECONDS = 86_000  # just under the timeout that install gives the waiter
STOP_HOOK_SECONDS = 1.0  # the waiter starts beside the Stop hook, which should have the first word


class Opening(Frozen):
    briefing: Briefing
    rival: str | None  # another live session that runs this stack
    refusal: str | None  # why it could not join
    resume: str  # the command


class Unfinished(Frozen):
    mail: Waiting
    tasks: tuple[str, ...]


class HostSession(Bus):
    def __init__(self, folder: str, session: str) -> None:
        super().__init__(
            None if Path(folder).resolve() == Path.cwd() else folder, session=session, on_warning=lambda _: None
        )
        self._session = session
        self._store = self._context.store
        self._cleared = self._context.location.machinery / "cleared"

    def begin(self, *, cleared: bool, may_repeat: bool) -> Opening | None:
        refusal = None
        try:
            if cleared:
                self._inherit()
            if name := os.environ.get("BULMA_AGENT"):
                self.join(name)
        except BusError as error:
            refusal = str(error)
        if not (self._store.location.project.bus.is_dir() or self.path.is_dir() or refusal):
            return None
        with self._note() as note:
            if may_repeat and abs(self._store.clock() - note.briefed_at) < REPEAT_SECONDS:
                return None
            note.briefed_at = self._store.clock()
            mail = self._refresh(note)
            note.announced = (mail and mail.newest) or ""
        resume = self._context.caller().command("resume")
        return Opening(self.resume(), self._context.desks.look(self._rival), refusal, resume)

    def act(self, *, announce: bool, new_turn: bool) -> Waiting | None:
        """The unread mail, if the session has not been told of its newest."""
        with self._note() as note:
            note.stopped_for = "" if new_turn else note.stopped_for
            mail = self._refresh(note) if note.is_due(self._store.clock()) else self._mail()
            return _announce(note, mail) if announce else None

    def stop(self, *, guarded: bool) -> Unfinished | None:
        """What is left to do, once. `guarded` says that the host tells when a turn was already continued."""
        with self._note() as note:
            if (mail := self._refresh(note) if note.is_due(self._store.clock()) else self._mail()) is None:
                return None
            tasks = self._context.look(lambda tx: tuple(task.id for task in Board(tx).held_by(mail.agent)))
            state, now = f"{crc32(ascii((mail.newest, tasks)).encode()):08x}", self._store.clock()
            too_soon = not guarded and abs(now - note.stopped_at) < UNGUARDED_STOP_SECONDS
            if not (mail.count or tasks) or state == note.stopped_for or too_soon:
                return None
            note.stopped_for, note.stopped_at = state, now
            _announce(note, mail)
            return Unfinished(mail, tasks)

    def end(self, *, cleared: bool) -> None:
        """Hints alone, and no lock: the host allows one second."""
        note = Note(str(self._store.location.machinery), self._session)
        note.ended = "yes"
        self._store.hint(Path(note.path), note.line())
        if cleared:
            self._store.hint(self._cleared, f"{self._store.clock()}\t{self._session}\t{self._store.location.checkout}")
        if mail := self._mail():
            presence.note(self._store, mail.agent, gone=True)
        self._store.hint(self._store.location.stamp, disk.unique())  # so that its waiter ends too

    def await_mail(self, pid: str) -> Waiting | None:
        """Sleep until there is mail that the session was not told of. None if the session ends, or another waits."""
        if (mail := self._mail()) is None:
            return None
        host, location = host_process(pid), self._store.location
        keep_present = self._context.heartbeat(self._context.read(lambda _, actor: actor))
        with self._store.exclusive(f"wake-{mail.agent}", STOP_HOOK_SECONDS, Refused("Another waiter is there.")):
            time.sleep(STOP_HOOK_SECONDS)
            with closing(commits(location, time.monotonic() + WAIT_SECONDS)) as moments:
                for _ in moments:
                    note = Note(str(location.machinery), self._session)
                    if note.ended or (host and not is_running(*host)) or (mail := self._mail()) is None:
                        break
                    keep_present()
                    if mail.newest and note.is_news(mail.newest):
                        with self._note() as note:
                            if news := _announce(note, mail):
                                return news
        return None

    @contextmanager
    def _note(self) -> Iterator[Note]:
        """Locked, since a host runs several hooks at once."""
        machinery = self._store.location.machinery
        if not machinery.is_dir():  # a bus that was only ever written by hand
            yield Note(str(machinery), self._session)
            return
        with self._store.exclusive("hooks", 5, TimedOut("Another hook is slow.")):
            before = (note := Note(str(machinery), self._session)).line()
            yield note
            if note.line() != before:
                self._store.hint(Path(note.path), note.line())

    def _mail(self) -> Waiting | None:
        """None if no name is bound to this session."""
        caller = self._context.caller()

        def look(tx: Transaction) -> Waiting | None:
            actor = identity.whoever(tx, caller)
            return reading.waiting(tx, actor) if actor.trust == BOUND else None

        return self._context.look(look)

    def _refresh(self, note: Note) -> Waiting | None:
        from bulma_bus.api.renewing import renew_own_leases

        mail = self._mail()
        note.name, note.active_at, note.ended = mail.agent if mail else "", self._store.clock(), ""
        if mail:
            presence.note(self._store, mail.agent)
        with suppress(BusError):  # the notice matters more, and the next minute tries again
            renew_own_leases(self._context)
        return mail

    def _inherit(self) -> None:
        """After /clear, which gives the same agent a new session id."""
        at, earlier, checkout = (*disk.hint(self._cleared).split("\t"), "", "")[:3]
        if checkout == str(self._store.location.checkout) and abs(self._store.clock() - float(at)) < CLEAR_SECONDS:
            self._store.hint(self._cleared, "")
            self._context.write_unchecked(lambda tx: membership.hand_on(tx, earlier, self._session))

    def _rival(self, desk: Desk) -> str | None:
        mover = desk.stack.moved_by
        if not (mover and desk.active) or same_session(mover, self._session):
            return None
        note = Note(str(desk.tx.location.machinery), mover)
        last = max(note.active_at, parse_time(desk.stack.moved_at) or 0)
        return mover if not note.ended and abs(desk.tx.now - last) < presence.SECONDS else None


def _announce(note: Note, mail: Waiting | None) -> Waiting | None:
    if not (mail and mail.newest and note.is_news(mail.newest)):
        return None
    note.announced = mail.newest
    return mail
