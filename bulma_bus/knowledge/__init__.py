"""Decisions and memory. docs/knowledge.md is their reference."""
