"""A workflow, and which one applies: the one in force in a checkout, or the one that a job started with.

Checking YAML is slow, so what has been checked is kept as JSON: the built-in workflow in the package, a job's in its
folder, and the last one that was pinned in the store, where it stands in for an unchanged file.
"""

from __future__ import annotations

import json
import os
from binascii import crc32
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from pathlib import Path

from bulma_bus.agents import reach
from bulma_bus.core import disk
from bulma_bus.core.errors import BadInput, BusError, DamagedFile
from bulma_bus.core.frozen import Frozen, jsonable
from bulma_bus.core.location import Checkout, under
from bulma_bus.core.names import check_name
from bulma_bus.core.text import decode, did_you_mean, encode, folded, is_one_typo_from, one_line, printable_json
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff.graph import DONE, FOLDER, QA_SLOT, UNLIMITED, Graph, Resource, graph_from, graph_name, keys_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


BUILT_IN = "built-in"  # the source of the one that comes with the package
FROM_PROGRAM = "<workflow>"  # the source of one that was not read from a file
FILE = "workflow.yaml"

_IN_CHECKOUT = f"{FOLDER}/{FILE}"
_SOURCE = "# This job keeps the workflow that it started with, from "
_FLAGS = ("needs_subject", "shares_stack")


class Workflow(Frozen):
    """A team's graphs, how work passes between them, and the resources that they hold; see docs/workflows.md.

        workflow = Workflow.from_dict({"graphs": {"writer": {"verdicts": {"READY": "editor"}},
                                                  "editor": {"verdicts": {"OK": "done", "REDO": "writer"}}}})
        Bus(workflow=workflow).start("writer", job="post-1")

    Make one with `load`, `parse` or `from_dict`, which check it. It can be used as a collection of graphs by name:
    `name in workflow`, `workflow[name]`.
    """

    graphs: Mapping[str, Graph]  # by name
    default_sender: str  # the graph that is taken to be at work when no frame says otherwise
    max_depth: int  # how many frames the stack may have
    resources: Mapping[str, Resource] = {}  # those that are declared
    done_requires: Mapping[str, str] = {}  # as a graph's `requires`, for ending a job as done
    needs_subject: bool = False  # whether a request must name a PR or a branch
    source: str = FROM_PROGRAM  # the file that it was read from, or `built-in`, or `<workflow>` for a program's own
    text: str = ""  # its YAML
    shares_stack: bool = False  # whether one job's call may run above another job's frame

    @classmethod
    def load(cls, path: os.PathLike[str] | str) -> Workflow:
        """Read a YAML file. Raises `BadInput`, with the line, if it has a mistake or is missing."""
        file = Path(os.path.abspath(path))
        with _as_bad_input():
            if (data := disk.read(file, follow=True)) is None:
                raise BadInput(f"There is no file {file}. Check the path.")
            return read(decode(file, data), str(file))

    @classmethod
    def parse(cls, text: str) -> Workflow:
        """Read YAML. Raises `BadInput`, with the line, if it has a mistake."""
        with _as_bad_input():
            return read(text, FROM_PROGRAM)

    @classmethod
    def from_dict(cls, keys: Mapping[str, Any]) -> Workflow:
        """Read the keys of a workflow file. Raises `BadInput` if they have a mistake."""
        if not isinstance(keys, Mapping):
            raise BadInput(f"A workflow's keys are a mapping, not {type(keys).__name__}. For YAML, use Workflow.parse.")
        try:
            return read(printable_json(json.dumps(jsonable(keys), ensure_ascii=False, default=str)), FROM_PROGRAM)
        except DamagedFile as error:
            raise BadInput(f"In the workflow, {error.cause}. {error.cure}") from None

    def to_dict(self) -> dict[str, Any]:
        """The keys that `from_dict` reads, without those that have their default."""
        keys: dict[str, Any] = {} if self.max_depth == UNLIMITED else {"max_depth": self.max_depth}
        keys |= {flag: True for flag in _FLAGS if getattr(self, flag)}
        keys["graphs"] = {name: keys_of(graph) for name, graph in self.graphs.items()}
        if self.done_requires:
            keys["graphs"][DONE] = {"requires": dict(self.done_requires)}
        if declared := [each for each in self.resources.values() if each != Resource(QA_SLOT)]:
            keys["resources"] = {each.name: {"slots": each.slots, "scope": each.scope} for each in declared}
        return keys

    def __hash__(self) -> int:
        return hash(tuple(self.graphs))

    def __contains__(self, name: object) -> bool:
        return name in self.graphs

    def __getitem__(self, name: str) -> Graph:
        return self.graphs[name]

    def named(self, text: str) -> Graph:
        """The graph that a caller means."""
        name = graph_name(text)
        for graph in self.graphs.values():
            if folded(graph.name) == folded(name):
                return graph
        raise BadInput(f"'{one_line(text, 40)}' is not a graph. {did_you_mean(name, self.graphs)}")

    @property
    def qa_graph(self) -> Graph | None:
        """The graph that follows the rules of the built-in qa, if there is one."""
        return next((graph for graph in self.graphs.values() if graph.is_qa), None)

    def is_judging(self, name: str) -> bool:
        """Whether anything rests on the graph's verdict: it is a judge, or that verdict is required."""
        requirements = (self.done_requires, *(graph.requires for graph in self.graphs.values()))
        return name in self and (bool(self[name].passes) or any(name in each for each in requirements))

    def callers(self, name: str) -> list[str]:
        return [graph.name for graph in self.graphs.values() if name in graph.calls]

    def calls_slot_graph(self, name: str) -> bool:
        return name in self and any(self[called].is_qa for called in self[name].calls)

    def graph_of_job(self, job: str) -> str:
        """The graph that an id such as `rev-pr-7` points to, if any. Only a shared stack has such guests."""
        if not self.shares_stack:
            return ""
        return next((graph.name for graph in self.graphs.values() if job.lower().startswith(graph.prefix + "-")), "")


@lru_cache(maxsize=64)  # a long-lived process reads the same file at every call
def read(text: str, source: str) -> Workflow:
    """The workflow in some YAML. Raises DamagedFile, for the path `source`, if it has a mistake."""
    from bulma_bus.handoff import workflow_file

    found = workflow_file.read(Path(source), text)
    if not found.graphs:
        return built_in().replace(resources=found.resources, source=source, text=text)
    return Workflow(**vars(found), default_sender=next(iter(found.graphs)), source=source, text=text)


@cache
def built_in() -> Workflow:
    """A test holds built_in.json equal to what `read` makes of built_in.yaml."""
    path = Path(__file__).with_name("built_in.yaml")
    return _from_json(path.with_suffix(".json").read_text("utf-8"), BUILT_IN).replace(text=path.read_text("utf-8"))


def in_full(workflow: Workflow) -> str:
    """Its YAML, with the built-in graphs written out if it only declares resources."""
    from bulma_bus.core import yaml_text
    from bulma_bus.handoff import workflow_file

    if workflow_file.read(Path(workflow.source), workflow.text).graphs:
        return workflow.text
    graphs = built_in().text.partition("resources:\n")[0]
    return graphs + yaml_text.render({"resources": workflow.to_dict().get("resources", {})})


@lru_cache(maxsize=64)  # most jobs have the same one
def _from_json(text: str, source: str) -> Workflow:
    """The reverse of `to_dict`. It checks nothing."""
    keys = json.loads(text)
    done = keys["graphs"].pop(DONE, {})
    graphs = {name: graph_from(name, each) for name, each in keys.pop("graphs").items()}
    declared = {QA_SLOT: {}} | keys.pop("resources", {})
    return Workflow(
        graphs,
        default_sender=next(iter(graphs)),
        max_depth=keys.pop("max_depth", UNLIMITED),
        resources={name: Resource(name, **each) for name, each in declared.items()},
        done_requires=done.get("requires", {}),
        source=source,
        text=text,
        **keys,
    )


def _sealed(workflow: Workflow, origin: str = "") -> str:
    """Its JSON, which is YAML too, below a checksum of that and of `origin`."""
    text = printable_json(json.dumps(workflow.to_dict(), indent=2, ensure_ascii=False)) + "\n"
    return f"{_seal(origin + text)}\n{text}"


def _unsealed(sealed: str, source: str, origin: str = "") -> Workflow | None:
    """None if it has been edited, has another origin, or was never sealed."""
    seal, _, text = sealed.partition("\n")
    return _from_json(text, source) if seal == _seal(origin + text) else None


def _seal(text: str) -> str:
    return f"# checked: {crc32(encode(text)):08x}"


def _origin(path: Path, text: str) -> str:
    """All that the checks depend on. The folder decides where instructions may lie."""
    return f"{path.parent.name}/{text}"


@contextmanager
def _as_bad_input() -> Iterator[None]:
    """The file is the caller's, not one of the bus's."""
    try:
        yield
    except DamagedFile as error:
        raise BadInput(str(error)) from None


def job_folder(bus: Path, job: str) -> Path:
    return under(bus, "jobs", check_name(job, "job id"))


def files(tx: Transaction, checkout: Checkout) -> list[Path]:
    """Where a checkout's workflow may be. The first that exists is in force."""
    own = [checkout.path / _IN_CHECKOUT] if checkout.path else []
    return [*own, tx.location.home / FILE]


def in_force(tx: Transaction, checkout: Checkout) -> Workflow:
    """The workflow that a checkout's new jobs follow. Raises DamagedFile if its file has a mistake."""
    if isinstance(given := tx.location.workflow, Workflow):
        return given
    for path in files(tx, checkout):
        if fault := reach.link_fault(tx.location, path):  # an error in the file would quote it
            raise DamagedFile(path, 0, fault, "Put the file itself here.")
        # An empty file counts as none: it is what `workflow --yaml > .bulma/workflow.yaml` finds there.
        if (text := decode(path, disk.read(path, follow=True) or b"")).strip():
            last = (tx.read(tx.location.last_workflow) or b"").decode(errors="replace")
            known = _unsealed(last, str(path), _origin(path, text))
            return known.replace(text=text) if known else read(text, str(path))
        _refuse_near_miss(path)
    return built_in()


def _refuse_near_miss(path: Path) -> None:
    """To pass over `workflow.yml` would let jobs end without the verdicts that it requires."""
    for name in disk.names_in(path.parent):
        plain = name.lower().removesuffix(".txt").replace(".yml", ".yaml")
        if name != FILE and not name.endswith("~") and (plain == FILE or is_one_typo_from(plain, FILE)):
            raise DamagedFile(
                path.with_name(name), 0, "a workflow is not read under this name", f"Rename it to {FILE}."
            )
    if os.path.islink(path) and not os.path.exists(path):
        raise DamagedFile(path, 0, "this link leads to no file", "Mend it, or delete it.")


def check_not_lost(checkout: Path) -> None:
    """Raise DamagedFile if the file is committed, and has gone from the checkout. It asks git."""
    path = checkout / _IN_CHECKOUT
    if os.path.isfile(path) and os.path.getsize(path):
        return
    from bulma_bus.core import git

    ok, size = git.run(checkout, "cat-file", "-s", f"HEAD:{_IN_CHECKOUT}")
    if ok and size != "0":
        cure = f"Bring it back with git checkout HEAD -- {_IN_CHECKOUT}, or commit its removal."
        raise DamagedFile(path, 0, "this file is committed, but is missing or empty here", cure)


def pin(tx: Transaction, folder: Path, workflow: Workflow) -> None:
    """Keep a copy of `workflow` in a job's folder. The package's own needs none."""
    if workflow.source == BUILT_IN:
        if tx.exists(folder / FILE):  # of an earlier job with this id
            tx.delete(folder / FILE)
        return
    source = workflow.source
    if source == _own_file(tx, folder):
        source = _IN_CHECKOUT  # which stays true when the checkout is moved
    elif not source.isprintable():
        source = FROM_PROGRAM
    is_as_read = bool(workflow.text) and read(workflow.text, workflow.source) == workflow
    if not is_as_read:  # a program has put it together, so it has not been checked
        workflow = read(json.dumps(workflow.to_dict()), workflow.source)
    tx.write(folder / FILE, encode(f"{_SOURCE}{source}\n{_sealed(workflow)}"))
    tx.write(tx.location.last_workflow, encode(_sealed(workflow, _origin(Path(workflow.source), workflow.text))))


def pinned(tx: Transaction, folder: Path) -> Workflow | None:
    """The workflow that is kept in a job's folder, if any. Its `source` is the file that it came from."""
    path = folder / FILE
    if (data := tx.read(path)) is None:
        return None
    text, source, lines_above = decode(path, data), _IN_CHECKOUT, 0
    if text.startswith(_SOURCE):
        source, _, text = text.removeprefix(_SOURCE).partition("\n")
        lines_above = 1
    if source == _IN_CHECKOUT:
        source = _own_file(tx, folder)
    try:
        return _unsealed(text, source) or read(text, source)
    except DamagedFile as error:
        cure = f"{error.cure} Or copy the workflow that this job started with over this file."
        raise DamagedFile(path, error.line + lines_above, error.cause, cure) from None


def _own_file(tx: Transaction, folder: Path) -> str:
    """The workflow file of the checkout that a job's folder belongs to."""
    bus, here = folder.parent.parent, tx.location.checkout
    checkouts = [here] if here.bus == bus else tx.location.worktrees()
    return next((str(each.path / _IN_CHECKOUT) for each in checkouts if each.bus == bus and each.path), _IN_CHECKOUT)


class Workflows:
    """The workflows of one checkout and its jobs, each read once in a transaction."""

    def __init__(self, tx: Transaction, checkout: Checkout) -> None:
        self._tx, self._checkout = tx, checkout
        self._pins: dict[str, Workflow | None] = {}

    @cached_property
    def _in_force(self) -> Workflow | BusError:
        try:
            return in_force(self._tx, self._checkout)
        except BusError as error:
            return error

    @property
    def fault(self) -> str:
        """What is wrong with the workflow file, if anything. That stops new jobs only."""
        return str(self._in_force) if isinstance(self._in_force, BusError) else ""

    def for_new_job(self) -> Workflow:
        """Raises if the file is faulty."""
        if isinstance(self._in_force, BusError):
            raise self._in_force
        return self._in_force

    @property
    def default(self) -> Workflow:
        """The one in force, or the built-in one while its file is faulty."""
        return built_in() if isinstance(self._in_force, BusError) else self._in_force

    @property
    def built_in(self) -> Workflow:
        """That of a job which has kept no copy. A file that only declares resources applies to it too."""
        return self.default if self.default.qa_graph and self.default.graphs == built_in().graphs else built_in()

    def pinned(self, job: str) -> Workflow | None:
        if job not in self._pins:
            try:
                self._pins[job] = pinned(self._tx, self._folder(job))
            except DamagedFile as error:
                self._tx.complain(error)
                self._pins[job] = self.default
        return self._pins[job]

    def is_pinned(self, job: str) -> bool:
        """Whether it has kept a copy. That is not read for this, so it may be damaged."""
        return self._tx.exists(under(self._checkout.bus, "jobs", job, FILE))

    def pin(self, job: str, workflow: Workflow) -> None:
        """Make `workflow` the job's own, whatever becomes of its file."""
        own = None if workflow.source == BUILT_IN else workflow
        if self.pinned(job) is not own:
            pin(self._tx, self._folder(job), workflow)
            self._pins[job] = own

    def for_spelling(self, job: str) -> Workflow:
        """The one that says how the verdicts in a job's envelopes are spelt."""
        try:
            return self.pinned(job) or built_in()
        except DamagedFile:  # which must not be taken for damage to an envelope
            return built_in()

    def for_stack(self, job: str) -> Iterator[Workflow]:
        """Those that the stack may be of, likeliest first. It may have been written by hand since `job` was on it."""
        if job:
            yield self.pinned(job) or self.built_in
        yield self.default
        yield self.built_in

    def _folder(self, job: str) -> Path:
        return job_folder(self._checkout.bus, job)
