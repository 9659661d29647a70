"""Reading the bus's output as a model would."""

import re


def loads(output):
    """The files on the `Load:` lines."""
    files = re.findall(r"^Load: (/.*)$", output, re.MULTILINE)
    assert files, f"No file to load in:\n{output}"
    return files


def offered(output, words):
    """The printed command that has these words, exactly as it stands."""
    commands = [line.strip() for line in output.splitlines() if line.startswith("  ") and f" {words}" in line]
    assert commands, f"No command with {words!r} in:\n{output}"
    return commands[0]


def first_words(page):
    """Enough of a page's text to recognise it by."""
    return re.search(r"[A-Za-z ]{30,}", page.read_text().partition("# ")[2])[0].strip()
