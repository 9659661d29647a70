"""One declaration per command. The parser, the help and the command reference are made from these."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__, {"registry": "all_commands"})
