"""Review observations: what a person found in a PR, and whether the agents had found it first."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.masking import refuse_secrets
from bulma_bus.store.formats.document import check_title
from bulma_bus.text import did_you_mean, folded, one_line

OWN_GATES = "fd"
SOURCES = ("lstm", "reviewer", OWN_GATES)
AXES = ("spec", "tests", "correctness", "contract", "security", "standards", "perf", "a11y", "deps", "other")
SEVERITIES = ("critical", "important", "nice_to_have")
TRUTHS = ("yes", "no", "unknown")
MAX_KEYWORDS = 6
NEAR_LINES = 10
_BOTS = ("github-actions", "dependabot", "renovate")


class Observation(Frozen):
    """The keys are the skill pack's."""

    id: str
    source: str
    pr_ref: str
    job: str
    head_sha: str
    reviewer: str
    path: str
    line: int | None
    axis: str
    severity_inferred: str
    claim_true: str
    generalized_pattern: str
    context_keywords: tuple[str, ...]
    caught_by_ours: str
    would_existing_agent_catch_it: str
    timestamp: str


class Recorded(Frozen):
    id: str
    already_done: bool
    observation: Observation


def file_in(home: Path) -> Path:
    return home / "insights" / "observations.jsonl"


def checked(given: Observation, reviewed: bool, flagged: Sequence[str]) -> Observation:
    """`given.id` is the comment's or the finding's own. `flagged` is where the agents' review had findings."""
    source = _one_of(given.source, SOURCES, "source")
    login = given.reviewer.removeprefix("@")
    if login.lower().endswith("[bot]") or login.lower() in _BOTS:
        raise BadInput(f"{one_line(login, 60)} is a bot. Record only what a person wrote.")
    if not (given.job if source == OWN_GATES else login):
        raise BadInput(
            "An fd observation needs --job." if source == OWN_GATES else "Give the comment's author as --reviewer."
        )
    if source != OWN_GATES and not given.pr_ref:
        raise BadInput("Give the pull request that the comment is on, as --pr.")
    prefix = f"fd-{given.job}-" if source == OWN_GATES else "gh-"
    if not re.fullmatch(r"[\w.-]{1,200}", own_id := given.id.removeprefix(prefix)):
        raise BadInput(f"'{one_line(given.id, 40)}' is not an id. Give the comment's number, or the finding's name.")
    words = tuple(dict.fromkeys(" ".join(given.context_keywords).lower().replace(",", " ").split()))
    if len(words) > MAX_KEYWORDS:
        raise BadInput(f"There are {len(words)} keywords. Keep up to {MAX_KEYWORDS}.")
    refuse_secrets(given.generalized_pattern, *given.context_keywords)
    caught = "self" if source == OWN_GATES else _caught(given, reviewed, flagged)
    return given.replace(
        id=prefix + own_id,
        source=source,
        reviewer=login,
        axis=_one_of(given.axis, AXES, "axis"),
        severity_inferred=_one_of(given.severity_inferred, SEVERITIES, "severity"),
        claim_true=_one_of(given.claim_true, TRUTHS, "value for --claim-true"),
        generalized_pattern=check_title(given.generalized_pattern, "The pattern"),
        context_keywords=words,
        caught_by_ours=caught,
        would_existing_agent_catch_it=caught,
    )


def parsed(lines: Iterable[str]) -> Iterator[dict[str, Any] | None]:
    """None for each line that is no object."""
    for line in filter(str.strip, lines):
        try:
            yield row if isinstance(row := json.loads(line), dict) else None
        except (ValueError, RecursionError):
            yield None


def _caught(given: Observation, reviewed: bool, flagged: Sequence[str]) -> str:
    for place in flagged:
        path, _, line = place.rpartition(":")
        if not (path and line.isdecimal()):
            raise BadInput(f"'{one_line(place, 60)}' is not PATH:LINE. Give it as in src/api.py:42.")
        same = path.removeprefix("./") == given.path.removeprefix("./")
        if same and given.line is not None and abs(int(line) - given.line) <= NEAR_LINES:
            return "yes"
    return "no" if reviewed or flagged else "unknown"


def _one_of(given: str, known: Sequence[str], what: str) -> str:
    if folded(given) not in known:
        raise BadInput(f"'{one_line(given, 40)}' is no {what}. {did_you_mean(given, known)}")
    return folded(given)
