"""The morning after a run: the evidence, second thoughts, and clearing up."""

import os
import shutil

import pytest

from bulma_bus import Refused
from support import cli, edit, eventually, git, outcome, put, spawn
from support.night import HONEST, branches, landed, states, worktrees

pytestmark = pytest.mark.faults  # each plays several runs

LAND = "--check true --land night"


def shown_by(command, checkout):
    return git(checkout, *command.split()[1:], "--name-only").split()


def test_the_inbox_has_each_tasks_evidence_and_the_command_for_its_own_diff(ada, night, checkout, home, unbriefed):
    for needs in ([], [], [1, 2]):
        ada.task.add("Part", needs=needs)
    night.run("deliver")
    ada.task.add("Judged")
    night.run(HONEST, f"--graph developer {LAND}")
    git(checkout, "merge", "--quiet", "bulma/task-0001")

    merged, _, both, judged = cli("inbox --json").json["finished"]
    assert [(each["checked"], each["landed_on"], each["tokens"]) for each in (merged, both, judged)] == [
        (False, "main", None),
        (False, None, None),
        (True, "night", None),
    ]
    assert [shown_by(each["diff"], checkout) for each in (both, judged)] == [["task-0003.txt"], ["task-0004.txt"]]
    text, at = cli("inbox").out, judged["commit"][:10]
    assert '! task-0003 "Part": completed (not tested), on bulma/task-0003, not landed' in text
    assert (
        f'- task-0004 "Judged": done (qa PASS), landed on night\n      qa PASS at {at}; check true passed at {at}'
        in text
    )
    assert "+1 -0 lines" in text and both["diff"] in text
    assert "1 worktree bus" in cli("prune").out and len(list(home.glob("*-task-*"))) == 2
    assert f"qa PASS at {at}" in cli("inbox").out and "verdict qa at" in cli("task show 4").out


@pytest.mark.parametrize(("first", "second"), [("", ""), (LAND, LAND), (LAND, "--check true")])
def test_a_completed_task_is_reworked_on_top_of_its_work(first, second, ada, night, checkout):
    ada.task.add("Route")
    night.run("deliver", first)
    ada.task.add("Form", needs=[1])
    ada.task.retry(1, body="Keep the old URL.")
    assert states(ada) == ["open", "waiting"]
    night.run(
        "test -e task-0001.txt || exit; [ $LAUNCH = 2 ] && { hand_in --no-change && exit; commit url; }; deliver",
        second,
    )
    assert "> Keep the old URL." in night.prompt(1) and night.launches == [1, 1, 2]
    assert "url" in git(checkout, "ls-tree", "--name-only", "night" if second == LAND else "bulma/task-0002").split()
    assert second != LAND or landed(checkout) == [1, 1, 2]


def test_a_reworked_job_needs_its_verdict_again(ada, night, unbriefed):
    ada.task.add("Route")
    night.run(HONEST, f"--graph developer {LAND}")
    ada.task.retry(1, body="Keep the old URL.")
    night.run(HONEST, LAND)
    task = ada.task.show(1)
    assert (task.job, len(night.launches), ada.inbox().finished[0].evidence[0].commit) == (
        "dev-task-0001-2",
        6,
        task.commit,
    )


def test_a_task_that_is_at_work_waits_again_for_its_reopened_prerequisite(ada, night):
    ada.task.add("Route")
    ada.task.add("Form", needs=[1])
    run = spawn("run --tasks", *night.command("[ $BULMA_TASK.$LAUNCH = task-0002.1 ] && sleep 600; deliver"))
    eventually(lambda: night.launches == [1, 2], 30)
    assert "task-0002: sh is at work" in cli("status").out and "No job" not in cli("status").out
    ada.task.retry(1, body="Keep the old URL.")
    assert (outcome(run).code, night.launches) == (0, [1, 2, 1, 2])


@pytest.mark.parametrize("how", ["needs", "merge"])
@pytest.mark.parametrize("undo", ["cancel", "retry"])
def test_nothing_lands_that_holds_work_which_was_rejected_or_reopened(how, undo, ada, night, checkout):
    ada.task.add("Route")
    ada.task.add("Form", needs=[1] if how == "needs" else [])
    night.run("git merge -q bulma/task-0001; deliver")
    getattr(ada.task, undo)(1)
    assert "the work of task-0001" in cli("land --check true", code=3).out
    assert (landed(checkout, "main"), states(ada)[1]) == ([], "completed")


def test_what_has_landed_cannot_be_cancelled_and_a_stranger_may_not_reopen(ada, bob, night):
    ada.task.add("Route")
    night.run("deliver", LAND)
    with pytest.raises(Refused, match="has landed on night"):
        ada.task.cancel(1)
    with pytest.raises(Refused, match="Only ada"):
        bob.task.retry(1)


def test_prune_removes_only_what_is_merged(ada, night, checkout, home):
    for title in ("Merged", "Squashed", "Unmerged", "Rejected", "Merged, with more in its worktree"):
        ada.task.add(title)
    night.run("deliver")
    ada.task.cancel(4)
    git(checkout, "merge", "--quiet", "--no-edit", "bulma/task-0001", "bulma/task-0005")
    git(checkout, "merge", "--quiet", "--squash", "bulma/task-0002")
    git(checkout, "commit", "--quiet", "--message=Squashed")
    put(worktrees(home)[4] / "notes", "mine")
    assert "Would remove 2 worktrees, 2 branches" in cli("prune --dry-run").out and len(worktrees(home)) == 5
    assert "task-0003 stays" in cli("prune").out
    assert (branches(checkout), len(worktrees(home))) == ([f"bulma/task-000{n}" for n in (3, 4, 5)], 3)
    assert [task.landed_on for task in ada.task.list(all=True)] == ["main", "main", None, None, None]
    cli("prune --older-than 0")
    assert {"task-0003", "task-0004", "task-0005"} <= {task.id for task in ada.task.list(all=True)}


def test_a_task_that_built_on_rejected_work_begins_anew(ada, night, checkout):
    ada.task.add("Route")
    ada.task.add("Form", needs=[1])
    night.run("deliver")
    ada.task.cancel(1)
    ada.task.retry(2, body="Do without the route.")
    assert "task edit task-0002" in ada.inbox().items[0].command
    ada.task.edit(2, needs=[])
    night.run("deliver", LAND)
    assert git(checkout, "ls-tree", "--name-only", "night") == "task-0002.txt"
    assert branches(checkout)[1] in night.prompt(2)


def test_giving_up_a_rework_says_what_stays_and_none_begins_without_a_budget(ada, night):
    ada.task.add("Route")
    ada.task.add("Form", budget={"tokens": 5})
    night.run("deliver", LAND)
    ada.task.retry(1)
    assert "Its earlier work stays on night" in ada.task.cancel(1).cause
    edit(ada.path / "tasks/done/task-0002.md", "budget_tokens", "spent_tokens: 6\nbudget_tokens")
    with pytest.raises(Refused, match="stays completed"):
        ada.task.retry(2)


def test_a_worktrees_bus_may_be_removed_while_it_is_being_read(ada, night, home, monkeypatch):
    ada.task.add("Route")
    night.run("deliver")
    (bus,), listdir = home.glob("*-task-0001/.bulma-bus"), os.listdir

    def removing(folder):
        if str(folder) == str(bus) and bus.exists():
            shutil.rmtree(bus.parent)
        return listdir(folder)

    monkeypatch.setattr(os, "listdir", removing)
    found = ada.inbox()
    assert not (bus.exists() or found.unreadable) and len(found.finished) == 1
