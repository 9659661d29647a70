"""Huge transcripts and thousands of old ones: what is read of them, counted in bytes and calls."""

import json
import os
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from bulma_bus.agents.context import Context
from bulma_bus.overview import last_session
from bulma_bus.overview.last_session import section
from support import put
from support.transcripts import ClaudeSession, CodexSession

MB = 1 << 20
LONG = "Fix the logout, so that it ends every session of the user."
OLD = 5000
either_host = pytest.mark.parametrize("kind", [ClaudeSession, CodexSession])


@pytest.fixture
def find(monkeypatch):
    """Gives what was found, and how often each function of `os` was called for it, with the bytes that were read."""

    def counting(name, cost):
        real = getattr(os, name)

        def call(*args, **options):
            result = real(*args, **options)
            cost.update({name: 1, "calls": 1, "bytes": len(result) if isinstance(result, bytes) else 0})
            return result

        return call

    def run(mover=""):
        context, cost = Context.open(None, None, None, "caller", time.time, print), Counter()
        with monkeypatch.context() as patch:
            for name in ("open", "read", "pread", "stat", "lstat", "listdir", "scandir"):
                patch.setattr(os, name, counting(name, cost))
            return last_session.find(context, Path.cwd(), mover, ()), cost

    return run


def old_copies(session, count=OLD, age=86400):
    """Transcripts like this one, and older by `age`. Links, since thousands of files are slow to make."""
    then = time.time() - age
    os.utime(session.path, (then, then))
    paths = [f"{session.path.with_suffix('')}-{number}.jsonl" for number in range(count)]
    for path in paths:
        os.link(session.path, path)
    return paths


def index_files():
    return {path: path.read_bytes() for path in Path.home().glob(".codex/state_*")}


def keep_busy(session, megabytes):
    for _ in range(megabytes * 20):
        session.runs("make", 0, "x" * 52_000)
    return session


@either_host
def test_500_mb_cost_no_more_than_one(kind, checkout, find):
    session = keep_busy(kind("one", checkout).asks("Begin."), 1).work()
    _, small = find()
    os.truncate(session.path, 500 * MB)
    keep_busy(session.append("\n"), 1).work(LONG)

    found, large = find()

    assert (found.requests, found.partial) == ((LONG,), True)
    assert large["calls"] <= small["calls"] + 1 and large["bytes"] < 0.75 * MB


@either_host
def test_a_request_is_sought_further_back_but_not_for_ever(kind, checkout, find):
    session = keep_busy(kind("one", checkout).asks("Fix the login.").plans([("Fix it", "pending")]), 2)
    found, _ = find()
    assert (found.requests, len(found.plan)) == (("Fix the login.",), 1)

    keep_busy(session, 3)
    found, cost = find()
    assert "first request:\n> Fix the login.\n" in section(found, 500, 5)
    assert cost["bytes"] < 4.9 * MB


@either_host
def test_a_line_of_16_mb_hides_nothing(kind, checkout, find):
    kind("one", checkout).asks("Fix the login.").edits("login.py").runs("pytest", 1, 'é"\\\n' * (16 * MB // 12) + "Bad")

    found, _ = find()

    assert (found.requests, found.files, found.commands[0].exit_code) == (("Fix the login.",), ("login.py",), 1)
    assert found.commands[0].output.endswith("Bad")


def test_an_endless_line_is_given_up(checkout, find):
    os.truncate(CodexSession("one", checkout).work().path, 500 * MB)
    found, cost = find()
    assert found.gave_up and cost["bytes"] < 25 * MB


def test_old_claude_sessions_are_not_looked_at(checkout, find):
    mover, old, newest = sorted(
        (ClaudeSession(name, checkout).work() for name in "abc"), key=lambda each: each.path.stat().st_ino
    )
    old_copies(old, age=0)
    for number in range(OLD):
        os.mkdir(f"{old.path.parent}-tree{number}")
    time.sleep(0.02)  # past the tick of the file system's clock
    newest.asks("More.")

    found, cost = find()
    assert found.session == newest.session
    assert cost["calls"] < 150 and cost["open"] < 5
    assert find(mover.session)[0].session == mover.session


def test_a_continued_claude_session_is_found_in_a_crowded_folder(checkout, find):
    made = (ClaudeSession(name, checkout).work() for name in "abc")
    continued, old, newest = sorted(made, key=lambda each: each.path.stat().st_ino)
    time.sleep(0.02)
    old_copies(old, 200, age=0)
    continued.asks("More.")
    assert find()[0].session == continued.session  # the folder changed after its highest file, so each is asked

    newest.asks("More.")
    continued.asks("Still more.")
    history = put(Path.home() / ".claude/history.jsonl", json.dumps({"sessionId": continued.name}) + "\n")
    assert find()[0].session == continued.session

    history.unlink()
    os.utime(old.path, (0, 0))  # as if restored from a backup
    assert find()[0].session == continued.session


def test_an_old_codex_session_that_was_continued_is_found(checkout, tmp_path, find):
    continued = CodexSession("continued", checkout, "2025-03-01").work()
    others = old_copies(CodexSession("other", tmp_path).work())

    found, cost = find()
    assert found.session == continued.session and cost["open"] < 5  # with no index, each file is asked its time

    with closing(sqlite3.connect(Path.home() / ".codex/state_5.sqlite")) as index, index:
        index.execute("PRAGMA journal_mode = WAL")
        index.execute("CREATE TABLE threads (id, rollout_path, cwd, updated_at_ms, source, archived)")
        rows = [(path, path, str(tmp_path), 1) for path in others] + [("it", str(continued.path), str(checkout), 2)]
        index.executemany("INSERT INTO threads VALUES (?, ?, ?, ?, 'cli', 0)", rows)
        index.commit()
        after_a_kill = index_files()
    logged_nothing = {path: data[:32] if path.name.endswith("-wal") else data for path, data in after_a_kill.items()}
    for left in (index_files(), logged_nothing | index_files(), after_a_kill):
        for path, data in left.items():
            put(path, data)
        found, cost = find()
        assert found.session == continued.session and cost["calls"] < 80
        assert index_files() == left

    for path in after_a_kill:
        put(path, "damaged")
    assert find()[0].session == continued.session


def test_a_search_that_ends_at_its_limit_says_so(checkout, tmp_path, find):
    os.utime(CodexSession("ours", checkout).work().path, (0, 0))
    old_copies(CodexSession("other", tmp_path).work(), 300)

    found, cost = find()

    assert section(found, 500, 5).endswith("stopped at its limit. There may be one.")
    assert cost["open"] < 210
