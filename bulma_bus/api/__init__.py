"""`Bus` and its groups of verbs. This layer opens the transactions and composes the parts."""
