"""The QA slot's commands."""

from __future__ import annotations

from bulma_bus.commands.declare import CLAIM, JOB_ID, Command, Param
from bulma_bus.commands.render.handoff import hop

_WAIT = Param("wait", "--wait SECONDS", "wait this long for the slot, then exit 4", "number")

COMMANDS = (
    Command(
        "qa next",
        "Clear a dead run, and start the next QA in line",
        "qa.next",
        (_WAIT,),
        "qa next --wait 100",
        hop,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "qa claim",
        "Take the slot with no frame, or queue for it",
        "qa.claim",
        (JOB_ID, _WAIT),
        "qa claim smoke",
        hop,
        writes=True,
        permission="allowed",
    ),
    Command(
        "qa renew",
        "Keep the slot for another lease",
        "qa.renew",
        (JOB_ID, CLAIM),
        "qa renew smoke",
        hop,
        writes=True,
        permission="allowed",
    ),
    Command(
        "qa release",
        "Give the slot up with no verdict",
        "qa.release",
        (JOB_ID, CLAIM),
        "qa release smoke",
        hop,
        writes=True,
        permission="allowed",
    ),
    Command(
        "qa run",
        "Wait for the slot, run a command in it, and exit as the command did",
        "qa.run",
        (
            JOB_ID,
            _WAIT.replace(help=_WAIT.help + " (default: 3600)"),
            Param("command", "-- COMMAND...", "the command and its arguments", "rest", required=True),
        ),
        "qa run smoke -- npm run e2e",
        lambda ran: "",
        writes=True,
        exit_status=lambda ran: int(ran.exit_status),
    ),
)
