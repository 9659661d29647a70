"""The storage boundary: the only code that writes bus files. DISK.md describes what it leaves on disk."""
