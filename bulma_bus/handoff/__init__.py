"""The rules of the hand-off. PROTOCOL.md and JOBS.md are their reference."""
