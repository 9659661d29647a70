import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bulma_bus import BadInput, Refused
from bulma_bus.waking.tmux import Screen, read_input
from support import WAKE_LINE, as_person, cli, eventually, inside, outcome, put, spawn


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    inside.limit(monkeypatch, RETRY_SECONDS=(0.01,) * 3, LOOK_AGAIN_SECONDS=0.02, QUIET_SECONDS=0.15)


@contextmanager
def attended(bus, bell, **options):
    thread = threading.Thread(target=bus.attend, args=(bell,), kwargs=options, daemon=True)
    thread.start()
    yield
    bus.leave()
    thread.join(60)
    assert not thread.is_alive()


@contextmanager
def ending_by_itself(bus, bell, **options):
    """The future result of `attend`."""
    with ThreadPoolExecutor() as pool:
        stop = threading.Event()
        try:
            yield pool.submit(bus.attend, bell, stop=stop, **options)
        finally:
            stop.set()


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.rings.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.rings, server.status, server.url = [], 204, f"http://localhost:{server.server_port}/mail"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_backlog_is_one_ring_with_no_text_and_an_arrival_is_another(ada, bob, server):
    for _ in range(5):
        ada.send("bob", "Secret.")
    with attended(bob, "webhook", url=server.url):
        eventually(lambda: server.rings)
        ada.send("bob", "Secret.")
        eventually(lambda: len(server.rings) == 2)
        assert bob.agents()[1].bell == "webhook"
    assert server.rings == [("/mail", {"agent": "bob", "count": count, "senders": ["ada"]}) for count in (5, 6)]
    assert bob.agents()[1].bell is None


def test_a_failed_ring_is_retried_until_it_arrives_and_no_redirect_is_followed(ada, bob, server, warned):
    server.status = 307
    ada.send("bob", "Hello.")
    with attended(bob, "webhook", url=server.url):
        eventually(lambda: len(server.rings) > 5)
        assert "webhook FAILING: the webhook answered 307" in cli("agents").out
        server.status = 204
        eventually(lambda: not bob.agents()[1].bell_failure)
    assert {path for path, _ in server.rings} == {"/mail"} and len(warned) == 1


def test_waking_stops_at_the_limit_until_the_person_writes(ada, bob, server, home):
    put(home / "config.yaml", "wake_limit: 1\n")
    ada.send("bob", "One.")
    with attended(bob, "webhook", url=server.url):
        eventually(lambda: bob.agents()[1].waking_stopped)
        ada.send("bob", "Two.")
        eventually(lambda: bob.agents()[1].bell_held == "wake limit")
        assert len(server.rings) == 1 and bob.status().needs_person
        assert "bob is no longer woken" in cli("agents").out and "Type a prompt" in cli("status").out
        as_person("send bob Continue.")
        eventually(lambda: len(server.rings) == 2)


def test_a_command_does_not_inherit_the_agents_identity(ada, bob, checkout):
    ada.send("bob", "Hello.")
    script = 'echo "[$BULMA_AGENT$CODEX_THREAD_ID]" > tmp; mv tmp rung'
    attendant = spawn("attend --bell command -- sh -c", script, env={"BULMA_AGENT": "bob", "CODEX_THREAD_ID": "bob"})
    eventually((checkout / "rung").exists)
    bob.leave()
    assert outcome(attendant).code == 0 and (checkout / "rung").read_text() == "[]\n"


def test_rings_are_capped(ada, bob, server):
    ada.send("bob", "One.")
    with attended(bob, "webhook", url=server.url, per_minute=1):
        eventually(lambda: server.rings)
        ada.send("bob", "Two.")
        eventually(lambda: "held back: rate limit" in cli("agents").out)
    assert len(server.rings) == 1


@pytest.mark.parametrize(
    "url", ["http://example.invalid/", "http://127.0.0.1@example.invalid/", "file:///x", "http://[::1"]
)
def test_a_webhook_is_loopback_only(bob, url):
    with pytest.raises(BadInput, match="not a loopback URL"):
        bob.attend("webhook", url=url)


def test_one_process_attends_an_agent_and_ends_with_it(ada, bob, checkout):
    ada.send("bob", "Hello.")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as host:
        script = 'echo "$BULMA_MAIL_COUNT $BULMA_MAIL_SENDERS" > tmp; mv tmp rung'
        attendant = spawn(f"attend --as bob --pid {host.pid} --bell command -- sh -c", script)
        eventually((checkout / "rung").exists)
        assert "already" in outcome(spawn("attend --as bob --bell command -- true")).err
    ada.publish("news", "Any commit makes it look.")
    assert "has ended" in outcome(attendant).out and (checkout / "rung").read_text() == "1 ada\n"


AGENT = """
import sys
while True:
    print(end=sys.argv[1].encode().decode("unicode_escape"), flush=True)
    print(input(), file=open("typed", "a"), flush=True)
"""


@pytest.fixture
def pane(checkout, ada, bob):
    """A tmux server of its own, and mail for bob."""
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")

    class Server:
        socket = "./tmux"  # relative, as a socket's path must be short

        def __call__(self, *words):
            command = ["tmux", "-S", self.socket, "-f", "/dev/null", *words]
            return subprocess.run(command, capture_output=True, text=True).stdout

        def show(self, *command):
            self("new-session", "-d", "-x", "100", "-y", "20", *command)
            eventually(lambda: self("capture-pane", "-p").strip())

        def agent(self, prompt="> "):
            self.show(sys.executable, put(checkout / "agent.py", AGENT), prompt)

        def attended(self):
            return attended(bob, "tmux", pane="%0", socket=self.socket)

        def held_back(self):
            return eventually(lambda: bob.agents()[1].bell_held)

        def typed(self):
            return (checkout / "typed").read_text().splitlines() if (checkout / "typed").exists() else []

    ada.send("bob", "$(touch pwned)")
    yield (server := Server())
    server("kill-server")


def test_the_tmux_bell_types_one_fixed_line_once_the_input_is_empty_and_ends_with_the_pane(ada, bob, pane):
    pane.agent()
    pane("send-keys", "-l", "half")
    with ending_by_itself(bob, "tmux", pane="%0", socket=pane.socket) as attending:
        assert pane.held_back() == "half-typed input"
        pane("send-keys", "Enter")
        assert eventually(lambda: pane.typed()[1:]) == [WAKE_LINE]
        eventually(lambda: bob.agents()[1].wakes)
        assert not attending.done()
        pane("send-keys", "C-d")
        eventually(lambda: not pane("list-panes"))
        ada.publish("news", "Any commit makes it look.")
        assert "the pane %0" in attending.result(60).reason


@pytest.mark.parametrize("prompt", [r"Ready.\n", r"\u276f \x1b[2mTry this\x1b[0m\x1b[8D", r"\x1b[?25l> \n----\n"])
def test_it_rings_at_an_empty_prompt(bob, pane, prompt):
    pane.agent(prompt)
    with pane.attended():
        eventually(lambda: bob.agents()[1].wakes)
    assert eventually(pane.typed) == [WAKE_LINE]


@pytest.mark.parametrize(
    "prompt",
    [
        "Delete? ",
        r"Run it (y/N)?\n",
        r"Do you want to proceed?\n> 1. Yes\n> ",
        r"> half\x1b[4D",
        r"> one\n  ",
        r"\x1b[?25lA menu\n",
    ],
)
def test_it_does_not_ring_into_a_dialog_or_half_typed_input(pane, prompt):
    pane.agent(prompt)
    with pane.attended():
        assert pane.held_back() in ("dialog", "half-typed input", "no prompt")
    assert "Bulma Bus" not in pane("capture-pane", "-p")


@pytest.mark.parametrize(
    ("text", "y", "obstacle"),
    [
        ("Do you want to proceed? (y/n)\n> 1. Yes\n───\n> \n───", 3, ""),
        ("Would you like me to open a PR?\n> ", 1, ""),
        ('───\n> \x1b[7mT\x1b[0;2mry "fix <filepath>"\x1b[0m\n───', 1, ""),
        ("───\n> \n───\nesc to interrupt", 1, "busy"),
        ("───\n> \n\n───", 2, "half-typed input"),
        ("───\n> \n───\nreverse-i-search:", 3, "dialog"),
        ("Instructions\n\n> \n\nenter submit · esc back", 2, "dialog"),
    ],
)
def test_the_conversation_is_told_from_a_dialog(text, y, obstacle):
    found = read_input(Screen(tuple(text.split("\n")), 2, y, cursor_shown=True))
    assert (found.text, found.obstacle) == ("", obstacle)


def test_a_line_that_was_not_submitted_is_not_typed_again(bob, pane, warned, monkeypatch):
    inside.limit(monkeypatch, ARRIVAL_SECONDS=0.5)
    deaf_once = """
import os, sys, tty
tty.setraw(0)
os.write(1, b"> ")
for _ in range(2):
    while (key := os.read(0, 1)) != b"\\r":
        os.write(1, key)
os.write(1, b"\\r\\n> ")
os.read(0, 1)
"""
    pane.show(sys.executable, "-c", deaf_once)
    with pane.attended():
        eventually(lambda: bob.agents()[1].wakes)
    assert "did not submit" in warned[0] and pane("capture-pane", "-p").count("Bulma Bus") == 1


def test_it_does_not_ring_in_copy_mode(pane):
    pane.agent()
    pane("copy-mode")
    with pane.attended():
        assert pane.held_back() == "copy mode"


def test_it_does_not_ring_into_a_busy_pane(pane):
    pane.show(sys.executable, "-c", "import itertools\nfor n in itertools.count(): print(n)")
    with pane.attended():
        assert pane.held_back()


def test_it_never_rings_into_a_shell(bob, pane):
    def running():
        return pane("display-message", "-p", "#{pane_current_command}").strip()

    pane.show("env", "PS1=> ", "bash", "--norc")
    with pytest.raises(Refused, match="would execute the bell"):
        bob.attend("tmux", pane="%0", socket=pane.socket)
    pane("send-keys", "printf 'Go on (y/n)?'; cat", "Enter")
    eventually(lambda: running() == "cat")
    with ending_by_itself(bob, "tmux", pane="%0", socket=pane.socket) as attending:
        assert pane.held_back() == "dialog"
        pane("send-keys", "C-z")  # it lives on, behind the shell
        eventually(lambda: bob.agents()[1].bell_held == "another program is in front")
        pane("send-keys", "kill -KILL %1", "Enter")
        assert "cat has ended" in attending.result(60).reason
    assert "Bulma Bus" not in pane("capture-pane", "-p")
