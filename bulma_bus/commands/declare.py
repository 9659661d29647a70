"""What a command declaration consists of, and the parameters that many commands share."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Literal

from bulma_bus.frozen import Frozen

# pairs: KEY=VALUE, repeatable. body: --body or --body-file. rest: everything after `--`.
Kind = Literal["text", "number", "integer", "switch", "list", "pairs", "body", "rest"]


class Param(Frozen):
    name: str  # the API's keyword
    usage: str  # `GRAPH`, `[STATUS]`, `--job ID` or `--worker`
    help: str
    kind: Kind = "text"
    required: bool = False  # for a flag; a positional says so by having no brackets

    @property
    def flag(self) -> str | None:
        return self.usage.split()[0] if self.usage.startswith("-") and self.kind != "rest" else None

    @property
    def optional(self) -> bool:
        return self.usage.startswith("[") or (self.flag is not None and not self.required)


class Command(Frozen):
    name: str
    summary: str
    method: str | Callable[..., Any]  # a path from `Bus`, or a function of the bus and the parameters
    params: tuple[Param, ...]
    example: str
    render: Callable[[Any], str]
    writes: bool = False
    key: str = "items"  # under which the JSON holds a result that is not a record
    exit_status: Callable[[Any], int] | None = None
    complaint: Callable[[Any], str] | None = None  # for stderr, beside the normal output

    def call(self, bus: object, arguments: dict[str, Any]) -> Any:
        if isinstance(self.method, str):
            return attrgetter(self.method)(bus)(**arguments)
        return self.method(bus, **arguments)


GRAPH = Param("graph", "GRAPH", "developer, qa, triage, reviewer or lstm")
JOB = Param("job", "--job ID", "the job that this is about")
JOB_ID = Param("job", "JOB", "the job's id")
PR = Param("pr_url", "--pr URL", "the pull request")
BRANCH = Param("branch", "--branch NAME", "stands in for a PR where there is none")
FIELDS = Param("fields", "--set KEY=VALUE", "a front-matter key of your own; repeatable", "pairs")
BODY = Param("body", "--body TEXT", "the text; --body-file PATH reads it from a file, or from stdin with -", "body")
CLAIM = Param("claim", "--claim TOKEN", "refuse unless this very claim still holds")
WORKER = Param("worker", "--worker", "act as the worker of --job, on that job's own files", "switch")
