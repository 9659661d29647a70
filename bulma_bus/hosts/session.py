"""Which agent session, if any, is running this process."""

from __future__ import annotations

import os
from collections.abc import Mapping

_AGENT_MARKS = ("CLAUDE_CODE_CHILD_SESSION", "CURSOR_AGENT", "BULMA_AGENT")


def current_session() -> str:
    """`host:id`, with `@pid` where the host tells it; empty outside an agent.

    Claude Code comes last because it most often launches the others, which then inherit its variables.
    """
    env = os.environ
    if session := env.get("CODEX_SESSION_ID") or env.get("CODEX_THREAD_ID"):
        return f"codex:{session}"
    if session := env.get("CURSOR_CONVERSATION_ID"):
        return f"cursor:{session}"
    if session := env.get("CLAUDE_CODE_SESSION_ID"):
        return f"claude:{session}" + (f"@{pid}" if (pid := env.get("CLAUDE_PID")) else "")
    return ""


def session_id(session: str) -> str:
    """Without its host, which a hook's event does not always tell."""
    return session.partition("@")[0].split(":", 1)[-1]


def same_session(one: str, other: str) -> bool:
    """Claude Code changes its session id on /clear and its pid on --resume, so either one matching is enough."""
    pid = one.partition("@")[2]
    return bool(one) and (session_id(one) == session_id(other) or (bool(pid) and pid == other.partition("@")[2]))


def at_a_terminal() -> bool:
    """Whether this is a person's own terminal. CLAUDECODE does not count: it is set in people's IDE terminals too."""
    interactive = os.isatty(0) or (os.isatty(1) and os.isatty(2))
    return interactive and not current_session() and not any(map(os.environ.get, _AGENT_MARKS))


def without_identity(env: Mapping[str, str]) -> dict[str, str]:
    """The environment for a program that is not this agent."""
    session = ("CODEX_SESSION_ID", "CODEX_THREAD_ID", "CURSOR_CONVERSATION_ID", "CLAUDE_CODE_SESSION_ID", "CLAUDE_PID")
    return {name: value for name, value in env.items() if name not in (*session, *_AGENT_MARKS)}
