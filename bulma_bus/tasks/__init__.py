"""The shared board, its artifacts and its approvals. docs/tasks.md is their reference."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
