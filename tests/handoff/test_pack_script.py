"""The slot beside an imitation of the skill pack's QA script."""

import fcntl
import os
import re
import time
from contextlib import contextmanager
from datetime import datetime

import pytest

from bulma_bus import BadInput, Bus
from support import edit, pr, put, stamp
from support.processes import race

BLANK = '---\nschema: "2"\nqa_active: ""\nqa_claimed_at: ""\nqa_waiting: ""\n---\n'


def value(text, key):
    found = re.search(rf'(?m)^{key}: "(.*)"$', text)
    return found[1] if found else ""


def replace(path, text, job, at):
    text = re.sub(r"(?m)^qa_active:.*\nqa_claimed_at:.*$", f'qa_active: "{job}"\nqa_claimed_at: "{at}"', text)
    put(path.with_suffix(".tmp"), text).replace(path)


@contextmanager
def script(bus, job="qa-thread-Ev_1_", now=None):
    """Yields whether it got the slot."""
    path, now = bus / "JOBS.md", now or time.time()
    bus.mkdir(parents=True, exist_ok=True)
    with open(bus / "thread-qa.lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
            return
        text = path.read_text() if path.exists() else BLANK
        lease = 60 * int(value(text, "qa_lease_minutes") or 90)
        if value(text, "qa_waiting") or (
            value(text, "qa_active") and now - datetime.fromisoformat(value(text, "qa_claimed_at")).timestamp() <= lease
        ):
            yield False
            return
        (bus / "jobs" / job).mkdir(parents=True, exist_ok=True)
        time.sleep(0.005)  # widens the gap between its look and its claim
        replace(path, text, job, stamp(now))
        yield True
        if value(text := path.read_text(), "qa_active") == job:
            replace(path, text, "", "")


def test_its_claim_is_read_and_lasts_as_long_as_it_runs(bus, side, clock):
    with script(bus.path):
        clock.advance(minutes=200)
        assert bus.switch("qa", pr_url=pr(1)).waits_for == "qa-thread-Ev_1_, which holds the slot"
        assert side.qa.claim("smoke").queued and not bus.qa.next().evicted and bus.doctor().ok
    assert bus.qa.next().active == "qa"
    with pytest.raises(BadInput):
        bus.qa.claim("my_job")


def test_its_lock_alone_keeps_us_from_starting(bus, monkeypatch):
    monkeypatch.setattr("bulma_bus.handoff.job_table.SCRIPT_CLAIM_SECONDS", 0)
    with open(put(bus.path / "thread-qa.lock", "")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "QA script" in bus.qa.claim("smoke").waits_for
    assert not bus.qa.claim("smoke").queued


def test_a_hold_keeps_it_out_of_other_worktrees_too(bus, side):
    side.start("developer")
    with bus.qa.hold("smoke"), script(side.path) as started:
        assert not started


def test_it_reads_the_lease_of_the_settings_which_stay_in_force(bus, clock):
    settings = put(bus.path / "config.yaml", "qa_lease_minutes: 240\n")
    bus.qa.claim("smoke")
    with script(bus.path, now=clock.now + 200 * 60) as started:
        assert not started
    put(settings, "qa_lease_minutes: 30\n")
    assert bus.status().qa.lease_minutes == 30
    edit(bus.path / "JOBS.md", 'qa_lease_minutes: "240"', "qa_lease_minutes: 45 # by hand")
    bus.qa.release("smoke")
    assert (bus.status().qa.lease_minutes, value((bus.path / "JOBS.md").read_text(), "qa_lease_minutes")) == (45, "45")


def test_a_lapsed_place_is_not_left_to_keep_it_out(bus, clock):
    bus.qa.claim("smoke")
    bus.qa.claim("gone")
    bus.qa.release("smoke")
    clock.advance(61)
    bus.qa.next()
    with script(bus.path) as started:
        assert started


@pytest.mark.faults
def test_racing_it_never_gives_two_holders(tmp_path, rounds=40):
    def test_alone():
        os.mkdir(tmp_path / "browser")  # raises if the other one has it
        time.sleep(0.003)
        os.rmdir(tmp_path / "browser")

    def work(number):
        bus, runs = Bus(), 0
        while runs < rounds:
            if number:
                if not bus.qa.claim("ours").queued:
                    test_alone()
                    runs += 1
                    bus.qa.release("ours")
            else:
                with script(bus.path) as started:
                    if started:
                        test_alone()
                        runs += 1
            time.sleep(0.002 * (runs % 5))
        return runs

    Bus().init()
    assert race(2, work) == [rounds, rounds] and Bus().doctor().ok
