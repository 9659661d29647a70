"""`run --land` and `land`."""

import shutil
import threading
import time

import pytest

from bulma_bus import BadInput, Bus, Refused
from support import as_person, cli, git, outcome, put, spawn
from support.night import HONEST, branches, commit, landed, states, worktrees

pytestmark = pytest.mark.faults  # each plays several runs

LAND = "--check true --land night"
TOGETHER = 'touch "$NOTES/$BULMA_TASK.here"; await task-0001.here; await task-0002.here'


def add(ada, *needs):
    for each in needs:
        ada.task.add("Part", needs=each)


def test_each_task_lands_as_one_merge_commit_and_leaves_only_its_story(ada, night, checkout, home):
    add(ada, [], [1], [])
    main = git(checkout, "rev-parse", "main")
    agent = "[ $BULMA_TASK = task-0003 ] && hand_in --no-change || deliver"
    ran = night.run(agent, f"--check 'echo $BULMA_TASK >> {night.notes}/checks' --land night")

    assert (landed(checkout), states(ada), branches(checkout), worktrees(home)) == ([1, 2], ["completed"] * 3, [], [])
    assert night.noted("checks") == ["", "task-0001", "task-0002", "task-0003"]  # no tree is checked twice for a task
    task = ada.task.show(2)
    assert git(checkout, "rev-parse", "night~2", "night^2", "main").split() == [main, task.commit, main]
    assert (task.landed_on, task.story[-1].commit) == ("night", git(checkout, "rev-parse", "night"))
    assert 'task-0002 "Part" landed on night (checked)' in ran.out and "not made" not in ran.out


def test_conflicts_are_sent_back_without_counting_and_need_the_verdict_again(ada, night, checkout, unbriefed):
    commit(checkout, "shared")
    ada.task.add("Route")
    agent = f"""
    if [ $BULMA_GRAPH = developer ] && git rev-parse -q --verify MERGE_HEAD; then
      cp "$NOTES/$BULMA_TASK.prompt" "$NOTES/conflict"; echo both > shared; commit; bus switch qa; exit
    fi
    [ $LAUNCH = 1 ] && echo mine > shared
    [ $LAUNCH = 2 ] && echo theirs > {checkout}/shared && git -C {checkout} commit -qam Theirs
    {HONEST}
    """
    night.run(agent, "--graph developer --check true --land main")
    task = ada.task.show(1)
    assert "conflicts in shared" in "".join(night.noted("conflict"))
    assert f"qa: PASS at {task.commit[:12]}" in git(checkout, "log", "-1")
    assert ((checkout / "shared").read_text(), len(night.launches)) == ("both\n", 6)


@pytest.mark.parametrize(("resolve", "launches"), [("echo $LAUNCH > shared; commit", 5), ("git merge --abort", 4)])
def test_only_a_conflict_that_an_agent_has_been_given_counts_against_it(resolve, launches, ada, night, checkout):
    commit(checkout, "shared")
    ada.task.add("Route")
    again = "[ $LAUNCH -lt 5 ]" if launches == 5 else "[ $LAUNCH = 1 ]"
    agent = f"""
    if [ $LAUNCH = 1 ]; then commit shared; else {resolve}; fi
    {again} && echo theirs $LAUNCH > {checkout}/shared && git -C {checkout} commit -qam Theirs
    hand_in
    """
    night.run(agent, "--check true --land main", code=None)
    assert (len(night.launches), states(ada)) == (launches, ["completed" if launches == 5 else "blocked"])


def test_tasks_that_fail_only_together_never_make_the_branch_red(ada, night, checkout):
    add(ada, [], [])
    agent = (
        f'{TOGETHER}; if [ $LAUNCH = 1 ]; then commit "rival$BULMA_LANE"; else git rm -q rival1; commit; fi; hand_in'
    )
    setup = f"--setup 'echo >> {night.notes}/setups'"
    night.run(agent, f"--parallel 2 {setup} --check 'test ! -e rival1 -o ! -e rival2' --land night")
    assert (sorted(landed(checkout)), len(night.launches), len(night.noted("setups"))) == ([1, 2], 3, 4)
    assert any("before others' work was merged in" in night.prompt(number) for number in (1, 2))
    assert "rival1" not in git(checkout, "ls-tree", "night")


def test_a_clean_merge_keeps_the_verdicts_and_a_tip_that_moves_starts_it_again(ada, night, checkout, unbriefed):
    ada.task.add("Route")
    move = f"git -C {checkout} -c user.name=u -c user.email=u@example.com commit -q --allow-empty -m Mine"
    check = f"echo >> {night.notes}/checks; n=$(wc -l < {night.notes}/checks); "
    check += f"[ $n -gt 2 ] || {{ echo > {checkout}/f$n; git -C {checkout} add .; {move}; }}"
    ran = cli("run --tasks --graph developer --from-red --land main --check", check, *night.command(HONEST))
    assert (len(night.launches), len(night.noted("checks")), landed(checkout, "main")) == (3, 3, [1])
    assert git(checkout, "log", "--first-parent", "--format=%s").split("\n") == [
        "Land task-0001: Route",
        "Mine",
        "Mine",
        "Begin",
    ]
    assert ran.out.count(" Mine\n") == 2


@pytest.mark.parametrize("ignored", [False, True])
def test_a_checkout_is_never_overwritten_and_other_tasks_land_meanwhile(ignored, ada, night, checkout):
    commit(checkout, ".gitignore", "mine\n" * ignored)
    put(checkout / "mine", "unsaved")
    add(ada, [], [])
    agent = "[ $BULMA_TASK = task-0001 ] && touch mine && git add --force mine; deliver"
    night.run(agent, "--check true --land main", code=3)
    (item,) = cli("inbox --json", code=None).json["items"]
    assert (item["task"], landed(checkout, "main"), (checkout / "mine").read_text()) == ("task-0001", [2], "unsaved")
    assert "mine" in item["text"] and "land task-0001 --onto main" in item["command"]
    (checkout / "mine").unlink()
    night.run(agent, "--check true --land main") if ignored else cli("land 1 --check true")
    assert (landed(checkout, "main"), night.launches, cli("inbox --json").json["items"]) == ([2, 1], [1, 2], [])


def test_a_branch_that_was_merged_follows_the_user_but_a_trunk_does_not(ada, night, checkout):
    ada.task.add("Route")
    night.run("deliver", LAND)
    git(checkout, "merge", "--quiet", "night")
    mine = commit(checkout, "corrected")
    ada.task.add("Form")
    night.run("test -e corrected && deliver", LAND)
    assert git(checkout, "rev-parse", "night^") == mine
    git(checkout, "switch", "--quiet", "--create", "unfinished")
    commit(checkout, "draft")
    ada.task.add("Link")
    night.run("test ! -e draft && deliver", "--check true --land main")
    assert git(checkout, "rev-parse", "main^") == mine


def test_completed_prerequisites_land_first(ada, night, checkout):
    add(ada, [], [1], [])
    night.run("deliver")
    add(ada, [], [2])
    night.run("deliver", LAND)
    assert (landed(checkout), branches(checkout)) == ([1, 2, 4, 5], ["bulma/task-0003"])


def test_two_runs_land_on_one_branch(ada, night, checkout):
    add(ada, [], [], [], [])
    command = night.command(f"{TOGETHER}; deliver")
    runs = [spawn(f"run --tasks {LAND}", *command) for _ in range(2)]
    assert [outcome(run).code for run in runs] == [0, 0]
    assert sorted(landed(checkout)) == sorted(night.launches) == [1, 2, 3, 4]


def test_land_takes_prerequisites_first_and_what_was_merged_by_hand_only_once(ada, night, checkout, home):
    add(ada, [], [], [], [])
    ada.task.edit(1, needs=[2])
    night.run("deliver")
    assert [each.subject for each in Bus().land([1], check="true", dry_run=True).ready] == ["task-0002", "task-0001"]
    assert [each.subject for each in Bus().land([1], check="true").outcomes] == ["task-0002", "task-0001"]
    git(checkout, "merge", "--quiet", "--no-edit", "bulma/task-0003")
    shutil.rmtree(worktrees(home)[-1])
    assert "2 tasks landed on main" in cli("land --check true").out
    assert (landed(checkout, "main"), branches(checkout), worktrees(home)) == ([2, 1, 4], [], [])
    assert len(list(checkout.glob("task-*"))) == 4 and "already" in cli("land 1 --check true").out


def test_land_opens_what_it_sends_back_and_lands_nothing_that_builds_on_it(ada, night, checkout, unbriefed):
    add(ada, [], [1])
    night.run(HONEST.replace("commit;", 'commit "$BULMA_TASK.txt";'), "--graph developer")
    assert "even without any task" in cli("land --check 'sh tset.sh'", code=3).out and states(ada) == ["completed"] * 2
    ran = cli("land --from-red --check 'test -e mended'", code=3)
    assert (states(ada), landed(checkout, "main")) == (["open", "completed"], [])
    assert "It builds on the work of task-0001, which is not completed" in ran.out
    night.run(f"[ -e mended ] || {{ commit mended; bus switch qa; exit; }}\n{HONEST}")
    assert ada.task.show(1).job == "dev-task-0001" and not ada.task.show(1).caveat
    cli("land --check 'test -e mended'")
    assert landed(checkout, "main") == [1, 2]


def test_land_leaves_what_the_user_has_done_in_a_worktree(ada, night, checkout, home, unbriefed):
    ada.task.add("Route")
    night.run(HONEST, "--graph developer")
    put(worktrees(home)[0] / "notes", "mine")
    assert "uncommitted" in cli("land --check true", code=3).out
    commit(worktrees(home)[0], "notes", "mine")
    assert "has moved since" in cli("land --check true", code=3).out
    assert (states(ada), landed(checkout, "main")) == (["completed"], [])


def needs():
    return [(item["task"], item["text"]) for item in cli("inbox --json", code=None).json["items"]]


@pytest.mark.parametrize("way_out", ["land", "run", "cancel", "retry", "merge"])
def test_a_completed_task_that_cannot_land_is_in_the_inbox_until_that_is_dealt_with(way_out, ada, night, checkout):
    ada.task.add("Route")
    night.run("deliver")
    put(checkout / "task-0001.txt", "unsaved")
    cli("land --check true", code=3)
    ((task, text),) = needs()
    assert (task, states(ada)) == ("task-0001", ["completed"]) and "task-0001.txt" in text and ada.doctor().ok
    (checkout / "task-0001.txt").unlink()
    if way_out == "land":
        cli("land task-0001 --onto main --check true")
    elif way_out == "run":
        night.run("exit 9", "--check true --land main")
    elif way_out == "merge":
        git(checkout, "merge", "--quiet", "bulma/task-0001")
        as_person("prune")
    else:
        as_person(f"task {way_out} 1")
    assert needs() == [] and ada.doctor().ok
    assert (checkout / "task-0001.txt").exists() == (way_out in ("land", "run", "merge"))


@pytest.mark.parametrize(("check", "launches"), [("true", [1, 1]), ("[ ! -e task-0001.txt -o -e mended ]", [1, 1, 1])])
def test_the_next_run_checks_and_lands_what_a_person_has_accepted(check, launches, ada, night, checkout):
    ada.task.add("Route")
    options = f"--check '{check}' --land night"
    night.run("commit", options, code=3)
    as_person("answer task-0001 Fine. --allow")
    assert "with no agent" in night.run("exit 9", f"{options} --dry-run").out and landed(checkout) == []
    night.run("commit mended; hand_in", options)
    assert (landed(checkout), night.launches, needs()) == ([1], launches, [])


def test_a_run_lands_a_completed_task_after_the_one_that_held_it_up(ada, night, checkout):
    add(ada, [], [1])
    night.run("deliver")
    cli("land --from-red --check 'test -e mended'", code=3)
    assert [task for task, _ in needs()] == ["task-0002"]
    night.run("commit mended; hand_in", "--from-red --check 'test -e mended' --land main")
    assert (landed(checkout, "main"), needs()) == ([1, 2], [])


def test_a_run_lands_no_rework_that_was_left_for_reading(ada, night, checkout):
    ada.task.add("Route")
    night.run("deliver")
    put(checkout / "task-0001.txt", "unsaved")
    cli("land --check true", code=3)
    (checkout / "task-0001.txt").unlink()
    as_person("task retry 1 --body Again")
    night.run("deliver")
    night.run("deliver", "--check true --land main")
    assert landed(checkout, "main") == []


def test_rejected_work_does_not_land_once_it_is_old_enough_to_prune(ada, night, checkout, home):
    add(ada, [], [1])
    night.run("deliver")
    as_person("task cancel 1")
    git(checkout, "worktree", "remove", "--force", str(worktrees(home)[0]))
    git(checkout, "branch", "-D", "bulma/task-0001")
    Bus(clock=lambda: time.time() + 5).prune(older_than="0")
    assert "which was rejected" in cli("land --check true", code=3).out and landed(checkout, "main") == []


def test_work_that_was_merged_by_hand_cannot_be_rejected(ada, night, checkout):
    add(ada, [], [], [])
    night.run("if [ $BULMA_TASK = task-0003 ]; then hand_in --no-change; else deliver; fi")
    git(checkout, "merge", "--quiet", "bulma/task-0001")
    assert "has landed on main" in as_person("task cancel 1 2", code=3).err
    as_person("task cancel 2 3")
    assert states(ada) == ["completed", "cancelled", "cancelled"]


def test_a_dry_run_leaves_what_builds_on_rejected_work_as_land_does(ada, night):
    add(ada, [], [1], [2], [])
    night.run("deliver")
    as_person("task cancel 1")
    planned = Bus().land(check="true", dry_run=True)
    assert [each.subject for each in planned.ready] == ["task-0004"]
    outcomes = Bus().land(check="true").outcomes
    refused = {each.subject: each.detail for each in outcomes if each.ending == "blocked"}
    assert {each.subject: each.why for each in planned.left} == refused and len(refused) == 2


def test_a_run_that_is_stopped_before_it_has_settled_a_landing_ends_with_its_summary(ada, night, checkout, home):
    ada.task.add("Route")
    night.run("deliver")
    file = next(home.rglob("tasks/*/task-0001.md"))
    put(file, file.read_text().replace("---\n", f'---\nlanding: "{"1" * 40}"\n', 1))  # as a kill leaves it
    (stop := threading.Event()).set()
    assert ada.land(check="true", stop=stop).reason == "interrupted"
    assert ada.land(check="true").all_done and landed(checkout, "main") == [1]


def test_land_is_the_users_alone(ada, checkout, monkeypatch):
    ada.task.add("Route")
    assert "only completed work lands" in cli("land 1 --check true", code=3).out
    for line in ("land", "land 7 --check true"):
        cli(line, code=BadInput.exit_status)
    git(checkout, "switch", "--quiet", "--detach")
    assert "--onto" in cli("land --check true", code=BadInput.exit_status).err
    monkeypatch.setenv("BULMA_LAUNCH", "1")
    with pytest.raises(Refused, match="launch"):
        Bus().land(check="true", onto="main")


def test_nothing_lands_under_a_rebase(ada, night, checkout):
    commit(checkout, "one")
    git(checkout, "-c", "sequence.editor=echo break >", "rebase", "--interactive", "HEAD^")
    ada.task.add("Route")
    assert "being rebased" in night.run("deliver", "--check true --land main", code=3).out


def test_a_merge_that_drops_what_has_landed_is_refused(ada, night, checkout):
    commit(checkout, "shared")
    ada.task.add("Base")
    night.run("deliver", "--check true --land main")
    commit(checkout, "since")
    ada.task.add("Route", needs=[1])
    agent = f"""
    [ $LAUNCH = 1 ] && (cd {checkout}; echo 1 > shared; commit theirs) && commit shared && {{ hand_in; exit; }}
    git merge --abort; git merge -q --no-edit -s ours main; hand_in 2> "$NOTES/refusal"
    git checkout main -- theirs; deliver
    """
    night.run(agent, "--check true --land main")
    assert "dropped others' changes to theirs." in night.noted("refusal")[0] and (checkout / "theirs").exists()


def test_a_branch_that_someone_else_turns_red_ends_the_run_and_costs_no_try(ada, night, checkout):
    add(ada, [], [])
    agent = "[ $BULMA_TASK = task-0002 ] || { git switch -q night; commit bug; git switch -q -; }; deliver"
    options = "--check 'test ! -e bug' --land night"
    assert "even without any task's work" in night.run(agent, options, code=3).out
    assert (night.launches, [each.task for each in ada.inbox().items]) == ([1], ["task-0001"])
    git(checkout, "switch", "--quiet", "night")
    git(checkout, "revert", "--no-edit", "HEAD")
    night.run(agent, options)
    assert (night.launches, landed(checkout)) == ([1, 2], [1, 2])


def test_an_agent_does_not_keep_the_target_checked_out(ada, night, checkout):
    add(ada, [], [])
    agent = (
        "[ $BULMA_TASK = task-0002 ] && deliver || { git switch -q night; touch task-0002.txt; bus task block 1 Why; }"
    )
    night.run(agent, LAND, code=3)
    assert landed(checkout) == [2]
