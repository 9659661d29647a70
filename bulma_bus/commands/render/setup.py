"""install, demo and doctor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bulma_bus.commands.render.layout import lines, paragraphs
from bulma_bus.text import count

if TYPE_CHECKING:
    from bulma_bus.api.pruning import Pruned
    from bulma_bus.commands.demo.stage import Scene
    from bulma_bus.hosts.install import Installed
    from bulma_bus.views.doctor import Diagnosis


def installed(done: Installed) -> str:
    return lines(
        *(f"Installed {folder}" for folder in done.changed),
        *(f"Up to date: {folder}" for folder in done.unchanged),
        *(
            f"Left alone: {folder} is another skill of that name. Move it away to install this one."
            for folder in done.left_alone
        ),
        f"The skill runs {done.command}. In a new agent session, type /bulma-bus (in Codex, $bulma-bus)."
        if done.changed or done.unchanged
        else None,
    )


def demo(scenes: Sequence[Scene]) -> str:
    blocks = []
    for number, scene in enumerate(scenes, 1):
        blocks.append(f"━━ {number}. {scene.title}")
        for shown in scene.shown:
            blocks.append(
                lines(f"$ {shown.command}", "\n".join(f"  {line}".rstrip() for line in shown.output.splitlines()))
            )
    return paragraphs(*blocks)


def diagnosis(found: Diagnosis) -> str:
    return lines(
        *(f"Fixed: {problem.path}: {problem.cause}." for problem in found.fixed),
        *(f"Problem: {problem}" for problem in found.problems),
        *(f"Note: {note}" for note in found.notes),
        f"{found.bus}: {count(len(found.problems), 'problem') if found.problems else 'no problems'}.",
    )


def pruned(done: Pruned) -> str:
    found = ", ".join(count(number, kind.removesuffix("s")) for kind, number in done.removed.items())
    return f"{'Would remove' if done.dry_run else 'Removed'} {found or 'nothing'}."
