"""Which agent session, if any, is running this process."""

from __future__ import annotations

import os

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


def same_session(one: str, other: str) -> bool:
    """Claude Code changes its session id on /clear and its pid on --resume, so either one matching is enough."""
    one_id, _, one_pid = one.partition("@")
    other_id, _, other_pid = other.partition("@")
    return bool(one_id) and (one_id == other_id or (bool(one_pid) and one_pid == other_pid))


def at_a_terminal() -> bool:
    """Whether this is a person's own terminal. CLAUDECODE does not count: it is set in people's IDE terminals too."""
    interactive = os.isatty(0) or (os.isatty(1) and os.isatty(2))
    return interactive and not current_session() and not any(map(os.environ.get, _AGENT_MARKS))


def session_note(session: str) -> str:
    """A relative path for what is noted about a session."""
    return "sessions/" + "".join(
        each if each.isalnum() and each.isascii() else "-" for each in session.partition("@")[0][:100]
    )
