"""The shared board, its artifacts and its approvals. docs/tasks.md is their reference."""
