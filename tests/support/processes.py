"""Real processes that start in a millisecond."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

FORK = multiprocessing.get_context("fork")

_racers = {}


def race(count, work):
    """Run `work(0)` to `work(count - 1)`, each in a process of its own, all let go at once. Returns their results."""
    _racers.update(work=work, start=FORK.Barrier(count))
    with ProcessPoolExecutor(count, mp_context=FORK) as pool:
        return list(pool.map(_run, range(count), timeout=200))


def _run(number):
    _racers["start"].wait(100)
    return _racers["work"](number)


def background(work, *arguments):
    process = FORK.Process(target=work, args=arguments, daemon=True)
    process.start()
    return process
