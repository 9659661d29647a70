"""A workflow: its graphs, what each may call and holds, and the verdicts that each gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.text import did_you_mean, folded, is_one_typo_from, one_line

if TYPE_CHECKING:
    from bulma_bus.store.location import Checkout

QA_SLOT = "qa"  # the name of the QA slot as a resource
RETURN, DONE, BLOCKED = "return", "done", "blocked"  # what a verdict leads to, if not to a graph
REPOSITORY, MACHINE = "repository", "machine"  # among whom a resource is shared
UNLIMITED = 1_000_000  # the `max_depth` of a workflow that names none
BAD_ENDINGS = ("blocked", "failed", "escalated")  # an unknown word counts as done, so a typo in these is refused


class Resource(Frozen):
    """Something scarce, which only so many may hold at once."""

    name: str
    slots: int = 1  # how many may hold it
    scope: str = REPOSITORY  # among whom: `repository` or `machine`


class Graph(Frozen):
    name: str
    prefix: str  # of its job ids
    stem: str  # of its envelope types
    verdicts: tuple[str, ...]
    calls: tuple[str, ...]  # the graphs that it may switch to
    suggests: tuple[str, ...] = ()  # those of them that the printed next commands offer
    holds: str = ""  # the resource that its job has for as long as its frame lives
    inside: str = ""  # the resource that a frame below it holds, whose run it is part of
    purpose: str = ""  # how the printed next commands offer it, if it is part of such a run
    open_verdicts: bool = True  # whether any status is taken, so that `verdicts` are only the usual ones
    fresh_state: bool = False  # whether each run starts with an empty STATE
    capped: bool = True  # whether the workflow's `max_depth` applies to it
    starts_from_head: bool = True  # whether the checked-out commit is what a job that starts with it is about
    delivers: bool = False  # whether it makes commits, so that its result names the last of them
    leads_to: Mapping[str, str] = {}  # for each verdict a graph, `return`, `done` or `blocked`; empty if all return
    max_laps: int | None = None  # how often one job may enter it
    requires: Mapping[str, str] = {}  # the verdict that each of these graphs must have given before it is entered
    instructions: str = ""  # a Markdown file, relative to the workflow's
    is_qa: bool = False  # whether it follows the rules of the built-in qa, and takes the slot in JOBS.md

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def request(self) -> str:
        return f"{self.stem}_REQUEST"

    @property
    def result(self) -> str:
        return f"{self.stem}_RESULT"

    @property
    def in_slot(self) -> bool:
        """Whether it runs only while a resource is held. Such a graph is never a worker."""
        return bool(self.holds or self.inside)

    def after(self, verdict: str) -> str:
        """What a verdict leads to: a graph's name, `return`, `done` or `blocked`."""
        return next((to for each, to in self.leads_to.items() if folded(each) == folded(verdict)), RETURN)

    def status(self, given: str | None) -> str:
        if self.open_verdicts:
            _refuse_typo(given or "")
            return one_line(given or "", 200) or "done"
        status = next((each for each in self.verdicts if folded(each) == folded(given or "")), "")
        if not status:
            cause = f"'{one_line(given, 40)}' is not a {self.name} status" if given else f"{self.name} needs a status"
            raise BadInput(f"{cause}. Give one of {', '.join(self.verdicts)}.")
        return status


class Workflow(Frozen):
    """It can be used as a collection of graphs by name: `name in workflow`, `workflow[name]`."""

    graphs: Mapping[str, Graph]
    default_sender: str  # the graph that is taken to be at work when no frame says otherwise
    max_depth: int
    resources: Mapping[str, Resource] = {}  # those that are declared
    done_requires: Mapping[str, str] = {}  # as a graph's `requires`, for ending a job as done
    needs_subject: bool = False  # whether a request must name a PR or a branch
    source: str = "built-in"  # the file that it was read from
    text: str = ""  # its YAML
    is_built_in: bool = False  # whether it has just the built-in graphs, whatever its resources

    def __contains__(self, name: object) -> bool:
        return name in self.graphs

    def __getitem__(self, name: str) -> Graph:
        return self.graphs[name]

    def named(self, text: str) -> Graph:
        """The graph that a caller means."""
        name = graph_name(text)
        if name not in self:
            raise BadInput(f"'{one_line(text, 40)}' is not a graph. {did_you_mean(name, self.graphs)}")
        return self[name]

    @property
    def qa_graph(self) -> Graph | None:
        """The graph that follows the rules of the built-in qa, if there is one."""
        return next((graph for graph in self.graphs.values() if graph.is_qa), None)

    @property
    def slot_graph(self) -> Graph:
        """The graph that holds the QA slot."""
        return next(graph for graph in self.graphs.values() if graph.holds == QA_SLOT)

    def callers(self, name: str) -> list[str]:
        return [graph.name for graph in self.graphs.values() if name in graph.calls]

    def calls_slot_graph(self, name: str) -> bool:
        return name in self and any(self[called].is_qa for called in self[name].calls)

    def graph_of_job(self, job: str) -> str:
        """The graph that an id such as `rev-pr-7` points to, if any."""
        return next((graph.name for graph in self.graphs.values() if job.lower().startswith(graph.prefix + "-")), "")


def _refuse_typo(status: str) -> None:
    for ending in BAD_ENDINGS:
        if is_one_typo_from(folded(status), ending):
            raise BadInput(
                f"'{one_line(status, 40)}' would count as done. Did you mean {ending}? If not, choose another word."
            )


def graph_name(text: str) -> str:
    """`**Bulma-QA**` and `/bulma-qa` are `qa`. The result may still be no graph."""
    return folded(text).lstrip("/$.").removeprefix("bulma_")


_GRAPHS = (
    Graph(
        "developer",
        "dev",
        "DEVELOPER",
        ("done", "blocked"),
        ("qa", "reviewer", "lstm"),
        ("qa", "reviewer"),
        delivers=True,
    ),
    Graph(
        "qa",
        prefix="qa",
        stem="QA",
        verdicts=("PASS", "FAIL", "BLOCKED", "PENDING_TRIAGE"),
        calls=("triage", "reviewer", "lstm"),
        suggests=("triage",),
        holds=QA_SLOT,
        is_qa=True,
        open_verdicts=False,
        fresh_state=True,
    ),
    Graph(
        "triage",
        prefix="triage",
        stem="TRIAGE",
        verdicts=("PR_BUG", "EXISTING_BUG", "NEW_BUG", "NOT_A_BUG", "BLOCKED"),
        calls=("reviewer", "lstm"),
        inside=QA_SLOT,
        purpose="To have a finding classified first",
        open_verdicts=False,
        fresh_state=True,
        capped=False,  # so that developer → lstm → qa can still reach it
    ),
    Graph("reviewer", "rev", "REVIEW", ("PASS", "FAIL", "BLOCKED"), ("reviewer", "lstm"), starts_from_head=False),
    Graph("lstm", "lstm", "LSTM", ("done", "blocked"), ("qa", "reviewer", "lstm"), ("qa", "reviewer"), delivers=True),
)
BUILT_IN = Workflow(
    {graph.name: graph for graph in _GRAPHS},
    default_sender="developer",
    max_depth=3,
    resources={QA_SLOT: Resource(QA_SLOT)},
    needs_subject=True,
    is_built_in=True,
)


def in_force(checkout: Checkout) -> Workflow:
    """The workflow that a checkout follows. This is the only place where one is chosen."""
    return BUILT_IN
