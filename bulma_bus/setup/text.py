"""What the commands that set a bus up and look after it print."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.core.text import count, lines, one_line, paragraphs, some, titled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.setup.demos import Scene
    from bulma_bus.setup.doctor import Diagnosis
    from bulma_bus.setup.install import Installed
    from bulma_bus.setup.prune import Pruned
    from bulma_bus.setup.relink import Relinked

_ONE = {"branches": "branch", "stories": "story", "launches": "launch", "worktree buses": "worktree bus"}


def installed(done: Installed) -> str:
    changes = lines(*(f"{each.path}: {each.what}" for each in done.changes))
    if not changes:
        changes = "Changed nothing." if done.missing else "Nothing to change."
    elif done.dry_run:
        changes = lines("A dry run, which changed nothing. It would:", changes)
    return paragraphs(
        changes,
        lines(*(f"Left alone: {each.path}: {each.what}." for each in done.left_alone)),
        lines(*done.notes),
        titled("Still to do:", done.to_do),
        titled("Still missing:", done.missing),
    )


def demo(scenes: Sequence[Scene]) -> str:
    blocks = []
    for number, scene in enumerate(scenes, 1):
        blocks.append(f"━━ {number}. {scene.title}")
        for shown in scene.shown:
            output = "\n".join(f"  {line}".rstrip() for line in shown.output.splitlines())
            blocks.append(lines(f"$ {shown.command}", output))
    return paragraphs(*blocks)


def diagnosis(found: Diagnosis) -> str:
    healthy = "no problems" if found.exists else "there is no bus here yet, and nothing else is wrong"
    return lines(
        *(f"Fixed: {problem.path}: {problem.cause}." for problem in found.fixed),
        *(f"Problem: {problem}" for problem in found.problems),
        *(f"Note: {note}" for note in found.notes),
        f"{found.bus}: {count(len(found.problems), 'problem') if found.problems else healthy}.",
    )


def pruned(done: Pruned) -> str:
    found = ", ".join(
        f"{number} {_ONE.get(kind, kind[:-1]) if number == 1 else kind}" for kind, number in done.removed.items()
    )
    kept = [f"The job {job} stays: {one_line(why)}" for job, why in done.kept.items()]
    kept += some([f"{task} stays: {one_line(why)}" for task, why in done.unmerged.items()], 20)
    return lines(f"{'Would remove' if done.dry_run else 'Removed'} {found or 'nothing'}.", *kept)


def relinked(done: Relinked) -> str:
    if done.already_done:
        return f"The bus of {done.old_path} is already part of {done.bus}."
    return f"Moved {count(done.files, 'file')} from the bus of {done.old_path} to {done.bus}."
