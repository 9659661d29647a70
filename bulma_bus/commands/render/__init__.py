"""Records as text. Whatever someone else wrote goes through `one_line` or `blockquote` on its way here."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
