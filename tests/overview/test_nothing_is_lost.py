"""What waits for a person outlasts archiving and `prune`, and a bus outlasts an editor and a move."""

import os
import shutil

import pytest

from bulma_bus import BadInput, Bus, Refused
from bulma_bus.handoff import waits
from support import cli, follow, git, inside, pr, put
from support.processes import race


def end(bus, job, verdict="handed_off"):
    bus.start("developer", job=job, body=f"The ticket of {job}.")
    bus.finish("developer", verdict)


def waiting(bus):
    return [item.job or item.task or item.text for item in bus.inbox().items]


@pytest.mark.parametrize("archived_before", [False, True])
def test_a_stopped_job_outlasts_the_archive_and_prune(archived_before, bus, clock, monkeypatch):
    inside.limit(monkeypatch, KEEP_FINISHED=1)
    with monkeypatch.context() as earlier:
        if archived_before:
            earlier.setattr(waits, "may_wait", lambda *_: False)
        end(bus, "stuck", "blocked")
        end(bus, "a")
        end(bus, "b")
    clock.advance(days=2)
    pruned = bus.prune(older_than=1, jobs=True)
    assert list(pruned.kept) == ["stuck"] and pruned.removed["jobs"] == 2
    assert bool(bus.doctor(fix=True).fixed) == archived_before
    assert waiting(bus) == ["stuck"]
    cli("job abort stuck")
    assert bus.prune(older_than=1, jobs=True).removed["jobs"] == 1


def test_a_stopped_job_outlasts_its_worktree(bus, side, worktree, checkout):
    end(side, "stuck", "blocked")
    git(checkout, "worktree", "remove", str(worktree))
    git(checkout, "worktree", "add", "--quiet", str(checkout.with_name("third")))
    end(Bus(checkout.with_name("third")), "a")
    (item,) = bus.inbox().items
    assert item.id in cli("status").out
    assert os.system(item.next[1].commands[0]) == 0
    follow(side, item.next[2].commands[0])
    git(checkout, "worktree", "remove", str(worktree))
    end(bus, "b")
    assert not waiting(bus) and side.path.parent.name not in (bus.path / "BUS.md").read_text().partition("removed")[2]


def test_old_mail_is_listed_and_the_results_of_tasks_are_no_mail(person, checkout, ada, clock):
    user = Bus(checkout, clock=clock)
    ada.send("user", "The certificate expires.")
    for _ in range(3):
        ada.task.done(ada.task.claim(user.task.add("Small").id).id)
    clock.advance(days=9)
    assert waiting(user) == ["The certificate expires."]


def test_an_exhausted_task_is_listed_until_it_is_cancelled(ada, bob, clock):
    task = ada.task.add("Large", budget={"tokens": 1})
    bob.task.claim(task.id)
    with pytest.raises(Refused):
        bob.task.usage(task.id, tokens=2)
    with ada.read(), bob.read():
        pass
    clock.advance(days=9)
    ada.prune(older_than=1)
    assert waiting(ada) == [task.id] and ada.doctor().ok
    ada.task.cancel(task.id)
    assert not waiting(ada)


@pytest.mark.parametrize("left", [None, "", " \n\n", "--", '---\nschema: "2"\n---\n'])
def test_an_emptied_job_table_frees_nothing_and_is_rebuilt(left, bus, side):
    end(bus, "stuck", "blocked")
    bus.start("developer", job="a")
    bus.switch("qa", pr_url=pr(1))
    bus.switch("qa", pr_url=pr(2))
    before = [(job.id, job.kind, job.status) for job in bus.job.list()]
    (bus.path / "JOBS.md").unlink()
    if left is not None:
        put(bus.path / "JOBS.md", left)
    assert "doctor --fix" in cli(f"qa claim b -C {side.checkout}", code=1).err
    assert bus.doctor(fix=True).ok
    assert sorted((job.id, job.kind, job.status) for job in bus.job.list()) == sorted(before)
    assert side.qa.claim("b").position == 2
    bus.finish("qa", "PASS", job="a")
    assert bus.qa.next().job == "qa-pr-2"


def test_doctor_says_when_there_is_no_bus(home):
    assert "there is no bus here" in cli("doctor", code=1).out
    home.mkdir()
    assert "there is no bus here" in cli("doctor").out


def test_a_home_that_has_moved_finds_its_worktrees_and_their_buses(bus, home, checkout):
    bus.start("developer", job="a")
    bus.job.add("b", "developer", worktree=True)
    old = home / "workspaces" / f"{checkout.name}-b"
    Bus(old).start("developer", job="inner")
    moved = shutil.move(home, home.with_name("moved"))
    there, new = Bus(home=moved), moved / "workspaces" / old.name
    assert there.job.list()[1].worktree == str(new)
    assert not there.doctor().ok and there.doctor(fix=True).ok
    Bus(new, home=moved).finish("developer", "blocked", job="inner")
    assert waiting(there) == ["inner"] and there.doctor().ok
    git(checkout, "worktree", "remove", str(new))
    assert "is gone" in there.doctor().problems[0].cause


def test_a_cell_comes_back_as_it_was_typed(bus):
    bus.start("developer", job="a")
    for value in ("[ABC-1] login", "[ABC-1]", "*x*", "`x`", "none", "- a", "a  b", "a|b\\", "1. x_", "-"):
        bus.job.set("a", {"tracker": value, "worker_id": value})
        assert {(job.tracker, job.worker_id) for job in bus.job.list()} == {(value, value)}
    with pytest.raises(BadInput, match="means no job"):
        bus.job.add("none", "developer")


def test_mail_to_another_repository_is_pending_until_it_is_read(ada, agent, elsewhere):
    eve = agent("eve", elsewhere.checkout)
    sent = ada.send("eve@elsewhere", "Hello.")
    assert [event.id for event in ada.transcript(pending=True).events] == [sent.id]
    with eve.read():
        pass
    assert not ada.transcript(pending=True).events


@pytest.mark.parametrize("by", ["id", "task"])
def test_of_equal_answers_at_once_all_but_one_are_already_done(by, ada):
    ada.task.block(ada.task.claim(ada.task.add("Choose").id).id, "Which?")
    given = getattr(ada.inbox().items[0], by)
    assert sorted(race(4, lambda _: Bus().answer(given, "Yes.").already_done)) == [False, True, True, True]
