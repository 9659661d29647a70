"""`AsyncBus` at work: the loop stays free, and a cancelled call leaves nothing behind."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import wraps

import psutil
import pytest

from bulma_bus import AsyncBus, BadInput, Bus, Finish, Switch, TimedOut, Wait
from bulma_bus.core import file_locks, journal, waiting
from bulma_bus.front import async_calls
from support import eventually, pr

LONG = 600  # longer than any test, so a wait that is not cancelled fails it


def in_a_loop(test):
    @wraps(test)
    def run(**fixtures):
        before = set(threading.enumerate())
        asyncio.run(asyncio.wait_for(test(**fixtures), 60))
        eventually(lambda: set(threading.enumerate()) <= before)

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


async def cancel(task):
    assert not task.done(), task.result()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def asleep(coroutine):
    """A task for it, once it waits for a commit."""
    before, task = sleepers(), asyncio.ensure_future(coroutine)
    await until(lambda: sleepers() > before or task.done())
    return task


async def under_way(awaitable):
    task = asyncio.ensure_future(awaitable)
    await until(call_threads)
    await asyncio.sleep(0.05)
    return task


def call_threads():
    return [thread.name for thread in threading.enumerate()].count("bulma-bus-call")


def sleepers():
    return sum(len(each.listeners) for each in waiting._watchers.copy().values())


async def enter(manager):
    async with manager:
        await asyncio.sleep(LONG)


def joined(name):
    bus = AsyncBus(session=f"codex:{name}")
    bus.sync.join(name)
    return bus


@pytest.fixture
def ada():
    return joined("ada")


@pytest.fixture
def bob():
    return joined("bob")


def unread(bus):
    with bus.sync.read(peek=True) as inbox:
        return [message.body for message in inbox.messages]


@in_a_loop
async def test_a_question_and_its_reply(ada, bob):
    async def respond():
        await bob.wait(timeout=LONG)
        async with bob.read() as inbox:
            await bob.send("ada", "8080", reply_to=inbox.messages[0].id)

    sent, _ = await asyncio.gather(ada.send("bob", "Which port?", kind="question", wait=LONG), respond())
    assert (sent.reply.body, unread(ada), unread(bob)) == ("8080", [], [])


@in_a_loop
async def test_errors_are_those_of_bus(ada):
    with pytest.raises(TimedOut):
        await ada.wait(timeout=0)
    with pytest.raises(BadInput, match=r"^title is 1\. Give"):
        await ada.task.add(1)
    with pytest.raises(BadInput):
        await enter(ada.lock.hold("db", slots=0))
    for graphs in (None, {"developer": "text"}):
        with pytest.raises(BadInput, match="Give a"):
            await ada.run(graphs)


@in_a_loop
async def test_mail_stays_unread_unless_the_block_ends_cleanly(ada, bob):
    await ada.send("bob", "Hello.")
    inside = asyncio.Event()

    async def read():
        async with bob.read():
            inside.set()
            await asyncio.sleep(LONG)

    reader = asyncio.create_task(read())
    await inside.wait()
    await cancel(reader)
    with pytest.raises(KeyError):
        async with bob.read():
            raise KeyError
    assert unread(bob) == ["Hello."]


@in_a_loop
async def test_a_block_knows_the_locks_of_the_block_around_it(ada, bob):
    asked = await ada.send("bob", "Which port?", kind="question")
    await bob.send("ada", "8080", reply_to=asked.id)
    async with ada.read(), ada.reply(asked.id) as reply:
        assert reply.body == "8080"
    async with ada.qa.hold("smoke"):
        with pytest.raises(TimedOut):
            await enter(ada.qa.hold("smoke", wait=LONG))


@in_a_loop
async def test_watch_begins_when_it_is_called(ada, bob):
    events = ada.watch()
    await ada.send("bob", "One.")
    assert (await anext(events)).body == "One."
    await cancel(await under_way(anext(events)))
    assert [event async for event in ada.watch(timeout=0)] == []
    async with aclosing(ada.status_live()) as statuses:
        assert (await anext(statuses)).active is None


WAITS = {
    "wait": lambda bus: bus.wait(timeout=LONG),
    "send": lambda bus: bus.send("bob", "Well?", wait=LONG),
    "attend": lambda bus: bus.attend("command", command=["true"]),
    "task claim": lambda bus: bus.task.claim(next=True, wait=LONG),
    "lock hold": lambda bus: enter(bus.lock.hold("db")),
    "lock take": lambda bus: bus.lock.take("db", wait=LONG),
    "lock run": lambda bus: bus.lock.run("db", ["true"]),
    "lock take qa": lambda bus: bus.lock.take("qa", wait=LONG),
    "qa hold": lambda bus: enter(bus.qa.hold("mine")),
    "qa claim": lambda bus: bus.qa.claim("mine", wait=LONG),
    "qa run": lambda bus: bus.qa.run("mine", ["true"]),
}


def claims(bus):
    return [(each.name, len(each.holders), len(each.waiting)) for each in bus.sync.lock.list()]


@pytest.mark.parametrize("name", WAITS)
@in_a_loop
async def test_a_cancelled_wait_leaves_no_place_in_a_queue(ada, bob, name):
    await bob.lock.take("db")
    await bob.qa.claim("theirs")
    before = claims(bob)
    await cancel(await asleep(WAITS[name](ada)))
    assert claims(bob) == before
    assert call_threads() == 0


@pytest.mark.parametrize("name", ["send", "lock hold", "lock take", "qa hold", "qa claim"])
@in_a_loop
async def test_a_wait_for_the_commit_lock_is_cancelled_and_writes_nothing(ada, bob, monkeypatch, name):
    monkeypatch.setattr(file_locks, "LOCK_SECONDS", LONG)
    with file_locks.locked(Bus().path / ".store" / "lock"):
        await cancel(await under_way(WAITS[name](ada)))
    assert (claims(ada), unread(bob)) == ([], [])


@pytest.fixture
def cancelled_in_a_commit(monkeypatch):
    """Cancels a call when it is too late to stop its commit."""

    async def run(coroutine, *, skip=0):
        reached, go_on, commit, commits = threading.Event(), threading.Event(), journal.commit, []

        def slowly(*arguments, **options):
            commits.append(commit(*arguments, **options))
            if len(commits) == skip + 1:
                reached.set()
                go_on.wait()

        monkeypatch.setattr(journal, "commit", slowly)
        task = asyncio.create_task(coroutine)
        await until(reached.is_set)
        for _ in range(3):
            task.cancel()
            await asyncio.sleep(0)
        go_on.set()
        await cancel(task)

    return run


@pytest.mark.parametrize("name", [name for name in WAITS if name.startswith(("lock", "qa", "task"))])
@in_a_loop
async def test_a_claim_that_came_with_the_cancellation_is_given_back(ada, cancelled_in_a_commit, name):
    await ada.task.add("Write the parser")
    await cancelled_in_a_commit(WAITS[name](ada))
    assert claims(ada) == []
    assert [task.state for task in await ada.task.list()] == ["open"]


@in_a_loop
async def test_a_reply_that_came_with_the_cancellation_is_unread(ada, bob, cancelled_in_a_commit):
    asked = await ada.send("bob", "Which port?", key="port")
    await bob.send("ada", "8080", reply_to=asked.id)
    await cancelled_in_a_commit(ada.send("bob", "Which port?", key="port", wait=LONG))
    assert unread(ada) == ["8080"]


async def qa_by_an_agent(bus, command):
    await bus.start("developer", pr_url=pr(1))
    await bus.switch("qa")
    await bus.run_agents(command)


RUNS = {
    "lock run": lambda bus, command: bus.lock.run("db", command),
    "qa run": lambda bus, command: bus.qa.run("smoke", command),
    "run": qa_by_an_agent,
    "run --tasks": lambda bus, command: bus.run_agents(command, tasks=True),
}


@pytest.mark.parametrize("name", RUNS)
@in_a_loop
async def test_cancelling_stops_the_command_and_releases_its_claim(ada, tmp_path, name):
    await ada.task.add("Write the parser")
    noted = tmp_path / "pid"
    task = asyncio.create_task(RUNS[name](ada, ["sh", "-c", f'echo $$ > "$0"; exec sleep {LONG}', str(noted)]))
    await until(lambda: task.done() or (noted.exists() and noted.read_text()))
    await cancel(task)
    assert not psutil.pid_exists(int(noted.read_text()))
    assert (claims(ada), [each.state for each in await ada.task.list()]) == ([], ["open"])


@in_a_loop
async def test_many_waits_share_one_watcher_and_keep_nothing_else_waiting(ada, bob, monkeypatch):
    monkeypatch.setattr(async_calls, "TURN_SECONDS", LONG)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    waits = [asyncio.create_task(bob.wait(timeout=LONG)) for _ in range(40)]
    await until(lambda: sleepers() == 40)
    assert len(waiting._watchers) == 1
    assert await asyncio.to_thread(int, "7") == 7
    await ada.send("bob", "Wake up.")
    assert [each.count for each in await asyncio.gather(*waits)] == [1] * 40


@in_a_loop
async def test_a_burst_of_calls_takes_turns(ada, bob, monkeypatch):
    monkeypatch.setattr(async_calls, "TURN_SECONDS", LONG)
    with file_locks.locked(Bus().path / ".store" / "lock"):
        sends = await under_way(asyncio.gather(*(ada.send("bob", f"{n}") for n in range(20))))
        assert call_threads() == async_calls.TURNS_AT_ONCE
        assert len(await ada.agents()) == 2
    assert len({sent.id for sent in await sends}) == 20


@in_a_loop
async def test_run_calls_async_graphs_in_the_callers_task_and_plain_ones_off_the_loop(ada):
    caller, variable = asyncio.current_task(), contextvars.ContextVar("variable")
    variable.set("the caller's")

    async def developer(briefing):
        assert asyncio.current_task() is caller
        async with ada.node("build"):
            return Finish("done") if briefing.result else Switch("qa", pr_url=pr(1))

    def qa(briefing):
        assert threading.current_thread() is not threading.main_thread() and variable.get() == "the caller's"
        return Finish("PASS")

    await ada.start("developer")
    stopped = await ada.run({"developer": lambda briefing: developer(briefing), "qa": qa})
    assert (stopped.reason, stopped.steps) == ("idle", 3)


@in_a_loop
async def test_what_an_async_graph_raises_is_passed_on_and_the_next_run_continues(ada):
    async def developer(briefing):
        raise KeyError("the graph's")

    async def ask(briefing):
        return Wait("Which port?")

    await ada.start("developer")
    with pytest.raises(KeyError, match="the graph's"):
        await ada.run({"developer": developer})
    assert (await ada.run({"developer": ask})).message == "Which port?"


@in_a_loop
async def test_the_slot_is_renewed_while_an_async_graph_blocks_the_loop(clock, monkeypatch):
    monkeypatch.setattr("bulma_bus.core.keepalive.LONGEST_PAUSE_SECONDS", 0.01)
    bus = AsyncBus(clock=clock)

    async def qa(briefing):
        clock.advance(minutes=60)
        eventually(lambda: bus.sync.status().qa.age_minutes == 0)
        clock.advance(minutes=60)
        assert bus.sync.status().qa.state == "held"
        return Finish("PASS")

    await bus.start("developer", pr_url=pr(1))
    await bus.switch("qa")
    assert (await bus.run({"qa": qa})).reason == "no_function"


@in_a_loop
async def test_cancelling_run_cancels_the_graph_and_frees_the_slot(ada):
    seen = []

    async def qa(briefing):
        try:
            seen.append("began")
            await asyncio.sleep(LONG)
        finally:
            seen.append("ended")

    await ada.start("developer", pr_url=pr(1))
    await ada.switch("qa")
    run = asyncio.create_task(ada.run({"qa": qa}))
    await until(lambda: seen)
    await cancel(run)
    assert seen == ["began", "ended"] and (await ada.status()).qa.active is None
    stopped = await ada.run({"qa": lambda _: Finish("PASS"), "developer": lambda briefing: Finish("done")})
    assert (stopped.reason, stopped.steps) == ("idle", 2)


@in_a_loop
async def test_a_run_that_waits_for_the_slot_is_cancelled(ada, side):
    Bus(side.checkout).qa.claim("theirs")
    await ada.start("developer", pr_url=pr(1))
    await cancel(await asleep(ada.run({"developer": lambda _: Switch("qa")}, wait=LONG)))
    assert (await ada.run({"developer": lambda _: Switch("qa")})).reason == "queued"


def test_bus_run_sends_an_async_graph_to_async_bus(bus):
    async def developer(briefing):
        return Finish("done")

    bus.start("developer")
    with pytest.raises(BadInput, match="AsyncBus"):
        bus.run({"developer": developer})
