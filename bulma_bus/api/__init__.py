"""`Bus` and its groups of verbs. This layer opens the transactions and composes the parts."""

from bulma_bus.lazy import load_on_use

load_on_use(__name__)
