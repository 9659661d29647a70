"""What each host needs, and where: one class per host."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from bulma_bus.hosts.installing.values import (
    HOOKS,
    MCP,
    MCP_PERMISSIONS,
    PERMISSIONS,
    SANDBOX,
    Addition,
    Program,
    Read,
    Setup,
    value_at,
)
from bulma_bus.hosts.program import NAME, runs_server

_EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolUse", "Stop", "SessionEnd")


class HostInstall:
    """A host that gets only the skills, in the folder that most hosts share."""

    name: str
    title: str
    folder_variable = ""  # the environment variable that moves its folder
    sandbox_setting = ""  # where a person lets its sandbox write to a folder
    skill_header = ""  # front matter beyond the Agent Skills specification, for the bus's own skill
    first_prompt = f"ask for the {NAME} skill"

    def folder(self, project: Path | None = None) -> Path:
        """Its settings, for the user or for one project. That this exists shows that the host is in use."""
        if project:
            return project / f".{self.name}"
        return Path(os.environ.get(self.folder_variable) or Path.home() / f".{self.name}")

    def skills_folder(self, project: Path | None = None) -> Path:
        return (project or Path.home()) / ".agents" / "skills"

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

    def missing(self, setup: Setup, read: Read) -> list[str]:
        """What the bus needs in this host and install cannot add, each with its cure."""
        return []

    def reminders(self, setup: Setup, changed: Collection[Path]) -> list[str]:
        """What the user has to do now that these files have changed."""
        return []


class ClaudeInstall(HostInstall):
    name = "claude"
    title = "Claude Code"
    folder_variable = "CLAUDE_CONFIG_DIR"
    sandbox_setting = "sandbox.filesystem.allowWrite in ~/.claude/settings.json"
    skill_header = 'argument-hint: "[resume | status | read | any bus command]"'
    first_prompt = f"type /{NAME}"

    def skills_folder(self, project: Path | None = None) -> Path:
        return self.folder(project) / "skills"

    def settings(self, setup: Setup, read: Read) -> dict[Path, list[Addition]]:
        personal = [
            *self._hooks(setup.program),
            Addition(SANDBOX, ["sandbox", "filesystem", "allowWrite"], str(setup.home), True),
            *self._allow_rules(setup),
        ]
        if not setup.project:
            return {self.folder() / "settings.json": personal}
        server = Addition(MCP, ["mcpServers", NAME], _server(setup.portable_program), False)
        return {
            self.folder(setup.project) / "settings.json": [],
            self.personal_files(setup.project)[0]: personal,
            setup.project / ".mcp.json": [server],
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

    def missing(self, setup: Setup, read: Read) -> list[str]:
        if PERMISSIONS not in setup.topics or setup.spellings:
            return []
        return [
            f"Claude Code will ask before each bus command, because no rule can safely name "
            f"{shlex.join(setup.program.bus)}. Install the package with pipx or uv tool, and run install again."
        ]

    def _hooks(self, program: Program) -> list[Addition]:
        waiter = {"asyncRewake": True, "timeout": 86_400}
        before_tool = {"matcher": f"Bash|mcp__{NAME}__.*", **_hook_group(program, timeout=10)}
        return [
            *_common_hooks(program),
            Addition(HOOKS, ["hooks", "PreToolUse"], before_tool, True),
            Addition(HOOKS, ["hooks", "Stop"], _hook_group(program, "--wait", **waiter), True),
            Addition(HOOKS, ["hooks", "SessionStart"], _hook_group(program, "--at-start", "--wait", **waiter), True),
        ]

    def _allow_rules(self, setup: Setup) -> list[Addition]:
        rules = []
        for program in setup.spellings:
            rules += [f"Bash({program} {command} *)" for command in setup.allowed.commands]
            rules += [f"Bash({program} {command})" for command in setup.allowed.exact_commands]
        for folder in setup.skill_folders:
            rules += self._read_rules(folder, "bulma-*/**")
        # Not the whole home: installed.json holds copies of the hosts' settings.
        rules += self._read_rules(setup.home, "*/.bulma-*/**")
        keys = ["permissions", "allow"]
        return [
            *(Addition(PERMISSIONS, keys, rule, True) for rule in dict.fromkeys(rules)),
            *(Addition(MCP_PERMISSIONS, keys, f"mcp__{NAME}__{tool}", True) for tool in setup.allowed.tools),
        ]

    def _read_rules(self, folder: Path, pattern: str) -> list[str]:
        """A read through a link needs a rule for both of its ends. Two slashes begin an absolute path."""
        escapes = str.maketrans({mark: f"\\{mark}" for mark in "\\*?[]"})
        return [f"Read(/{path.translate(escapes)}/{pattern})" for path in (str(folder), os.path.realpath(folder))]


class CodexInstall(HostInstall):
    """Shell commands get no allow rules: the sandbox runs them unasked, and a rule would run them outside it."""

    name = "codex"
    title = "Codex"
    folder_variable = "CODEX_HOME"
    sandbox_setting = "writable_roots under [sandbox_workspace_write] in ~/.codex/config.toml"
    first_prompt = f"type ${NAME}"

    def settings(self, setup: Setup, read: Read) -> dict[Path, list[Addition]]:
        folder = self.folder(setup.project)
        config = read(folder / "config.toml")
        additions = self._server(setup, config)
        if not setup.project:
            additions = [*self._sandbox(setup.home, config), *additions]
        return {folder / "hooks.json": _common_hooks(setup.shared_program), folder / "config.toml": additions}

    def missing(self, setup: Setup, read: Read) -> list[str]:
        path = self.folder() / "config.toml"
        config = read(path)
        profile = self._profile(config)
        problem = f"Codex's sandbox cannot write to {setup.home}"
        if "danger-full-access" in (profile.removeprefix(":"), config.get("sandbox_mode")):
            return []
        if profile.startswith(":"):
            return [
                f"{problem}, and its built-in profile {profile} cannot be changed. In {path}, set "
                f'default_permissions = "mine", add [permissions.mine] with extends = "{profile}", '
                f"and run install codex."
            ]
        if config.get("sandbox_mode") == "read-only":
            return [f'{problem}. In {path}, set sandbox_mode = "workspace-write".']
        if setup.project and not self._sandbox(setup.home, config)[0].is_in(config):
            return [f"{problem}. That path is yours alone, so run install codex without --project as well."]
        return []

    def reminders(self, setup: Setup, changed: Collection[Path]) -> list[str]:
        if self.folder(setup.project) / "hooks.json" not in changed:
            return []
        return ["In Codex, open /hooks and trust the new hooks. Until then it skips them."]

    def _profile(self, config: Mapping[str, Any]) -> str:
        """The permission profile in force, if any. With `sandbox_mode`, Codex goes by its older settings."""
        if "sandbox_mode" in config:
            return ""
        return str(config.get("default_permissions", ""))

    def _sandbox(self, home: Path, config: Mapping[str, Any]) -> list[Addition]:
        profile = self._profile(config)
        if not profile:
            return [Addition(SANDBOX, ["sandbox_workspace_write", "writable_roots"], str(home), True)]
        if profile.startswith(":"):  # Codex does not start if a built-in profile is defined
            return []
        return [Addition(SANDBOX, ["permissions", profile, "filesystem", str(home)], "write", False)]

    def _server(self, setup: Setup, config: Mapping[str, Any]) -> list[Addition]:
        keys = ["mcp_servers", NAME]
        entry = _server(setup.shared_program) | {"env_vars": ["BULMA_HOME", "BULMA_AGENT"]}
        additions = [Addition(MCP, keys, entry, False)]
        # Under --project this would approve for the whole team.
        if not setup.project and runs_server(value_at(config, keys) or entry):
            additions.append(Addition(MCP_PERMISSIONS, [*keys, "default_tools_approval_mode"], "approve", False))
        return additions


class CursorInstall(HostInstall):
    """It gets no allow rules: a list in permissions.json would replace the one that the user keeps in the app."""

    name = "cursor"
    title = "Cursor"
    sandbox_setting = "additionalReadwritePaths in ~/.cursor/sandbox.json"
    first_prompt = f"type /{NAME}"

    def other_skills_folders(self) -> tuple[Path, ...]:
        return (self.folder() / "skills",)

    def settings(self, setup: Setup, read: Read) -> dict[Path, list[Addition]]:
        folder, program = self.folder(setup.project), setup.shared_program
        hooks = [Addition(HOOKS, ["version"], 1, False)]
        for event in ("sessionStart", "postToolUse", "beforeMCPExecution", "stop", "sessionEnd"):
            hooks.append(Addition(HOOKS, ["hooks", event], {"command": shlex.join(program.hook)}, True))
        # Cursor starts a user's server in the home folder.
        server = _server(program, "-C", "${workspaceFolder}")
        return {
            folder / "hooks.json": hooks,
            folder / "sandbox.json": [] if setup.project else [self._sandbox(setup.home)],
            folder / "mcp.json": [Addition(MCP, ["mcpServers", NAME], server, False)],
        }

    def missing(self, setup: Setup, read: Read) -> list[str]:
        if not setup.project or self._sandbox(setup.home).is_in(read(self.folder() / "sandbox.json")):
            return []
        return [
            f"Cursor's sandbox cannot write to {setup.home}. "
            "That path is yours alone, so run install cursor without --project as well."
        ]

    def _sandbox(self, home: Path) -> Addition:
        return Addition(SANDBOX, ["additionalReadwritePaths"], str(home), True)


class GeminiInstall(HostInstall):
    name = "gemini"
    title = "Gemini CLI"


class CopilotInstall(HostInstall):
    name = "copilot"
    title = "Copilot CLI"
    folder_variable = "COPILOT_HOME"


class OpencodeInstall(HostInstall):
    name = "opencode"
    title = "opencode"

    def folder(self, project: Path | None = None) -> Path:
        if project:
            return super().folder(project)
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / self.name


class GrokInstall(HostInstall):
    name = "grok"
    title = "Grok"
    first_prompt = f"type /{NAME}"

    def skills_folder(self, project: Path | None = None) -> Path:
        return self.folder(project) / "skills"


HOSTS: dict[str, HostInstall] = {
    host.name: host
    for host in (
        ClaudeInstall(),
        CodexInstall(),
        CursorInstall(),
        GeminiInstall(),
        CopilotInstall(),
        OpencodeInstall(),
        GrokInstall(),
    )
}


def _common_hooks(program: Program) -> list[Addition]:
    """In the form that Claude Code and Codex share."""
    hooks = []
    for event in _EVENTS:
        timeout = 1 if event == "SessionEnd" else 10
        hooks.append(Addition(HOOKS, ["hooks", event], _hook_group(program, timeout=timeout), True))
    return hooks


def _hook_group(program: Program, *flags: str, **options: Any) -> dict[str, Any]:
    return {"hooks": [{"type": "command", "command": shlex.join((*program.hook, *flags)), **options}]}


def _server(program: Program, *flags: str) -> dict[str, Any]:
    return {"command": program.bus[0], "args": [*program.bus[1:], "mcp", *flags]}
