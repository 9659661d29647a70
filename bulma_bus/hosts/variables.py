"""The variables by which a shell shows its host. They stand apart, so that a command loads no other host."""

# The first that is set holds the session's id.
SESSION = {
    "claude": ("CLAUDE_CODE_SESSION_ID",),
    "codex": ("CODEX_SESSION_ID", "CODEX_THREAD_ID"),
    "cursor": ("CURSOR_CONVERSATION_ID",),
    "copilot": ("COPILOT_AGENT_SESSION_ID",),
    "grok": ("GROK_SESSION_ID",),
}
# Further ones that show that the host's agent runs the command.
MARKS = {
    "claude": ("CLAUDE_CODE_CHILD_SESSION",),  # not CLAUDECODE, which is set in people's IDE terminals too
    "cursor": ("CURSOR_AGENT",),
    "gemini": ("GEMINI_CLI",),
    "opencode": ("OPENCODE",),
}


def of(host: str) -> tuple[str, ...]:
    return SESSION.get(host, ()) + MARKS.get(host, ())
