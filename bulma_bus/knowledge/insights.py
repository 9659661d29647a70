"""Review observations: what people found in PRs that the agents had missed. INSIGHTS.md has the rules."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.core import logs
from bulma_bus.core.clock import check_time, parse_time, stamp
from bulma_bus.core.document import check_title
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.masking import learn_secrets, refuse_secrets
from bulma_bus.core.text import did_you_mean, folded, one_line, quoted
from bulma_bus.handoff import envelopes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


FILE = "insights/observations.jsonl"  # in the home
OWN_GATES = "fd"
SOURCES = ("lstm", "reviewer", OWN_GATES)
AXES = ("spec", "tests", "correctness", "contract", "security", "standards", "perf", "a11y", "deps", "other")
SEVERITIES = ("critical", "important", "nice_to_have")
TRUTHS = ("yes", "no", "unknown")
MAX_KEYWORDS = 6
NEAR_LINES = 10
ENOUGH_PRS = 10
DOWN, UP = Fraction(3, 4), Fraction(5, 4)
# Whole logins and whole words, so that Talbot and Jean-Claude are people.
_BOT = (
    r".*\[bot\]|(.*[-_])?(bot|agent|decider|copilot|coderabbit(ai)?)([-_].*)?|bulma-.*"
    r"|github-actions|dependabot|renovate(bot)?|claude([-_](ai|code|review).*)?"
)


class Observation(Frozen):
    """One review comment, or one defect that the agents' own gates caught. INSIGHTS.md explains its keys."""

    id: str  # gh- and the comment's id, or fd-, the job and the finding's name
    source: str  # lstm or reviewer for a person's comment; fd for the agents' own gates
    pr_ref: str  # as in acme/app#7
    job: str
    head_sha: str  # the commit that was reviewed
    reviewer: str  # who made the comment
    path: str
    line: int | None
    axis: str  # what it is about, such as tests or security
    severity_inferred: str  # critical, important or nice_to_have
    claim_true: str  # whether the comment was right: yes, no or unknown
    generalized_pattern: str  # the fault, in words that fit other code too
    context_keywords: tuple[str, ...]  # up to six words by which to find it
    caught_by_ours: str  # whether the agents had found it first: yes, no, unknown, or self for fd
    would_existing_agent_catch_it: str  # the same, under the other key that readers of the file look for
    timestamp: str


class Recorded(Frozen):
    """The result of `insight.add`. If the id was recorded already, the file keeps the earlier observation."""

    id: str
    already_done: bool
    observation: Observation


def record(context: Context, given: Observation, reviewed: bool, flagged: Sequence[str]) -> Recorded:
    """`given.id` is the comment's or the finding's own. `flagged` is where the agents' review had findings."""
    learn_secrets(context.location.checkouts)
    new = _checked(given, reviewed, flagged)
    context.write(lambda tx, actor: None, who="anyone", rehearse=True)  # only a caller that may write to the bus may
    added = logs.append_unless(
        context.location.home / FILE,
        json.dumps(new.to_json()),
        lambda lines: any(row and row.get("id") == new.id for row in _parsed(lines)),
    )
    return Recorded(new.id, not added, new)


def _checked(given: Observation, reviewed: bool, flagged: Sequence[str]) -> Observation:
    if given.pr_ref and not re.fullmatch(r"[\w.-]+(/[\w.-]+)+#\d+", given.pr_ref):
        pull = envelopes.check_pull(given.pr_ref)
        given = given.replace(pr_ref=f"{pull.repo}#{pull.number}")
    source = _one_of(given.source, SOURCES, "source")
    login = given.reviewer.removeprefix("@")
    if _is_bot(login):
        raise BadInput(f"{quoted(login, 60)} is a bot. Record only what a person wrote.")
    if source == OWN_GATES:
        if not given.job:
            raise BadInput("An fd observation needs --job.")
    elif not login:
        raise BadInput("Give the comment's author as --reviewer.")
    elif not given.pr_ref:
        raise BadInput("Give the pull request that the comment is on, as --pr.")
    prefix = f"fd-{given.job}-" if source == OWN_GATES else "gh-"
    if not re.fullmatch(r"[\w.-]{1,200}", name := given.id.removeprefix(prefix)):
        raise BadInput(f"'{one_line(given.id, 40)}' is not an id. Give the comment's number, or the finding's name.")
    words = tuple(dict.fromkeys(" ".join(given.context_keywords).lower().replace(",", " ").split()))
    if len(words) > MAX_KEYWORDS:
        raise BadInput(f"There are {len(words)} keywords. Keep up to {MAX_KEYWORDS}.")
    refuse_secrets(given.generalized_pattern, *given.context_keywords)
    caught = "self" if source == OWN_GATES else _caught(given, reviewed, flagged)
    return given.replace(
        id=prefix + name,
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


def _is_bot(login: str) -> bool:
    return re.fullmatch(_BOT, login.lower().removeprefix("@")[:200]) is not None


def _parsed(lines: Iterable[str]) -> Iterator[dict[str, Any] | None]:
    """None for each line that is no object."""
    for line in filter(str.strip, lines):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        yield row if isinstance(row, dict) else None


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


# Looking back


class Window(Frozen):
    """The review comments of one span of time."""

    since: str
    until: str
    prs: int  # the pull requests that had any
    comments: int  # how many there were
    misses: int  # comments that were not false, and that the agents had not caught first
    rate: float | None  # misses per pull request; None if there was none
    own_gates: int  # defects that the agents' own gates caught, which are counted apart


class Trend(Frozen):
    """The misses under one axis or keyword, in the recent window and in the one before."""

    name: str  # the axis or keyword
    misses: int  # in the recent window
    rate: float | None  # misses per pull request
    earlier_misses: int  # in the window before it
    earlier_rate: float | None  # those per pull request; None if there was none
    trend: str  # up, down, flat, new or need data


class Lookback(Frozen):
    """Whether the agents miss less of what human reviewers find than they did before."""

    window: Window  # the recent one
    earlier: Window  # as long a time before it
    trend: str  # of all misses per pull request, as in `Trend.trend`
    axes: tuple[Trend, ...]  # most misses first
    keywords: tuple[Trend, ...]  # likewise
    skipped: int  # lines that cannot be read


class _Tally:
    def __init__(self, since: float, until: float) -> None:
        self.since, self.until = since, until
        self.prs: set[str] = set()
        self.comments = self.misses = self.own_gates = 0
        self.axes, self.keywords = Counter[str](), Counter[str]()

    def add(self, row: dict[str, Any]) -> None:
        if _word(row, "source") == OWN_GATES:
            self.own_gates += 1
            return
        if _is_bot(str(row.get("reviewer") or "")):
            return
        self.comments += 1
        self.prs |= {str(row.get("pr_ref") or "").lower()} - {""}
        caught = _word(row, "caught_by_ours") or _word(row, "would_existing_agent_catch_it")
        if _word(row, "claim_true") not in ("no", "false") and caught not in ("yes", "true"):
            self.misses += 1
            self.axes[_word(row, "axis") or "other"] += 1
            words = row.get("context_keywords") or []
            if not isinstance(words, list):
                words = str(words).replace(",", " ").split()
            self.keywords.update({str(word).lower() for word in words})

    def rate(self, misses: int) -> float | None:
        return round(misses / len(self.prs), 3) if self.prs else None

    def window(self) -> Window:
        since, until = stamp(max(0, self.since)), stamp(self.until)
        return Window(since, until, len(self.prs), self.comments, self.misses, self.rate(self.misses), self.own_gates)


def lookback(home: Path, given: str, now: float) -> Lookback:
    since = check_time(given, now)
    if since >= now:
        raise BadInput(f"{stamp(since)} is not in the past. Give an earlier date.")
    late, early, seen, skipped = _Tally(since, now), _Tally(2 * since - now, since), set[str](), 0
    for row in _parsed(logs.lines(home / FILE)):
        if row is None or (at := parse_time(str(row.get("timestamp")))) is None:
            skipped += 1
        elif not row.get("id") or str(row["id"]) not in seen:
            seen.add(str(row.get("id")))
            if since <= at <= now:
                late.add(row)
            elif early.since <= at < since:
                early.add(row)
    axes, keywords = _trends(late, early, late.axes, early.axes), _trends(late, early, late.keywords, early.keywords)
    overall = _direction(late, early, late.misses, early.misses)
    return Lookback(late.window(), early.window(), overall, axes, keywords, skipped)


def _trends(late: _Tally, early: _Tally, now: Counter[str], before: Counter[str]) -> tuple[Trend, ...]:
    trends = []
    for name in sorted({*now, *before}, key=lambda name: (-now[name], -before[name], name)):
        misses, earlier = now[name], before[name]
        direction = _direction(late, early, misses, earlier)
        trends.append(Trend(name, misses, late.rate(misses), earlier, early.rate(earlier), direction))
    return tuple(trends)


def _direction(late: _Tally, early: _Tally, misses: int, earlier: int) -> str:
    if min(len(late.prs), len(early.prs)) < ENOUGH_PRS:
        return "need data"
    if not earlier:
        return "new" if misses else "flat"
    ratio = Fraction(misses, len(late.prs)) / Fraction(earlier, len(early.prs))
    if ratio <= DOWN:
        return "down"
    return "up" if ratio >= UP else "flat"


def _word(row: dict[str, Any], key: str) -> str:
    return folded(str(row.get(key, "")))
