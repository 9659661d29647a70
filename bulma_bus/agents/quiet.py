"""The mark that lets a tool call's hook end at once: there is no news while the mark is newer than a watched folder.

scripts/bulma-bus-hook reads it too, so the two must agree. This runs on every tool call, and imports almost nothing.
"""

from __future__ import annotations

import os

from bulma_bus.store.repository import MACHINERY

RENEW_SECONDS = 60
# An edit needs a second mark, which says that nobody else holds paths.
MAIL, EDITS = "quiet", "edits"
EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit", "apply_patch", "StrReplace", "EditNotebook", "Delete")
_MARGIN_SECONDS = 0.05  # a file's time can lag behind the clock


def file_name(session_id: str) -> str:
    return "".join(each if each.isalnum() and each.isascii() else "-" for each in session_id[:100])


def mark_path(home: str, session_id: str, kind: str = MAIL) -> str:
    return os.path.join(home, MACHINERY, f"{kind}-{file_name(session_id)}")


def line(renewed_at: float, watched: str) -> str:
    return f"{int(renewed_at)} {int(renewed_at) + RENEW_SECONDS} {watched}"


def backdate(path: str, looked_at: float) -> None:
    """So that mail which came while the hook was looking is newer than the mark."""
    os.utime(path, (looked_at - _MARGIN_SECONDS,) * 2, follow_symlinks=False)


def is_quiet(home: str, session_id: str, now: float, kind: str = MAIL) -> bool:
    try:
        with open(os.open(mark_path(home, session_id, kind), os.O_RDONLY | os.O_NONBLOCK), errors="replace") as mark:
            since, until, watched = mark.readline(8192).rstrip("\n").split(" ", 2)
            marked_at = os.fstat(mark.fileno()).st_mtime
        return int(since) <= now < int(until) and (not os.path.exists(watched) or marked_at > os.stat(watched).st_mtime)
    except (OSError, ValueError):
        return False
