"""The machine: git, processes, tmux and bells."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
