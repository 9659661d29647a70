"""The hand-off's commands."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bulma_bus.commands.declare import ALL, BODY, BRANCH, CLAIM, FIELDS, GRAPH, JOB, PR, WORKER, Command, Param
from bulma_bus.commands.render import briefing, handoff, status
from bulma_bus.errors import BadInput
from bulma_bus.handoff.protocol import QA, TRIAGE

if TYPE_CHECKING:
    from bulma_bus.api.bus import Bus


def _status(bus: Bus, all: bool = False, live: bool = False) -> object:
    if all and live:
        raise BadInput("--live shows one checkout. Leave out --all.")
    return bus.status_all() if all else bus.status_live() if live else bus.status()


def _envelope(bus: Bus, envelope_id: str | None = None, list: bool = False) -> object:
    if list and envelope_id:
        raise BadInput("Give an envelope's id or --list, not both.")
    return {"envelopes": bus.envelopes()} if list else bus.envelope(envelope_id)


def _damage(result: Any) -> str:
    return "\n".join(map(str, getattr(result, "problems", ())))


def _damaged(result: Any) -> int:
    return 1 if _damage(result) else 0


COMMANDS = (
    Command(
        "resume",
        "Show where the work stopped, and the commands that can come next",
        "resume",
        (WORKER, JOB),
        "resume",
        briefing.render,
        exit_status=_damaged,
        complaint=_damage,
        permission="allowed",
    ),
    Command(
        "status",
        "Show who is working, what waits and what is stuck",
        _status,
        (ALL, Param("live", "--live", "keep a board on the screen, redrawn as things change", "switch")),
        "status --all",
        status.render,
        exit_status=_damaged,
        complaint=_damage,
        permission="allowed",
    ),
    Command(
        "start",
        "Begin a job on the empty stack",
        "start",
        (GRAPH, JOB, PR, BRANCH, FIELDS, BODY),
        "start developer --job dev-abc-123 --body-file ticket.md",
        handoff.hop,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "switch",
        "Hand over to another graph, or queue for QA",
        "switch",
        (
            GRAPH.replace(help="qa, triage, reviewer or lstm"),
            PR,
            BRANCH,
            JOB,
            Param("sender", "--from GRAPH", "the sender (default: the active graph, else developer)"),
            FIELDS,
            BODY,
            CLAIM,
            WORKER,
        ),
        "switch qa --pr https://github.com/acme/app/pull/7 --body 'Check the login form.'",
        handoff.hop,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "finish",
        "End the active graph, and give its result to the one below",
        "finish",
        (
            GRAPH,
            Param(
                "status",
                "[STATUS]",
                f"for qa {', '.join(QA.verdicts)}; for triage {', '.join(TRIAGE.verdicts)}; else any (default: done)",
            ),
            JOB.replace(help="the frame's job; qa needs it"),
            PR,
            FIELDS,
            BODY,
            CLAIM,
            WORKER,
        ),
        "finish qa FAIL --job dev-abc-123 --body-file findings.md",
        handoff.hop,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "state",
        "Read or update a graph's STATE.md",
        "state",
        (GRAPH.replace(usage="[GRAPH]", help="default: the active graph"), FIELDS, JOB, CLAIM, WORKER),
        "state --set status=testing",
        handoff.state,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "envelope",
        "Show the latest envelope, an earlier one, or the whole trail",
        _envelope,
        (Param("envelope_id", "[ID]", "default: ENVELOPE.md"), Param("list", "--list", "list the trail", "switch")),
        "envelope --list",
        handoff.envelopes,
        key="envelope",
        permission="allowed",
    ),
)
