"""All that the bus needs to know about an agent host. Each host overrides what applies to it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from bulma_bus.core.frozen import Frozen
from bulma_bus.core.program import NAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bulma_bus.core.processes import Process
    from bulma_bus.core.repository import Layout
    from bulma_bus.hosts.recap import Sessions
    from bulma_bus.hosts.transcripts import Headless, Transcripts

    # Returns a settings file's content, which is empty if the file is missing or cannot be parsed.
    Read = Callable[[Path], Mapping[str, Any]]


START, PROMPT, BEFORE_TOOL, TOOL, STOP, END = NAMES = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "Stop",
    "SessionEnd",
)

# The topics of additions. They are stored in installed.json.
HOOKS = "hooks"
SANDBOX = "sandbox"
MCP = "mcp"
PERMISSIONS = "permissions"
MCP_PERMISSIONS = "mcp permissions"


class Event:
    """Read in the form that Claude Code and Codex share. A host with another form corrects the attributes."""

    def __init__(self, fields: dict[str, object]) -> None:
        self.fields = fields
        self.name = self.text("hook_event_name")
        self.session_id = self.text("session_id")
        self.folder = self.text("cwd") or "."
        self.project_folder = ""  # where the session began, if the host says so
        self.source = self.text("source")  # of a start: startup, resume, clear, compact or fork
        self.in_subagent = bool(fields.get("agent_id"))
        self.from_user = self.name == PROMPT and not self.in_subagent
        self.continued = bool(fields.get("stop_hook_active"))  # a Stop hook has continued this turn before
        self.limits_loops = "stop_hook_active" in fields  # whether `continued` can be relied on
        self.aborted = False  # the turn or the tool call was stopped, or failed
        self.may_repeat = False  # the host may fire this event twice

    def tool_input(self, key: str) -> str:
        given = self.fields.get("tool_input")
        value = given.get(key) if isinstance(given, dict) else None
        return value if isinstance(value, str) else ""

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return value if isinstance(value, str) else ""


class Addition(Frozen):
    """One entry in a host's settings file."""

    topic: str
    keys: list[str]
    value: Any
    is_item: bool = False  # of the list at `keys`; else it is the value there

    def is_in(self, settings: Mapping[str, Any]) -> bool:
        """Whether it is there exactly as given."""
        found = value_at(settings, self.keys)
        if self.is_item:
            return isinstance(found, list) and self.value in found
        return bool(found == self.value)


def value_at(settings: Any, keys: Sequence[str]) -> Any:
    """None if there is nothing at these nested keys."""
    for key in keys:
        if not isinstance(settings, Mapping):
            return None
        settings = settings.get(key)
    return settings


def common_hooks(program: Program) -> list[Addition]:
    """In the form that Claude Code and Codex share."""
    timeouts = {START: 10, PROMPT: 10, TOOL: 10, STOP: 10, END: 1}
    return [hook(event, hook_group(program, timeout=timeout)) for event, timeout in timeouts.items()]


def hook(event: str, entry: dict[str, Any]) -> Addition:
    return Addition(HOOKS, ["hooks", event], entry, is_item=True)


def writable(keys: list[str], home: Path) -> Addition:
    """The home, in the list of folders that a sandbox may write to."""
    return Addition(SANDBOX, keys, str(home), is_item=True)


def server(keys: list[str], program: Program, *flags: str, **options: Any) -> Addition:
    return Addition(MCP, keys, {"command": program.bus[0], "args": [*program.bus[1:], "mcp", *flags], **options})


def hook_group(program: Program, *flags: str, **options: Any) -> dict[str, Any]:
    return {"hooks": [{"type": "command", "command": shlex.join((*program.hook, *flags)), **options}]}


class Allowed(Frozen):
    """What an agent may use without its host asking the user."""

    commands: tuple[str, ...] = ()  # with any arguments
    exact_commands: tuple[str, ...] = ()  # with none
    tools: tuple[str, ...] = ()  # of the MCP server


class Program(Frozen):
    """The words that start the bus, and those that start its hook."""

    bus: tuple[str, ...]
    hook: tuple[str, ...]


class Setup(Frozen):
    """What is to be installed, for whichever host."""

    home: Path
    project: Path | None  # the checkout, under --project
    topics: frozenset[str]
    program: Program  # by absolute path
    portable_program: Program  # by name, for a file that may be committed
    allowed: Allowed
    spellings: tuple[str, ...]  # each way of typing the program that an allow rule may trust
    skill_folders: tuple[Path, ...]  # where the files on a `Load:` line can be

    @property
    def shared_program(self) -> Program:
        """For the files that a team shares under --project."""
        return self.portable_program if self.project else self.program


class CannotWake(Exception):
    """The host refused to wake a session."""


class Launch:
    """How a session was started, as far as its hook can find out."""

    def __init__(self, process: Process | None, agent: str | None, *, attended: bool) -> None:
        self.process = process  # the program that the user started for this session
        self.agent = agent  # its BULMA_AGENT; None if that cannot be known
        self.attended = attended  # False for a headless run, which ends with its turn


class Host:
    """As it stands, a host that gets only the skills, in the folder that most hosts share."""

    name: str
    title: str

    # In its MCP server

    shares_server = False  # whether one server takes the calls of all its sessions, with nothing to tell them apart

    def session_of_call(self, meta: Mapping[str, object]) -> str:
        """The session that a call's `_meta` names, if it is this host's."""
        return ""

    def server_process(self) -> Process | None:
        """The host's process, if it started this MCP server and serves one session at a time."""
        return None

    # In its hooks

    wakes_on_exit = False  # whether it starts the waiter itself, and wakes the session when that exits 2
    editing_tools: tuple[str, ...] = ()  # agents/sessions.py and scripts/bulma-bus-hook must list them too

    def read_event(self, fields: dict[str, object]) -> Event | None:
        """None if this input is not from this host."""
        return None

    def launch(self, event: Event, in_use: Mapping[str, Process]) -> Launch:
        """`in_use` has the processes of the sessions that are known, by session id."""
        raise NotImplementedError

    def edited_files(self, event: Event) -> list[str]:
        """The files that a tool call has changed. What a shell command changes is not known."""
        if event.aborted or event.text("tool_name") not in self.editing_tools:
            return []
        return [os.path.join(event.folder, path) for path in self.paths_in_edit(event) if path and "\0" not in path]

    def paths_in_edit(self, event: Event) -> list[str]:
        return [event.tool_input("file_path"), event.tool_input("notebook_path")]

    def can_add_context(self, event: Event) -> bool:
        return True

    def add_context(self, event: Event, text: str) -> dict[str, object]:
        """The hook's output that shows `text` to the model."""
        return {"hookSpecificOutput": {"hookEventName": event.text("hook_event_name"), "additionalContext": text}}

    def continue_turn(self, event: Event, reason: str) -> dict[str, object]:
        return {"decision": "block", "reason": reason}

    def deny_tool(self, event: Event, reason: str) -> dict[str, object]:
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": event.name, **decision}}

    # From outside

    takes_prompts = False  # whether `prompt` works

    def may_be_off_screen(self, session_id: str, in_use: Mapping[str, Process]) -> bool:
        """Whether its user may have left the session, though the host has not ended it yet."""
        return False

    def prompt(self, session_id: str, text: str) -> None:
        """Give an idle session a prompt. Raises CannotWake."""
        raise NotImplementedError

    def sessions(self) -> Sessions | None:
        """Its transcripts, as `resume` needs them: one checkout's, and from the end."""
        return None

    def transcripts(self) -> Transcripts | None:
        """The same, as `history` and `report` need them: all, and whole."""
        return None

    # For run

    unattended = ""  # a command that lets it work with nobody watching, for a host that has no `headless`
    linux_packages: Mapping[str, str] = {}  # that its sandbox needs, by the name of their program

    def sandbox_arguments(self, checkout: Layout, home: Path, skill_folders: Sequence[Path]) -> list[str]:
        """Those that give it its sandbox and JSON output, and take its prompt from stdin."""
        return []

    def headless(self) -> Headless | None:
        """What it records of a launch. A host that has this must have `sandbox_arguments` too."""
        return None

    # For install

    folder_variable = ""  # the environment variable that moves its folder
    skill_header = ""  # front matter beyond the Agent Skills specification, for the bus's own skill
    first_prompt = f"ask for the {NAME} skill"

    def folder(self, project: Path | None = None) -> Path:
        """Its settings, for the user or for one project. That this exists shows that the host is in use."""
        if project:
            return project / f".{self.name}"
        return Path(os.environ.get(self.folder_variable) or os.path.expanduser(f"~/.{self.name}"))

    def skills_folder(self, project: Path | None = None) -> Path:
        return Path(project or os.path.expanduser("~"), ".agents/skills")

    def other_skills_folders(self) -> tuple[Path, ...]:
        """Where else its user may keep a graph."""
        return ()

    def settings(self, setup: Setup, read: Read) -> dict[Path, list[Addition]]:
        """The additions of every topic. A file that is listed with none loses those of an earlier install."""
        return {}

    def personal_files(self, project: Path) -> tuple[Path, ...]:
        """The settings files in a project that hold this user's paths, and must stay out of git."""
        return ()

    def mcp_commands(self, setup: Setup) -> tuple[list[str], list[str]] | None:
        """The commands that register the server and remove it, where that is not done in a settings file."""
        return None

    def has_server(self, read: Read) -> bool:
        """Whether the first of `mcp_commands` has been run."""
        return False

    def missing(self, setup: Setup, read: Read) -> list[str]:
        """What the bus needs in this host and install cannot add, each with its cure."""
        return []

    def reminders(self, setup: Setup, changed: Collection[Path]) -> list[str]:
        """What the user has to do now that these files have changed."""
        return []
