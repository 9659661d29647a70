import os
import random
import time

import pytest

from bulma_bus import BadInput, Bus, LeaseLost, Refused, TimedOut
from support import as_person, cli, edit, git, outcome, put, spawn, taken
from support.processes import FORK, background, race


def states(bus):
    return [task.state for task in bus.task.list(all=True)]


def complete(bus, task):
    bus.task.claim(task)
    return bus.task.done(task)


def test_a_task_opens_with_its_last_prerequisite_and_its_assignee_gets_mail(ada, bob):
    one, two = (ada.task.add(title).id for title in ("One", "Two"))
    last = cli(f"task add Last --needs {one} --needs 2 --assign BOB --as ada --json").json["id"]
    assert complete(ada, one).opened == () and taken(bob) == []
    assert f"{last} waits on {two}" in cli(f"task claim {last} --as bob", code=3).err
    assert complete(ada, two).opened == (last,) and last in taken(bob)[0]
    shown = cli("task show 3 --json").json
    assert [shown[key] for key in ("id", "state", "holder", "needs")] == [last, "open", None, [one, two]]


def test_an_assigned_task_is_kept_for_its_assignee_but_does_not_wait_on_the_dead(ada, bob, clock):
    ada.task.add("Anyone's")
    ada.task.add("Bob's", assign="bob")
    ada.task.add("Bob's too", assign="bob")
    assert bob.task.claim(next=True).title == "Bob's"
    with pytest.raises(Refused, match="assigned to bob"):
        ada.task.claim("3")
    clock.advance(minutes=11)
    assert ada.task.claim("3").holder == "ada"


def test_a_stopped_task_blocks_all_below_it_until_it_is_retried(ada, bob):
    for number in range(3):
        ada.task.add(f"Step {number}", needs=[str(number)] if number else [])
    bob.task.claim("1")
    bob.task.block("1", "No credentials.")
    assert bob.task.block("1", "No credentials.").already_done and len(taken(ada)) == 1
    assert states(ada) == ["blocked"] * 3 and ada.task.show("3").cause == "task-0001 is blocked: No credentials."
    assert "task retry task-0001" in cli("task retry 3 --as ada", code=3).err
    ada.task.retry("1")
    assert states(ada) == ["open", "waiting", "waiting"]
    ada.task.cancel("1")
    assert states(ada) == ["cancelled", "blocked", "blocked"]


def test_claims_may_not_overlap_by_whole_components(ada, bob, checkout, clock):
    for path in ("src/a", "src/ab", checkout / "src/a/new.py", "./src/"):
        ada.task.add("Edit", paths=[path])
    ada.task.claim("1")
    bob.task.claim("2")
    assert "overlaps src/a, which ada holds" in cli("task claim 3 --as bob", code=3).err
    with pytest.raises(Refused, match="which bob holds"):
        ada.task.claim("4")
    clock.advance(minutes=91)
    bob.task.claim("3")
    with pytest.raises(LeaseLost, match="overlaps"):
        ada.task.renew("1")
    for path in ("../x", "/etc", "src/*.py", "a,b", ""):
        with pytest.raises(BadInput):
            ada.task.add("Edit", paths=[path])


def test_check_names_the_changed_files_outside_the_paths(agent, checkout, worktree):
    ada = agent("ada")
    ada.worktree.bind(worktree)
    ada.task.claim(ada.task.add("Edit", paths=["src"]).id)
    for name in ("src/a.py", "srcs/é.py"):
        put(worktree / name, "x")
    git(worktree, "add", ".")
    git(worktree, "commit", "-m", "Edit")
    put(worktree / "new file", "x")
    ada.task.block(1, "Later.")
    assert "task retry task-0001" in cli("task claim 1 --as ada", code=3).err
    ada.task.retry(1)
    ada.task.claim(1)
    put(checkout / "a peer's", "x")
    git(checkout, "add", ".")
    git(checkout, "commit", "-m", "Peer")
    git(worktree, "rebase", "main")
    assert ada.task.check().outside == ("new file", "srcs/é.py")


def test_a_claim_is_a_lease_that_progress_renews(ada, bob, clock):
    ada.task.add("One")
    ada.task.add("Two")
    first = ada.task.claim(next=True)
    assert ada.task.claim(next=True).id == first.id
    clock.advance(minutes=80)
    ada.progress("update", "Still at it.")
    clock.advance(minutes=80)
    with pytest.raises(Refused, match="held by ada"):
        bob.task.claim("1")
    clock.advance(minutes=11)
    bob.task.claim("1")
    for verb in (
        lambda: ada.task.done("1"),
        lambda: ada.task.renew("1"),
        lambda: bob.task.done("1", claim=first.claim),
    ):
        with pytest.raises(LeaseLost):
            verb()
    assert "taken it over" in taken(ada)[0]


def test_a_takeover_of_the_name_brings_its_claims(ada):
    ada.task.claim(ada.task.add("One").id)
    new = Bus(session="codex:new")
    new.join("ada", takeover=True)
    assert new.resume().tasks[0].title == "One" and new.task.done("1").state == "completed"


def test_the_result_is_mailed_on_the_tasks_thread_whatever_the_limits(ada, bob, home):
    put(home / "config.yaml", "thread_limit: 1\nbody_limit_bytes: 5\n")
    bob.task.claim(task := ada.task.add("One").id)
    ada.send("bob", "Go.", task=task)
    cli(f"send ada More. --task {task} --as bob", code=3)
    assert bob.task.done(task, body="x" * 70_000).result == "x" * 70_000
    assert bob.task.done(task, body="x" * 70_000).already_done
    cli(f"task done {task} --body Other. --as bob", code=3)
    with ada.read() as inbox:
        assert [(each.sender, each.kind, each.thread) for each in inbox.messages] == [("bob", "result", task)]


def test_only_the_creator_or_a_person_cancels_and_the_holder_is_told(ada, bob):
    bob.task.claim(ada.task.add("One").id)
    cli("task cancel 1 --as bob", code=3)
    as_person("task cancel 1")
    assert "user cancelled task-0001" in taken(bob)[0] and "is cancelled" in cli("task done 1 --as bob", code=3).err


@pytest.mark.parametrize("budget", ["seconds", "turns", "tokens", "cost"])
def test_overspending_is_refused_and_exhausts_the_task(ada, bob, clock, budget):
    def spend():
        clock.advance(1)
        if budget == "turns":
            return bob.send("bob", "Hello.", task="1")
        return bob.task.renew("1") if budget == "seconds" else bob.task.usage("1", **{budget: 1})

    bob.task.claim(ada.task.add("One", budget={budget: 2}).id)
    spend()
    spend()
    with pytest.raises(Refused, match=f"3 of its budget of 2 {budget}"):
        spend()
    assert states(ada) == ["exhausted"] and "exhausted" in taken(ada)[0]
    assert taken(bob).count("Hello.") == (2 if budget == "turns" else 0)
    cli("task retry 1 --as ada", code=3)


def test_a_result_that_comes_past_the_budget_is_refused_but_kept(ada, clock):
    ada.task.claim(ada.task.add("One", budget={"seconds": 1}).id)
    clock.advance(2)
    with pytest.raises(Refused):
        ada.task.done(1, body="All my work.")
    assert (ada.task.show(1).state, ada.task.show(1).result) == ("exhausted", "All my work.")


def test_a_hash_in_a_title_is_no_comment_and_resume_shows_what_is_assigned(ada, checkout):
    ada.task.import_(put(checkout / "plan.yaml", "#Plan\n- title: Fix #12 now  # soon\n  assign: ada\n"))
    assert ada.resume().assigned[0].title == "Fix #12 now"


def test_only_the_holder_reports_usage_and_a_key_makes_it_count_once(ada, bob):
    bob.task.claim(ada.task.add("One", key="one").id)
    cli("task usage 1 --tokens 5 --as ada", code=3)
    assert [bob.task.usage("1", tokens=5, key="k").spent["tokens"] for _ in range(2)] == [5, 5]
    assert ada.task.add("One", key="one").already_done


def test_status_shows_the_latest_public_progress_and_only_to_wakes_anyone(ada, bob):
    ada.progress("start", "In public.")
    ada.progress("update", "In private.", private=True)
    assert "In public." in (out := cli("status").out) and "private" not in out and taken(bob) == []
    ada.progress("error", "It broke.", to="bob")
    assert taken(bob) == ["error: It broke."]


def test_claim_next_waits_for_a_task(ada, bob):
    with pytest.raises(TimedOut):
        bob.task.claim(next=True, wait=0.01)
    waiter = spawn("task claim --next --wait 60 --as bob --json")
    task = ada.task.add("One").id
    assert outcome(waiter).json["id"] == task


def test_front_matter_is_the_truth_and_doctor_refiles(ada, bus):
    ada.task.add("One")
    ada.task.add("Two", needs=["1"])
    edit(bus.path / "tasks/task-0001.md", 'status: "open"', "Status: **Done**  # by hand")
    assert states(ada) == ["completed", "open"] and not bus.doctor().ok
    assert bus.doctor(fix=True).ok and "by hand" in (bus.path / "tasks/done/task-0001.md").read_text()
    edit(bus.path / "tasks/task-0002.md", "task-0001", "2, 9")
    assert [each.cause.split(":")[0] for each in bus.doctor().problems] == [
        "these tasks need each other",
        "it needs task-0009, which does not exist",
    ]


def test_prune_keeps_what_an_unfinished_task_needs(ada, bus, clock):
    for needs in ([], [], ["2"]):
        ada.task.add("Task", needs=needs)
    complete(ada, "1")
    complete(ada, "2")
    taken(ada)
    clock.advance(days=2)
    bus.prune(1)
    assert [each.id[-1] for each in ada.task.list(all=True)] == ["2", "3"] and ada.task.add("New").id == "task-0004"


@pytest.mark.parametrize("times", [5, pytest.param(50, marks=pytest.mark.faults)])
def test_sixteen_processes_claim_one_task_again_and_again_and_each_has_one_winner(agent, times):
    buses, rounds = [agent(f"a{number}") for number in range(16)], FORK.Barrier(16)
    tasks = [buses[0].task.add("Contested").id for _ in range(times)]

    def claim_each(number):
        won = []
        for task in tasks:
            rounds.wait(100)
            try:
                won.append(buses[number].task.claim(task).id)
            except Exception as error:  # or the others would wait for this one, and hide its error
                if not (isinstance(error, Refused) and "is held by a" in str(error)):
                    won.append(repr(error))
        return won

    assert sorted(task for won in race(16, claim_each) for task in won) == tasks


@pytest.mark.faults
def test_eight_workers_killed_at_random_complete_each_of_200_tasks_once_and_in_order(agent, checkout):
    chance = random.Random(2)
    needs = {f"t{n}": [f"t{each}" for each in chance.sample(range(n), min(n, 2))] for n in range(200)}
    lead, workers = agent("lead"), [agent(f"w{number}") for number in range(8)]
    ids = lead.task.import_(
        put(checkout / "plan.yaml", "".join(f"{n}: {{needs: {them}}}\n" for n, them in needs.items()))
    ).ids

    def work(bus):
        while True:
            bus.task.done(bus.task.claim(next=True, wait=600).id, body=str(os.getpid()))

    assert len(lead.task.list(state="waiting")) == 199
    running = [background(work, bus) for bus in workers]
    try:
        for _ in range(3000):
            time.sleep(chance.uniform(0, 0.4))
            running[at := chance.randrange(8)].kill()
            running[at].join()
            running[at] = background(work, workers[at])
            if not list((lead.path / "tasks").glob("task-*.md")):
                break
    finally:
        for process in running:
            process.kill()
            process.join()
    with lead.read(limit=1000) as inbox:
        order = [message.task for message in inbox.messages]
    assert sorted(order) == sorted(ids.values())
    assert all(order.index(ids[need]) < order.index(ids[name]) for name in needs for need in needs[name])
    assert lead.doctor().ok


def test_a_task_whose_file_was_named_by_hand_can_be_cancelled(ada):
    put(ada.path / "tasks/My idea.md", "---\ntitle: Try it\ncreator: ada\n---\n")
    assert ada.task.cancel("my idea").state == "cancelled" and states(ada) == ["cancelled"]
    assert ada.task.cancel("my idea").state == "cancelled"  # though its file has moved to the finished ones
