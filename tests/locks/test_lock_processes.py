"""`lock run` with real processes, and real kills."""

import os
import random
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from bulma_bus import Bus
from support import eventually, put, spawn
from support.processes import background
from support.processes import race as race_them

# It leaves the group, so nothing kills it with `lock run`. It ends when its file is removed.
SURVIVOR = """
import os, subprocess, sys
script = 'touch "$0"; while [ -e "$0" ]; do sleep 0.02; done'
options = {"file": dict(close_fds=False, env={"PATH": os.environ["PATH"]}), "environment": {}}[sys.argv[2]]
subprocess.run(["sh", "-c", script, sys.argv[1]], start_new_session=True, **options)
"""


@pytest.mark.parametrize(("name", "keeps"), [("db", "file"), ("db", "environment"), ("qa", "file")])
def test_a_killed_run_keeps_its_slot_exactly_as_long_as_its_processes_live(name, keeps, tmp_path):
    bus, alive = Bus(on_warning=lambda _: None), tmp_path / "alive"
    with spawn(f"lock run {name} --", sys.executable, "-c", SURVIVOR, alive, keeps) as run:
        try:
            eventually(alive.exists)
            group = [each for each in psutil.Process(run.pid).children() if each.is_running()]
            run.kill()
            run.wait()
            eventually(lambda: all(map(is_gone, group)))
            waiter = bus.lock.take(name)
            assert waiter.queued
        finally:
            alive.unlink(missing_ok=True)
    assert bus.lock.take(name, claim=waiter.claim, wait=30).slot == 1


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


# The kernel is the judge: a command locks its slot's file for as long as it lives.
WORK = """
import fcntl, os, sys, time
slot = os.environ["BULMA_SLOT"]
file = open(f"{sys.argv[1]}/slot-{slot}", "w")
try:
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
except OSError:
    slot = "shared"
with open(f"{sys.argv[1]}/log", "a") as log:
    log.write(f"{slot} {os.getppid()}\\n")
time.sleep(0.15)
"""


@pytest.mark.faults
def test_twelve_processes_in_three_repositories_share_a_pool_of_two_under_random_kills(template, tmp_path):
    repositories = [shutil.copytree(template, tmp_path / f"repository-{number}") for number in range(3)]
    log, dice = put(tmp_path / "log", ""), random.Random(12)

    def race(number):
        bus = Bus(repositories[number % 3])
        while True:
            bus.lock.run("browser", [sys.executable, "-SIc", WORK, str(tmp_path)], slots=2, machine=True)

    def entries():
        return [line.split() for line in log.read_text().splitlines()]

    racers = [background(race, number) for number in range(12)]
    try:
        for _ in range(16):
            seen = len(entries())
            eventually(lambda seen=seen: len(entries()) > seen)
            time.sleep(dice.uniform(0, 0.1))
            assert all(each.is_alive() for each in racers)
            holders = [at for at, each in enumerate(racers) if str(each.pid) == entries()[-1][1]]
            victim = dice.choice([*holders, dice.randrange(12)])
            os.kill(racers[victim].pid, signal.SIGKILL)
            racers[victim].join()
            racers[victim] = background(race, victim)
        eventually(lambda: {str(each.pid) for each in racers} <= {pid for _, pid in entries()})  # nobody starves
    finally:
        for each in racers:
            each.kill()
            each.join()
    assert {slot for slot, _ in entries()} == {"1", "2"}
    eventually(lambda: Bus(repositories[0]).lock.list() == ())


def test_of_racers_in_both_scopes_one_wins():
    for name in ("a", "b", "c"):
        assert sum(race_them(4, lambda at, name=name: bool(Bus().lock.take(name, machine=at % 2 == 0)))) == 1


@pytest.mark.parametrize("name", ["db", "qa"])
def test_each_release_wakes_the_next_waiter_without_the_clock(name, bus, monkeypatch):
    monkeypatch.setattr("bulma_bus.core.waiting.RECHECK_SECONDS", 1000)
    monkeypatch.setattr("bulma_bus.core.keepalive.RECHECK_SECONDS", 1000)
    first, served = bus.lock.take(name), []

    def wait(number):
        with bus.lock.hold(name, wait=30):
            served.append(number)

    with ThreadPoolExecutor(3) as threads:
        for number in range(3):
            threads.submit(wait, number)
            eventually(lambda number=number: len(bus.lock.list()[0].waiting) > number)
        bus.lock.release(name, claim=first.claim)
        eventually(lambda: len(served) == 3, 15)
    assert served == [0, 1, 2]
