"""Agent sessions: how one is written down, which one runs this process, and what its sandbox needs.

A session is written `host:id`, followed by `@process` where the host's own process is known.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from bulma_bus.core import processes
from bulma_bus.core.errors import BusError, DiskError
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.processes import Process
from bulma_bus.core.repository import default_home

SUBAGENT = "#subagent"  # follows the session of its parent


class Shell(Frozen):
    """The variables by which a host shows itself to its agent's commands. Those need not load its `Host`."""

    name: str  # the host's
    ids: tuple[str, ...] = ()  # the first that is set holds the session's id
    marks: tuple[str, ...] = ()  # further ones that show that its agent runs the command
    pid: str = ""  # holds the pid of the host itself
    thread: str = ""  # holds another id than the session's in a subagent
    sandbox_program: str = ""  # no variable, but the name of the first process inside its sandbox
    sandbox_setting: str = ""  # where a person lets that sandbox write to a folder

    def session_id(self, env: Mapping[str, str]) -> str:
        return next(filter(None, map(env.get, self.ids)), "")

    def in_subagent(self, env: Mapping[str, str]) -> bool:
        return env.get(self.thread, "") not in ("", self.session_id(env))

    def set_in(self, env: Mapping[str, str]) -> dict[str, str]:
        return {name: env[name] for name in (*self.ids, *self.marks) if env.get(name)}


SHELLS = (
    # Not CLAUDECODE, which is set in people's IDE terminals too.
    CLAUDE := Shell(
        "claude",
        ("CLAUDE_CODE_SESSION_ID",),
        ("CLAUDE_CODE_CHILD_SESSION",),
        pid="CLAUDE_PID",
        sandbox_setting="sandbox.filesystem.allowWrite in ~/.claude/settings.json",
    ),
    CODEX := Shell(
        "codex",
        ("CODEX_SESSION_ID", "CODEX_THREAD_ID"),
        thread="CODEX_THREAD_ID",
        sandbox_program="codex-linux-sandbox",
        sandbox_setting="writable_roots under [sandbox_workspace_write] in ~/.codex/config.toml",
    ),
    Shell(
        "cursor",
        ("CURSOR_CONVERSATION_ID",),
        ("CURSOR_AGENT",),
        sandbox_setting="additionalReadwritePaths in ~/.cursor/sandbox.json",
    ),
    Shell("gemini", marks=("GEMINI_CLI",)),
    Shell("copilot", ("COPILOT_AGENT_SESSION_ID",)),
    Shell("opencode", marks=("OPENCODE",)),
    Shell("grok", ("GROK_SESSION_ID",)),
)
# What else a host sets for the commands and hooks of one session. They are named one by one, since a user's settings
# and keys begin with the same words.
_OTHER_VARIABLES = (
    *("AI_AGENT", "CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_EXECPATH", "CLAUDE_CODE_SSE_PORT"),
    *("CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_CODE_HOST_SESSION_ID", "CLAUDE_CODE_CHILD_NOTES_DIR", "CLAUDE_JOB_DIR"),
    *("CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_CODE_PERSONS_COREDUMP_FILTER"),
    *("CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS", "CLAUDE_EFFORT", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE"),
    *("CODEX_CI", "CODEX_VERSION", "CODEX_TOOL_CALL_ID", "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED"),
    *("CODEX_MANAGED_BY_NPM", "CODEX_MANAGED_PACKAGE_ROOT", "CODEX_APPLY_PATCH_PRESERVE_LINE_ENDINGS"),
)


def session_of(host: str, identifier: str, process: Process | None = None) -> str:
    return f"{host}:{identifier}@{process}" if process else f"{host}:{identifier}"


def session_id(session: str) -> str:
    """Without its host, which a hook's event does not always tell."""
    return label(session).split(":", 1)[-1]


def time_in_id(identifier: str) -> float | None:
    """When a session was made, if its id is a version 7 UUID. That begins with the time in milliseconds."""
    found = re.match(r"([0-9a-f]{8})-([0-9a-f]{4})-7", identifier)
    return int(found[1] + found[2], 16) / 1000 if found else None


def label(session: str) -> str:
    """As it is shown to people."""
    return session.partition("@")[0]


def process_of(session: str) -> Process | None:
    return Process.parse(session.partition("@")[2])


def same_session(one: str, other: str) -> bool:
    """A host changes the id on /clear and the process on a resume, so either one matching is enough."""
    if not one:
        return False
    if session_id(one) == session_id(other):
        return True
    process = process_of(one)
    return process is not None and process.is_same(process_of(other))


def has_died(session: str) -> bool:
    """Whether its host's process is surely gone."""
    process = process_of(session)
    return process is not None and process.has_ended()


def hosts_in(env: Mapping[str, str]) -> list[Shell]:
    """The hosts whose variables are set. There are several where one host has launched another."""
    return [each for each in SHELLS if each.set_in(env)]


def innermost(hosts: list[Shell]) -> tuple[Shell | None, Process | None]:
    """Of several hosts whose variables are set, the one that runs this process, as far as that can be seen.

    A host sets its variables for its children only, so it is the first ancestor that lacks them.
    """
    import psutil

    for process in processes.ancestors():
        try:
            env, words = process.environ(), process.cmdline()
        except psutil.Error:
            break
        if setters := [host for host in hosts if host.set_in(env) != host.set_in(os.environ)]:
            return (setters[0], processes.describe(process)) if len(setters) == 1 else (None, None)
        for host in hosts:  # nothing beyond a sandbox's first process can be seen
            if host.sandbox_program and words[:1] == [host.sandbox_program]:
                return host, None
    return None, None


def current_session() -> str:
    """What the variables alone say; empty outside an agent."""
    hosts = hosts_in(os.environ)
    host = innermost(hosts)[0] if len(hosts) > 1 else next(iter(hosts), None)
    return session_of(host.name, host.session_id(os.environ)) if host else ""


def at_a_terminal() -> bool:
    """Whether this is a person's own terminal."""
    interactive = os.isatty(0) or (os.isatty(1) and os.isatty(2))
    return interactive and not hosts_in(os.environ) and not os.environ.get("BULMA_AGENT")


def without_identity(env: Mapping[str, str]) -> dict[str, str]:
    """The environment for a program that is not this agent. What the user set to configure a host stays."""
    personal = {"BULMA_AGENT", *_OTHER_VARIABLES}
    personal.update(name for each in SHELLS for name in (*each.ids, *each.marks, each.pid))
    return {name: value for name, value in env.items() if name not in personal}


def explained(error: BusError) -> str:
    """The message, and for a write that was denied, the setting that allows it."""
    if not (isinstance(error, DiskError) and error.denied):
        return str(error)
    settings = {host.name: host.sandbox_setting for host in SHELLS if host.sandbox_setting}
    setting = settings.get(current_session().partition(":")[0]) or ", or ".join(settings.values())
    return f"{error}\n  If a sandbox refused, the user can run install, or add {default_home()} to {setting}."
