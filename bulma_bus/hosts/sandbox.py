"""What lets a host's sandbox write to the home."""

from __future__ import annotations

from bulma_bus.errors import BusError, DiskError
from bulma_bus.hosts.session import current_session
from bulma_bus.store.repository import default_home

_SETTINGS = {
    "claude": "sandbox.filesystem.allowWrite in ~/.claude/settings.json",
    "codex": "writable_roots under [sandbox_workspace_write] in ~/.codex/config.toml",
    "cursor": "additionalReadwritePaths in ~/.cursor/sandbox.json",
}


def explained(error: BusError) -> str:
    """The message, and for a write that was denied, the setting that allows it."""
    if not (isinstance(error, DiskError) and error.denied):
        return str(error)
    setting = _SETTINGS.get(current_session().partition(":")[0]) or ", or ".join(_SETTINGS.values())
    return f"{error}\n  If a sandbox refused, the user can run install, or add {default_home()} to {setting}."
