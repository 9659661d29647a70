"""Declaring a verb: its arguments, what it may touch, and so who may run it.

    class DecisionApi(Group):
        @command("decision resolve", WRITES_AS_AGENT, "Mark a decision as carried out", _DECISION, text=text.decided)
        def resolve(self, decision: str | int) -> Decision: ...

The parser, the help, the MCP tool, the allow rule and the methods of `Bus` and `AsyncBus` all come from that.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from pathlib import Path
from types import FunctionType, ModuleType

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import is_launched
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen, jsonable
from bulma_bus.core.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal, TypeVar

    from bulma_bus.agents.reach import Reach

    Function = TypeVar("Function", bound=Callable[..., Any])
    # Whether install lets a host run the command without asking its user. Only what stays inside the bus may be
    # allowed. A host's rules cannot tell one flag from another, so a command with a flag that reaches further is at
    # most allowed bare.
    Permission = Literal["asks", "without arguments", "allowed"]
    # pairs: KEY=VALUE, repeatable. body: --body or --body-file, or a positional if it has no flag.
    # rest: all after `--`.
    Kind = Literal["", "text", "number", "integer", "switch", "list", "pairs", "body", "rest"]


class Access(Frozen):
    permission: Permission
    writes: bool = False
    as_agent: bool = False  # it speaks as the agent, reads its mail or changes the hand-off; not for a subagent
    person_only: bool = False  # the API enforces it; this is for the help

    def asking(self) -> Access:
        """The same, but a host asks its user first."""
        return self.replace(permission="asks")


READS = Access("allowed")
WRITES = Access("allowed", writes=True)
READS_AS_AGENT = Access("allowed", as_agent=True)
WRITES_AS_AGENT = Access("allowed", writes=True, as_agent=True)
PERSON_ONLY = Access("asks", writes=True, person_only=True)


class Param(Frozen):
    name: str  # the API's keyword
    usage: str  # `GRAPH`, `[STATUS]`, `--job ID` or `--worker`
    help: str
    kind: Kind = ""  # given only where the usage and the method's annotation do not tell
    required: bool = False  # a flag is, if the method has no default for it; a positional, if it has no brackets
    in_tools: bool = True  # whether the command's MCP tool has it too
    opens: bool = False  # it names a file to read or write, from the current folder; an agent must have that in reach
    help_in: Callable[[Any], str] | None = None  # in place of `help`: from the team's own workflow, or from None

    @property
    def meaning(self) -> str:
        return self.help_in(None) if self.help_in and not self.help else self.help

    @property
    def flag(self) -> str | None:
        first = self.usage.split()[0]
        return first if first.startswith("-") and first != "--" else None

    @property
    def optional(self) -> bool:
        return self.usage.startswith("[") or (self.flag is not None and not self.required)

    def of(self, method: Callable[..., object]) -> Param:
        """The same, with what the method's signature says of it."""
        return self.replace(kind=self.kind or self._kind_in(method), required=self.name in _without_default(method))

    def _kind_in(self, method: Callable[..., object]) -> Kind:
        if self.usage.lstrip("[").startswith("-- "):
            return "rest"
        if self.usage == self.flag:
            return "switch"
        first_type = method.__annotations__.get(self.name, "").partition(" ")[0].partition("[")[0]
        return _KINDS.get(first_type, "text")


_KINDS: dict[str, Kind] = {"int": "integer", "float": "number", "Sequence": "list", "Mapping": "pairs"}


def _without_default(method: Any) -> set[str]:
    """Read from its code, because importing `inspect` would slow every command."""
    code = method.__code__
    positional = code.co_varnames[: code.co_argcount - len(method.__defaults__ or ())]
    keywords = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    return {*positional, *keywords} - set(method.__kwdefaults__ or ())


class Command(Frozen):
    name: str
    access: Access
    summary: str
    params: tuple[Param, ...]
    method: Callable[..., object]  # it takes `params` as keywords
    example_args: str
    text: Callable[[Any], str]  # what is printed of the result
    group: type[Group] | None = None  # the method's class; a plain function needs no bus
    through: Callable[..., object] | None = None  # called in the method's place, where the command differs from it
    key: str = "items"  # under which the JSON holds a result that is not a record
    exit_status: Callable[[Any], int] | None = None
    complaint: Callable[[Any], str] | None = None  # for stderr, beside the normal output
    in_tools: bool = True  # False if it streams, since a tool call has only one answer
    progress_title: str = ""  # its method takes `progress`, which a terminal shows as a bar with this title
    live_screen: bool = False  # a terminal shows its stream as the live status
    announces_waits: bool = False  # the command line says when it begins to wait in a queue

    @property
    def example(self) -> str:
        return f"{self.name} {self.example_args}".rstrip()

    @property
    def tool_name(self) -> str:
        """Its name as an MCP tool."""
        return self.name.replace(" ", "_").replace("-", "_")

    def takes(self, keyword: str) -> bool:
        """Whether its method asks for something that the front supplies, such as `stdout`."""
        return any(keyword in each.__annotations__ for each in (self.method, self.through) if each)

    def following(self, own: object) -> Command:
        """The same, with the graphs and verdicts of the workflow `own` in its arguments' help."""
        params = (each.replace(help=each.help_in(own)) if each.help_in else each for each in self.params)
        return self.replace(params=tuple(params))

    def open(
        self, context: Context, arguments: dict[str, Any], reach: Reach | None = None
    ) -> AbstractContextManager[Any]:
        """The result, to be handed on inside the block. Mail is marked read only if that block ends cleanly.

        `reach` is the caller's, if that is an agent.
        """
        assert self.group
        context.reach = reach
        for param in self.params:
            if reach and param.opens and param.name in arguments:
                reach.check(arguments[param.name])
        if is_launched():  # no person sees what it writes before that is kept and passed on
            from bulma_bus.core import masking

            masking.learn_secrets(context.location.worktrees())
            texts = {each.name for each in self.params if each.kind != "rest" and not each.opens} & arguments.keys()
            arguments = arguments | {name: _each_text(masking.masked_for_certain, arguments[name]) for name in texts}
        result = (self.through or self.method)(self.group(context), **arguments)
        # Before Python 3.13 a Path is a context manager too.
        if isinstance(result, AbstractContextManager) and not isinstance(result, Path):
            return result
        return nullcontext(result)


def command(
    name: str, access: Access, summary: str, *params: Param, text: Callable[[Any], str], example: str = "", **more: Any
) -> Callable[[Function], Function]:
    """Make a method of a `Group` a command too. `more` are further fields of `Command`."""

    def declare(method: Function) -> Function:
        vars(method)["command"] = Command(name, access, summary, params, method, example, text, **more)
        return method

    return declare


def declared_in(module: ModuleType, word: str) -> list[Command]:
    """The module's commands whose name begins with `word`, in the order in which they are written."""
    groups = [each for each in vars(module).values() if isinstance(each, type) and issubclass(each, Group)]
    found = []
    for group in (None, *groups):
        for member in vars(group or module).values():
            declared = vars(member).get("command") if isinstance(member, FunctionType) else None
            if declared and declared.name.split()[0] == word:
                params = tuple(param.of(declared.method) for param in declared.params)
                found.append(declared.replace(params=params, method=member, group=group))
    return found


def _each_text(change: Callable[[str], str], given: object) -> object:
    if isinstance(given, dict):
        return {key: _each_text(change, each) for key, each in given.items()}
    if isinstance(given, list | tuple):
        return [_each_text(change, each) for each in given]
    return change(given) if isinstance(given, str) else given


def json_of(result: Any, key: str) -> dict[str, Any]:
    found: dict[str, Any] = jsonable(result if isinstance(result, Frozen | Mapping) else {key: result})
    return found


JOB = Param("job", "--job ID", "the job that this is about")
JOB_ID = Param("job", "JOB", "the job's id")
PR = Param("pr_url", "--pr URL", "the pull request")
BRANCH = Param("branch", "--branch NAME", "stands in for a PR where there is none")
FIELDS = Param("fields", "--set KEY=VALUE", "a front-matter key of your own; repeatable")
BODY = Param("body", "--body TEXT", "the text; --body-file PATH reads it from a file, or from stdin with -", "body")
CLAIM = Param("claim", "--claim TOKEN", "refuse unless this very claim still holds")
WORKER = Param("worker", "--worker", "act as the worker of --job, on that job's own files")
TEXT = BODY.replace(usage="TEXT", help="the text; or --body-file PATH to read it from a file, or from stdin with -")
KEY = Param("key", "--key KEY", "makes a repeat return the first result instead of adding another")
TASK = Param("task", "--task ID", "the task that this is about")
SINCE = Param("since", "--since DATE", "an ISO date or time, or an age such as 2d")
ALL = Param("all", "--all", "every checkout under the home")
DRY_RUN = Param("dry_run", "--dry-run", "only say what would change")
BELL = (
    Param("bell", "--bell KIND", "tmux, webhook or command"),
    Param("pane", "--pane ID", "tmux: the agent's pane (default: $TMUX_PANE)"),
    Param("socket", "--socket NAME", "tmux: the server's socket, by name or path"),
    Param("url", "--url URL", "webhook: a loopback URL to POST to"),
    Param("pid", "--pid N", "end with this process (default: the one given to join)", "integer"),
    Param("per_minute", "--per-minute N", "the most rings in a minute (default: 6)", "integer"),
    Param("command", "[-- COMMAND...]", "command: what to run"),
)
GLOBALS = (
    Param("json", "--json", "print one JSON object"),
    Param("folder", "-C DIR", "use the bus of the checkout that DIR is in"),
    Param("agent", "--as NAME", "speak as this agent"),
)


class Group:
    """A group of `Bus` methods. Each public one raises BadInput for an argument of the wrong type."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            is_public = name in ("__init__", "__call__") or not name.startswith("_")
            if is_public and isinstance(member, FunctionType):
                setattr(cls, name, checked(member))


# Refusing an argument of the wrong type. Annotations are read as text, since to evaluate them would import too much


def _is_list(value: object) -> bool:
    """Of texts, for which ids and paths may stand. An iterator is not looked into, since that would use it up."""
    if isinstance(value, bytes | bytearray | Mapping) or not isinstance(value, Iterable):
        return False
    return not isinstance(value, Collection) or all(isinstance(item, str | int | os.PathLike) for item in value)


# By the first word of an annotation: what to call it, and the test.
_TYPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "None": ("None", lambda value: value is None),
    "str": ("a string", lambda value: isinstance(value, str)),
    "int": ("a whole number", lambda value: hasattr(value, "__index__") and not isinstance(value, bool)),
    "float": ("a number", lambda value: hasattr(value, "__float__") and not isinstance(value, bool)),
    "bool": ("True or False", lambda value: value is None or isinstance(value, int)),
    "os.PathLike": ("a path", lambda value: isinstance(value, os.PathLike)),
    "Sequence": ("a list of strings", _is_list),
    "Mapping": (
        "a dict with string keys",
        lambda value: isinstance(value, Mapping) and all(isinstance(key, str) for key in value),
    ),
    "Callable": ("a function", callable),
    "Clock": ("a function", callable),
    "IO": ("an open file", lambda value: isinstance(value, int) or hasattr(value, "fileno")),
    "Workflow": ("a Workflow, such as Workflow.load(path)", lambda value: hasattr(value, "graphs")),
    "threading.Event": ("a threading.Event", lambda value: hasattr(value, "is_set") and hasattr(value, "wait")),
}


def checked(method: Function) -> Function:
    """The method, raising BadInput for an argument that does not fit its annotation."""
    code = getattr(method, "__wrapped__", method).__code__
    positional = code.co_varnames[: code.co_argcount]

    @wraps(method)
    def call(*args: object, **keywords: object) -> object:
        check_types(method.__annotations__, dict(zip(positional, args, strict=False), **keywords))
        return method(*args, **keywords)

    return call  # type: ignore[return-value]


def check_types(annotations: Mapping[str, str], values: Mapping[str, object]) -> None:
    for name, value in values.items():
        if name not in annotations:
            continue
        choices = choices_in(annotations[name])
        if not any(fits(value) for _, fits in choices):
            wanted = " or ".join(what for what, _ in choices)
            raise BadInput(f"{name} is {one_line(repr(value), 60)}. Give {wanted}.")


@cache
def choices_in(annotation: str) -> list[tuple[str, Callable[[Any], bool]]]:
    """Those of a union such as `Sequence[str | int] | None`."""
    outer, depth = "", 0
    for character in annotation:
        depth += character == "["
        if depth == 0:
            outer += character
        depth -= character == "]"
    return [_TYPES[word.strip()] for word in outer.split("|")]
