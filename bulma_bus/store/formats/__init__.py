"""Reading and writing the text of documents, headers and tables."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
