"""Codex."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from bulma_bus.core.program import NAME, runs_server
from bulma_bus.hosts import host
from bulma_bus.hosts.host import CannotWake, Event, Host, Launch
from bulma_bus.hosts.session import CODEX, SUBAGENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bulma_bus.core.processes import Process
    from bulma_bus.hosts.host import Addition, Read, Setup
    from bulma_bus.hosts.readers import Headless, Sessions, Transcripts


QUEUE_SECONDS = 30
# Codex gives a server only the variables that it is told to. The last three are set in the launches of `run`.
_SERVER_VARIABLES = ("BULMA_HOME", "BULMA_AGENT", "BULMA_LAUNCH", "BULMA_JOB", "BULMA_GRAPH")
_PATCH_HEADINGS = ("*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: ")


class Codex(Host):
    """Shell commands get no allow rules: the sandbox runs them unasked, and a rule would run them outside it."""

    name = "codex"
    title = "Codex"
    folder_variable = "CODEX_HOME"
    sandbox_setting = "writable_roots under [sandbox_workspace_write] in ~/.codex/config.toml"
    first_prompt = f"type ${NAME}"
    takes_prompts = True
    editing_tools = ("apply_patch",)

    def session_of_call(self, meta: Mapping[str, object]) -> str:
        own, root = meta.get("threadId"), meta.get("sessionId")
        if not (own and isinstance(own, str)):
            return ""
        return f"{self.name}:{root}{SUBAGENT}" if root and root != own else f"{self.name}:{own}"

    def read_event(self, fields: dict[str, object]) -> Event | None:
        event = Event(fields)
        transcript = os.path.basename(event.text("transcript_path"))
        unrecorded = fields.get("transcript_path", "") is None  # an ephemeral session
        own_variable = event.session_id == CODEX.session_id(os.environ)
        return event if "turn_id" in fields or transcript.startswith("rollout-") or unrecorded or own_variable else None

    def launch(self, event: Event, in_use: Mapping[str, Process]) -> Launch:
        from bulma_bus.hosts import codex_terminals

        return codex_terminals.launch_of(event, in_use)

    def paths_in_edit(self, event: Event) -> list[str]:
        lines = event.tool_input("command").split("\n")
        return [line.partition(": ")[2].strip() for line in lines if line.startswith(_PATCH_HEADINGS)]

    def may_be_off_screen(self, session_id: str, in_use: Mapping[str, Process]) -> bool:
        from bulma_bus.hosts import codex_terminals

        return codex_terminals.may_have_cleared(self.folder(), session_id, in_use)

    def prompt(self, session_id: str, text: str) -> None:
        import subprocess

        command = [self.name, "queue", "--thread", session_id, "--message", text]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=QUEUE_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise CannotWake(f"codex queue: {error}") from None
        if done.returncode:
            raise CannotWake(f"codex queue: {done.stderr.decode(errors='replace').strip() or 'it failed'}")

    def sessions(self) -> Sessions:
        from bulma_bus.hosts import codex_transcripts

        return codex_transcripts

    def transcripts(self) -> Transcripts:
        from bulma_bus.hosts import codex_transcripts

        return codex_transcripts

    def headless(self) -> Headless:
        from bulma_bus.hosts import codex_headless

        return codex_headless

    def settings(self, setup: Setup, read: Read) -> dict[Path, list[Addition]]:
        folder = self.folder(setup.project)
        config = read(folder / "config.toml")
        sandbox = [] if setup.project else self._sandbox(setup.home, config)
        hooks = host.common_hooks(setup.shared_program)
        return {folder / "hooks.json": hooks, folder / "config.toml": sandbox + self._server(setup, config)}

    def missing(self, setup: Setup, read: Read) -> list[str]:
        path = self.folder() / "config.toml"
        config = read(path)
        profile = self.profile(config)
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
            return [f"{problem}. That path is yours alone, so also run: {NAME} install codex --no-hooks --no-graphs"]
        return []

    def reminders(self, setup: Setup, changed: Collection[Path]) -> list[str]:
        if self.folder(setup.project) / "hooks.json" not in changed:
            return []
        return ["In Codex, open /hooks and trust the new hooks. Until then it skips them."]

    @staticmethod
    def profile(config: Mapping[str, Any]) -> str:
        """The permission profile in force, if any. With `sandbox_mode`, Codex goes by its older settings."""
        if "sandbox_mode" in config:
            return ""
        return str(config.get("default_permissions", ""))

    def _sandbox(self, home: Path, config: Mapping[str, Any]) -> list[Addition]:
        profile = self.profile(config)
        if not profile:
            return [host.writable(["sandbox_workspace_write", "writable_roots"], home)]
        if profile.startswith(":"):  # Codex does not start if a built-in profile is defined
            return []
        return [host.Addition(host.SANDBOX, ["permissions", profile, "filesystem", str(home)], "write")]

    def _server(self, setup: Setup, config: Mapping[str, Any]) -> list[Addition]:
        keys = ["mcp_servers", NAME]
        server = host.server(keys, setup.shared_program, env_vars=list(_SERVER_VARIABLES))
        # Under --project an approval would be for the whole team.
        if setup.project or not runs_server(host.value_at(config, keys) or server.value):
            return [server]
        approval = host.Addition(host.MCP_PERMISSIONS, [*keys, "default_tools_approval_mode"], "approve")
        return [server, approval]
