"""The front door."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bulma_bus.api.agents import AgentVerbs
from bulma_bus.api.handoff import HandOffVerbs
from bulma_bus.api.mail import MailVerbs
from bulma_bus.context import Context
from bulma_bus.errors import BusWarning
from bulma_bus.hosts.session import without_identity
from bulma_bus.store.clock import Clock

if TYPE_CHECKING:
    import threading

    from bulma_bus.api.insights import Insights
    from bulma_bus.api.jobs import Jobs
    from bulma_bus.api.knowledge import DecisionVerbs, HistoryVerbs, MemoryVerbs
    from bulma_bus.api.nodes import Nodes
    from bulma_bus.api.qa import Qa
    from bulma_bus.api.tasks import Tasks
    from bulma_bus.api.team import Approvals, Artifacts, Worktrees
    from bulma_bus.services.attending import Attended
    from bulma_bus.services.pruning import Pruned
    from bulma_bus.services.runner import GraphFunction, Stopped
    from bulma_bus.views.doctor import Diagnosis
    from bulma_bus.views.report import Report
    from bulma_bus.views.status import Status
    from bulma_bus.views.timeline import Event, Transcript


class Bus(HandOffVerbs, AgentVerbs, MailVerbs):
    """The bus of one checkout. It keeps nothing open, so one instance serves many threads and survives a fork.

    `checkout` is any folder of it (default: the current one), and `home` stands in for `$BULMA_HOME`, `agent` for
    `$BULMA_AGENT` and `session` for the host's variables. What does not stop a call goes to `on_warning`, by
    default as a `BusWarning`.
    """

    def __init__(
        self,
        checkout: os.PathLike[str] | str | None = None,
        *,
        home: os.PathLike[str] | str | None = None,
        agent: str | None = None,
        session: str | None = None,
        clock: Clock = time.time,
        on_warning: Callable[[str], None] | None = None,
    ) -> None:
        super().__init__(Context.open(checkout, home, agent, session, clock, on_warning or _warn))

    def __repr__(self) -> str:
        return f"<Bus {self.path}>"

    @property
    def path(self) -> Path:
        """This checkout's `.bulma-bus` folder, which may not exist yet."""
        return self._context.location.checkout.bus

    @property
    def home(self) -> Path:
        return self._context.location.home

    @property
    def checkout(self) -> Path:
        return Path(str(self._context.location.checkout))

    def init(self) -> Status:
        """Create the bus. Any first write does that too."""
        self._context.store.write(lambda tx: None, create=True)
        return self.status()

    def report(
        self,
        *,
        all: bool = False,
        since: str | None = None,
        tokens: bool = True,
        html: os.PathLike[str] | str | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Report:
        """Time per node from this checkout's ledger, and this project's tokens; or with `all`, everyone's.

        `progress` is told how many bytes of transcripts have been read, and of how many.
        """
        from bulma_bus.services.reporting import report

        return report(self._context, all, since, tokens, Path(html) if html else None, progress)

    def doctor(self, *, fix: bool = False) -> Diagnosis:
        """Check every invariant. `fix` repairs only what loses nothing."""
        from bulma_bus.services.doctor import doctor

        return doctor(self._context, fix)

    def prune(self, older_than: float | str, *, dry_run: bool = False) -> Pruned:
        """Remove the finished records that are more than `older_than` days old."""
        from bulma_bus.services.pruning import prune

        return prune(self._context, older_than, dry_run)

    def transcript(
        self,
        *,
        pending: bool = False,
        thread: str | None = None,
        agent: str | None = None,
        since: str | None = None,
        grep: str | None = None,
        limit: int = 50,
    ) -> Transcript:
        """The newest hand-offs, messages and posts that match."""
        from bulma_bus.services import timeline
        from bulma_bus.views.timeline import Filter

        return timeline.transcript(self._context, Filter(pending, thread, agent, words=(grep or "",)), since, limit)

    def watch(
        self,
        *,
        thread: str | None = None,
        agent: str | None = None,
        grep: str | None = None,
        timeout: float | None = None,
    ) -> Iterator[Event]:
        """Hand-offs, messages and posts from now on, as they happen."""
        from bulma_bus.services import timeline
        from bulma_bus.views.timeline import Filter

        return timeline.watch(self._context, Filter(False, thread, agent, words=(grep or "",)), timeout)

    def attend(
        self,
        bell: str,
        *,
        pane: str | None = None,
        socket: str | None = None,
        url: str | None = None,
        command: Sequence[str] = (),
        pid: int | None = None,
        per_minute: int = 6,
        stop: threading.Event | None = None,
    ) -> Attended:
        """Keep this agent present and ring its bell for mail, until it ends or leaves, or `stop` is set."""
        import threading

        from bulma_bus.services.attending import Attendant
        from bulma_bus.system.bells import bell_for

        chosen = bell_for(bell, pane=pane, socket=socket, url=url, command=command, env=without_identity(os.environ))
        return Attendant(self._context, chosen, pid, per_minute, stop or threading.Event()).run()

    def run(self, graphs: Mapping[str, GraphFunction], *, wait: float = 0, max_steps: int = 1000) -> Stopped:
        """Call the active graph's function and apply what it returns, until nothing more can be done.

        `wait` is how many seconds to wait for a QA slot that someone else holds.
        """
        from bulma_bus.services.runner import Runner

        return Runner(self, self._context, graphs, wait).run(max_steps)

    @cached_property
    def qa(self) -> Qa:
        from bulma_bus.api.qa import Qa

        return Qa(self._context)

    @cached_property
    def job(self) -> Jobs:
        from bulma_bus.api.jobs import Jobs

        return Jobs(self._context)

    @cached_property
    def node(self) -> Nodes:
        """`with bus.node("plan"):`, or `bus.node.enter` and `bus.node.exit`."""
        from bulma_bus.api.nodes import Nodes

        return Nodes(self._context)

    @cached_property
    def task(self) -> Tasks:
        from bulma_bus.api.tasks import Tasks

        return Tasks(self._context)

    @cached_property
    def worktree(self) -> Worktrees:
        from bulma_bus.api.team import Worktrees

        return Worktrees(self._context)

    @cached_property
    def artifact(self) -> Artifacts:
        from bulma_bus.api.team import Artifacts

        return Artifacts(self._context)

    @cached_property
    def approval(self) -> Approvals:
        from bulma_bus.api.team import Approvals

        return Approvals(self._context)

    @cached_property
    def decision(self) -> DecisionVerbs:
        from bulma_bus.api.knowledge import DecisionVerbs

        return DecisionVerbs(self._context)

    @cached_property
    def memory(self) -> MemoryVerbs:
        from bulma_bus.api.knowledge import MemoryVerbs

        return MemoryVerbs(self._context)

    @cached_property
    def history(self) -> HistoryVerbs:
        from bulma_bus.api.knowledge import HistoryVerbs

        return HistoryVerbs(self._context)

    @cached_property
    def insight(self) -> Insights:
        from bulma_bus.api.insights import Insights

        return Insights(self._context)


def _warn(message: str) -> None:
    warnings.warn(message, BusWarning, stacklevel=2)
