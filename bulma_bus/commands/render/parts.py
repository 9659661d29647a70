"""Pieces that the hand-off's outputs share."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.commands.render.layout import excerpt, joined, lines, paragraphs, some
from bulma_bus.handoff.envelopes import FACTS, RESERVED, Envelope
from bulma_bus.text import PATH_SHOWN, duration, one_line, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.hosts.skills import GraphFiles
    from bulma_bus.leases.pool import Holding
    from bulma_bus.views.status import Slot


def load(files: GraphFiles | None) -> str:
    if files is None:
        return ""
    if files.instructions:
        return f"Load: {quoted(str(files.instructions), PATH_SHOWN)}"
    if files.expected:
        found = (path for path in (files.skill, files.graph) if path)
        missing = f"Load: nothing. There is no {quoted(str(files.expected), PATH_SHOWN)}; work from the request."
        return lines(*(f"Load: {path}" for path in found)) or missing
    if not (files.skill or files.graph):
        return f"Load: nothing. {files.name} is not installed (install adds it); work from the request."
    paths = {"SKILL.md": files.skill, "GRAPH.md": files.graph}
    return lines(
        *(f"Load: {path}" if path else f"{files.name}/{name} is not installed." for name, path in paths.items())
    )


def holds(slots: Sequence[Holding]) -> str:
    return f"Holds: {', '.join(f'{each.resource} (slot {each.slot})' for each in slots)}" if slots else ""


def worktree(folder: str | None) -> str:
    return f"This job's code is in {quoted(folder, PATH_SHOWN)}. Bus commands work there too." if folder else ""


def chat_lines(summary: str | None, active: str | None) -> str:
    return f"S: bus {one_line(summary or 'idle', 200)}\nP: {active or 'idle'}"


def slot(qa: Slot, limit: int = 20, where: object = None) -> str:
    age = duration(qa.age_minutes * 60).removesuffix(" 00s") if qa.age_minutes else "under 1m"
    state = {
        "free": f"held by {qa.elsewhere}" if qa.elsewhere else "free",
        "held": f"held by {qa.active} for {age} of {qa.lease_minutes:g}m",
        "expired": f"expired: {qa.active} has shown no sign of life for {age}, and has probably crashed",
        "abandoned": f"abandoned: {qa.active}, claimed {age} ago, has crashed (its row is finished or its folder gone)",
    }[qa.state]
    queue = ", ".join(some(qa.waiting, limit, where))
    return lines(
        f"QA slot: {state}" + (f"; QA is running for {qa.elsewhere}" if qa.elsewhere and qa.active else ""),
        queue and f"Queue: {queue}" + (f" (waits for {qa.waits_for})" if qa.waits_for else ""),
    )


def heading(envelope: Envelope) -> str:
    words = (envelope.type, envelope.status, envelope.sender, envelope.to, envelope.get("created_at"))
    kind, status, sender, to, at = (word and quoted(word, 60) for word in words)
    return joined(" ", kind, status, sender and to and f"{sender}→{to}", at)


def content(envelope: Envelope, limit: int, after: Envelope | None = None) -> str:
    """An envelope's keys and body, quoted. Facts that it shares with the one shown before it are left out."""
    shown = [key for key in envelope.fields if key in FACTS or key == "payload_path" or key not in RESERVED]
    keys = [
        f"{key}: {one_line(envelope.get(key))}"
        for key in shown
        if envelope.get(key)
        and key not in ("pr_number", "repo")
        and not (after and key in FACTS and after.get(key) == envelope.get(key))
    ]
    return excerpt(paragraphs(lines(*keys), envelope.body), limit, envelope.path)
