"""`status` leads with what needs a person, and agrees on that with `inbox`, `resume` and `run`."""

import subprocess

import pytest

from bulma_bus import Bus, Refused
from bulma_bus.agents import roster
from support import at_a_terminal, cli, pr


def assert_one_thing(bus, kind, *, questions=0, escalations=0):
    (item,) = bus.inbox().items
    assert item.kind == kind and bus.inbox(all=True).items == (item,)
    for command in ("status", "status --all"):
        out = cli(command).out
        assert out.startswith("1 thing needs you.\n") and item.heading in out and item.command in out
    for command in ("status --json", "resume --json"):
        found = cli(command).json
        assert found["needs_person"]
        assert [each["text"] for each in found["questions"]] == [item.text] * questions
        assert [each["job"] for each in found["escalations"]] == [item.job] * escalations
    assert [each.checkout for each in bus.status_all().checkouts if each.needs_person] == [item.checkout]
    if questions + escalations and item.job:
        (left,) = cli("run --dry-run --json -- true").json["left"]
        assert (left["subject"], left["needs_user"]) == (item.job, True) and item.text[:20] in left["why"]
    assert cli("doctor --json").json["ok"]


def test_the_packs_lines_come_after_the_plain_words(bus):
    bus.switch("qa", pr_url=pr(1), job="dev-1")
    out = cli("status").out
    assert out.startswith("Nothing needs you.\n\nJob dev-1 is with qa, and then goes back to developer.\n")
    assert "\nS: bus developer→qa QA_REQUEST\nP: qa\n" in out


def test_a_question_in_another_worktree(bus, side):
    bus.init()
    side.start("developer", job="dev-1")
    side.state(fields={"waiting_user": "Which port?"})
    assert_one_thing(bus, "question")


def test_a_question(bus):
    bus.start("developer", job="dev-1")
    bus.state(fields={"waiting_user": "Which port?"})
    assert_one_thing(bus, "question", questions=1)


def test_a_lap_cap(bus, workflow):
    bus.start("build", job="a")
    bus.finish("build", "DONE")
    with pytest.raises(Refused):
        bus.finish("review", "FAIL")
    assert_one_thing(bus, "lap_cap", questions=1)


def test_a_stopped_job(bus):
    bus.start("developer", job="dev-1")
    bus.finish("developer", "escalated")
    assert_one_thing(bus, "blocked_job", escalations=1)


def test_a_refused_ending(bus):
    bus.switch("qa", pr_url=pr(1), job="dev-1")
    bus.finish("qa", "FAIL", job="dev-1")
    with pytest.raises(Refused):
        bus.finish("developer")
    assert_one_thing(bus, "refused_ending")


def test_mail(bus, ada):
    ada.send("user", "The certificate expires.")
    assert_one_thing(bus, "mail")


def test_a_blocked_task(bus, ada):
    ada.task.claim(ada.task.add("Schema").id)
    ada.task.block("1", "Which database?")
    assert_one_thing(bus, "blocked_task")


def test_a_damaged_file_in_another_worktree_needs_a_person_and_fails_no_command_here(bus, side):
    bus.init()
    side.start("developer", job="dev-1")
    side.state(fields={"status": "plan"}).path.write_bytes(b"---\n\xff")
    assert bus.inbox().unreadable
    for command in ("status --json", "resume --json"):
        found = cli(command).json
        assert found["needs_person"] and not found["problems"]


def test_a_question_outside_any_job(bus):
    bus.state("developer", fields={"waiting_user": "Which repository?"})
    assert_one_thing(bus, "question", questions=1)


def test_a_failing_bell(bus, ada):
    roster.report_bell(bus._context.store, "ada", "tmux", "no such pane")
    assert_one_thing(bus, "failing_bell")


@pytest.mark.parametrize("holds", ["task", "job"])
def test_an_agent_that_died_at_work(bus, agent, holds):
    with subprocess.Popen(["sleep", "60"]) as process:
        try:
            ada = agent("ada", pid=process.pid)
            if holds == "task":
                ada.task.claim(ada.task.add("Schema").id)
            else:
                ada.start("developer", job="dev-1")
        finally:
            process.kill()
    assert_one_thing(bus, "dead_agent")


def test_a_task_that_can_never_open(bus, ada):
    ada.task.add("Api", needs=[ada.task.add("Schema").id])
    ada.task.cancel("1")
    assert_one_thing(bus, "blocked_task")


def test_an_exhausted_task(bus, ada):
    ada.task.claim(ada.task.add("Costly", budget={"tokens": 5}).id)
    with pytest.raises(Refused):
        ada.task.usage("1", tokens=9)
    assert_one_thing(bus, "blocked_task")


def test_finished_tasks_need_nobody_and_their_worktrees_get_no_row(ada, side, checkout):
    with at_a_terminal():
        Bus(checkout).task.add("Done")
    ada.task.claim("1")
    ada.task.done("1", body="It works.")
    side.start("developer", job="dev-1")
    side.finish("developer")
    here, everywhere = cli("status").out, cli("status --all").out
    assert here.startswith("Nothing needs you.") and "unread notice" not in here
    assert everywhere.startswith("Nothing needs you.") and "needs a person" not in everywhere
    assert "1 idle worktree" in everywhere and str(side.checkout) not in everywhere
    found = cli("status --all --json").json
    assert list(found) == ["home", "checkouts", "unreadable"]
    assert [each["needs_person"] for each in found["checkouts"]] == [False, False]


def test_all_shows_each_resource_once_with_its_queue(bus, side, elsewhere):
    side.init()
    elsewhere.init()
    for scope in ("browser", "staging --machine"):
        cli(f"lock take {scope}")
        cli(f"lock take {scope} -C {side.checkout}", code=4)
    out = cli("status --all").out
    assert (out.count("browser (1 slot)"), out.count("staging (1 slot, machine-wide)"), out.count("queue:")) == (
        1,
        1,
        2,
    )


def test_a_paused_job_that_is_queued_is_listed_once(bus):
    bus.qa.claim("smoke")
    bus.start("developer", job="dev-1", pr_url=pr(1))
    bus.switch("qa")
    bus.job.pause("dev-1")
    out = cli("resume").out
    assert "Queue: dev-1 (paused)" in out and "Paused:" not in out
