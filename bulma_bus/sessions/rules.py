"""What happens on the bus as an agent's session begins, works, stops and ends."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bulma_bus.agents import identity, membership, roster, sessions
from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import BOUND, Actor, is_launched
from bulma_bus.agents.roster import Roster
from bulma_bus.agents.sessions import BEFORE_FIRST_TURN, ENDED, IDLE, IN_TURN, SessionRecord, SessionState
from bulma_bus.core import disk, machine
from bulma_bus.core.clock import DAY, parse_time
from bulma_bus.core.errors import BusError, DamagedFile, LeaseLost, TimedOut
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.pool import pools
from bulma_bus.core.store import Store
from bulma_bus.core.transaction import RecordedRefusal, Transaction
from bulma_bus.handoff import claims as handoff_claims
from bulma_bus.handoff import ownership, transitions
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.hosts.host import Event, Host, Launch
from bulma_bus.hosts.session import has_died, hosts_in, label, process_of, same_session, session_id, session_of
from bulma_bus.mail import agents
from bulma_bus.mail.files import UNREAD
from bulma_bus.mail.reading import Waiting, waiting
from bulma_bus.overview.resume import Briefing, resume
from bulma_bus.overview.status import stranded_buses
from bulma_bus.tasks import claims, work
from bulma_bus.tasks.files import TaskBoard
from bulma_bus.tasks.paths import ForeignEdit, foreign_edits, held_outside_session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

KEPT_SECONDS = 7 * DAY

LOCK_SECONDS = 0.4  # the host waits for a hook, and a stopped writer can hold a lock for good
CLEAR_SECONDS = 60
REPEAT_SECONDS = 10
UNGUARDED_STOP_SECONDS = 600


class Opening(Frozen):
    briefing: Briefing
    rival: str | None  # another live session that runs this stack
    refusal: str | None  # why it could not join
    resume: str  # the command


class Unfinished(Frozen):
    mail: Waiting
    tasks: tuple[str, ...]


class HostSession:
    """One session on one bus."""

    def __init__(self, folder: str, session: str, *, in_folder: bool = True) -> None:
        """Unless its commands run `in_folder`, the ones that it is shown name that folder."""
        self.session = session
        self.in_folder = in_folder
        context = Context.open(folder, None, None, session, time.time, lambda _: None)
        self.context = context.with_folder("") if in_folder else context
        self.store = context.store
        self.store.lock_seconds = LOCK_SECONDS
        self.location = self.store.location
        self._cleared = self.location.machinery / "cleared"  # a hint: the session that /clear ended last

    @classmethod
    def find(cls, session: str, folder: str, fallbacks: Sequence[str]) -> HostSession:
        """On the bus of `folder`, unless the session has its name on another, as when it has entered a submodule."""
        here = cls(folder, session)
        elsewhere = (cls(each, session, in_folder=False) for each in fallbacks if os.path.isdir(each))
        others = [each for each in elsewhere if each.location.project.root != here.location.project.root]
        if others and not here.mail():
            return next((each for each in others if each.mail()), here)
        return here

    def read(self, look: Callable[[Transaction, Actor], T]) -> T:
        return self.context.read(look, who="unchecked")

    def record(self) -> SessionRecord:
        return SessionRecord.read(self.location.home, self.session).replace(session=self.session)

    def state(self) -> SessionState:
        return SessionState.read(self.location, self.session)

    def mail(self) -> Waiting | None:
        """None if no name is bound to this session."""

        def look(tx: Transaction, caller: Actor) -> Waiting | None:
            actor = identity.whoever(tx, caller)
            return waiting(tx, actor) if actor.trust == BOUND else None

        return self.read(look)

    # The host's events

    def begin(self, record: SessionRecord, source: str, *, may_repeat: bool) -> Opening | None:
        if self.location.machinery.is_dir():
            self._take_name_up(source)
        refusal = self._join(record)
        has_bus = self.location.project.bus.is_dir() or self.location.checkout.bus.is_dir()
        if not (has_bus or refusal or self.read(stranded_buses)):
            return None
        mail, now = self.mail(), self.store.clock()
        with self._only_hook():
            state = self.state()
            if may_repeat and abs(now - state.briefed_at) < REPEAT_SECONDS:
                return None
            state = self._seen(state, mail).replace(briefed_at=now, announced=(mail and mail.newest) or "")
            state.save(self.store, self.session)
        self.renew(mail)
        briefing, command = resume(self.context, unasked=True), self.context.caller().command("resume")
        return Opening(briefing, self.read(viewing(self._rival)), refusal, command)

    def begin_turn(self, *, from_user: bool) -> None:
        self._set_turn(IN_TURN)
        if from_user and (mail := self.mail()):
            sessions.reset_wakes(self.store, mail.agent)
            with self._only_hook():
                self.state().replace(stopped_for="").save(self.store, self.session)

    def act(self, *, announce: bool) -> Waiting | None:
        """The unread mail, if the session has not been told of its newest."""
        if (record := self.record()).to_join:
            self._join(record)
        looked_at = time.time()
        mail = self._look_and_renew()
        news = self.announce(mail) if announce else None
        state = self.state()
        if not (mail and state.is_news(mail.newest)) and not self.record().to_join:
            renewed_at = state.active_at or self.store.clock()
            sessions.mark_quiet(self.store, self.session, self._source_of_news(mail), renewed_at, looked_at)
        return news

    def check_edits(self, files: Sequence[str]) -> tuple[ForeignEdit, ...]:
        """Those of `files` that another agent has claimed. While none has claimed any, later edits need no check."""
        looked_at, caller = time.time(), self.context.caller()

        def look(tx: Transaction) -> tuple[ForeignEdit, ...] | None:
            board = TaskBoard(tx)
            held = held_outside_session(board, identity.whoever(tx, caller))
            return foreign_edits(board, held, files) if held else None

        try:
            found = self.store.scan(look)
        except BusError:  # the notice of mail matters more
            return ()
        if found is None:
            watched = sessions.claimed_paths_stamp(self.location)
            sessions.mark_quiet(self.store, self.session, watched, self.store.clock(), looked_at, sessions.EDITS)
        else:
            sessions.unmark_quiet(self.store, self.session, (sessions.EDITS,))
        return found or ()

    def stop(self, *, may_continue: bool, limits_loops: bool) -> Unfinished | None:
        """What the turn should be continued for. `limits_loops` says that the host tells when it already was."""
        mail = self._look_and_renew()
        left = self._unfinished(mail, limits_loops) if mail and may_continue else None
        if left is None:
            self._set_turn(IDLE)
        return left

    def end(self, *, cleared: bool) -> None:
        """Hints alone, and no lock: the host allows one second."""
        self.state().replace(ended=1).save(self.store, self.session)
        self._set_turn(ENDED)
        sessions.unmark_quiet(self.store, self.session)
        if cleared and not process_of(self.session):
            self.store.write_hint(self._cleared, f"{self.store.clock()}\t{self.session}\t{self.location.checkout}")
        if mail := self.mail():
            roster.mark_seen(self.store, mail.agent, gone=True)
        self.store.write_hint(self.location.stamp, disk.unique())  # so that its waiter ends too

    # What it holds, and what it has been told

    def renew(self, mail: Waiting | None) -> None:
        if mail:
            roster.mark_seen(self.store, mail.agent)
        with suppress(BusError), self._waiting_once():  # the notice matters more, and the next minute tries again
            work.read_ahead(self.context)
            renew_own_leases(self.context)

    def announce(self, mail: Waiting | None) -> Waiting | None:
        """`mail`, if it has a message that the session was not told of. From now on it was."""
        if not (mail and self.state().is_news(mail.newest)):
            return None
        with self._only_hook():
            if not (state := self.state()).is_news(mail.newest):
                return None
            state.replace(announced=mail.newest).save(self.store, self.session)
        return mail

    def _look_and_renew(self) -> Waiting | None:
        mail = self.mail()
        if not self.location.machinery.is_dir():
            return mail
        with self._only_hook():
            state = self.state()
            due = state.is_due(self.store.clock()) or state.name != (mail.agent if mail else "")
            if due:
                self._seen(state, mail).save(self.store, self.session)
        if due:
            self.renew(mail)
        return mail

    def _seen(self, state: SessionState, mail: Waiting | None) -> SessionState:
        name = mail.agent if mail else ""
        if name != state.name:
            state = SessionState(name=name, briefed_at=state.briefed_at)
        return state.replace(active_at=self.store.clock(), ended=0)

    def _source_of_news(self, mail: Waiting | None) -> Path:
        """A session with no name has none until there is a bus. Once there is, `join` removes its mark."""
        if mail:
            return self.location.project.bus / "mail" / mail.agent / UNREAD
        return self.location.machinery / "no-news" if self.location.machinery.is_dir() else self.location.machinery

    def _unfinished(self, mail: Waiting, limits_loops: bool) -> Unfinished | None:
        tasks = self.read(lambda tx, _: TaskBoard(tx).held_by(mail.agent))
        held = {task.id: task.claim or task.id for task in tasks if not (task.handed_in or task.question)}
        # What `run` launched this session for may have been handed in, blocked or handed on.
        task_is_over = os.environ.get(identity.TASK_VARIABLE) and not held
        if is_launched() and (task_is_over or self.read(viewing(ownership.launch_is_over))):
            return None
        with self._only_hook():
            state, now = self.state(), self.store.clock()
            new_mail = mail.count and mail.newest != state.stopped_for
            new_claims = set(held.values()) - set(state.reminded_of.split())
            too_soon = not limits_loops and abs(now - state.stopped_at) < UNGUARDED_STOP_SECONDS
            if too_soon or not (new_mail or new_claims):
                return None
            state = state.replace(stopped_for=mail.newest or "", reminded_of=" ".join(held.values()), stopped_at=now)
            state.replace(announced=mail.newest or state.announced).save(self.store, self.session)
        return Unfinished(mail, tuple(held))

    def _set_turn(self, turn: str) -> None:
        record = self.record()
        record.replace(turn=turn, folder=record.folder or str(self.location.checkout)).save(self.store)

    def _rival(self, handoff: HandOff) -> str | None:
        mover = handoff.stack.moved_by
        if not (mover and handoff.active) or same_session(mover, self.session):
            return None
        if sessions.has_ended(self.location, mover):
            return None
        last = max(SessionState.read(self.location, mover).active_at, parse_time(handoff.stack.moved_at) or 0)
        return label(mover) if abs(handoff.tx.now - last) < roster.SECONDS else None

    # Its name

    def _join(self, record: SessionRecord) -> str | None:
        """Take the name that the session was launched under. Returns why that was refused, if it was."""
        if not record.to_join:
            return None
        own = self.read(lambda tx, _: Roster(tx).of_session(self.session))
        if own and own.name != record.to_join.lower():  # it joined under another before it was cleared or resumed
            sessions.record_name(self.store, self.session, own.name, ignored_name=_inherited_name())
            return None
        try:
            with self._waiting_once():
                agents.join(self.context, record.to_join, {})
        except TimedOut:
            return f"The bus is locked. It joins as {record.to_join} once the lock is free."
        except BusError as error:
            record.replace(to_join="", ignored_name=_inherited_name()).save(self.store)
            return str(error)
        return None

    def _take_name_up(self, source: str) -> None:
        """After /clear or a resume, the agent is the same and its id or its process is new."""
        if source not in ("clear", "resume"):
            return
        earlier = self._just_cleared() if source == "clear" else None

        def hand_on(tx: Transaction, _: Actor) -> None:
            membership.hand_on(tx, earlier or self.session, self.session, restarted=source == "resume")

        with suppress(BusError), self._waiting_once():  # its next write does the same
            self.context.write(hand_on, who="unchecked")

    def _just_cleared(self) -> str | None:
        """The session that ended with /clear a moment ago, where the host's process is not known."""
        moment, earlier, checkout = (*disk.read_hint(self._cleared).split("\t"), "", "")[:3]
        if process_of(self.session) or checkout != str(self.location.checkout):
            return None
        self.store.drop_hint(self._cleared)
        return earlier if abs(self.store.clock() - float(moment)) < CLEAR_SECONDS else None

    # Locks

    @contextmanager
    def _only_hook(self) -> Iterator[None]:
        """A host runs several of a session's hooks at once. If one is stuck, a repeated notice is better than none."""
        name = f"hooks-{sessions.file_name(session_id(self.session))}"
        with ExitStack() as stack:
            if self.location.machinery.is_dir():
                with suppress(BusError), self._waiting_once():
                    seconds = self.store.lock_seconds or 0
                    stack.enter_context(
                        self.store.exclusive(name, seconds, TimedOut("Another hook is slow."), brief=True)
                    )
            yield

    @contextmanager
    def _waiting_once(self) -> Iterator[None]:
        """Once one lock has kept this hook waiting, it waits for no other."""
        try:
            yield
        except TimedOut:
            self.store.lock_seconds = 0
            raise


def _inherited_name() -> str:
    return os.environ.get("BULMA_AGENT", "").lower()


# Noting a session that begins


def register(store: Store, host: Host, event: Event) -> tuple[SessionRecord, Launch]:
    others = _other_sessions(store, event.session_id)
    launch = host.launch(event, sessions.processes_in_use(store.location.home))
    record = SessionRecord.read(store.location.home, event.session_id)
    for other in others:
        if launch.process and launch.process.is_same(process_of(other.session)):
            # Codex ends the earlier session a minute late, and it must not be taken for this one meanwhile.
            other.replace(session=label(other.session), turn=ENDED).save(store)
            record = record.replace(name=other.name, folder=other.folder)

    inherited = os.environ.get("BULMA_AGENT", "")
    launchers = {each.session_id(os.environ) for each in hosts_in(os.environ)} - {"", event.session_id}
    record = record.replace(
        session=session_of(host.name, event.session_id, launch.process),
        folder=record.folder or str(store.location.checkout),
        began_in=record.began_in or str(store.location.checkout),
        attended=int(launch.attended),
        launched_from=" ".join(sorted(launchers)),
    )
    if event.source != "compact":
        record = record.replace(turn=BEFORE_FIRST_TURN)
    if event.source != "compact" or not (record.name or record.ignored_name):
        ignored = "" if inherited == launch.agent else inherited.lower()
        record = record.replace(to_join=launch.agent or "", ignored_name=ignored)
    record.save(store)
    return record, launch


def _other_sessions(store: Store, own_id: str) -> list[SessionRecord]:
    """Those that have ended or are old are forgotten."""
    kept = []
    for record in sessions.all_records(store.location.home):
        if session_id(record.session) == own_id:
            continue
        over = has_died(record.session) if process_of(record.session) else record.turn == ENDED
        if over or sessions.record_age(store.location.home, record.session, store.clock()) > KEPT_SECONDS:
            sessions.forget(store, record.session)
        else:
            kept.append(record)
    return kept


# Renewing what a session holds


def renew_own_leases(context: Context) -> None:
    if context.location.machinery.is_dir():
        context.write(_renew, who="anyone")
    if machine.is_in_use(context.location.home):
        session = context.caller().session
        machine.store_beside(context.store).write(lambda tx: _renew_resources(tx, session))


def _renew(tx: Transaction, actor: Actor) -> None:
    board = TaskBoard(tx)
    for task in board.held_by(actor.name) if actor.trust == BOUND else ():
        # Overspending is left for the agent's own next call to find, where it is told.
        with suppress(LeaseLost, claims.Overspent):
            if task.session:  # or it was claimed from outside any session, with --as
                claims.renew(board, actor, task, None)
    _renew_resources(tx, actor.session)
    for checkout in tx.location.worktrees():
        try:
            if tx.exists(checkout.bus / "JOBS.md"):
                _renew_slot(HandOff(tx, actor, checkout))
        except DamagedFile as error:  # the other leases do not depend on that file
            tx.warnings.append(str(error))


def _renew_resources(tx: Transaction, session: str) -> None:
    for pool in pools(tx):
        for entry in pool.holders:
            if same_session(session, entry.session):
                pool.renew(entry)


def _renew_slot(handoff: HandOff) -> None:
    if (lease := handoff.slot.lease()) and same_session(handoff.actor.session, lease.session):
        with suppress(LeaseLost, RecordedRefusal):
            handoff_claims.renew(handoff, lease.holder, None)
            transitions.save(handoff, lease.holder)
