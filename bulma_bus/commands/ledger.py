"""The ledger's commands."""

from __future__ import annotations

from bulma_bus.commands.declare import ALL, CLAIM, JOB, WORKER, Command, Param
from bulma_bus.commands.render import ledger

_NODE = Param("node", "NODE", "a step of the active graph, such as plan")

COMMANDS = (
    Command(
        "node enter",
        "Note that the active graph begins a step",
        "node.enter",
        (_NODE, JOB, CLAIM, WORKER),
        "node enter plan",
        ledger.node,
        writes=True,
    ),
    Command(
        "node exit",
        "Note that it has ended that step",
        "node.exit",
        (_NODE, Param("result", "--result R", "how it went"), JOB, CLAIM, WORKER),
        "node exit plan --result ok",
        ledger.node,
        writes=True,
    ),
    Command(
        "report",
        "Show where the time went",
        "report",
        (ALL,),
        "report --all",
        ledger.report,
    ),
)
