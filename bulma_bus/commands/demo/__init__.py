"""Stories that run the real command line on a throwaway home."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
