"""Decisions and memory. docs/knowledge.md is their reference."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
