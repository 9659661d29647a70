"""The `lock` commands: a claim on any resource under a token, by hand or while some work runs."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import IO, TypeVar

from bulma_bus.agents.context import Context
from bulma_bus.core import disk, keepalive, machine, pool
from bulma_bus.core.clock import check_seconds
from bulma_bus.core.disk import UNCHANGED
from bulma_bus.core.document import Document
from bulma_bus.core.errors import BadInput, BusError, DamagedFile, DiskError, LeaseLost, Refused, TimedOut
from bulma_bus.core.file_locks import LOCK_SECONDS
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.lease import MACHINE, REPOSITORY, RUN, TAKE, Claim, Holding, new_token
from bulma_bus.core.names import check_handle, check_name
from bulma_bus.core.pool import Pool
from bulma_bus.core.table import cell_text
from bulma_bus.core.waiting import cleaning_up, undo_if_cancelled
from bulma_bus.handoff import qa, slot
from bulma_bus.handoff import workflow as handoff_workflow
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.handoff.graph import QA_SLOT, Resource
from bulma_bus.handoff.records import Hop
from bulma_bus.handoff.transitions import saving
from bulma_bus.locks import keeping
from bulma_bus.locks import qa as lock_qa

T = TypeVar("T")
MOST_SLOTS = 1000


class Taken(Frozen):
    """A request for a resource that was made by hand. It is true only if it holds a slot."""

    resource: str  # its name
    scope: str  # repository or machine
    claim: str  # the token, which renews and releases it
    slot: int | None  # the one that it holds, from 1
    queued: bool  # it holds nothing yet
    position: int | None  # in the queue, from 1
    waits_for: str | None  # what keeps it there
    lease_seconds: float  # how long a slot is kept without a renewal
    renew: str  # the command that renews the claim, or keeps the place
    release: str  # the command that ends either

    def __bool__(self) -> bool:
        return not self.queued


class Released(Frozen):
    """A claim or a place that was given up."""

    resource: str  # its name
    claim: str  # the token
    already_done: bool  # it was a repeat, and nothing changed


class LockHold(Frozen):
    """A slot of a resource, for as long as a `with bus.lock.hold(...)` block runs."""

    resource: str  # its name
    slot: int  # from 1; no other holder has this number
    claim: str  # the claim's token
    lost: threading.Event  # set if the claim has gone from the resource's file; the work should then stop


class LockRan(Frozen):
    """How a command that ran with a resource ended."""

    resource: str  # its name
    slot: int  # the one that it had, from 1
    exit_status: int  # the command's; 128 plus the signal's number if one killed it


class _Lock:
    """One request for a resource, in the resource's own file."""

    def __init__(self, context: Context, resource: Resource, claim: Claim) -> None:
        self.context, self.resource, self.claim, self.token = context, resource, claim, claim.token
        self._command = context.caller().command

    def ask(self) -> Taken:
        """Take a slot, or queue. Asking again keeps the place."""
        return self._asking(lambda pool: pool.ask(self.claim))

    def renew(self) -> Taken:
        """Ask again for what the token stands for. Raises LeaseLost if that is over."""

        def rule(pool: Pool) -> Holding:
            found = self._found_in(pool)
            if found.kind != self.claim.kind:  # a frame or a run must take its turn itself
                return pool.holding(pool.renew(found))
            return pool.ask(found.replace(session=self.claim.session))

        return self._asking(rule)

    @cleaning_up()
    def release(self) -> bool:
        """Whether it had been released before. Raises LeaseLost if the claim ended in another way."""

        def rule(pool: Pool) -> bool:
            if pool.was_released(self.token):
                return True
            found = self._found_in(pool)
            self._spare_a_program(found.kind == RUN)
            pool.remove(found, remember=self.claim.kind != RUN)
            return False

        return self._write(rule)

    def is_known(self) -> bool:
        pool = self.keeper().read(lambda tx, _: Pool(tx, self.resource.name), who="unchecked")
        return pool.with_token(self.token) is not None or pool.was_released(self.token)

    def keeper(self) -> Context:
        """Whose commits change the claim."""
        if self.resource.scope == MACHINE:
            return Context(machine.store_beside(self.context.store), self.context.caller())
        return self.context

    def names(self) -> tuple[str, ...]:
        """What a queue knows the request by."""
        return (self.token,)

    def glance(self) -> Callable[[], bool]:
        """A quick test of whether the request still waits behind others."""
        return partial(pool.is_behind, pool.path_of(self.keeper().location, self.resource.name), self.token)

    def undisturbed(self, deadline: float) -> AbstractContextManager[None]:
        """Keeps out whoever uses the resource without a claim."""
        return nullcontext()

    def command(self, verb: str) -> str:
        return self._command("lock", verb, self.resource.name, "--claim", self.token)

    def _asking(self, rule: Callable[[Pool], Holding]) -> Taken:
        """Each scope looks at the other before it gives out a slot, and they are committed under different locks."""
        store, name = machine.store_beside(self.context.store), self.resource.name
        busy = TimedOut(f"Another command is still asking for {name}. Try again.")
        with store.exclusive(f"resource-{name}", store.lock_seconds or LOCK_SECONDS, busy, brief=True):
            found = self._write(rule)
        return self._taken(found.slot, found.position, found.waits_for)

    def _write(self, rule: Callable[[Pool], T]) -> T:
        return self.keeper().write(lambda tx, _: rule(Pool(tx, self.resource.name)), who="unchecked")

    def _found_in(self, pool: Pool) -> Claim:
        if (found := pool.with_token(self.token)) is None:
            raise self._lost()
        return found

    def _taken(self, slot: int | None, position: int | None, waits_for: str | None) -> Taken:
        name, scope, seconds = self.resource.name, self.resource.scope, self.claim.lease_seconds
        renew, release = self.command("take"), self.command("release")
        return Taken(name, scope, self.token, slot, slot is None, position, waits_for, seconds, renew, release)

    def _spare_a_program(self, still_runs: bool) -> None:
        if still_runs and self.claim.kind != RUN:
            claim = f"The claim {self.token} on {self.resource.name}"
            raise Refused(f"{claim} belongs to a program that still runs. End that, and the claim ends.")

    def _lost(self) -> LeaseLost:
        return LeaseLost(
            f"The claim {self.token} neither holds {self.resource.name} nor waits for it: it is mistyped, or it was "
            f"released, lapsed or was taken over. Stop using the resource, and see:\n  {self._command('lock', 'list')}"
        )


class _QaLock(_Lock):
    """The same in JOBS.md. That knows only jobs, so a lock is a job that is named after its token, and has no frame."""

    def ask(self) -> Taken:
        return self._from_hop(self._commit(lambda here: qa.claim(here, self._job)))

    def renew(self) -> Taken:
        def rule(here: HandOff) -> Hop:
            if (found := self._listed(here)) is None:
                raise self._lost()
            where, job = found
            return qa.renew(where, job, None) if where.slot.holder == job else qa.claim(where, job)

        return self._from_hop(self._commit(rule))

    @cleaning_up()
    def release(self) -> bool:
        def rule(here: HandOff) -> Hop:
            where, job = self._listed(here) or (here, self._job)
            self._spare_a_program(bool(slot.token_of_run(job)) and not where.slot.abandoned)
            return qa.release(where, job, None)

        hop = self._commit(rule)
        if self.claim.kind == RUN and hop.job:
            self._forget(hop.job)
        return hop.already_done

    def keeper(self) -> Context:
        return self.context

    def names(self) -> tuple[str, ...]:
        return (self._job,)

    def glance(self) -> Callable[[], bool]:
        path = handoff_workflow.job_folder(self.context.location.checkout.bus, self._job) / "job.md"

        def is_behind() -> bool:
            try:
                keys = Document.parse(path, disk.read(path) or b"")
            except (BusError, OSError):
                return False
            return bool(keys.get("ticket")) and not keys.get("turn_at")

        return is_behind

    def undisturbed(self, deadline: float) -> AbstractContextManager[None]:
        return lock_qa.without_pack_script(self.context, deadline)

    @property
    def _job(self) -> str:
        return slot.job_of_lock(self.token, runs=self.claim.kind == RUN)

    def _listed(self, here: HandOff) -> tuple[HandOff, str] | None:
        """The worktree and the job that hold the QA slot, or wait for it, under this token."""
        for each in (here, *here.neighbours()):
            for job in filter(None, (each.slot.holder, *each.slot.queue())):
                if self.token in (slot.token_of_lock(job), each.slot.token_of(job)):
                    return each, job
        return None

    def _forget(self, job: str) -> None:
        """Nobody asks after a run that has ended, and each would leave a folder that `prune` does not know."""
        folder = self.context.location.checkout.bus / "jobs" / job
        with suppress(BusError):
            self.context.store.write(lambda tx: tx.delete(folder / "job.md"))
            self.context.store.remove_empty([folder])

    def _commit(self, rule: Callable[[HandOff], Hop]) -> Hop:
        hop = self.context.write(saving(rule, frameless=True), who="anyone")
        lock_qa.warn_of(self.context, hop.evicted)
        return hop

    def _from_hop(self, hop: Hop) -> Taken:
        return self._taken(None if hop.queued else 1, hop.position, hop.waits_for)


def listing(context: Context) -> tuple[pool.ResourceStatus, ...]:
    """The repository's QA slot comes first, if anyone in any of its worktrees holds it or waits for it."""

    def look(here: HandOff) -> tuple[pool.ResourceStatus, ...]:
        queue, others = here.whole_queue(), pool.listing(here.tx)
        queue.claims = [each.replace(token=slot.token_of_lock(each.who) or each.token) for each in queue.claims]
        return (pool.status_of(QA_SLOT, REPOSITORY, queue), *others) if queue.claims else others

    return context.read(lambda tx, actor: look(HandOff(tx, actor)), who="unchecked")


def take(context: Context, name: str, slots: int | None, machine: bool, claim: str | None, wait: float | None) -> Taken:
    lock = _open(context, name, slots, machine, TAKE, lambda agent: agent or "someone by hand", claim)
    if claim is not None:
        return _until_held(lock, lock.renew, wait)
    taken = _request(lock, wait)
    undo_if_cancelled(lock.release)
    return taken


def release(context: Context, name: str, claim: str, machine: bool) -> Released:
    lock = _open(context, name, None, machine, TAKE, str, claim)
    return Released(lock.resource.name, claim, lock.release())


@contextmanager
def hold(context: Context, name: str, slots: int | None, machine: bool, wait: float) -> Iterator[LockHold]:
    lock = _open(context, name, slots, machine, RUN, lambda agent: agent or f"process {os.getpid()}")
    with _held(lock, wait) as (held, _):
        yield held


def run(
    context: Context,
    name: str,
    command: Sequence[str],
    slots: int | None,
    machine: bool,
    wait: float,
    stdout: IO[str] | None,
) -> LockRan:
    keeping.check_command(command, "lock run browser -- npm run e2e")
    # Only the program is named, since its arguments may hold a secret.
    program = os.fsencode(os.path.basename(str(command[0]))).decode(errors="replace")[:60]
    lock = _open(context, name, slots, machine, RUN, lambda agent: f"{agent or program} (process {os.getpid()})")
    with _held(lock, wait) as (held, mark):
        env = {**os.environ, **keepalive.environment(held.claim), "BULMA_SLOT": str(held.slot)}
        status = keeping.run(command, held.resource, held.lost, lock.renew, stdout=stdout, env=env, inherited=(mark,))
    return LockRan(held.resource, held.slot, status)


@contextmanager
def _held(lock: _Lock, wait: float) -> Iterator[tuple[LockHold, int]]:
    """Also yields the file that keeps the claim alive."""
    deadline = time.monotonic() + check_seconds(wait)
    with keepalive.marked(lock.keeper().store, lock.token) as mark:
        taken = _request(lock, wait)
        assert taken.slot
        with keeping.kept(lock.renew, lock.release, taken.lease_seconds) as lost, lock.undisturbed(deadline):
            yield LockHold(taken.resource, taken.slot, lock.token, lost), mark


def _request(lock: _Lock, wait: float | None) -> Taken:
    try:
        return _until_held(lock, lock.ask, wait)
    except DiskError as error:
        if lock.claim.kind == RUN or UNCHANGED in str(error):  # a run's claim ends with it, and a place lapses
            raise
        raise DiskError(f"{error} First give this request up:\n  {lock.command('release')}") from None
    except BaseException:
        with suppress(BusError):  # nobody knows the token, so nobody could come back for the place
            lock.release()
        raise


def _until_held(lock: _Lock, ask: Callable[[], Taken], wait: float | None) -> Taken:
    return keeping.until_held(lock.keeper().store, lock.names(), ask, wait, lambda taken: taken.resource, lock.glance())


def _open(
    context: Context,
    name: str,
    slots: int | None,
    machine: bool,
    kind: str,
    who: Callable[[str], str],
    token: str | None = None,
) -> _Lock:
    """A new request, or that of `token` in either scope. `who` is given the caller's name, which may be empty."""
    name = check_handle(name, "resource name")
    if slots is not None and not 1 <= slots <= MOST_SLOTS:
        raise BadInput(f"A resource cannot have {slots} slots. Give a number from 1 to {MOST_SLOTS}.")
    if token is not None:
        check_name(token, "token")

    def look(here: HandOff) -> tuple[Resource, Claim]:
        found = _declared(here, name, slots, machine) or Resource(name, slots or 1, MACHINE if machine else REPOSITORY)
        claim = Claim(who(here.actor.name), cell_text(str(here.checkout)), kind, token or new_token())
        seconds = here.jobs.lease_minutes * 60
        return found, claim.replace(session=context.caller().session, slots=found.slots, lease_seconds=seconds)

    resource, claim = context.read(viewing(look), who="anyone")
    if name == QA_SLOT:
        return _QaLock(context, resource, claim)
    if token and not _Lock(context, resource, claim).is_known():
        resource = resource.replace(scope=REPOSITORY if resource.scope == MACHINE else MACHINE)
    return _Lock(context, resource, claim)


def _declared(here: HandOff, name: str, slots: int | None, machine: bool) -> Resource | None:
    try:
        workflow = handoff_workflow.in_force(here.tx, here.checkout)
    except DamagedFile as error:  # a faulty file stops only new jobs
        here.tx.warnings.append(f"The resources that the workflow file declares are not known. {error}")
        workflow = here.workflow
        is_known = name == QA_SLOT
    else:
        is_known = name == QA_SLOT or name in workflow.resources
    where = f"The workflow ({workflow.source})"
    if not is_known:
        if (job := _declaring_job(here, name)) is None:
            return None
        workflow, where = here.workflow_of(job), f"The workflow of the unfinished job {job}"
    found = workflow.resources.get(name, Resource(QA_SLOT))
    if slots not in (None, found.slots):
        raise BadInput(f"{where} gives {name} slots: {found.slots}, and not {slots}. Leave out --slots.")
    if machine and found.scope != MACHINE:
        cure = f"Leave out --machine, or declare {name}: {{scope: machine}} under resources."
        raise BadInput(f"{where} gives {name} the scope {found.scope}. {cure}")
    return found


def _declaring_job(here: HandOff, name: str) -> str | None:
    """The unfinished job whose own workflow declares the resource. If they disagree, the strictest one."""
    jobs = [row.id for row in here.jobs.all() if not row.finished and here.workflows.is_pinned(row.id)]
    found = {job: each for job in jobs if (each := here.workflow_of(job).resources.get(name))}
    return min(found, key=lambda job: (found[job].scope != MACHINE, found[job].slots), default=None)
