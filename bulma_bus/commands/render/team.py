"""Progress, artifacts and approvals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bulma_bus.commands.render.layout import lines, repeat, table
from bulma_bus.text import quoted

if TYPE_CHECKING:
    from bulma_bus.tasks.approvals import Approval
    from bulma_bus.tasks.artifacts import Artifact
    from bulma_bus.views.agents import Progress


def progress(line: Progress) -> str:
    return f"Noted for {line.agent}: {line.state}{f' on {line.task}' if line.task else ''}."


def artifact(found: Artifact) -> str:
    verdict = "It has CHANGED since." if found.changed else "It is unchanged."
    if found.missing:
        verdict = "It is gone."
    what = f"{quoted(found.kind)} {quoted(found.ref, 300)} in {quoted(found.worktree, 300)}"
    task = f", for {quoted(found.task)}" if found.task else ""
    return lines(
        repeat(found.already_done, f"{found.id}: {what}"),
        f"Added by {quoted(found.agent)} at {quoted(found.created_at)}{task}.",
        found.sha256 and f"SHA-256: {quoted(found.sha256)}",
        found.changed is not None and verdict,
    )


def artifacts(found: Sequence[Artifact]) -> str:
    rows = [(each.id, each.kind, quoted(each.ref, 300), each.task or "", each.agent, each.created_at) for each in found]
    return table(("artifact", "kind", "ref", "task", "by", "at"), rows) or "No artifacts."


def approval(found: Approval) -> str:
    if found.code is None:
        return f"Approved: {found.operation} for {found.task}, this once."
    return lines(
        found.code,
        f"It allows one {found.operation} for {found.task}, until {found.expires_at}.",
        "Give it to the task's holder in that agent's own chat. It cannot be shown again, or sent by mail.",
    )
