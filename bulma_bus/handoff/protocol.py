"""Graphs, edges, statuses and the depth cap."""

from __future__ import annotations

from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.text import did_you_mean, folded, one_line

MAX_DEPTH = 3


class Graph(Frozen):
    name: str
    prefix: str  # of its job ids
    stem: str  # of its envelope types
    senders: tuple[str, ...]  # the graphs that may switch to it
    verdicts: tuple[str, ...]
    closed: bool = False  # whether a status must be one of `verdicts`, or they are only the usual ones
    in_slot: bool = False  # part of a QA run: never a worker, and each run has a fresh STATE
    capped: bool = True

    @property
    def request(self) -> str:
        return f"{self.stem}_REQUEST"

    @property
    def result(self) -> str:
        return f"{self.stem}_RESULT"

    def status(self, given: str | None) -> str:
        if not self.closed:
            return one_line(given or "", 200) or "done"
        status = folded(given or "").upper()
        if status not in self.verdicts:
            cause = f"'{one_line(given, 40)}' is not a {self.name} status" if given else f"{self.name} needs a status"
            raise BadInput(f"{cause}. Give one of {', '.join(self.verdicts)}.")
        return status


_ANY = ("developer", "qa", "triage", "reviewer", "lstm")
_FINDINGS = ("PR_BUG", "EXISTING_BUG", "NEW_BUG", "NOT_A_BUG", "BLOCKED")

DEVELOPER = Graph("developer", "dev", "DEVELOPER", (), ("done", "blocked"))
QA = Graph("qa", "qa", "QA", ("developer", "lstm"), ("PASS", "FAIL", "BLOCKED", "PENDING_TRIAGE"), True, True)
# Not capped, so that developer → lstm → qa can still reach it.
TRIAGE = Graph("triage", "triage", "TRIAGE", ("qa",), _FINDINGS, closed=True, in_slot=True, capped=False)
REVIEWER = Graph("reviewer", "rev", "REVIEW", _ANY, ("PASS", "FAIL", "BLOCKED"))
LSTM = Graph("lstm", "lstm", "LSTM", _ANY, ("done", "blocked"))

GRAPHS = {graph.name: graph for graph in (DEVELOPER, QA, TRIAGE, REVIEWER, LSTM)}


def graph_name(text: str) -> str:
    """`**Bulma-QA**` and `/bulma-qa` are `qa`. The result may still be no graph."""
    return folded(text).lstrip("/$.").removeprefix("bulma_")


def graph_named(text: str) -> Graph:
    if (name := graph_name(text)) not in GRAPHS:
        raise BadInput(f"'{one_line(text, 40)}' is not a graph. {did_you_mean(name, GRAPHS)}")
    return GRAPHS[name]


def graph_of_job(job: str) -> str:
    """The graph that an id such as `rev-pr-7` points to, if any."""
    return next((graph.name for graph in GRAPHS.values() if job.lower().startswith(graph.prefix + "-")), "")
