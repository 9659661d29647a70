"""A LangGraph graph as the developer of a job. Its `interrupt` becomes a question for the user.

It needs `pip install langgraph langgraph-checkpoint-sqlite`, and no model. Run it in a scratch repository:

    python langgraph_developer.py 'Add a login form.'    # starts the job dev-login, and exits at the question
    bulma-bus answer dev-login 'With a passkey.'
    python langgraph_developer.py                        # goes on from the interrupt

LangGraph's checkpoints keep the place inside the graph, and the bus keeps the job, the question and the answer.
"""

import asyncio
import sys
from functools import partial
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, interrupt

from bulma_bus import AsyncBus, Briefing, Finish, Switch, Wait


class Work(TypedDict, total=False):
    ticket: str
    sign_in: str
    summary: str
    answers_seen: int  # how many of the job's answers the graph has had, so that none serves two questions


def steps(bus: AsyncBus) -> StateGraph[Work]:
    async def plan(state: Work) -> Work:
        await bus.step("plan")
        print(f"plan: {state['ticket']}")
        return {}

    def ask(state: Work) -> Work:
        # LangGraph runs this node again from its top to deliver the answer, so it does nothing else.
        return {"sign_in": interrupt("How should people sign in?")}

    async def build(state: Work) -> Work:
        await bus.step("build")
        print(f"build: {state['sign_in']}")
        return {"summary": f"People sign in like this: {state['sign_in']}"}

    return StateGraph(Work).add_sequence([plan, ask, build]).add_edge(START, "plan")


async def developer(graph: CompiledStateGraph[Work], briefing: Briefing) -> Switch | Finish | Wait:
    if briefing.result:
        return Finish("done" if briefing.result.status == "PASS" else "blocked")

    config: RunnableConfig = {"configurable": {"thread_id": briefing.job}}
    saved = await graph.aget_state(config)
    given: Work | Command[Any] | None = None  # None goes on from the last checkpoint, as after a crash
    if not saved.values:
        ticket = briefing.request.body if briefing.request else ""
        given = {"ticket": ticket.strip(), "answers_seen": len(briefing.answers)}
    elif saved.interrupts and len(briefing.answers) > saved.values["answers_seen"]:
        given = Command(resume=briefing.answers[-1].text.strip(), update={"answers_seen": len(briefing.answers)})

    state = await graph.ainvoke(given, config, durability="sync")
    if interrupts := state.get("__interrupt__"):
        return Wait(interrupts[0].value)
    return Switch("qa", pr_url="https://github.com/acme/app/pull/7", body=state["summary"])


def qa(briefing: Briefing) -> Finish:
    """A plain function will do as well."""
    assert briefing.request
    print(f"qa: {briefing.request.body.strip()}")
    return Finish("PASS")


async def main(ticket: str) -> None:
    bus = AsyncBus()
    await bus.init()
    if ticket:
        await bus.start("developer", job="dev-login", body=ticket)
    async with AsyncSqliteSaver.from_conn_string(str(bus.path.parent / "langgraph.sqlite")) as checkpoints:
        graph = steps(bus).compile(checkpointer=checkpoints)
        stopped = await bus.run({"developer": partial(developer, graph), "qa": qa})
    print(f"{stopped.reason}: {stopped.message}")


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:])))
