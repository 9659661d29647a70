"""One library sending 1 KB messages. Run inside its environment: `senders.py NAME FOLDER COUNT` prints their rate."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

BODY = "x" * 1024
Send = Callable[[int], object]


def bare(folder: str, _: int) -> Send:
    directory, data = os.open(folder, os.O_RDONLY), BODY.encode()

    def send(number: int) -> None:
        file = os.open(f"{folder}/draft", os.O_WRONLY | os.O_CREAT)
        os.write(file, data)
        os.fsync(file)
        os.close(file)
        os.rename(f"{folder}/draft", f"{folder}/{number}")
        os.fsync(directory)

    return send


def plain(folder: str, _: int) -> Send:
    bus = _bus(folder)
    return lambda _: bus.send("bob", BODY)


def in_checkout(folder: str, _: int) -> Send:
    """A plain send on a bus that buses.py has made."""
    from bulma_bus import Bus

    bus = Bus(folder, session="claude:s0")
    return lambda _: bus.send("a2", BODY)


def reply(folder: str, count: int) -> Send:
    bus = _bus(folder)
    threads = [bus.send("ada", BODY).id for _ in range(count // 10 + 1)]
    return lambda number: bus.send("bob", BODY, reply_to=threads[number // 10])


def keyed(folder: str, _: int) -> Send:
    bus = _bus(folder)
    return lambda number: bus.send("bob", BODY, key=str(number))


def simplebroker(folder: str, _: int) -> Send:
    from simplebroker import Queue

    queue = Queue("bob", db_path=f"{folder}/broker.db", persistent=True)
    return lambda _: queue.write(BODY)


def persist_queue(folder: str, _: int) -> Send:
    from persistqueue import SQLiteAckQueue

    queue = SQLiteAckQueue(folder)
    return lambda _: queue.put(BODY)


def maildir(folder: str, _: int) -> Send:
    from mailbox import Maildir

    box = Maildir(f"{folder}/bob")
    return lambda _: box.add(BODY.encode())


def _bus(folder: str) -> Any:
    from bulma_bus import Bus

    bus = Bus(folder, home=f"{folder}/home", agent="ada")
    bus.join("ada")
    bus.join("bob")
    return bus


if __name__ == "__main__":
    name, folder, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
    send = globals()[name](folder, count)
    send(0)
    began = time.perf_counter()
    for number in range(1, count + 1):
        send(number)
    print(count / (time.perf_counter() - began))
