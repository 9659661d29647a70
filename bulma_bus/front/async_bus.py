"""`Bus` for async code. It holds no rule: each call is that of `Bus`, made in a thread."""

from __future__ import annotations

import inspect
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from bulma_bus.core.clock import Clock
from bulma_bus.front.async_calls import Call
from bulma_bus.front.async_verbs import AsyncVerbs
from bulma_bus.front.bus import Bus
from bulma_bus.verbs import check_types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.workflow import Workflow
    from bulma_bus.overview.resume import Briefing
    from bulma_bus.runner.engine import Finish, Stopped, Switch, Wait

    Action = Switch | Finish | Wait


class AsyncBus(AsyncVerbs):
    """`Bus` for asyncio, with the same arguments, methods, records and errors.

        bob = AsyncBus(agent="bob")
        await bob.wait(timeout=60)
        async with bob.read() as inbox:
            print(inbox.messages[0].body)

    Where `Bus` has a context manager, use `async with`, and where it has an iterator, `async for`. Any call can be
    cancelled: a wait then ends at once, with no claim or place in a queue left behind, and no message marked read.
    `on_warning` and other callbacks are called in another thread.
    """

    sync: Bus  # the same bus, for code that is not async

    def __init__(
        self,
        checkout: os.PathLike[str] | str | None = None,
        *,
        home: os.PathLike[str] | str | None = None,
        agent: str | None = None,
        session: str | None = None,
        clock: Clock = time.time,
        on_warning: Callable[[str], None] | None = None,
        workflow: Workflow | None = None,
    ) -> None:
        bus = Bus(
            checkout, home=home, agent=agent, session=session, clock=clock, on_warning=on_warning, workflow=workflow
        )
        super().__init__(bus)

    def __repr__(self) -> str:
        return f"<AsyncBus {self.path}>"

    async def run(
        self,
        graphs: Mapping[str, Callable[[Briefing], Action | Awaitable[Action]]],
        *,
        wait: float = 0,
        max_steps: int = 1000,
    ) -> Stopped:
        """`Bus.run`, for graphs that are async functions, plain ones or some of each.

        An async function runs in the caller's task, and is cancelled with it. A plain one runs in a thread, so a
        cancelled run ends only when that function does. Claims are renewed meanwhile, even if the loop is busy.
        """

        def call_graph(function: Callable[[Briefing], Any], briefing: Briefing) -> Any:
            action = function(briefing)
            if inspect.isawaitable(action):
                return call.await_in_caller(action)
            return action

        check_types({"graphs": "Mapping"}, {"graphs": graphs})
        check_types(dict.fromkeys(graphs, "Callable"), graphs)
        plain = {name: partial(call_graph, function) for name, function in graphs.items()}
        call: Call[Stopped] = Call(lambda: self.sync.run(plain, wait=wait, max_steps=max_steps))
        return await call.result()
