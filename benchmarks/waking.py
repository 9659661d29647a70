"""From the start of a send until a waiting `wait` has printed. Run inside the product's environment; prints JSON."""

import json
import subprocess
import sys
import time

import psutil

from bulma_bus import Bus

ROUNDS, IDLE_SECONDS = 100, 20


def waiter() -> subprocess.Popen[bytes]:
    """Once it has gone to sleep."""
    process = subprocess.Popen([sys.executable, "-m", "bulma_bus", "wait", "--as", "bob"], stdout=subprocess.PIPE)
    while psutil.Process(process.pid).num_threads() == 1:
        time.sleep(0.01)
    time.sleep(0.1)
    return process


if __name__ == "__main__":
    ada, bob = Bus(agent="ada"), Bus(agent="bob")
    ada.join("ada")
    bob.join("bob")
    delays = []
    for _ in range(ROUNDS):
        with waiter() as process:
            began = time.perf_counter()
            ada.send("bob", "x" * 1024)
            process.stdout.readline()
            delays.append(time.perf_counter() - began)
        with bob.read():
            pass
    with waiter() as process:
        before = sum(psutil.Process(process.pid).cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        idle = sum(psutil.Process(process.pid).cpu_times()[:2]) - before
        process.kill()
    print(json.dumps({"delays": delays, "idle_cpu": idle, "idle_seconds": IDLE_SECONDS}))
