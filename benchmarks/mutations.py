"""Checks that the tests can fail: takes each safeguard out of a copy of the source, and expects one to notice."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FAULTS = "tests/faults/test_every_command.py"

# What is removed, from which file, by which replacement, and the tests that have to fail.
MUTATIONS = [
    (
        "the lock",
        "core/file_locks.py",
        "_take(file.descriptor, seconds, notes, _try_taking)",
        "True",
        "tests/handoff/test_slot.py",
    ),
    ("the lock's fairness", "core/file_locks.py", "waiter.may_try()", "True", "tests/core/test_locks.py"),
    (
        "the pack script's lock",
        "handoff/job_table.py",
        "not file_locks.share_until_committed(bus / SCRIPT_LOCK)",
        "False",
        "tests/handoff/test_pack_script.py",
    ),
    ("the sync of a file", "core/disk.py", "if sync:", "if False:", FAULTS),
    ("the sync of a folder", "core/journal.py", "    _sync_folders(changes)\n", "", FAULTS),
    (
        "the journal",
        "core/journal.py",
        "os.replace(draft, location.journal)",
        "location.journal.write_text('[]')",
        FAULTS,
    ),
    (
        "the lease's holder check",
        "core/lease.py",
        "return holder == self.holder and",
        "return True or",
        "tests/handoff/test_slot.py",
    ),
    (
        "the lease's expiry",
        "core/lease.py",
        "abs(now - self.renewed_at) > self.seconds",
        "False",
        "tests/tasks/test_board.py",
    ),
    (
        "a pool's count of its slots",
        "core/pool.py",
        "if not claim.slot and self.may_take(claim):",
        "if not claim.slot:",
        "tests/locks",
    ),
    ("a pool's numbering of its slots", "core/pool.py", " if number not in used", "", "tests/locks"),
]


def caught_by(file: str, old: str, new: str, tests: str) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        source = (path := copy / "bulma_bus" / file).read_text()
        path.write_text(source.replace(old, new))
        test = first_failure(copy, tests)
    if test and first_failure(ROOT, test):
        sys.exit(f"{test} also fails with nothing removed, so it shows nothing.")
    return test


def first_failure(root: Path, tests: str) -> str | None:
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-n0", "--tb=no", "-m", "not hosts", tests]
    env = os.environ | {"PYTHONPATH": str(root)}
    lines = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True).stdout.splitlines()
    return next((line.split(" - ")[0].removeprefix("FAILED ") for line in lines if line.startswith("FAILED")), None)


def main() -> int:
    for _, file, old, *_ in MUTATIONS:
        if (ROOT / "bulma_bus" / file).read_text().count(old) != 1:
            sys.exit(f"{file} no longer has {old!r} exactly once. Update this script.")
    missed = 0
    for what, *mutation in MUTATIONS:
        missed += (test := caught_by(*mutation)) is None
        print(f"Without {what}: {test or 'NO TEST FAILED'}", flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
