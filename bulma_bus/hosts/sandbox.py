"""What lets a host's sandbox write to the home."""

from __future__ import annotations

from bulma_bus.errors import BusError, DiskError
from bulma_bus.hosts.known import HOSTS
from bulma_bus.hosts.session import current_session
from bulma_bus.store.repository import default_home


def explained(error: BusError) -> str:
    """The message, and for a write that was denied, the setting that allows it."""
    if not (isinstance(error, DiskError) and error.denied):
        return str(error)
    settings = {name: host.sandbox_setting for name, host in HOSTS.items() if host.sandbox_setting}
    setting = settings.get(current_session().partition(":")[0]) or ", or ".join(settings.values())
    return f"{error}\n  If a sandbox refused, the user can run install, or add {default_home()} to {setting}."
