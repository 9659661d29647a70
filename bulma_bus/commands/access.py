"""What a command may touch, and so who may run it."""

from __future__ import annotations

from bulma_bus.frozen import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    # Whether install lets a host run the command without asking its user. Only what stays inside the bus may be
    # allowed. A host's rules cannot tell one flag from another, so a command with a flag that reaches further is at
    # most allowed bare.
    Permission = Literal["asks", "without arguments", "allowed"]


class Access(Frozen):
    permission: Permission
    writes: bool = False
    as_agent: bool = False  # it speaks as the agent, reads its mail or changes the hand-off; not for a subagent
    person_only: bool = False  # the API enforces it; this is for the help

    def asking(self) -> Access:
        """The same, but a host asks its user first."""
        return self.replace(permission="asks")


READS = Access("allowed")
WRITES = Access("allowed", writes=True)
READS_AS_AGENT = Access("allowed", as_agent=True)
WRITES_AS_AGENT = Access("allowed", writes=True, as_agent=True)
PERSON_ONLY = Access("asks", writes=True, person_only=True)
