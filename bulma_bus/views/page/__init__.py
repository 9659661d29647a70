"""The report as one self-contained HTML page, with no script in it."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
