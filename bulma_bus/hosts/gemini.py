"""Gemini CLI."""

from __future__ import annotations

from bulma_bus.hosts.host import Host


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
