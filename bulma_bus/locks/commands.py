"""The commands for the QA slot and other scarce resources."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from bulma_bus.core.errors import TimedOut
from bulma_bus.handoff.lookup import named
from bulma_bus.handoff.text import hop
from bulma_bus.locks import qa, rules, text
from bulma_bus.verbs import CLAIM, JOB_ID, READS, WRITES, WRITES_AS_AGENT, Group, Param, command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.core.pool import ResourceStatus
    from bulma_bus.handoff.records import Hop
    from bulma_bus.locks.qa import Hold, Ran
    from bulma_bus.locks.rules import LockHold, LockRan, Released, Taken


HOLD_WAIT_SECONDS = 3600
_QA_WAIT = Param("wait", "--wait SECONDS", "wait this long for the slot, then exit 4")
_NAME = Param("name", "NAME", "the resource")
_SLOTS = Param("slots", "--slots N", "how many may hold it (default: as declared, or 1)")
_MACHINE = Param("machine", "--machine", "share it among all repositories, not only this one's worktrees")
_WAIT = Param("wait", "--wait SECONDS", "wait this long for a slot, then exit 4")


class Qa(Group):
    """`bus.qa`: the QA slot, which one job in a repository holds at a time."""

    @command(
        "qa next",
        WRITES_AS_AGENT,
        "Clear a dead run, and start the next hop that queued for QA or a resource",
        _QA_WAIT.replace(help="wait this long for its turn, then exit 4"),
        example="--wait 100",
        text=hop,
        announces_waits=True,
    )
    def next(self, *, wait: float | None = None) -> Hop:
        """Clear a dead run, and start the first waiter if it can start. If it cannot, the `Hop` is `queued`.

        The waiter may also be a hop that queued for another resource. With `wait`, keep trying for that many seconds,
        and then raise TimedOut.
        """
        return qa.start_next(self._context, wait)

    @command(
        "qa claim",
        WRITES,
        "Take the slot with no frame, or queue for it and exit 4",
        JOB_ID,
        _QA_WAIT,
        example="smoke",
        text=hop,
        exit_status=lambda claim: 0 if claim else TimedOut.exit_status,
        announces_waits=True,
    )
    def claim(self, job: str, *, wait: float | None = None) -> Hop:
        """Take the slot with no frame, and return a `Hop` with the token as `claim`; or a false one, `queued`.

        A place in the queue lapses a minute after the last call. With `wait`, keep trying for that many seconds, and
        then raise TimedOut.
        """
        return qa.claim(*named(self._context, job, "may begin"), wait)

    @command("qa renew", WRITES, "Keep the slot for another lease", JOB_ID, CLAIM, example="smoke", text=hop)
    def renew(self, job: str, *, claim: str | None = None) -> Hop:
        """Start the job's lease afresh, and return a `Hop`. Raises LeaseLost if it does not hold the slot."""
        return qa.renew(*named(self._context, job), claim)

    @command("qa release", WRITES, "Give the slot up with no verdict", JOB_ID, CLAIM, example="smoke", text=hop)
    def release(self, job: str, *, claim: str | None = None) -> Hop:
        """Give the slot up with no verdict, and return a `Hop`. A qa frame is popped, with a BLOCKED result.

        Raises LeaseLost if the job does not hold the slot, and Refused if it waits for it with a request.
        """
        return qa.release(*named(self._context, job), claim)

    @contextmanager
    def hold(self, job: str, *, wait: float = HOLD_WAIT_SECONDS) -> Iterator[Hold]:
        """Wait for the slot, renew it while the block runs, and release it however the block ends.

            with bus.qa.hold("smoke") as hold:
                run_tests(stop=hold.lost)

        Inside the job's own qa frame, the frame's claim is renewed and left in place. Raises TimedOut after `wait`
        seconds without the slot, and LeaseLost at the end if it was taken over.
        """
        with qa.hold(*named(self._context, job, "may begin"), wait=wait) as hold:
            yield hold

    @command(
        "qa run",
        WRITES.asking(),
        "Wait for the slot, run a command in it, and exit as the command did",
        JOB_ID,
        _QA_WAIT.replace(help=_QA_WAIT.help + " (default: 3600)"),
        Param("command", "-- COMMAND...", "the command and its arguments"),
        example="smoke -- npm run e2e",
        text=lambda ran: "",
        exit_status=lambda ran: int(ran.exit_status),
        announces_waits=True,
    )
    def run(
        self, job: str, command: Sequence[str], *, wait: float = HOLD_WAIT_SECONDS, stdout: IO[str] | None = None
    ) -> Ran:
        """Run a command inside `hold`, and return how it ended. It is stopped if the caller is interrupted.

        The slot is released only when every process that the command started is gone; those it leaves are stopped.

        Raises BadInput if it cannot be started, TimedOut as `hold` does, and LeaseLost, after stopping it, if the
        slot is taken over or cannot be renewed in time.
        """
        return qa.run(*named(self._context, job, "may begin"), command, wait=wait, stdout=stdout)


class Locks(Group):
    """`bus.lock`: scarce resources, such as a staging database or a pool of browsers. First come, first served.

    A resource needs no declaration. `slots` is how many may hold it (1), and `machine` shares it among all the
    repositories under this home. If the workflow declares it, that applies, and an argument that contradicts it raises
    BadInput. The resource `qa` is the QA slot.
    """

    @contextmanager
    def hold(
        self, name: str, *, slots: int | None = None, machine: bool = False, wait: float = HOLD_WAIT_SECONDS
    ) -> Iterator[LockHold]:
        """Wait for a slot, and keep it until the block ends or this process dies.

            with bus.lock.hold("browser", slots=2) as hold:
                run_tests(port=9000 + hold.slot)

        Raises TimedOut after `wait` seconds without a slot, and LeaseLost at the end if the claim has gone.
        """
        with rules.hold(self._context, name, slots, machine, wait) as hold:
            yield hold

    @command(
        "lock run",
        WRITES.asking(),
        "Wait for a slot, run a command with it as $BULMA_SLOT, and exit as the command did",
        _NAME,
        _SLOTS,
        _MACHINE,
        _WAIT.replace(help=_WAIT.help + " (default: 3600)"),
        Param("command", "-- COMMAND...", "the command and its arguments"),
        example="browser --slots 2 -- npm run e2e",
        text=lambda ran: "",
        exit_status=lambda ran: int(ran.exit_status),
        announces_waits=True,
    )
    def run(
        self,
        name: str,
        command: Sequence[str],
        *,
        slots: int | None = None,
        machine: bool = False,
        wait: float = HOLD_WAIT_SECONDS,
        stdout: IO[str] | None = None,
    ) -> LockRan:
        """Run a command inside `hold`, with the slot's number as `BULMA_SLOT`, and return how it ended.

        The slot is free only when the command's processes are gone, even if the caller is killed.

        Raises BadInput if it cannot be started, TimedOut as `hold` does, and LeaseLost, after stopping it, if the
        claim has gone.
        """
        return rules.run(self._context, name, command, slots, machine, wait, stdout)

    @command(
        "lock take",
        WRITES,
        "Take a slot by hand and print the token, or queue for one and exit 4",
        _NAME,
        _SLOTS,
        _MACHINE,
        CLAIM.replace(help="renew this request instead of making a new one"),
        _WAIT,
        example="staging-db --machine --wait 600",
        text=text.taken_text,
        exit_status=lambda taken: 0 if taken else TimedOut.exit_status,
        announces_waits=True,
    )
    def take(
        self,
        name: str,
        *,
        slots: int | None = None,
        machine: bool = False,
        claim: str | None = None,
        wait: float | None = None,
    ) -> Taken:
        """Make a new request, and return it with its token as `claim`. If no slot is free, it is `queued`, and false.

        With `claim`, renew that request instead, or raise LeaseLost if it is over. A place in the queue lapses a minute
        after the last call. With `wait`, keep trying for that many seconds, and then raise TimedOut.
        """
        return rules.take(self._context, name, slots, machine, claim, wait)

    @command(
        "lock release",
        WRITES,
        "Give up a slot, or a place in its queue",
        _NAME,
        CLAIM.replace(help="the token that lock take printed"),
        _MACHINE,
        example="staging-db --claim c1a2b3c4d",
        text=text.released_text,
    )
    def release(self, name: str, *, claim: str, machine: bool = False) -> Released:
        """Give up a slot, or a place in the queue, and return which. A repeat is `already_done`.

        Raises LeaseLost if the claim lapsed or was taken over, and Refused if it is that of a program that still runs.
        """
        return rules.release(self._context, name, claim, machine)

    @command("lock list", READS, "Show who holds each resource, and who waits", text=text.listing, key="resources")
    def list(self) -> tuple[ResourceStatus, ...]:
        """Return the resources of this repository and of the machine that someone holds or waits for."""
        return rules.listing(self._context)
