"""The storage boundary: the only code that writes bus files. DISK.md describes what it leaves on disk."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
