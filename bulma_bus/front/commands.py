"""The commands that start another front end."""

from __future__ import annotations

from bulma_bus.core.errors import BadInput
from bulma_bus.core.program import how_to_add_mcp
from bulma_bus.verbs import BELL, READS, Param, command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bulma_bus.front.arguments import Invocation


@command(
    "hook",
    READS.asking(),
    "Answer a host's event from stdin; install sets this up",
    Param("wait", "--wait", "sleep until there is new mail, then exit 2 to wake Claude Code"),
    Param("at_start", "--at-start", "with --wait: the session is only just starting"),
    text=lambda _: "",
    exit_status=int,
)
def hook(wait: bool = False, at_start: bool = False) -> int:
    """`at_start` only tells two entries in a host's settings apart."""
    from bulma_bus.front import hook_entry

    return hook_entry.main(wait)


@command(
    "mcp",
    READS.asking(),
    "Serve the everyday commands as MCP tools on stdio",
    Param("tools", "--tools SET", "default, or all for every command that is safe for an agent"),
    *BELL,
    text=lambda _: "",
)
def mcp(invocation: Invocation, tools: str = "default", **ringing: Any) -> None:
    try:
        from bulma_bus.front.mcp import serve  # the SDK is an extra
    except ImportError:
        raise BadInput(how_to_add_mcp()) from None
    serve(invocation.folder, invocation.agent, ringing if "bell" in ringing else {}, tools)
