"""Commands that run in no agent's session and give no name, and those that take several tasks."""

import json

import pytest

from bulma_bus import Refused
from support import at_a_terminal, cli, files, taken


def test_a_script_looks_after_its_own_tasks_and_is_no_person(bus, ada):
    assert bus.task.add("One").creator == ""
    ada.task.claim(1)
    bus.task.edit(1, body="More.")
    assert taken(ada)[0].startswith("a script edited task-0001")
    with pytest.raises(Refused):
        ada.task.cancel(1)
    ada.task.done(1)
    assert bus.task.retry(1, body="Again.").answers[-1].relayed
    assert "From a script" in cli("task show 1").out
    assert bus.task.cancel(1).state == "cancelled"
    with pytest.raises(Refused):
        bus.task.cancel(ada.task.add("Hers").id)


def test_a_script_may_only_retry_what_the_user_added(bus, ada):
    with at_a_terminal():
        bus.task.add("One")
    ada.task.claim(1)
    for change in (bus.task.retry, bus.task.cancel, lambda task: bus.task.edit(task, title="Other")):
        with pytest.raises(Refused):
            change(1)
    ada.task.done(1)
    with pytest.raises(Refused):
        bus.task.cancel(1)
    assert bus.task.retry(1).state == "open"


@pytest.mark.parametrize("variable", ["BULMA_LAUNCH", "CODEX_THREAD_ID"])
def test_a_launch_or_a_session_still_needs_a_name(bus, monkeypatch, variable):
    bus.task.add("One")
    monkeypatch.setenv(variable, "1")
    for line in ("task add Two", "task retry 1", "task cancel 1"):
        assert "join NAME" in cli(line, code=3).err


def test_several_tasks_change_together_or_not_at_all(bus, ada, home):
    bus.task.add("One"), bus.task.add("Two", needs=[1]), ada.task.add("Hers")
    ada.task.block(ada.task.claim(1).id, "Stuck.")
    before = files(home)
    cli("task cancel 1 3", code=3)
    assert "approval code" in cli("task retry 1 --body BULMA-OK-ABCDE-ABCDE-ABCDE", code=3).err
    assert files(home) == before
    assert [each["state"] for each in json.loads(cli("task retry 2 1 1 --json").out)["tasks"]] == ["waiting", "open"]
    assert json.loads(cli("task retry 1 --json").out)["already_done"]
    assert [each.state for each in bus.task.cancel([1, 2])] == ["cancelled"] * 2
