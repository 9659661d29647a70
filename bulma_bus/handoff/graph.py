"""The parts of a workflow: a graph, with what it may call, hold and answer, and a resource."""

from __future__ import annotations

from collections.abc import Mapping

from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.leases.lease import MACHINE as MACHINE
from bulma_bus.leases.lease import REPOSITORY as REPOSITORY
from bulma_bus.text import folded, is_one_typo_from, one_line, undecorated

QA_SLOT = "qa"  # the name of the QA slot as a resource
RETURN, DONE, BLOCKED = "return", "done", "blocked"  # what a verdict leads to, if not to a graph
ENDINGS = (RETURN, DONE, BLOCKED)
UNLIMITED = 1_000_000  # the `max_depth` of a workflow that names none
BAD_ENDINGS = ("blocked", "failed", "escalated")  # an unknown word counts as done, so a typo in these is refused


class Resource(Frozen):
    """Something scarce, which only so many may hold at once."""

    name: str
    slots: int = 1  # how many may hold it
    scope: str = REPOSITORY  # among whom: `repository` or `machine`


class Graph(Frozen):
    """A role in a workflow, and the rules that it follows."""

    name: str
    prefix: str  # of its job ids
    stem: str  # of its envelope types
    verdicts: tuple[str, ...]  # the statuses with which it can end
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

    @property
    def next_graphs(self) -> list[str]:
        """Those that its verdicts lead to."""
        return [to for to in dict.fromkeys(self.leads_to.values()) if to not in ENDINGS]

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


def graph_name(text: str) -> str:
    """`**Bulma-QA**` and `/bulma-qa` are `qa`. The result may still be no graph."""
    name = "_".join(undecorated(text).lower().replace("\\_", "_").split()).lstrip("/$.")
    return name[len("bulma-") :] if name.startswith(("bulma-", "bulma_")) else name


def _refuse_typo(status: str) -> None:
    for ending in BAD_ENDINGS:
        if is_one_typo_from(folded(status), ending):
            raise BadInput(
                f"'{one_line(status, 40)}' would count as done. Did you mean {ending}? If not, choose another word."
            )
