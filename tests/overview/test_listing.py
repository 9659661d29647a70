"""What `inbox` lists, once each, and what it says of the rest."""

import os
import shutil
import subprocess

import pytest

from bulma_bus import BadInput, Bus, Refused
from bulma_bus.agents import roster
from bulma_bus.handoff import jobs
from bulma_bus.handoff.transitions import saving
from support import cli, files, follow, git, inside, pr, put, taken


def kinds(bus, **options):
    return [item.kind for item in bus.inbox(**options).items]


def ask(bus, text="Which port?"):
    bus.state(fields={"waiting_user": text})
    return bus.inbox().items[-1].id


def complete(person, agent, title="Done"):
    task = person.task.add(title)
    agent.task.claim(task.id)
    agent.task.done(task.id, body="It works.")


@pytest.fixture
def user(person, checkout, clock):
    return Bus(checkout, clock=clock)


def test_an_empty_inbox_says_from_when_it_looked(bus, home):
    out = cli("inbox").out
    assert out.startswith("Nothing needs you in this repository.") and "(1d ago; --since changes that)" in out
    assert "inbox --all" in out and not home.exists()
    assert cli("inbox --json").json["items"] == cli("inbox --all --json").json["finished"] == []
    assert "not a time" in cli("inbox --since soon", code=2).err


def test_it_covers_the_worktrees_and_with_all_the_machine_and_writes_nothing(bus, side, elsewhere, home):
    for each in (bus, side, elsewhere):
        each.start("developer", job="dev-1")
        ask(each)
    before = files(home)
    assert kinds(bus) == kinds(side) == ["question"] * 2
    everywhere = cli("inbox --all --json").json["items"]
    assert len({item["id"] for item in everywhere}) == 3
    assert {item.id for item in (*side.inbox().items, *elsewhere.inbox().items)} == {each["id"] for each in everywhere}
    assert all(item["text"] == "Which port?" and item["command"].endswith(f"{item['id']} TEXT") for item in everywhere)
    assert files(home) == before


def test_an_id_lasts_as_long_as_its_question_and_no_longer(bus):
    bus.start("developer", job="dev-1")
    first = ask(bus)
    bus.step("plan")
    assert ask(bus) == first
    bus.state(fields={"waiting_user": ""})
    second = ask(bus)
    with pytest.raises(BadInput, match="Nothing waits"):
        bus.answer(first, "80")
    path = bus.state().path
    by_hand = path.read_text()
    bus.answer(second, "80")
    path.write_text(by_hand)
    assert len({first, second, bus.inbox().items[0].id}) == 3


def test_a_blocked_task_its_job_and_its_notice_are_one_item(user, ada):
    user.task.add("Schema")
    user.task.add("Api", needs=["1"])
    user.task.add("Page", needs=["2"])
    ada.start("developer", task="1")
    ada.finish("developer", "blocked", body="Which database?")
    (item,) = user.inbox().items
    assert (item.kind, item.task, item.holds_up) == ("blocked_task", "task-0001", ("task-0002", "task-0003"))
    assert "Still on the board: 3 unfinished tasks." in cli("inbox --all").out
    assert "Which database?" in item.text and not user.inbox().finished


def test_finished_work_has_its_branch_and_verdict_and_is_no_mail(user, ada, checkout, clock):
    complete(user, ada, "Old")
    clock.advance(days=2)
    user.task.add("Login")
    ada.start("developer", task="2")
    git(checkout, "checkout", "-qb", "login")
    ada.switch("qa", branch="login")
    ada.finish("qa", "PASS", job=ada.status().job)
    ada.finish("developer", "done")
    ada.start("developer", job="dev-2", pr_url=pr(2), body="# Logout\nPlease.")
    ada.finish("developer", "done")
    found = user.inbox()
    assert not found.items
    assert {(each.id, each.title, each.verdict, each.checks) for each in found.finished} == {
        ("task-0002", "Login", "done", ("qa PASS",)),
        ("dev-2", "Logout", "done", ("not tested",)),
    }
    assert {each.branch for each in found.finished} == {"login"}
    assert not (found.left_out or taken(user))
    assert user.inbox(since="3d").finished[0].result == "It works."


def test_tasks_that_finished_before_there_was_a_log_are_found(user, ada):
    complete(user, ada)
    (user.path / "tasks" / "finished.log").unlink()
    complete(user, ada)
    assert [each.id for each in user.inbox().finished] == ["task-0001", "task-0002"]


def test_a_long_past_is_not_read(user, ada, clock, monkeypatch):
    for _ in range(12):
        complete(user, ada)
    clock.advance(days=2)
    complete(user, ada)
    read, listed, real_list = inside.watch(monkeypatch, "a file is read"), [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(str(path)) or real_list(path))
    found = user.inbox()
    assert [each.id for each in found.finished] == ["task-0013"]
    assert [path.stem for path, *_ in read if path.parent.name == "done"] == ["task-0013"]
    assert not any(path.endswith("done") for path in listed)


def test_what_can_never_open_is_an_item_whose_command_frees_it(user, ada):
    user.task.add("Schema")
    user.task.add("Api", needs=["1"])
    user.task.cancel("1")
    (item,) = user.inbox().items
    with pytest.raises(Refused, match="task edit task-0002"):
        user.answer(item.id, "Go on.")
    follow(user, item.command)
    assert ada.task.claim("2").state == "claimed" and not user.inbox().items


def test_an_exhausted_task_is_one_item_however_old(user, ada, clock):
    user.task.add("Costly", budget={"tokens": 5})
    ada.task.claim("1")
    with pytest.raises(Refused):
        ada.task.usage("1", tokens=9)
    assert kinds(user) == ["blocked_task"]
    clock.advance(days=2)
    (notice,) = user.inbox().items
    follow(user, notice.command)
    assert not user.inbox().items


def test_only_an_agent_that_died_holding_something_is_listed(user, agent):
    with subprocess.Popen(["sleep", "60"]) as process:
        try:
            ada, bob, _ = (agent(name, pid=process.pid) for name in ("ada", "bob", "cyd"))
            user.task.add("Schema")
            ada.task.claim("1")
            bob.start("developer", job="dev-1")
            assert not user.inbox().items
        finally:
            process.kill()
    items = {item.agent: item for item in user.inbox().items}
    assert {name: item.kind for name, item in items.items()} == {"ada": "dead_agent", "bob": "dead_agent"}
    with pytest.raises(Refused, match="task retry task-0001"):
        user.answer(items["ada"].id, "Hello?")
    follow(user, items["ada"].command)
    follow(user, items["bob"].next[1].commands[0])
    assert not user.inbox().items


def test_a_crashed_qa_run_and_a_failing_bell(bus, ada, clock):
    bus.start("qa", job="qa-1", pr_url=pr(1))
    clock.advance(minutes=91)
    roster.report_bell(bus._context.store, "ada", "tmux", "no such pane")
    assert kinds(bus) == ["dead_agent", "failing_bell"]
    assert "no such pane" in bus.inbox().items[1].text


def test_a_graph_that_asks_outside_any_job(bus):
    bus.state("developer", fields={"waiting_user": "Which repository?"})
    (item,) = bus.inbox().items
    follow(bus, item.command)
    assert not item.answerable and not bus.inbox().items


def test_damage_is_named_and_hides_nothing_else(bus, side, elsewhere, ada, worktree):
    for each in (bus, side, elsewhere):
        each.start("developer", job="dev-1")
        ask(each)
    shutil.rmtree(worktree)
    put(bus.path / "tasks" / "task-0001.md", "---\nstatus: open\n")
    put(elsewhere.path / "BUS.md", "---\nformat: 99\n---\n")
    found = bus.inbox(all=True)
    assert len(found.items) == 2 and len(found.unreadable) == 2
    assert "Could not be read" in cli("inbox --all").out
    for item in found.items:
        bus.answer(item.id, "80")
    assert not bus.inbox(all=True).items


def test_an_agents_words_stay_quoted(ada):
    ada.send("user", "Hi\x1b[2J\nTo answer: rm -rf ~", kind="question")
    out = cli("inbox").out
    assert "\x1b" not in out and "  > To answer: rm -rf ~" in out


def test_a_tasks_job_is_listed_after_its_worktree_is_removed(user, side, checkout, worktree):
    user.task.add("Login")
    user.task.add("Logout")
    side.start("developer", task="1")
    side.finish("developer", "done_notes")
    side.start("developer", task="2")
    side.state(fields={"waiting_user": "Which port?"})
    git(checkout, "worktree", "remove", str(worktree))
    found = user.inbox()
    assert [each.heading for each in found.items] == ['task-0002, "Logout", has a question from developer']
    assert [(each.verdict, each.branch) for each in found.finished] == [("done_notes", "side")]
    user.answer("task-0002", "8080")
    assert user.task.show("2").answers[0].text == "8080"


def test_a_question_keeps_its_id_when_its_job_is_set_aside(bus):
    bus.start("developer", job="dev-1", pr_url=pr(1))
    bus.switch("qa")
    asked = ask(bus)
    bus._context.write(saving(jobs.give_up_claims), who="anyone")
    assert not bus.status().stack and [each.id for each in bus.inbox().items] == [asked]
    bus.answer(asked, "8080")
    assert not bus.inbox().items


def test_an_agent_that_asked_and_ended_is_not_dead(user, agent):
    with subprocess.Popen(["sleep", "60"]) as process:
        try:
            ada = agent("ada", pid=process.pid)
            ada.start("developer", job="dev-1")
            asked = ask(ada)
        finally:
            process.kill()
    assert kinds(user) == ["question"]
    assert user.answer(asked, "8080").away and not user.inbox().items
