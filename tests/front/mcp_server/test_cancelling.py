import time

import pytest

from bulma_bus import Bus
from bulma_bus.core import file_locks, waiting
from bulma_bus.front.mcp import Call
from support import eventually, inside, pr, taken

COMMANDS = {command.name: command for command in inside.commands()}


def begun(name, **arguments):
    call = Call(lambda warn: Bus(session="codex:ada", on_warning=warn), COMMANDS[name], arguments)
    call.start()
    return call


def test_a_call_that_the_client_cancels_changes_nothing_afterwards(connect, ada, bob):
    client = connect("--as", "ada")
    (seen := ada.path / ".store/seen/ada").unlink()
    waiting = client.begin("task_claim", next=True, wait=50)
    eventually(seen.exists)
    client.cancel(waiting)
    bob.task.add("One")

    with file_locks.locked(Bus().path / ".store" / "lock"):
        queued = client.begin("task_add", title="Two")
        time.sleep(0.2)  # for it to reach the lock
        client.cancel(queued)
    assert client.call("wait", timeout=0.3)["error"]["code"] == "timeout"
    assert [(task.title, task.state) for task in bob.task.list()] == [("One", "open")]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("task claim", {"next": True, "wait": 50}),
        ("wait", {}),
        ("send", {"target": "bob", "body": "Well?", "wait": 50}),
        ("qa next", {"wait": 50}),
    ],
)
def test_every_wait_ends_when_it_is_cancelled(name, arguments, monkeypatch):
    monkeypatch.setattr(waiting, "RECHECK_SECONDS", 1000)
    for each in ("ada", "bob"):
        Bus(session=f"codex:{each}").join(each)
    Bus().qa.claim("smoke")
    assert Bus().switch("qa", pr_url=pr(1), body="Test it.").queued
    call = begun(name, **arguments)
    eventually(lambda: call._cancellation.wakers)
    call.cancel()
    call.join(20)
    assert call.answer.cancelled()


def test_a_cancelled_read_leaves_the_mail_unread(ada, bob):
    bob.send("ada", "Hello.")
    call = begun("read")
    assert call.answer.result().structured_content["messages"]
    call.cancel()
    call.join()
    assert taken(ada) == ["Hello."]
