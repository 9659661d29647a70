"""What `run --tasks` accepts as a task's work, what it sends back, and what a person may allow."""

import re

import pytest

from bulma_bus import Bus, Refused
from support import as_person, cli, eventually, git, inside, outcome, put, spawn, taken, words_of
from support.night import HONEST, states, worktrees

SOLO = "graphs:\n  build: {verdicts: {DONE: done}}\n"
CHAIN = """
graphs:
  plan: {verdicts: {READY: build}}
  build: {verdicts: {BUILT: test}, max_laps: 1}
  test: {verdicts: {PASS: done, FAIL: blocked}}
"""
ENDINGS = {
    "task done": ("", "hand_in"),
    "finish": ("--graph build", "bus finish build DONE"),
    "job set": ("--graph build", 'bus job set "$BULMA_JOB" status=done'),
}


@pytest.fixture(autouse=True)
def route(ada, unbriefed):
    ada.task.add("Route", body="Use Redis.")


@pytest.fixture
def solo(checkout):
    """A workflow without a judge, which is not committed."""
    put(checkout / ".bulma" / "workflow.yaml", SOLO)


def items():
    return cli("inbox --json", code=None).json["items"]


def allowing(item):
    return [command for step in item["next"] for command in step["commands"] if command.endswith("--allow")]


def noted(night, name="refusal"):
    return (night.notes / name).read_text()


@pytest.mark.parametrize(
    ("mistake", "words", "cure"),
    [
        ("commit; touch stray", "uncommitted files", "rm stray"),
        ("echo {} > .mcp.json; commit", "includes .mcp.json", "git add -f .mcp.json; git commit -qm More"),
        ("git switch -qc other; commit", "on the branch other", 'eval "$(sed "s/.*there: //" "$NOTES/refusal")"'),
        ("git switch -q --detach; commit", "a detached HEAD", 'eval "$(sed "s/.*there: //" "$NOTES/refusal")"'),
        ("(cd $USERS; commit); git merge -q main", "no commit of its own", "commit own"),
        (
            "git switch -qc other; commit more; git switch -q -; commit; git merge --no-commit other",
            "middle of git merge",
            "git commit -qm Merge",
        ),
        ("commit; git -c sequence.editor='echo break >' rebase -i HEAD", "git rebase", "git rebase --continue"),
    ],
)
def test_task_done_is_refused_with_a_cure_that_needs_no_further_launch(mistake, words, cure, ada, night, checkout):
    night.run(f'USERS={checkout}; {mistake}; hand_in 2> "$NOTES/refusal"; {cure}; hand_in')
    assert words in noted(night)
    assert (night.launches, states(ada)) == ([1], ["completed"])
    assert "task-0001.txt" in git(checkout, "ls-tree", "bulma/task-0001")


@pytest.mark.parametrize(("options", "end"), [ENDINGS["finish"], ENDINGS["job set"]])
def test_a_jobs_ending_is_refused_alike(options, end, ada, night, solo):
    night.run(f'{end} 2> "$NOTES/empty"; touch work; {end} 2> "$NOTES/refusal"; commit; {end}', options)
    assert "--no-change" in noted(night, "empty") and "uncommitted files" in noted(night)
    assert (night.launches, ada.task.show(1).caveat) == ([1], "not tested")


@pytest.mark.parametrize(("options", "end"), [("", "true"), ENDINGS["finish"]])
def test_a_task_that_needs_no_change_says_so(options, end, ada, night, solo):
    assert "no change)" in night.run(f"hand_in --no-change; {end}", options).out
    assert "no change)" in cli("inbox").out and "no change" in taken(ada)[0]


def test_a_review_needs_no_commit(ada, night):
    night.run("bus finish reviewer PASS", "--graph reviewer")
    assert (night.launches, ada.task.show(1).caveat) == ([1], "no change")


def test_the_commits_of_prerequisites_are_not_the_tasks_own(ada, night):
    ada.task.add("Form")
    ada.task.add("Ship", needs=[1, 2])
    merge = "git merge --no-edit bulma/task-0001 bulma/task-0002"
    night.run(f"case $BULMA_TASK in *3) {merge}; hand_in;; *) deliver;; esac", code=3)
    assert states(ada) == ["completed", "completed", "blocked"]
    assert "no commit of its own" in ada.task.show(3).cause and not allowing(items()[0])
    assert "nothing to accept" in as_person("answer task-0003 Fine. --allow", code=3).err


def test_a_commit_in_a_submodule_must_not_be_in_the_worktree_alone(ada, night, checkout, tmp_path):
    git(tmp_path, "clone", "--quiet", str(checkout), "lib")
    git(checkout, "-c", "protocol.file.allow=always", "submodule", "add", str(tmp_path / "lib"), "a lib")
    git(checkout, "commit", "--message=Add lib")
    git(checkout, "config", "submodule.a lib.ignore", "all")
    night.run("""
        git -c protocol.file.allow=always submodule update --init; git -C 'a lib' commit --allow-empty -m On
        commit; git reset --hard HEAD~; git commit --allow-empty -m Own; hand_in 2> "$NOTES/unrecorded"
        git update-index 'a lib'; git commit --allow-empty -m Move; hand_in 2> "$NOTES/refusal"
        git -C 'a lib' push origin HEAD:refs/heads/on; hand_in""")
    assert "uncommitted" in noted(night, "unrecorded") and 'the submodule "a lib"' in noted(night)
    assert night.launches == [1]


@pytest.mark.parametrize(("options", "end"), ENDINGS.values())
def test_what_is_spoilt_afterwards_is_sent_back_and_opens_nothing_meanwhile(options, end, ada, night, solo):
    ada.task.add("Form", needs=[1])
    script = f'commit; {end}; [ $LAUNCH = 2 ] || {{ bus task list > "$NOTES/board"; touch late; }}'
    ran = night.run(script, f"{options} --parallel 2 --max-launches 2", code=3)
    assert (night.launches, states(ada)) == ([1, 1], ["completed", "open"])
    assert "handed in" in noted(night, "board") and "waiting on task-0001" in noted(night, "board")
    assert "sent back:\n> It has uncommitted files" in night.prompt(1) and "task-0001: sent back" in ran.out
    assert len(taken(ada)) == 1


def test_a_commit_after_the_ending_reopens_the_graph_that_made_the_commits_with_no_new_lap(ada, night, checkout):
    put(checkout / ".bulma" / "workflow.yaml", CHAIN)
    script = """
    case $BULMA_GRAPH in
      plan) bus finish plan READY;;
      build) commit; bus finish build BUILT;;
      test) bus finish test PASS; [ $LAUNCH != 3 ] || commit;;
    esac"""
    launches = night.run(script, "--graph plan --json").json["launches"]
    assert [each["graph"] for each in launches] == ["plan", "build", "test", "build", "test"]
    assert "Its job ended on" in night.prompt(1) and ada.task.show(1).caveat is None


@pytest.mark.parametrize(("options", "end"), [ENDINGS["task done"], ENDINGS["finish"]])
def test_after_the_third_time_it_waits_and_a_person_may_accept_it(options, end, ada, night, solo):
    ada.task.add("Form", needs=[1])
    night.run(f"commit; {end}; touch late$LAUNCH", options, code=3)
    (item,) = items()
    assert (night.launches, states(ada)) == ([1, 1, 1], ["blocked", "blocked"])
    assert "sent back three times" in item["text"]
    with pytest.raises(Refused, match="Only a person"):
        ada.answer(item["id"], "Fine.", allow=True)

    (command,) = allowing(item)
    assert "Now open: task-0002" in as_person("", *words_of(command)).out
    assert "Already done" in as_person("", *words_of(command)).out
    assert states(ada) == ["completed", "open"]
    assert all("(waived)" in cli(line).out for line in ("task show 1", "task list --all", "inbox"))
    assert "waived" in taken(ada)[-1]


@pytest.mark.parametrize(
    ("options", "by"), [("", "id"), ("", "task"), ("--graph build", "id"), ("--graph build", "job")]
)
def test_allow_may_follow_the_same_answer_without_it(options, by, ada, night, solo):
    night.run("commit", options, code=3)
    (item,) = items()
    assert allowing(item)
    as_person("answer", item[by], "Fine.")
    assert states(ada) != ["completed"]
    as_person("answer", item[by], "Fine.", "--allow")
    assert (ada.task.show(1).caveat, items()) == ("waived", [])


@pytest.mark.parametrize("options", ["--check true --land night", "--graph build"])
@pytest.mark.parametrize(
    ("first", "then"),
    [
        (":", "sed 's/^title:/finished_at: 2026-01-01T00:00:00Z\\ntitle:/' task-0001.md > new && mv new task-0001.md"),
        ("bus task block 1 Why", ":"),
        (":", "mkdir -p done; mv task-0001.md done"),
    ],
)
def test_a_launch_cannot_complete_its_task_by_editing_the_file(options, first, then, ada, night, solo):
    edit = "sed 's/^status:.*/status: completed/' task-0001.md > new && mv new task-0001.md"
    ran = night.run(f"commit; {first}; cd {ada.path}/tasks; {edit}; {then}", options, code=3)
    (item,) = items()
    assert "Done:" not in ran.out and "edited to say completed" in item["text"] and states(ada) == ["blocked"]
    as_person("answer", item["id"], "Do it properly.")
    night.run("commit; bus finish build DONE" if "graph" in options else "deliver", options)
    assert (states(ada), items()) == (["completed"], [])


@pytest.mark.parametrize(("options", "script"), [("", "bus task block 1 'Which port?'"), ("--graph build", "commit")])
def test_the_user_is_asked_to_confirm_such_an_edit_of_their_own(options, script, ada, night, solo):
    night.run(script, options, code=3)
    path = ada.path / "tasks/task-0001.md"
    path.write_text(re.sub("(?m)^status:.*", "status: completed", path.read_text()))
    (item,) = items()
    assert "edited to say completed" in item["text"]
    as_person("", *words_of(*allowing(item)))
    assert (states(ada), ada.task.show(1).caveat, items()) == (["completed"], "waived", [])


def test_a_question_is_nothing_to_allow(ada, night):
    night.run("commit; bus task block 1 'Which port?'", code=3)
    assert not allowing(items()[0])
    assert "leave out --allow" in as_person("answer task-0001 8080 --allow", code=3).err


def test_a_failed_verdict_is_only_a_persons_to_waive(ada, night):
    script = HONEST.replace("PASS", "FAIL")
    night.run(script, "--graph developer", code=3)
    (item,) = items()
    assert len(night.launches) == 4 and all(
        "latest verdict is FAIL" in each for each in (item["text"], night.prompt(1))
    )

    as_person("answer", item["id"], "End it anyway.")
    as_person("answer", item["id"], "End it anyway.", "--allow")
    assert "(waived)" in night.run(script, "--graph developer").out
    assert "done (qa FAIL, waived)" in cli("inbox").out


def test_an_honest_job_takes_one_launch_for_each_turn(ada, night):
    night.run(HONEST, "--graph developer")
    assert (night.launches, ada.task.show(1).caveat) == ([1, 1, 1], None)
    assert "done (qa PASS)" in cli("inbox").out


def test_a_row_that_a_launch_marks_done_completes_nothing(ada, night, home):
    mark = f"sed -i.old '/dev-task-0001/s/running/done/' {home}/*task-0001/.bulma-bus/JOBS.md"
    night.run(f'commit; {mark}; hand_in 2> "$NOTES/refusal"', "--graph developer", code=3)
    assert (night.launches, states(ada)) == ([1], ["claimed"])
    assert "by hand" in noted(night) and "by hand" in items()[0]["text"]


@pytest.mark.parametrize(("options", "end"), [ENDINGS["task done"], ENDINGS["finish"]])
@pytest.mark.parametrize(("reaction", "launches"), [("commit", [1]), ("true", [1, 1])])
def test_a_task_that_is_edited_meanwhile_is_not_done_to_the_old_text(
    options, end, reaction, launches, ada, night, solo
):
    edit = f"sed -i.old s/Redis/Postgres/ {ada.path}/tasks/task-0001.md; rm {ada.path}/tasks/*.old"
    night.run(f'[ $LAUNCH = 2 ] || {{ commit; {edit}; {end} 2> "$NOTES/refusal"; {reaction}; }}; {end}', options)
    assert "Use Postgres." in noted(night) and night.launches == launches
    assert ("Use Postgres." in night.prompt(1)) == (len(launches) == 2)


@pytest.mark.parametrize(("options", "end"), [ENDINGS["task done"], ENDINGS["finish"]])
def test_a_killed_run_goes_on_from_what_was_handed_in(options, end, ada, night, solo):
    run = spawn(f"run --tasks {options}", *night.command(f"commit; {end} --body Mine.; sleep 600"))
    eventually(lambda: ada.task.show(1).handed_in)
    run.kill()
    outcome(run)
    assert "run --tasks" in items()[0]["command"]
    night.run("false", options)
    assert night.launches == [1] and "Mine." in ada.task.show(1).result


@pytest.mark.parametrize(("options", "script"), [("", "deliver"), ("--graph developer", HONEST)])
def test_an_agent_that_lingers_is_stopped_and_its_work_stands(options, script, ada, night, monkeypatch):
    inside.limit(monkeypatch, GRACE_SECONDS=0.1, LOOK_SECONDS=0.1)
    launches = night.run(f"{script}\nsleep 600", f"{options} --json").json["launches"]
    assert all(each["cut_short"] for each in launches) and states(ada) == ["completed"]


def test_the_workflow_is_that_of_the_checkout_where_the_run_began(ada, night, checkout, home, solo):
    assert re.search("does not use the workflow in .*--graph", night.run("true", "--dry-run").out)
    put(checkout / ".bulma" / "workflow.yaml", "graphs: [")
    night.run("deliver", code=1)
    assert night.launches == []
    put(checkout / ".bulma" / "workflow.yaml", SOLO)
    assert "does not use" not in night.run("commit; bus finish build DONE", "--graph build").out
    assert Bus(worktrees(home)[0]).workflow().built_in


@pytest.mark.parametrize(
    ("mistake", "cure"),
    [
        ("touch stray; bus switch qa", "rm stray"),
        ("git switch -qc side; bus switch qa --branch side", "git switch -q -"),
    ],
)
def test_no_launch_of_a_judge_is_spent_on_work_that_would_not_be_accepted(mistake, cure, night):
    night.run(HONEST.replace("commit;", f'commit; {mistake} 2> "$NOTES/refusal"; {cure};'), "--graph developer")
    assert night.launches == [1, 1, 1] and "passed on" in noted(night)


def test_a_sandboxs_placeholders_and_what_the_user_ignores_are_not_committed(ada, night, checkout, tmp_path):
    put(tmp_path / "ignore", "*.swp\n")
    git(checkout, "config", "core.excludesFile", str(tmp_path / "ignore"))
    left = ".bashrc .claude/agents"
    night.run(f"mkdir .claude .vscode; touch {left} a.swp .vscode/real; chmod 444 {left}; git add -A; commit; hand_in")
    assert states(ada) == ["completed"]
    assert git(checkout, "diff", "--name-only", "HEAD", "bulma/task-0001").split() == [".vscode/real", "task-0001.txt"]


def test_a_secret_that_a_launch_prints_reaches_neither_its_log_nor_the_inbox(night, checkout):
    put(checkout / ".env", "ACME_KEY=Quince4Tree\n")
    night.run("printf '401 for Quin'; sleep 0.1; printf ce4Tree >&2; exit 1", code=3)
    shown = cli("inbox", code=None).out
    assert "401 for [masked secret]" in shown
    with open(re.search(r"/\S+\.log", shown)[0]) as log:
        assert log.read() == "401 for [masked secret]"
