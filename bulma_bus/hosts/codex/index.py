"""Codex's own index of its sessions, an SQLite file."""

from __future__ import annotations

import os
from collections.abc import Collection

_IN_FOLDER = """SELECT rollout_path FROM threads WHERE archived = 0 AND cwd = ?1 AND source NOT LIKE '%subagent%'
ORDER BY updated_at_ms DESC LIMIT ?2"""
# Every path below a folder sorts between "folder/" and "folder0".
_BELOW = """SELECT rollout_path FROM threads
WHERE archived = 0 AND cwd > ?1 || '/' AND cwd < ?1 || '0' AND source NOT LIKE '%subagent%'
ORDER BY updated_at_ms DESC LIMIT ?2"""
_BY_ID = "SELECT rollout_path FROM threads WHERE id = ?"


def rollouts(folder: str, checkout: str, wanted: Collection[str], limit: int) -> list[str] | None:
    """The files of a checkout's latest sessions, and of the wanted ones. None if there is no index that can be read."""
    versions = [name[6:-7] for name in os.listdir(folder) if name.startswith("state_") and name.endswith(".sqlite")]
    version = max(filter(str.isdecimal, versions), key=int, default=None)
    if version is None:
        return None
    try:
        import _sqlite3 as sqlite3  # the package around it would load datetime too
    except ImportError:  # Python can be built without it
        return None
    queries = [(_IN_FOLDER, (checkout, limit)), (_BELOW, (checkout, limit)), *((_BY_ID, (each,)) for each in wanted)]
    try:
        database = sqlite3.connect(_address(os.path.join(folder, f"state_{version}.sqlite")), timeout=0.1, uri=True)
        try:
            return [str(row[0]) for query, values in queries for row in database.execute(query, values)]
        finally:
            database.close()
    except (sqlite3.Error, UnicodeError):
        return None


def _address(path: str) -> str:
    """Even a reader would make the log files or write to them, unless it is told not to."""
    escaped = os.path.abspath(path).replace("%", "%25").replace("?", "%3f").replace("#", "%23")
    options = "readonly_shm=1" if os.path.exists(f"{path}-wal") else "immutable=1"
    return f"file://{escaped}?mode=ro&{options}"
