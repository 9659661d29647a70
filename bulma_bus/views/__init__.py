"""Read-only pictures of the bus, drawn across its parts."""
