"""Play a working day on a throwaway home, with a clock of its own, and write its report page.

    python examples/report.py report.html

The work and its token counts are made up. The README's picture is this page.
"""

import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from bulma_bus import Bus

PR = "https://github.com/acme/app/pull"


class Day:
    def __init__(self, home: Path) -> None:
        self.now = time.time() // 86400 * 86400 - 15 * 3600
        (home / "app").mkdir()
        self.bus = Bus(home / "app", home=home / ".bulma", clock=lambda: self.now)
        self.transcript = home / ".claude" / "projects" / "app" / "day.jsonl"
        self.transcript.parent.mkdir(parents=True)
        self.chance = random.Random(1)

    def work(self, **minutes: int) -> None:
        for node, length in minutes.items():
            with self.bus.node(node):
                for _ in range(length):
                    self.now += 30
                    self.respond()
                    self.now += 30

    def respond(self) -> None:
        usage = {
            "input_tokens": self.chance.randrange(6_000),
            "cache_read_input_tokens": self.chance.randrange(20_000, 60_000),
            "output_tokens": self.chance.randrange(900),
        }
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.now))
        record = {"cwd": str(self.bus.checkout), "timestamp": at, "message": {"id": at, "usage": usage}}
        with self.transcript.open("a") as file:
            print(json.dumps(record), file=file)

    def play(self) -> None:
        bus = self.bus
        bus.start("developer", job="dev-login", pr_url=f"{PR}/7")
        self.work(plan=9, build=26, deliver=4)
        bus.switch("qa")
        self.work(plan=5, execute=14)
        bus.switch("qa", pr_url=f"{PR}/8")
        bus.switch("triage")
        self.work(compare=12)
        bus.finish("triage", "PR_BUG")
        self.work(judge=4)
        bus.finish("qa", "FAIL", job="dev-login")
        self.work(build=18)
        bus.qa.next()
        self.work(plan=4, execute=15)
        bus.finish("qa", "PASS", job="qa-pr-8")
        bus.switch("qa", job="dev-login")
        self.work(execute=17, judge=3)
        bus.finish("qa", "PASS", job="dev-login")
        self.now += 3600
        bus.switch("reviewer")
        self.work(inspect=16)
        bus.finish("reviewer", "PASS")
        self.work(deliver=3)
        bus.finish("developer")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=scratch, CLAUDE_CONFIG_DIR=f"{scratch}/.claude", CODEX_HOME=f"{scratch}/.codex")
        day = Day(Path(scratch))
        day.play()
        print(day.bus.report(html=sys.argv[1] if len(sys.argv) > 1 else "report.html").html)
