import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from filelock import FileLock, lock_descriptor

from bulma_bus import TimedOut
from bulma_bus.core import disk, file_locks
from bulma_bus.mail import reading as mail_reading
from support import eventually, taken
from support.processes import FORK, background


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lock"


def test_a_child_forked_during_another_threads_commit_does_not_keep_the_lock(path):
    done, has_lock = os.pipe(), threading.Event()

    def commit():
        with file_locks.locked(path):
            has_lock.set()
            time.sleep(60)

    def parent():
        threading.Thread(target=commit).start()
        has_lock.wait()
        if os.fork():
            os.kill(os.getpid(), signal.SIGKILL)
        os.close(done[1])
        os.read(done[0], 1)
        os._exit(0)

    process = background(parent)
    eventually(lambda: process.exitcode)
    try:
        with file_locks.locked(path, 5):
            assert process.exitcode == -signal.SIGKILL
    finally:
        for end in done:
            os.close(end)


@pytest.mark.parametrize("ask_the_kernel", [True, False])
def test_a_timeout_names_the_holder(path, monkeypatch, ask_the_kernel):
    has_lock = FORK.Event()

    def hold():
        with file_locks.locked(path):
            has_lock.set()
            time.sleep(60)

    if not ask_the_kernel:
        monkeypatch.setattr(file_locks, "_holder_by_the_kernel", lambda _: "")
    holder = background(hold)
    has_lock.wait(60)
    try:
        for lock in (file_locks.locked(path, 0), file_locks.held(path, 0, TimedOut("Busy."))):
            with pytest.raises(TimedOut, match=f"by process {holder.pid} "), lock:
                pass
    finally:
        holder.kill()


@pytest.mark.parametrize(
    "ours",
    [
        lambda path: file_locks.locked(path, 0),
        lambda path: file_locks.held(path, 0, TimedOut("Busy.")),
        lambda path: file_locks.held(path, 0, TimedOut("Busy."), brief=True),
    ],
    ids=["commit", "held", "brief"],
)
def test_our_locks_and_those_that_the_release_takes_with_filelock_exclude_each_other(path, ours):
    has_lock = FORK.Event()

    def try_as_the_release():
        assert not lock_descriptor(os.open(path, os.O_RDWR), blocking=False)
        with pytest.raises(TimeoutError):
            FileLock(path).acquire(timeout=0)

    def hold_as_the_release():
        assert lock_descriptor(os.open(path, os.O_RDWR), blocking=False)
        has_lock.set()
        time.sleep(60)

    with ours(path):
        (other := background(try_as_the_release)).join()
    assert other.exitcode == 0
    holder = background(hold_as_the_release)
    try:
        assert has_lock.wait(60)
        with pytest.raises(TimedOut), ours(path):
            pass
    finally:
        holder.kill()


def test_no_everyday_command_imports_filelock(ada, bob):
    script = """
import sys
from bulma_bus.front.main import main
hops = ("start developer --job t-1 --body x", "switch qa --branch main --body y")
for line in ("send ada hi", "read", *hops, "status", "resume"):
    sys.argv[1:] = [*line.split(), "--as", "ada"]
    assert main() == 0 and "filelock" not in sys.modules, line
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_reader_that_a_busy_machine_holds_up_keeps_its_turn(path, monkeypatch):
    monkeypatch.setattr(file_locks, "ALIVE_SECONDS", 0)
    monkeypatch.setattr(file_locks, "STALLED_SECONDS", 60)
    order = path.with_name("order")

    def read(name):
        with file_locks.held(path, 60, TimedOut("Busy."), brief=True), open(order, "a") as file:
            file.write(name)

    with file_locks.locked(path):
        waiter = background(lambda: read("waiter "))
        eventually(lambda: path.read_bytes()[80:].strip())
        os.kill(waiter.pid, signal.SIGSTOP)
    threading.Timer(0.1, os.kill, (waiter.pid, signal.SIGCONT)).start()
    read("holder")
    waiter.join()
    assert order.read_text() == "waiter holder"


def test_a_reader_whom_senders_disturb_does_not_keep_its_inbox_through_many_tries(ada, bob, monkeypatch):
    batch, looks = mail_reading._batch, []

    def disturbed(*arguments):
        looks.append(disk.is_locked(bob.path / ".store" / "lock"))
        if not looks[-1]:
            ada.send("bob", "More.")
        return batch(*arguments)

    monkeypatch.setattr(mail_reading, "_batch", disturbed)
    assert taken(bob) == ["More."] and looks == [False, True]


def test_the_longest_waiter_goes_before_one_that_comes_straight_back(path, monkeypatch):
    monkeypatch.setattr(file_locks, "ALIVE_SECONDS", 60)
    order = []

    def commit(name):
        with file_locks.locked(path, 60):
            order.append(name)

    with file_locks.locked(path):
        (waiter := threading.Thread(target=commit, args=("waiter",))).start()
        eventually(lambda: path.read_bytes()[80:].strip())
    commit("holder")
    waiter.join()
    assert order == ["waiter", "holder"]


def test_a_waiter_that_was_killed_holds_nobody_up(path):
    with file_locks.locked(path):
        waiter = background(lambda: file_locks.locked(path, 60).__enter__())
        eventually(lambda: path.read_bytes()[80:].strip())
        waiter.kill()
        waiter.join()
    began = time.monotonic()
    with file_locks.locked(path, 60):
        assert time.monotonic() - began < 60  # at its deadline, a waiter tries out of turn


def test_a_reader_may_wait_for_a_reply_and_read_again_inside_its_own_block(ada, bob):
    def answer():
        bob.wait(timeout=60)
        with bob.read() as inbox:
            bob.send("ada", "8080", reply_to=inbox.messages[0].id)

    bob.send("ada", "Hello.")
    (other := threading.Thread(target=answer)).start()
    with ada.read():
        assert ada.send("bob", "Which port?", kind="question", wait=60).reply.body == "8080"
        assert taken(ada) == ["Hello."]
    other.join()
    assert taken(ada) == [] and ada.doctor().ok


def test_a_hold_inside_the_same_jobs_hold_is_refused_at_once(bus):
    with bus.qa.hold("smoke"):
        with pytest.raises(TimedOut, match="still runs QA as smoke"), bus.qa.hold("smoke"):
            pass
        assert bus.status().qa.active == "smoke"
