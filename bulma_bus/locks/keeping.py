"""Waiting for a claim, and keeping it while some work runs. `qa` and `lock` both do it this way."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from bulma_bus.core import keepalive, machine, waiting
from bulma_bus.core.clock import check_seconds
from bulma_bus.core.errors import BadInput, BusError, LeaseLost, TimedOut
from bulma_bus.core.lease import PLACE_SECONDS
from bulma_bus.core.store import Store


class Answer(Protocol):
    """What came of asking for a claim."""

    @property
    def queued(self) -> bool: ...
    @property
    def position(self) -> int | None: ...
    @property
    def waits_for(self) -> str | None: ...


A = TypeVar("A", bound=Answer)
Action = Callable[[], object]

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("wait_listener", default=None)


@contextmanager
def told_to(listener: Callable[[str], None]) -> Iterator[None]:
    """Give `listener` the notice of the first wait that begins inside the block."""
    outer = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(outer)


def until_held(
    store: Store,
    names: Sequence[str],
    ask: Callable[[], A],
    wait: float | None,
    resource_of: Callable[[A], str],
    is_behind: Callable[[], bool] = lambda: False,
) -> A:
    """Ask again until the answer is not queued, and raise TimedOut after `wait` seconds. Without `wait`, ask once.

    `names` say which place is kept meanwhile, as for `keepalive.through_sleep`. Asking goes through the whole queue, so
    no commit leads to it while a glance shows that the waiter `is_behind`, with no turn yet.
    """

    def again() -> A:
        answer = ask()
        if answer.queued and wait and (tell := _listener.get()):
            _listener.set(None)
            place = f"Queued for {resource_of(answer)} at position {answer.position or 1}."
            tell(f"{place} Waiting up to {round(wait, 1):g} s for {answer.waits_for or 'its turn'}.")
        return answer

    # Neither another repository's commit nor the death of a `lock run` wakes a waiter here, so it also asks by the
    # clock. Those further back do so less often, since the first to find a free slot records whose turn it is.
    seconds = keepalive.RECHECK_SECONDS if machine.is_in_use(store.location.home) else waiting.RECHECK_SECONDS

    def pause(answer: A) -> float:
        return min(seconds * (answer.position or 1), max(seconds, PLACE_SECONDS / 4))

    with keepalive.through_sleep(store, *names) if check_seconds(wait or 0) else nullcontext():
        answer = waiting.wait_for(
            store.location, again, lambda answer: not answer.queued, wait or 0, pause=pause, unless=is_behind
        )
    if answer.queued and wait is not None:
        cause = answer.waits_for or "its own frame or run to take its turn"
        raise TimedOut(f"After {round(wait, 1):g} s, this still waits for {cause}. Try again, or give a longer --wait.")
    return answer


@contextmanager
def released_on(kind: type[BaseException], release: Action) -> Iterator[None]:
    """Give the claim up if the block raises `kind`, so that nobody waits behind someone who has gone."""
    try:
        yield
    except kind:
        with suppress(BusError):  # the block's own error matters more
            release()
        raise


@contextmanager
def kept(renew: Action, release: Action, lease_seconds: float) -> Iterator[threading.Event]:
    """Renew while the block runs, and release however it ends. The event is set if the claim is lost."""
    with released_on(BaseException, release), keepalive.renewing(renew, lease_seconds) as lost:
        yield lost
    release()


def check_command(command: Sequence[str], example: str) -> None:
    if not command or isinstance(command, str):
        raise BadInput(f"This needs a command and its arguments, as in: {example}")


def run(command: Sequence[str], resource: str, lost: threading.Event, renew: Action, **options: Any) -> int:
    """Run a command inside `kept`, and return its exit status. `options` are those of `child.run`."""
    from bulma_bus.core import child

    ended = child.run(command, stop=lost, on_resume=renew, **options)
    if lost.is_set():
        raise LeaseLost(f"The claim on {resource} was lost, so its command was stopped. Run it again to queue anew.")
    return ended.status
