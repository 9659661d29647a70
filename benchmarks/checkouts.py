"""The work in a measured checkout, for git to report."""

import os
import time
from pathlib import Path

import scratch

FILES, COMMITS = 300, 5
LAST_SUBJECT = f"Count wrong passwords, part {COMMITS}"
UNTRACKED = "notes.txt"


def add_code(checkout: Path) -> None:
    (checkout / "src").mkdir()
    for number in range(FILES):
        _write(checkout, number, "pass")
    _commit(checkout, "Add the code")


def add_work(checkout: Path) -> None:
    """Some commits, three modified files and an untracked one."""
    for number in range(1, COMMITS + 1):
        _write(checkout, number, "count()")
        _commit(checkout, f"Count wrong passwords, part {number}")
    for number in range(3):
        _write(checkout, number, "lock_out()")
    (checkout / UNTRACKED).write_text("Ask about the limit.\n")


def _write(checkout: Path, number: int, line: str) -> None:
    (path := checkout / f"src/module_{number}.py").write_text(f"{line}\n" * 200)
    os.utime(path, (time.time() - 60,) * 2)  # git reads a file whole for as long as it is no older than the index


def _commit(checkout: Path, subject: str) -> None:
    scratch.git(checkout, "add", "src")
    scratch.git(checkout, "commit", "--quiet", f"--message={subject}")
