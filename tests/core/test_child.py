"""A command's whole process group, and job control on a real terminal under a real shell."""

import os
import select
import shlex
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from bulma_bus.core import child
from support import PROGRAM, eventually, outcome, put, spawn

WRAPPER = ["sh", "-c", "sleep 100 & echo $! > pid; wait"]


def pid_in(path):
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def state(pid):
    try:
        return psutil.Process(pid).status().replace(psutil.STATUS_ZOMBIE, "gone")
    except psutil.NoSuchProcess:
        return "gone"


def test_what_a_command_leaves_behind_ends_before_the_slot_is_released(bus, checkout):
    last_words = f"trap 'sleep 0.1; cp {bus.path}/JOBS.md seen; exit' TERM; touch ready; while :; do sleep 0.01; done"
    line = f"({last_words}) & echo $! > pid; until [ -e ready ]; do sleep 0.01; done; exit 7"
    assert bus.qa.run("smoke", ["sh", "-c", line]).exit_status == 7
    assert state(pid_in(checkout / "pid")) == "gone" and 'qa_active: "smoke"' in (checkout / "seen").read_text()


def test_stopping_reaches_those_that_ignore_it_or_have_a_group_of_their_own(checkout):
    code = "import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(100)"
    stop = threading.Event()
    threading.Thread(target=lambda: pid_in(checkout / "pid") and stop.set()).start()
    line = f"trap '' TERM; {sys.executable} -Sc '{code}' > pid & wait"
    assert child.run(["sh", "-c", line], stop=stop, grace=0.05) == child.Ended(137, True)
    assert state(pid_in(checkout / "pid")) == "gone"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_group_does_not_outlive_qa_run(checkout, number):
    running = spawn("qa run smoke --", *WRAPPER)
    pid = pid_in(checkout / "pid")
    running.send_signal(number)
    outcome(running)
    eventually(lambda: state(pid) == "gone")


def test_a_bell_leaves_no_descendants(agent, checkout):
    ada, bob, stop = agent("ada"), agent("bob"), threading.Event()
    bob.send("ada", "Hello")
    threading.Thread(target=lambda: pid_in(checkout / "pid") and stop.set()).start()
    ada.attend("command", command=["sh", "-c", "sleep 100 & echo $! > pid"], stop=stop)
    assert state(pid_in(checkout / "pid")) == "gone"


class Shell:
    def __init__(self):
        self.terminal, far = os.openpty()
        start = (
            "import os, signal; os.login_tty(0);"
            "signal.signal(signal.SIGINT, signal.SIG_DFL);"  # tests that run in the background inherit it ignored
            "os.execvp('bash', ['bash', '--norc', '--noediting', '-i'])"
        )
        self.process = subprocess.Popen([sys.executable, "-Sc", start], stdin=far, env={**os.environ, "PS1": "ready>"})
        os.close(far)
        self.screen = ""
        self.type("", "ready>")

    def type(self, keys, expected):
        os.write(self.terminal, keys.encode())
        while expected not in self.screen:
            assert select.select([self.terminal], [], [], 30)[0], self.screen
            self.screen += os.read(self.terminal, 4096).decode()
        self.screen = self.screen.partition(expected)[2]


@pytest.fixture
def shell():
    shell = Shell()
    yield shell
    os.close(shell.terminal)
    shell.process.kill()
    shell.process.wait()


@pytest.mark.parametrize("pipeline", ["", " | cat"])
def test_input_ctrl_z_and_ctrl_c_work_at_a_terminal(bus, checkout, shell, pipeline):
    put(checkout / "e2e", "sleep 100 & echo $! > pid; echo begun\nwhile read line; do echo got-$line; done\n")
    shell.type(f"{shlex.join(PROGRAM)} qa run smoke -- sh e2e{pipeline}\n", "begun")
    pid = pid_in(checkout / "pid")
    shell.type("one\n", "got-one")
    shell.type("\x1a", "Stopped")
    eventually(lambda: state(pid) == psutil.STATUS_STOPPED)
    shell.type("fg\ntwo\n", "got-two")
    shell.type("\x03", "Interrupted.")
    assert (state(pid), bus.status().qa.state) == ("gone", "free")
    shell.type("echo $((6 * 7))\n", "42")


def test_a_command_that_never_had_the_terminal_is_suspended_too_and_stays_off_once_its_slot_is_lost(
    bus, checkout, shell
):
    shell.type(f"{shlex.join([*PROGRAM, 'qa', 'run', 'smoke', '--', *WRAPPER])} < /dev/null\n", "null")
    pid = pid_in(checkout / "pid")
    shell.type("\x1a", "Stopped")
    eventually(lambda: state(pid) == psutil.STATUS_STOPPED)
    bus.qa.release("smoke")
    shell.type("fg; echo status-$?\n", "status-3")
    assert state(pid) == "gone"


def test_a_detached_command_does_not_outlive_a_kill_just_after_its_start(tmp_path):
    program = f"""
import os, pathlib, time
from bulma_bus.core import child
def die(*_, **__):
    while not pathlib.Path({str(tmp_path / "pid")!r}).exists():
        time.sleep(0.01)
    os.kill(os.getpid(), 9)
child.Group.adopt = die
child.run(["sh", "-c", "echo $$ $(cat) > new; mv new pid; exec sleep 600"], given=b"prompt", detached=True)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -signal.SIGKILL
    pid, given = (tmp_path / "pid").read_text().split()
    assert given == "prompt"
    eventually(lambda: state(int(pid)) == "gone", 20)
