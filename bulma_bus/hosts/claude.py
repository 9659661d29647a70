"""Claude Code."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bulma_bus.core import processes, repository
from bulma_bus.core.program import NAME, runs_server
from bulma_bus.hosts import host
from bulma_bus.hosts.host import BEFORE_TOOL, START, STOP, TOOL, Event, Host, Launch
from bulma_bus.hosts.session import CLAUDE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.core.processes import Process
    from bulma_bus.hosts.host import Addition, Program, Read, Setup
    from bulma_bus.hosts.recap import Sessions
    from bulma_bus.hosts.transcripts import Headless, Transcripts


# These come in place of the usual event, after a tool call that failed and after a turn that met an API error.
_TOOL_FAILED, _TURN_FAILED = "PostToolUseFailure", "StopFailure"
_SANDBOX = {
    "enabled": True,
    "failIfUnavailable": True,
    "autoAllowBashIfSandboxed": True,
    "allowUnsandboxedCommands": False,
}


class Claude(Host):
    name = "claude"
    title = "Claude Code"
    folder_variable = "CLAUDE_CONFIG_DIR"
    skill_header = 'argument-hint: "[resume | status | read | any bus command]"'
    first_prompt = f"type /{NAME}"
    wakes_on_exit = True
    editing_tools = ("Edit", "MultiEdit", "Write", "NotebookEdit")
    linux_packages: Mapping[str, str] = {"bwrap": "bubblewrap", "socat": "socat"}

    def server_process(self) -> Process | None:
        """A server gets no CLAUDE_PID of its own, and its session id goes stale at /clear."""
        parent = processes.starter()
        if parent is None:
            return None
        words = processes.command_of(parent)[:2]
        is_claude = any(os.path.basename(word) in ("claude", "claude.exe") or "/claude-code/" in word for word in words)
        return parent if is_claude else None

    def read_event(self, fields: dict[str, object]) -> Event | None:
        """Other hosts copy this form, so it is taken for Claude Code's when none of them knows it."""
        event = Event(fields)
        event.aborted = event.name in (_TOOL_FAILED, _TURN_FAILED)
        event.name = {_TOOL_FAILED: TOOL, _TURN_FAILED: STOP}.get(event.name, event.name)
        event.project_folder = os.environ.get("CLAUDE_PROJECT_DIR", "")
        if event.text("prompt").startswith("<task-notification>"):
            event.from_user = False
        return event

    def launch(self, event: Event, in_use: Mapping[str, Process]) -> Launch:
        env = os.environ
        # Older versions have only the entry point, which is sdk-cli under -p. Other hosts set neither.
        headless = env.get("CLAUDE_CODE_ENTRYPOINT", "sdk-").startswith("sdk-")
        attended = env.get("CLAUDE_CODE_SESSION_ATTENDED", "0" if headless else "1") != "0"
        # A host that only copies the form of the hooks may have inherited the variables of another session.
        own = env.get("CLAUDE_CODE_SESSION_ID", event.session_id) == event.session_id or event.source == "clear"
        process = processes.ancestor(env.get(CLAUDE.pid, "")) if own else None
        return Launch(process, env.get("BULMA_AGENT", ""), attended=own and attended)

    def sessions(self) -> Sessions:
        from bulma_bus.hosts import claude_transcripts

        return claude_transcripts

    def transcripts(self) -> Transcripts:
        from bulma_bus.hosts import claude_usage

        return claude_usage

    def headless(self) -> Headless:
        from bulma_bus.hosts import claude_usage

        return claude_usage

    def sandbox_arguments(self, checkout: repository.Layout, home: Path, skill_folders: Sequence[Path]) -> list[str]:
        """It works out for itself what git needs. These settings are merged with the user's."""
        settings = {
            "sandbox": _SANDBOX | {"filesystem": {"allowWrite": [str(home)]}},
            "permissions": {"allow": [*self._shell_rules(checkout), *_read_rules(home, skill_folders)]},
        }
        output = ("--output-format", "stream-json", "--verbose")
        return ["-p", "--permission-mode", "acceptEdits", *output, "--settings", json.dumps(settings)]

    def _shell_rules(self, checkout: repository.Layout) -> list[str]:
        """Without this rule, a command with a variable is denied even in the sandbox.

        With it, a command that the user has excluded from the sandbox would run unasked.
        """
        folders = map(self.folder, (None, Path(checkout.top), Path(checkout.project)))
        files = ((str(folder), name) for folder in folders for name in ("settings.json", "settings.local.json"))
        return [] if any("excludedCommands" in repository.read(*file) for file in files) else ["Bash"]

    def skills_folder(self, project: Path | None = None) -> Path:
        return self.folder(project) / "skills"

    def settings(self, setup: Setup, read: Read) -> dict[Path, list[Addition]]:
        sandbox = host.writable(["sandbox", "filesystem", "allowWrite"], setup.home)
        personal = [*self._hooks(setup.program), sandbox, *self._allow_rules(setup)]
        if not setup.project:
            return {self.folder() / "settings.json": personal}
        return {
            self.folder(setup.project) / "settings.json": [],
            self.personal_files(setup.project)[0]: personal,
            setup.project / ".mcp.json": [host.server(["mcpServers", NAME], setup.portable_program)],
        }

    def personal_files(self, project: Path) -> tuple[Path, ...]:
        return (self.folder(project) / "settings.local.json",)

    def mcp_commands(self, setup: Setup) -> tuple[list[str], list[str]] | None:
        if setup.project:
            return None
        # Claude Code is always rewriting the file that holds the user's servers, so it has to do this itself.
        return (
            ["claude", "mcp", "add", "--scope", "user", NAME, "--", *setup.program.bus, "mcp"],
            ["claude", "mcp", "remove", "--scope", "user", NAME],
        )

    def has_server(self, read: Read) -> bool:
        state = read(Path(os.environ.get(self.folder_variable) or Path.home(), ".claude.json"))
        return runs_server(host.value_at(state, ["mcpServers", NAME]))

    def missing(self, setup: Setup, read: Read) -> list[str]:
        if host.PERMISSIONS not in setup.topics or setup.spellings:
            return []
        return [
            f"Claude Code will ask before each bus command, because no rule can safely name "
            f"{shlex.join(setup.program.bus)}. Install the package with pipx or uv tool, and run install again."
        ]

    def _hooks(self, program: Program) -> list[Addition]:
        waiter = {"asyncRewake": True, "timeout": 86_400}
        before_tool = {"matcher": f"Bash|mcp__{NAME}__.*", **host.hook_group(program, timeout=10)}
        return [
            *host.common_hooks(program),
            host.hook(BEFORE_TOOL, before_tool),
            host.hook(_TOOL_FAILED, host.hook_group(program, timeout=10)),
            host.hook(_TURN_FAILED, host.hook_group(program, timeout=10)),
            host.hook(STOP, host.hook_group(program, "--wait", **waiter)),
            host.hook(_TURN_FAILED, host.hook_group(program, "--wait", **waiter)),
            host.hook(START, host.hook_group(program, "--at-start", "--wait", **waiter)),
        ]

    def _allow_rules(self, setup: Setup) -> list[Addition]:
        rules = []
        for program in setup.spellings:
            rules += [f"Bash({program} {command} *)" for command in setup.allowed.commands]
            rules += [f"Bash({program} {command})" for command in setup.allowed.exact_commands]
        topics = dict.fromkeys(rules + _read_rules(setup.home, setup.skill_folders), host.PERMISSIONS)
        topics |= {f"mcp__{NAME}__{tool}": host.MCP_PERMISSIONS for tool in setup.allowed.tools}
        keys = ["permissions", "allow"]
        return [host.Addition(topic, keys, rule, is_item=True) for rule, topic in topics.items()]


def _read_rules(home: Path, skill_folders: Iterable[Path]) -> list[str]:
    """For our skills and the buses. Not for the whole home: installed.json holds copies of the hosts' settings.

    A read through a link needs a rule for both of its ends. Two slashes begin an absolute path.
    """
    escapes = str.maketrans({mark: f"\\{mark}" for mark in "\\*?[]"})
    patterns = [*((folder, "bulma-*/**") for folder in skill_folders), (home, "*/.bulma-*/**")]
    ends = ((path, pattern) for folder, pattern in patterns for path in (str(folder), os.path.realpath(folder)))
    return list(dict.fromkeys(f"Read(/{path.translate(escapes)}/{pattern})" for path, pattern in ends))
