"""DISK.md's limits, in a process that has little memory."""

import os
import resource

import pytest

from support import outcome, put, spawn

ALIASES = "a:\n  - &a0 [x, x]\n" + "".join(f"  - &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(20))
YAML = {
    "aliases are not read": ALIASES,
    "nested more than 16": "a:\n  " + "[" * 30_000 + "\n",
    "KiB": "a:\n" + "  - b\n" * 300_000,
}


def refusal(line):
    ran = outcome(spawn(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))))
    assert ran.code in (1, 2) and "Traceback" not in ran.err
    return ran.err


@pytest.mark.parametrize("cause", YAML)
def test_yaml_beyond_the_limits_is_refused(ada, checkout, cause):
    put(checkout / "plan.yaml", YAML[cause])
    assert cause in refusal("task import plan.yaml --as ada")
    put(ada.path / "JOBS.md", f"---\n{YAML[cause]}---\n")
    assert cause in refusal("start developer")


@pytest.mark.parametrize("name", ["STACK.md", "config.yaml", "ENVELOPE.md", "agents/ada.md"])
def test_a_huge_file_is_refused_unread(ada, name):
    os.truncate(put(ada.path / name, ""), 4 << 30)
    assert "larger than 32 MiB" in refusal("resume --as ada")
    (ada.path / name).unlink()


def test_a_huge_body_is_refused_unread(ada, checkout):
    os.truncate(put(checkout / "body", ""), 4 << 30)
    assert "over 16 MiB" in refusal("send ada --body-file body --as ada")
    (checkout / "body").unlink()


@pytest.mark.parametrize("name", ["JOBS.md", "log.md", "mail", "tasks", ".store/lock", ".store/token", ".store/events"])
@pytest.mark.parametrize("kind", ["link", "fifo"])
def test_a_symlink_or_a_fifo_is_neither_followed_nor_waited_on(ada, tmp_path, name, kind):
    (path := ada.path / name).unlink(missing_ok=True)
    outside = tmp_path / "outside"
    outside.mkdir()
    os.mkfifo(path) if kind == "fifo" else path.symlink_to(outside if name in ("mail", "tasks") else outside / "file")
    line = {"mail": "send ada Hello.", "tasks": "task add One"}.get(name, "switch qa --branch main")
    assert name in refusal(f"{line} --as ada") and not list(outside.iterdir())


def test_a_clock_that_jumps_back_makes_no_lease_immortal(ada, bob, clock):
    ada.qa.claim("first")
    ada.task.claim(ada.task.add("One").id)
    clock.advance(days=-1)
    assert not bob.qa.claim("second").queued and bob.task.claim("1").holder == "bob" and not bob.agents()[0].present
