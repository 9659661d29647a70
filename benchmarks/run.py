"""Installs the product and its peers into throwaway environments, measures them in one run, and prints the tables."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import scratch

HERE = Path(__file__).resolve().parent
PEERS = ("simplebroker", "agent-chat-plugin", "persist-queue")
BODY = "x" * 1024
LIBRARIES = {
    "bare": "a bare loop: write, fsync, rename, folder fsync",
    "plain": "Bulma Bus, plain",
    "reply": "Bulma Bus, a reply",
    "keyed": "Bulma Bus, with a key",
    "simplebroker": "SimpleBroker, `persistent=True`",
    "persist_queue": "persist-queue, `SQLiteAckQueue`",
    "maildir": "`mailbox.Maildir`",
}
WORKFLOWS = {"built-in": "without a workflow file", "example": "with `examples/workflow`"}
Words = Sequence[object]


class Timed:
    """One command. `after` undoes it, untimed."""

    def __init__(self, words: Words, *, after: Words = (), stdin: str = "", **options: Any) -> None:
        self.words, self.after, self.stdin, self.options = words, after, stdin, options
        self.times: list[float] = []
        self.megabytes = 0.0

    def run(self) -> None:
        began = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, self.words)], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, **self.options
        )
        process.stdin.write(self.stdin.encode())
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
        self.times.append(time.perf_counter() - began)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{self.words[:3]} exited with {process.returncode}")
        self.megabytes = max(self.megabytes, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
        if self.after:
            output(*self.after, **self.options)

    @property
    def ms(self) -> float:
        return 1000 * median(self.times)


class Run:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder, self.rounds = folder, rounds
        self.ours, self.peers = environment(folder / "ours", HERE.parent), environment(folder / "peers", *PEERS)
        self.checkout = scratch.enter(folder / "home")  # after pip, which needs the real one's settings
        self.python, self.bus = self.ours / "python", self.ours / "bulma-bus"

    def commands(self) -> None:
        busy, aged = self._our_commands("busy"), self._our_commands("aged")
        broker, chat = (
            (self.peers / "broker", "-d", self.folder),
            (self.peers / "agent-chat", "--root", self.folder / "chat"),
        )
        output(*chat, "init", "c", "--members", "ada,bob")
        post = (*chat, "post", "c", "--from", "ada", "--to", "bob", "--title", "t", "--body", BODY)
        others = {
            "bare Python": Timed([self.python, "-c", "pass"]),
            "SimpleBroker `write`": Timed([*broker, "write", "bob", BODY]),
            "SimpleBroker `read`": Timed([*broker, "read", "bob"]),
            "agent-chat-plugin `post`": Timed(post),
            "agent-chat-plugin `read`": Timed([*chat, "read", "c", "--as", "bob"]),
        }
        in_turn([*busy.values(), *aged.values(), *others.values()], self.rounds)
        rivals = {"send": "SimpleBroker `write`", "read": "SimpleBroker `read`", "switch": "SimpleBroker `write`"}
        rows = []
        for name, timed in busy.items():
            rival = rivals.get(name, "bare Python")
            ratio, later = f"{timed.ms / others[rival].ms:.2f} × {rival}", f"{aged[name].ms / timed.ms:.2f} ×"
            rows.append(
                (f"`{name}`", f"{timed.ms:.0f}", ratio, later, f"{aged[name].megabytes:.0f}", self._syncs(timed))
            )
        rows += [(name, f"{timed.ms:.0f}", "", "", "", self._syncs(timed)) for name, timed in others.items()]
        table(("Command", "ms", "That is", "With a long past", "MB then", "Syncs"), rows)

    def workflows(self) -> None:
        """One job, whose first graph has called a second that holds a resource."""
        timed = {}
        for name, title in WORKFLOWS.items():
            checkout = scratch.repository(self.folder / name)
            first, called = "developer", "qa"
            if name == "example":
                shutil.copytree(HERE.parent / "examples" / "workflow", checkout / ".bulma")
                first, called = "implementer", "e2e"
            output(self.bus, "start", first, "--job", "t-1", "--branch", "main", "--body", BODY, cwd=checkout)
            output(self.bus, "switch", called, "--body", BODY, cwd=checkout)
            timed[title] = Timed([self.bus, "resume"], cwd=checkout)
        in_turn(list(timed.values()), self.rounds)
        plain = timed[WORKFLOWS["built-in"]].ms
        table(("`resume`", "ms", "That is"), [(k, f"{t.ms:.0f}", f"{t.ms / plain:.2f} ×") for k, t in timed.items()])

    def libraries(self) -> None:
        def sender(name: str, count: int) -> Words:
            python = (self.peers if name in ("simplebroker", "persist_queue") else self.ours) / "python"
            return python, HERE / "senders.py", name, tempfile.mkdtemp(dir=self.folder), count

        rates: dict[str, list[float]] = {name: [] for name in LIBRARIES}
        for _ in range(max(3, self.rounds // 4)):
            for name in LIBRARIES:
                rates[name].append(float(output(*sender(name, 500))))
        rows = []
        for name, title in LIBRARIES.items():
            few, many = (self._syncs(Timed(sender(name, count))) for count in (1, 9))
            syncs = f"{(int(many) - int(few)) / 8:.0f}" if few.isdecimal() else few
            rows.append(
                (title, f"{median(rates[name]):,.0f}", f"{median(rates[name]) / median(rates['bare']):.2f} ×", syncs)
            )
        table(("Library send", "Per second", "Of the bare loop", "Syncs"), rows)

    def waking(self) -> None:
        found = json.loads(output(self.python, HERE / "waking.py", cwd=self.checkout))
        delays = [1000 * delay for delay in found["delays"]]
        idle = f"{1000 * found['idle_cpu']:.0f} ms in {found['idle_seconds']} s"
        table(
            ("From `send` to `wait` printing", "95th percentile", "CPU while idle"),
            [(f"{median(delays):.1f} ms", f"{quantiles(delays, n=20)[-1]:.1f} ms", idle)],
        )

    def report(self) -> None:
        sizes = {}
        for rows in (100_000, 1_000_000):
            env = os.environ | {"CLAUDE_CONFIG_DIR": str(hosts := self.folder / f"claude-{rows}")}
            output(
                self.python, HERE / "buses.py", rows, checkout := scratch.repository(self.folder / str(rows)), env=env
            )
            size = sum(path.stat().st_size for path in hosts.rglob("*.jsonl"))
            sizes[f"{rows:,} rows, {size / 1e9:.2f} GB"] = Timed([self.bus, "report"], cwd=checkout, env=env)
        in_turn(list(sizes.values()), 5)
        least = min(timed.ms for timed in sizes.values())
        rows = [
            (name, f"{t.ms / 1000:.1f}", f"{t.ms / least:.1f} ×", f"{t.megabytes:.0f}") for name, t in sizes.items()
        ]
        table(("`report` on", "Seconds", "That is", "MB"), rows)

    def _our_commands(self, kind: str) -> dict[str, Timed]:
        output(self.python, HERE / "buses.py", kind, checkout := scratch.repository(self.folder / kind))

        def by(number: int) -> dict[str, object]:
            return {"cwd": checkout, "env": os.environ | {"CLAUDE_CODE_SESSION_ID": f"s{number}"}}

        event = json.dumps(
            {"hook_event_name": "PostToolUse", "session_id": "s0", "cwd": str(checkout), "tool_input": BODY}
        )
        return {
            "hook": Timed([f"{self.bus}-hook"], stdin=event, **by(0)),
            "status": Timed([self.bus, "status"], **by(0)),
            "resume": Timed([self.bus, "resume"], **by(0)),
            "send": Timed([self.bus, "send", "a2", BODY], **by(0)),
            "read": Timed([self.bus, "read"], **by(2)),
            "switch": Timed(
                [self.bus, "switch", "reviewer", "--body", BODY], after=[self.bus, "finish", "reviewer"], **by(0)
            ),
        }

    def _syncs(self, timed: Timed) -> str:
        if not shutil.which("strace"):
            return "needs strace"
        trace = self.folder / "trace"
        timed.words = ["strace", "-f", "-o", trace, "-e", "trace=fsync,fdatasync", *timed.words]
        timed.times, kept = [], timed.times
        timed.run()
        timed.times = kept
        return str(len(re.findall(r"sync\(", trace.read_text())))


def environment(folder: Path, *packages: object) -> Path:
    output(sys.executable, "-m", "venv", folder)
    output(folder / "bin" / "pip", "install", "--quiet", *packages, stderr=subprocess.DEVNULL)
    return folder / "bin"


def output(*words: object, **options: Any) -> str:
    return subprocess.run([*map(str, words)], check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def in_turn(commands: Sequence[Timed], rounds: int) -> None:
    """Round after round, so that a slow moment of the machine hits all alike. The first round only warms up."""
    os.sync()
    for _ in range(rounds + 1):
        for command in commands:
            command.run()
    for command in commands:
        del command.times[0]


def table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print("", *("| " + " | ".join(row) + " |" for row in (titles, ["---"] * len(titles), *rows)), sep="\n", flush=True)


def main() -> None:
    parts: dict[str, Callable[[Run], None]] = {
        each.__name__: each for each in (Run.commands, Run.workflows, Run.libraries, Run.waking, Run.report)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--rounds", type=int, default=40)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bulma-bench-") as folder:
        run = Run(Path(folder).resolve(), options.rounds)
        versions = [line for line in output(run.peers / "pip", "freeze").split() if line.startswith(PEERS)]
        print(
            f"Python {platform.python_version()}, {platform.system()}, {os.cpu_count()} cores; {', '.join(versions)}."
        )
        for name in options.only or parts:
            parts[name](run)


if __name__ == "__main__":
    main()
