"""Eight processes do mixed work on one bus under random SIGKILL and SIGSTOP; then their history is checked.

Each process logs what the bus acknowledged to it, with times from the machine's one monotonic clock. Exit 1 on a fault.
"""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from bisect import bisect_right
from collections import Counter
from pathlib import Path

import scratch

from bulma_bus import Bus, Refused

WORKERS = 8
# Short, so that a stopped holder loses its claim and has to be refused.
SETTINGS = "qa_lease_minutes: 0.03\ntask_lease_minutes: 0.03\n"


class Worker:
    """The even ones share the main checkout and use QA with no frame. The odd ones have a worktree and a stack each."""

    def __init__(self, number: int, folder: Path, log: Path, seed: int) -> None:
        self.name, self.framed = f"w{number}", number % 2 == 1
        self.bus = Bus(folder, agent=self.name)
        self.chance = random.Random(seed)
        self.log = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def run(self) -> None:
        while True:
            began = time.monotonic()
            try:
                self.chance.choice((self.qa, self.send, self.send, self.read, self.add, self.work, self.look))()
            except Refused:
                pass
            except Exception as error:
                self.note("error", repr(error))
            self.note("took", time.monotonic() - began)

    def note(self, *cells: object) -> None:
        os.write(self.log, ("\t".join(map(str, cells)) + "\n").encode())

    def qa(self) -> None:
        bus, job = self.bus, f"qa-{self.name}"
        asked = time.monotonic()
        hop = bus.start("qa", job=job, branch="main") if self.framed else bus.qa.claim(job)
        if hop.queued:
            return
        self.note("claimed", hop.claim, asked, time.monotonic())
        time.sleep(self.chance.uniform(0, 0.02))
        ending = time.monotonic()
        ended = (
            bus.finish("qa", "PASS", job=job, claim=hop.claim) if self.framed else bus.qa.release(job, claim=hop.claim)
        )
        if not ended.already_done:
            self.note("ended", hop.claim, ending)

    def send(self) -> None:
        self.note("sent", self.bus.send(f"w{self.chance.randrange(WORKERS)}", "Hello.").id)

    def read(self) -> None:
        with self.bus.read() as inbox:
            for message in inbox.messages:
                self.note("seen", message.id)
                if message.kind == "result":
                    self.note("result", message.task, message.id)

    def add(self) -> None:
        if len(unfinished := self.bus.task.list()) < 20:
            needs = [self.chance.choice(unfinished).id] if unfinished and self.chance.random() < 0.5 else []
            self.note("added", self.bus.task.add("A task", needs=needs).id)

    def work(self) -> None:
        task = self.bus.task.claim(next=True)
        time.sleep(self.chance.uniform(0, 0.02))
        if not self.bus.task.done(task.id, claim=task.claim).already_done:
            self.note("completed", task.id)

    def look(self) -> None:
        if problems := self.bus.resume().problems:
            self.note("error", problems)


def disturb(
    workers: list[tuple[int, Path, Path]], seconds: float, longest_stop: float, chance: random.Random
) -> Counter[str]:
    def start(at: int) -> multiprocessing.Process:
        seed = chance.getrandbits(32)
        process = multiprocessing.get_context("fork").Process(
            target=lambda: Worker(*workers[at], seed).run(), daemon=True
        )
        process.start()
        return process

    running, signals, deadline = [start(at) for at in range(WORKERS)], Counter[str](), time.monotonic() + seconds
    try:
        while time.monotonic() < deadline:
            time.sleep(chance.uniform(0.05, 0.4))
            victim = running[at := chance.randrange(WORKERS)]
            if chance.random() < 0.06:
                signals["stops"] += 1
                os.kill(victim.pid, signal.SIGSTOP)
                time.sleep(chance.uniform(0, longest_stop))
                os.kill(victim.pid, signal.SIGCONT)
                time.sleep(1)  # or two stops could add up to the lock's timeout, through no fault of the lock
            else:
                signals["kills"] += 1
                victim.kill()
                victim.join()
                running[at] = start(at)
    finally:
        for process in running:
            process.kill()
            process.join()
    return signals


def faults_in(history: dict[str, list[list[str]]], bus: Bus) -> list[str]:
    faults = [f"a call failed: {error}" for (error,) in history["error"]]  # starving for the lock is a TimedOut

    # A claim that was ended without refusal was held all the while. No other may have begun and been granted inside it.
    first: dict[str, tuple[float, float]] = {}
    for token, asked, granted in history["claimed"]:
        first.setdefault(token, (float(asked), float(granted)))
    claims = sorted(first.values())
    for token, ending in history["ended"]:
        later = claims[bisect_right(claims, (first[token][1], 0)) :][: 2 * WORKERS]
        faults += [f"a second QA holder beside {token}" for _, granted in later if granted < float(ending)]

    faults += [
        f"{each} was lost" for each in {each for (each,) in history["sent"]} - {each for (each,) in history["seen"]}
    ]
    tasks = {task.id: task for task in bus.task.list(all=True)}
    faults += [f"{each} was lost" for (each,) in history["added"] if each not in tasks]
    faults += [
        f"{each} was completed twice"
        for each, times in Counter(each for (each,) in history["completed"]).items()
        if times > 1
    ]
    results = Counter(task for task, _ in set(map(tuple, history["result"])))
    faults += [
        f"{t.id} is {t.state}, with {results[t.id]} results"
        for t in tasks.values()
        if results[t.id] != (t.state == "completed")
    ]
    faults += [f"nothing was {what}" for what in ("ended", "sent", "completed") if not history[what]]
    return faults + [str(problem) for problem in bus.doctor().problems]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--longest-stop", type=float, default=5)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bulma-soak-") as name:
        checkout, log = scratch.enter(folder := Path(name).resolve()), folder / "history"
        workers = [(number, folder / f"w{number}" if number % 2 else checkout, log) for number in range(WORKERS)]
        for number, place, _ in workers:
            if place != checkout:
                scratch.git(checkout, "worktree", "add", "--quiet", "--detach", str(place))
            Bus(place).join(f"w{number}")
        (folder / ".bulma" / "config.yaml").write_text(SETTINGS)

        signals = disturb(workers, options.seconds, options.longest_stop, random.Random(options.seed))
        for worker in (Worker(*each, 0) for each in workers):
            while worker.bus.whoami().unread:
                worker.read()
        history: dict[str, list[list[str]]] = {
            what: [] for what in ("error", "took", "claimed", "ended", "sent", "seen", "result", "added", "completed")
        }
        for what, *cells in (line.split("\t") for line in log.read_text().splitlines()):
            history[what].append(cells)
        faults = faults_in(history, Bus(checkout))
    print(
        f"{options.seconds:g} s, {signals['kills']:,} kills, {signals['stops']} stops: "
        f"{len(history['ended']):,} QA runs, "
        f"{len(history['sent']):,} messages, {len(history['completed']):,} tasks. "
        f"The slowest step took {max(float(took) for (took,) in history['took']):.1f} s."
    )
    print(*faults[:20] or ["No faults."], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
