"""Which agent session, if any, is running this process."""

from __future__ import annotations

import os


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
