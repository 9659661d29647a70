"""The run log. Nothing gates on it. LEDGER.md is its reference."""
