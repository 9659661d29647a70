"""Putting the skills, hooks and settings into the hosts' folders, and taking exactly those out again."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
