"""The report as one self-contained HTML page, with no script in it."""
