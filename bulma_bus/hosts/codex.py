"""Codex."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from bulma_bus.core.program import NAME, runs_server
from bulma_bus.hosts import host
from bulma_bus.hosts.host import CannotWake, Event, Host, Launch
from bulma_bus.hosts.session import CODEX, SUBAGENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bulma_bus.core.processes import Process
    from bulma_bus.core.repository import Layout
    from bulma_bus.hosts.host import Addition, Read, Setup
    from bulma_bus.hosts.recap import Sessions
    from bulma_bus.hosts.transcripts import Headless, Transcripts


QUEUE_SECONDS = 30
# Codex gives a server only the variables that it is told to. The last three are set in the launches of `run`.
_SERVER_VARIABLES = ("BULMA_HOME", "BULMA_AGENT", "BULMA_LAUNCH", "BULMA_JOB", "BULMA_GRAPH")
_PATCH_HEADINGS = ("*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: ")
_CLOSED = ("hooks", "config", "config.worktree", "commondir", "gitdir", "worktrees")  # in any git folder
_OF_THE_MAIN_CHECKOUT = ("HEAD", "index", "modules")


class Codex(Host):
    """Shell commands get no allow rules: the sandbox runs them unasked, and a rule would run them outside it."""

    name = "codex"
    title = "Codex"
    folder_variable = "CODEX_HOME"
    first_prompt = f"type ${NAME}"
    takes_prompts = True
    editing_tools = ("apply_patch",)
    linux_packages: Mapping[str, str] = {"bwrap": "bubblewrap"}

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
        from bulma_bus.hosts import codex_usage

        return codex_usage

    def headless(self) -> Headless:
        from bulma_bus.hosts import codex_usage

        return codex_usage

    def sandbox_arguments(self, checkout: Layout, home: Path, skill_folders: Sequence[Path]) -> list[str]:
        """A permission profile, since `--add-dir` cannot open a git folder and leave its hooks closed.

        It takes the place of the user's own choice of sandbox, so what they have allowed there is carried over.
        """
        import tomllib

        try:
            config = tomllib.loads((self.folder() / "config.toml").read_text(encoding="utf-8-sig"))
        except (OSError, ValueError):  # Codex itself says what is wrong with the file
            config = {}

        def users(key: str) -> object:
            return host.value_at(config, ["sandbox_workspace_write", key])

        temporary = {":slash_tmp": "exclude_slash_tmp", ":tmpdir": "exclude_tmpdir_env_var"}
        roots, base = users("writable_roots"), _profile(config)
        writable = [name for name, excluded in temporary.items() if not users(excluded)]
        writable += [os.path.expanduser(str(each)) for each in (roots if isinstance(roots, list) else ())]
        rights = dict.fromkeys((*writable, str(home), checkout.top), "write") | _git_rights(checkout)
        profile: dict[str, Any] = {"extends": ":read-only" if base in ("", NAME) or base[0] == ":" else base}
        profile |= {"filesystem": rights} | ({"network": {"enabled": True}} if users("network_access") is True else {})
        settings = {"approval_policy": "never", "default_permissions": NAME, f"permissions.{NAME}": profile}
        options = [word for key, value in settings.items() for word in ("-c", f"{key}={_toml(value)}")]
        return ["exec", "--json", "--skip-git-repo-check", *options, "-"]

    def settings(self, setup: Setup, read: Read) -> dict[Path, list[Addition]]:
        folder = self.folder(setup.project)
        config = read(folder / "config.toml")
        sandbox = [] if setup.project else self._sandbox(setup.home, config)
        hooks = host.common_hooks(setup.shared_program)
        return {folder / "hooks.json": hooks, folder / "config.toml": sandbox + self._server(setup, config)}

    def missing(self, setup: Setup, read: Read) -> list[str]:
        path = self.folder() / "config.toml"
        config = read(path)
        profile = _profile(config)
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

    def _sandbox(self, home: Path, config: Mapping[str, Any]) -> list[Addition]:
        profile = _profile(config)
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


def _profile(config: Mapping[str, Any]) -> str:
    """The permission profile in force, if any. With `sandbox_mode`, Codex goes by its older settings."""
    return "" if "sandbox_mode" in config else str(config.get("default_permissions", ""))


def _git_rights(checkout: Layout) -> dict[str, str]:
    """As in Claude Code's sandbox: git's settings, its hooks and the other checkouts' state are closed.

    The shared folder itself has to be open, since git makes `packed-refs.lock` there at every commit.
    """
    if not (checkout.git and checkout.common):
        return {}
    closed = [os.path.join(each, name) for each in (checkout.common, *_git_folders(checkout.git)) for name in _CLOSED]
    if checkout.worktree:
        closed += [os.path.join(checkout.common, name) for name in _OF_THE_MAIN_CHECKOUT]
    # For a missing path, the sandbox would put down a placeholder, over which git stumbles.
    closed = [
        os.path.join(checkout.top, ".git"),
        os.path.join(checkout.common, "hooks"),
        *filter(os.path.exists, closed),
    ]
    return dict.fromkeys(closed, "read") | dict.fromkeys((checkout.common, checkout.git), "write")


def _git_folders(git: str) -> Iterator[str]:
    """A checkout's own, and those of its submodules."""
    yield git
    for folder, below, files in os.walk(os.path.join(git, "modules")):
        if "HEAD" in files:
            below.clear()
            yield from _git_folders(folder)


def _toml(value: object) -> str:
    """On one line. TOML reads a string and a truth value as JSON writes them."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
