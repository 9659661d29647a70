"""What git says, as `resume` shows it."""

from __future__ import annotations

from bulma_bus.commands.render.layout import joined, lines
from bulma_bus.text import count, one_line, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.views.git_facts import GitFacts


def section(facts: GitFacts | None, items: int) -> str:
    """At most `items` commits and as many files. The warnings are shown elsewhere."""
    if facts is None or not (facts.branch or facts.sha):
        return ""
    place = f"branch {quoted(facts.branch)}" if facts.branch else "detached HEAD"
    commit = f" at {facts.sha[:10]}" if facts.sha else ", no commit yet"
    return lines(f"Git: {place}{commit}", _commits(facts, items), _files(facts, items))


def _commits(facts: GitFacts, items: int) -> str:
    if not facts.since:
        return ""
    total, since = len(facts.commits) + facts.more_commits, facts.since[:10]
    title = f"{count(total, 'commit') if total else 'No commits'} since this frame began"
    if facts.diverged:
        title = f"This frame began at {since}, which HEAD no longer descends from. {count(total, 'other commit')}"
    return _listing(title, [f"{each.id} {one_line(each.subject, 80)}" for each in facts.commits[:items]], total)


def _files(facts: GitFacts, items: int) -> str:
    if facts.uncommitted is None:
        return ""
    total = len(facts.uncommitted) + facts.more_uncommitted
    title = joined(
        " ",
        count(total, "uncommitted file") if total else "No uncommitted files",
        facts.has_submodules and "(not looking inside submodules)",
    )
    return _listing(title, [f"{each.state} {_path(each.path)}" for each in facts.uncommitted[:items]], total)


def _path(path: str) -> str:
    """A long one keeps its end, which has the file's name."""
    shown = one_line(path.replace("\n", "\\n").replace("\t", "\\t"))
    return shown if len(shown) <= 100 else "…" + shown[-99:]


def _listing(title: str, shown: list[str], total: int) -> str:
    if not shown:
        return f"{title}."
    return lines(f"{title}:", *(f"> {each}" for each in shown), total > len(shown) and f"and {total - len(shown)} more")
