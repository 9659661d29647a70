"""The run log. Nothing gates on it. LEDGER.md is its reference."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
