"""The tokens that the hosts' transcripts record, by host, kind of workspace and node."""

from __future__ import annotations

import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import accumulate, chain
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout, containing
from bulma_bus.core.logs import Log
from bulma_bus.core.text import count
from bulma_bus.handoff import ledger
from bulma_bus.handoff.ledger import LedgerRows, Span, Spans
from bulma_bus.hosts.known import transcript_files
from bulma_bus.hosts.transcripts import Reader, Usage

Progress = Callable[[int, int], None]  # bytes read, and bytes in all
_Sums = dict[tuple[str, str], list[int]]  # by kind of group and name: responses, prompt, cached and output
_CLASSES = {"lstm": "lstm", "reviewer": "review|rev-pr-", "fd": r"feature-?dev|/dev-\d"}
_LOOKED_BACK = 200


class Counts(Frozen):
    """The tokens of some of a model's responses."""

    responses: int  # how many were counted
    prompt: int  # the tokens that the model read
    cached: int  # a part of `prompt`
    uncached: int  # the rest of `prompt`
    output: int  # the tokens that it wrote


class Tokens(Counts):
    """The tokens of all responses, and the same split in three ways, the largest first."""

    by_host: Mapping[str, Counts]  # by the name of the agent program
    by_class: Mapping[str, Counts]  # lstm, reviewer, fd or other, by the name of the session's folder
    by_node: Mapping[str, Counts]  # only what fell inside a node of one job
    skipped: tuple[str, ...]  # what could not be counted, and why


class NodeTimes:
    """Which node ran when, in one checkout. Packed, since a ledger can have a million rows."""

    def __init__(self) -> None:
        self._starts, self._ends, self._jobs, self._nodes = array("d"), array("d"), array("q"), array("i")
        self._names: dict[str, int] = {}
        self._reach = array("d")

    def add(self, span: Span) -> None:
        if span.end is not None:
            self._starts.append(span.start)
            self._ends.append(span.end + 1)  # the ledger drops the fractions of a second
            self._jobs.append(hash(span.job))
            self._nodes.append(self._names.setdefault(f"{span.graph}/{span.node}", len(self._names)))

    def node_at(self, moment: float) -> str | None:
        """The innermost. None if there is none, or if several jobs were at work."""
        if len(self._reach) != len(self._starts):
            self._sort()
        last = bisect_right(self._starts, moment) - 1
        found = []
        for at in range(last, max(-1, last - _LOOKED_BACK), -1):
            if self._reach[at] <= moment:
                break
            if self._ends[at] > moment:
                found.append(at)
        return self._labels[self._nodes[found[0]]] if len({self._jobs[at] for at in found}) == 1 else None

    def _sort(self) -> None:
        # Of two that start together, the one that ended first is the inner, and has to come last.
        order = sorted(range(len(self._starts) - 1, -1, -1), key=self._starts.__getitem__)
        self._starts, self._ends = (array("d", map(each.__getitem__, order)) for each in (self._starts, self._ends))
        self._jobs, self._nodes = (
            array(each.typecode, map(each.__getitem__, order)) for each in (self._jobs, self._nodes)
        )
        self._reach, self._labels = array("d", accumulate(self._ends, max)), list(self._names)


def tokens_of(
    context: Context, times: dict[str, NodeTimes], everywhere: bool, since: float | None, progress: Progress | None
) -> Tokens:
    """`times` are those of the checkouts that the report covers, by folder."""
    times = times | {str(each): _times_in(each) for each in context.location.worktrees() if str(each) not in times}
    if context.reach is None or (not everywhere and context.may_read_transcripts(context.location.start)):
        return _counted(times, everywhere, since, progress)
    own = {folder: each for folder, each in times.items() if context.may_read_transcripts(folder)}
    found = _counted(own, False, since, progress)
    return found.replace(skipped=(*found.skipped, "other repositories' transcripts, which an agent may not read"))


def _times_in(worktree: Checkout) -> NodeTimes:
    """Its tokens are the project's too, so its nodes are needed even where its times are not shown."""
    times = NodeTimes()
    for span in Spans(LedgerRows(Log.as_it_stands(worktree.bus / ledger.FILE))):
        times.add(span)
    return times


def _counted(
    checkouts: Mapping[str, NodeTimes], everywhere: bool, since: float | None, progress: Progress | None
) -> Tokens:
    """Unless `everywhere`, only what was used inside one of the checkouts counts."""
    files = dict(transcript_files(since or 0))
    reader, checkout_of = _reader(chain(*files.values()), progress), containing(checkouts)
    sums: _Sums = {}
    lacking = {"folder": 0, "time": 0}
    for used in chain.from_iterable(host.usage(paths, reader) for host, paths in files.items()):
        checkout = checkout_of(used.cwd)
        if not (checkout or everywhere):
            lacking["folder"] += not used.cwd
        elif since and not used.at:
            lacking["time"] += 1
        elif not since or used.at >= since:
            _add(sums, used, checkouts.get(checkout or ""))
    return _tokens(sums, reader.skipped(), lacking)


def _reader(paths: Iterable[Path], progress: Progress | None) -> Reader:
    total, done = sum(path.stat().st_size for path in paths), 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(done, total)

    return Reader(advance)


def _tokens(sums: _Sums, skipped: list[str], lacking: Mapping[str, int]) -> Tokens:
    def group(kind: str) -> dict[str, Counts]:
        found = {name: _counts(values) for (each, name), values in sums.items() if each == kind}
        return dict(sorted(found.items(), key=lambda item: -item[1].prompt))

    skipped += [f"{count(number, 'response')} with no {what}" for what, number in lacking.items() if number]
    whole = _counts(sums.get(("", ""), [0] * 4))
    return Tokens(
        **vars(whole), by_host=group("host"), by_class=group("class"), by_node=group("node"), skipped=tuple(skipped)
    )


@cache
def _class_of(folder: str) -> str:
    return next((name for name, pattern in _CLASSES.items() if re.search(pattern, folder.lower())), "other")


def _add(sums: _Sums, used: Usage, times: NodeTimes | None) -> None:
    keys = [("", ""), ("host", used.host), ("class", _class_of(used.cwd))]
    if times and used.at and (node := times.node_at(used.at)):
        keys.append(("node", node))
    for key in keys:
        values = sums.setdefault(key, [0] * 4)
        for at, amount in enumerate((1, used.prompt, used.cached, used.output)):
            values[at] += amount


def _counts(values: list[int]) -> Counts:
    responses, prompt, cached, output = values
    return Counts(responses, prompt, cached, prompt - cached, output)
