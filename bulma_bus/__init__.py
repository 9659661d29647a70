"""Bulma Bus: a coordination bus for coding agents, made of plain files. Start with `Bus` or `AsyncBus`."""

import sys

# Older Pythons must be able to parse this file, and nothing of ours may be imported before this check.
if sys.version_info < (3, 11):  # noqa: UP036
    _TOO_OLD = (
        f"Bulma Bus needs Python 3.11 or newer, and {sys.executable} is Python {sys.version.split()[0]}.\n"
        "Run it with a newer Python, or let uv fetch one. In a clone: uv tool install --python 3.12 ."
    )
    if sys.argv[0].rpartition("/")[2] in ("-m", "bulma-bus"):  # a command gets no traceback
        sys.exit(_TOO_OLD)
    raise ImportError(_TOO_OLD)

from bulma_bus.lazy import load_on_use

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.api.async_bus import AsyncBus
    from bulma_bus.api.bus import Bus
    from bulma_bus.errors import BadInput, BusError, BusWarning, DamagedFile, DiskError, LeaseLost, Refused, TimedOut
    from bulma_bus.handoff.envelopes import Envelope
    from bulma_bus.handoff.hop import Hop
    from bulma_bus.handoff.job_table import Job
    from bulma_bus.handoff.state import State
    from bulma_bus.handoff.workflow import Workflow
    from bulma_bus.knowledge.decisions import Decision
    from bulma_bus.knowledge.memory import Memory
    from bulma_bus.mail.messages import Message
    from bulma_bus.mail.reading import Inbox
    from bulma_bus.mail.sending import Sent
    from bulma_bus.services.runner import Finish, Stopped, Switch, Wait
    from bulma_bus.services.unattended.records import RunEvent
    from bulma_bus.services.unattended.summary import RunSummary
    from bulma_bus.views.agents import Agent
    from bulma_bus.views.briefing import Briefing
    from bulma_bus.views.inbox.records import InboxItem, UserInbox
    from bulma_bus.views.status import Status
    from bulma_bus.views.tasks import Task

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "AsyncBus",
    "BadInput",
    "Briefing",
    "Bus",
    "BusError",
    "BusWarning",
    "DamagedFile",
    "Decision",
    "DiskError",
    "Envelope",
    "Finish",
    "Hop",
    "Inbox",
    "InboxItem",
    "Job",
    "LeaseLost",
    "Memory",
    "Message",
    "Refused",
    "RunEvent",
    "RunSummary",
    "Sent",
    "State",
    "Status",
    "Stopped",
    "Switch",
    "Task",
    "TimedOut",
    "UserInbox",
    "Wait",
    "Workflow",
]

_EXPORTS = {
    "api.async_bus": "AsyncBus",
    "api.bus": "Bus",
    "services.runner": "Finish Stopped Switch Wait",
    "services.unattended.records": "RunEvent",
    "services.unattended.summary": "RunSummary",
    "errors": "BadInput BusError BusWarning DamagedFile DiskError LeaseLost Refused TimedOut",
    "handoff.job_table": "Job",
    "handoff.envelopes": "Envelope",
    "handoff.state": "State",
    "handoff.workflow": "Workflow",
    "knowledge.decisions": "Decision",
    "knowledge.memory": "Memory",
    "mail.messages": "Message",
    "mail.reading": "Inbox",
    "mail.sending": "Sent",
    "views.agents": "Agent",
    "views.briefing": "Briefing",
    "handoff.hop": "Hop",
    "views.inbox.records": "InboxItem UserInbox",
    "views.status": "Status",
    "views.tasks": "Task",
}

load_on_use(__name__, _EXPORTS)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
