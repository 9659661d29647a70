"""The commands of the person's inbox."""

from __future__ import annotations

from bulma_bus.commands.access import WRITES_AS_AGENT
from bulma_bus.commands.declare import TEXT, Command, Param
from bulma_bus.commands.render import handoff

COMMANDS = (
    Command(
        "answer",
        "Give the user's answer to a job's question, or allow a lap past its cap",
        method=lambda bus: bus.answer,
        params=(Param("id", "ID", "the job that waits"), TEXT.replace(name="text")),
        example_args="dev-abc-123 'Yes, try once more.'",
        render=lambda result: handoff.hop(result),
        access=WRITES_AS_AGENT.asking(),  # an agent must not lift its own cap, so its host asks the user
    ),
)
