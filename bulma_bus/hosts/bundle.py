"""The skills, reference pages and example that ship with the package."""

from __future__ import annotations

from pathlib import Path

BUS_SKILL = "bulma-bus"
_REFERENCE = ("PROTOCOL.md", "JOBS.md", "LEDGER.md", "DISK.md", "INSIGHTS.md")


def skill_names() -> list[str]:
    return sorted(path.parent.name for path in _root().glob("skills/*/SKILL.md"))


def skill_files(skill: str) -> dict[str, str]:
    """The text of each file of a skill, by its path inside the skill's folder."""
    root = _root()
    folder = root / "skills" / skill
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*.md"))}
    if skill == BUS_SKILL:
        pages = [*(root / name for name in _REFERENCE), *sorted((root / "docs").glob("*.md"))]
        paths |= {f"references/{page.relative_to(root).as_posix()}": page for page in pages}
    return {name: path.read_text(encoding="utf-8") for name, path in paths.items()}


def example_workflow() -> Path:
    """A folder that is ready to be a checkout's `.bulma`."""
    return _root() / "examples" / "workflow"


def _root() -> Path:
    """Inside an installed wheel, or else the source checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "_bundle" if (package / "_bundle").is_dir() else package.parent
