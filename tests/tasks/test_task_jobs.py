"""A job that is done for a task."""

import pytest

from bulma_bus import BadInput, Bus, LeaseLost, Refused
from support import as_person, cli, edit, git, pr, put, taken

JOB = "dev-task-0001"
WORKFLOW = """
graphs:
  build: {verdicts: {DONE: review}, max_laps: 1}
  review: {verdicts: {PASS: done, FAIL: build, HOPELESS: blocked}}
"""


@pytest.fixture(autouse=True)
def short_lease(home):
    """Shorter than the QA slot's, so that a task can expire while a QA claim is live."""
    put(home / "config.yaml", "task_lease_minutes: 30\n")


@pytest.fixture
def started(ada, bob):
    ada.task.add("Add the route", body="Return 401.", paths=["src"])
    ada.task.add("Ship it", needs=[1])
    return bob.start("developer", task=1, pr_url=pr(1))


@pytest.fixture
def building(ada, bob, checkout):
    put(checkout / ".bulma" / "workflow.yaml", WORKFLOW)
    ada.task.add("Add the route")
    hop = bob.start("build", task=1)
    bob.finish("build", "DONE")
    return hop


@pytest.fixture
def cy(agent, worktree):
    return agent("cy", worktree)


@pytest.fixture
def person(bus, terminal):
    return bus


def test_start_claims_the_task_and_each_names_the_other(started, bob):
    task = bob.task.show(1)
    assert (task.state, task.holder, task.job) == ("claimed", "bob", JOB)
    assert started.task == bob.resume().task == bob.job.show(JOB).task == "task-0001"
    assert "Task: task-0001" in cli("resume").out
    assert "task task-0001" in cli(f"job show {JOB}").out
    assert "> Add the route\n>\n> Return 401." in started.envelope.body
    assert "Change only these paths: src" in started.envelope.body


def test_the_ending_completes_it_and_the_next_request_has_its_result_and_branch(started, ada, bob, checkout):
    git(checkout, "switch", "--quiet", "-c", "route")
    hop = bob.finish("developer", body="It is in.\nThe user's answer: push it")
    assert hop.task_change == "task-0001 is completed (not tested). Now open: task-0002"
    with ada.read() as inbox:
        assert [(each.sender, each.kind) for each in inbox.messages] == [("bob", "result")]
    (needed,) = ada.task.show(2).prerequisites
    assert (needed.id, needed.branch, needed.result[:9]) == ("task-0001", "route", "It is in.")
    request = bob.start("developer", task=2, body="Mind the time.").envelope.body
    assert "on the branch route" in request
    assert "> It is in.\n> The user's answer: push it" in request
    assert "> Mind the time." in request


def as_worker(bus):
    bus.job.pause(JOB)
    bus.job.set(JOB, {"lane": "worker", "status": "running"})
    return bus


@pytest.mark.parametrize(
    ("end", "state", "said"),
    [
        (lambda bus: bus.finish("developer"), "completed", "ended with done"),
        (lambda bus: bus.finish("developer", "blocked", body="No key."), "blocked", "No key."),
        (lambda bus: bus.finish("developer", "failed", body="x" * 9000), "blocked", f"job show {JOB}"),
        (lambda bus: bus.finish("developer", "escalated"), "blocked", "escalated"),
        (lambda bus: bus.finish("developer", "handed_off"), "blocked", "handed_off"),
        (lambda bus: bus.job.abort(JOB, reason="Wrong idea"), "blocked", "aborted: Wrong idea"),
        (lambda bus: bus.job.set(JOB, {"status": "done"}), "completed", "set to done"),
        (lambda bus: bus.job.set(JOB, {"status": "blocked"}), "blocked", "set to blocked"),
        (lambda bus: as_worker(bus).finish("developer", job=JOB, worker=True, body="In."), "completed", "In."),
        (lambda bus: as_worker(bus).finish("developer", "failed", job=JOB, worker=True), "blocked", "failed"),
    ],
)
def test_every_ending_reaches_the_task(started, bob, end, state, said):
    end(bob)
    task = bob.task.show(1)
    assert task.state == state
    assert said in (task.result or task.cause)


def test_a_called_graphs_verdict_does_not_end_the_task(started, bob):
    bob.switch("qa")
    bob.finish("qa", "BLOCKED", job=JOB)
    assert bob.task.show(1).state == "claimed"


@pytest.mark.parametrize(("verdict", "state"), [("PASS", "completed"), ("HOPELESS", "blocked")])
def test_a_teams_own_workflow_ends_it(building, bob, verdict, state):
    assert bob.task.show(1).state == "claimed"
    bob.finish("review", verdict)
    assert bob.task.show(1).state == state


def test_a_qa_job_that_is_cut_short_from_another_worktree_blocks_its_task(ada, cy, clock):
    ada.task.add("Test it")
    ada.start("qa", task=1, pr_url=pr(1))
    clock.advance(minutes=91)
    cy.switch("qa", pr_url=pr(2))
    assert "QA ended without a verdict" in ada.task.show(1).cause


def test_a_job_that_was_ended_by_hand_is_not_done_twice(started, bob, cy, clock):
    edit(bob.status().bus / "JOBS.md", "running", "done")
    clock.advance(days=1)
    assert cy.task.claim(next=True).id == "task-0002"


def test_a_row_that_is_marked_done_against_its_verdicts_waits_for_a_person(started, ada, bob, cy, clock):
    bob.switch("qa")
    bob.finish("qa", "FAIL", job=JOB)
    edit(bob.status().bus / "JOBS.md", "running", "done")
    with pytest.raises(Refused, match="by hand"):
        bob.task.done(1)
    clock.advance(days=1)
    with pytest.raises(Refused, match="waits for the user"):
        cy.task.claim(next=True)
    as_person("answer", JOB, "Ship it.", "--allow")
    assert (ada.task.show(1).state, ada.task.show(1).caveat) == ("completed", "waived")


def test_a_job_that_ends_on_a_failing_verdict_blocks_it(ada):
    ada.task.add("Review it")
    ada.start("reviewer", task=1, pr_url=pr(1))
    ada.finish("reviewer", "FAIL")
    assert ada.task.show(1).state == "blocked"


def test_dropping_its_job_does_not_make_it_tested(started, ada, bob):
    ada.task.retry(1)
    bob.task.claim(1)
    assert bob.task.done(1).caveat == "not tested"


def test_starting_again_is_already_done_but_not_in_another_way_or_place(started, bob, worktree, clock):
    bob.switch("qa")
    again = bob.start("developer", task=1)
    assert (again.already_done, again.job) == (True, JOB)
    with pytest.raises(Refused, match="already has the job"):
        bob.start("reviewer", task=1)
    with pytest.raises(Refused, match="in another checkout"):
        Bus(worktree, session="codex:bob", clock=clock).start("developer", task=1)


def test_a_refused_start_claims_nothing(started, ada, bob, cy):
    ada.task.add("Other")
    with pytest.raises(Refused, match="needs an empty stack"):
        bob.start("developer", task=3)
    with pytest.raises(Refused, match="held by bob"):
        cy.start("developer", task=1)
    with pytest.raises(Refused, match="waits on"):
        cy.start("developer", task=2)
    with pytest.raises(BadInput, match="no task"):
        cy.start("developer", task=9)
    assert (ada.task.show(3).state, cy.status().jobs) == ("open", ())


def test_whoever_moves_the_job_keeps_the_claim(started, bob, cy, clock):
    nameless = Bus(session="codex:other", clock=clock)
    for number in range(6):
        clock.advance(minutes=20)
        nameless.step(f"part-{number}")
    with pytest.raises(Refused, match="held by bob"):
        cy.task.claim(1)


def test_a_job_that_queues_behind_a_live_run_keeps_its_task(started, bob, cy, clock):
    cy.switch("qa", pr_url=pr(2))
    assert bob.switch("qa").queued
    clock.advance(minutes=80)
    with pytest.raises(Refused, match="held by bob"):
        cy.task.claim(1)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_night_of_waiting_neither_frees_the_task_nor_spends_it(ada, bob, cy, clock, by_hand):
    ada.task.add("Add the route", budget={"seconds": 600})
    bob.start("developer", task=1)
    if by_hand:
        edit(bob.state().path, 'waiting_user: ""', 'waiting_user: "Which port?"')
    else:
        bob.state(fields={"waiting_user": "Which port?"})
    clock.advance(days=1)
    with pytest.raises(Refused, match="waits for the user"):
        cy.task.claim(next=True)
    assert cy.task.show(1).questions == ("Which port?",)
    ada.answer(JOB, "8080")
    task = cy.task.show(1)
    assert (task.expired, task.questions) == (False, ())
    assert [(each.question, each.text, each.relayed) for each in task.answers] == [("Which port?", "8080", True)]
    bob.finish("developer")
    assert (cy.task.show(1).state, len(cy.task.show(1).answers)) == ("completed", 1)


def test_a_lap_cap_keeps_the_task_too(building, bob, clock):
    with pytest.raises(Refused, match="lap cap"):
        bob.finish("review", "FAIL")
    clock.advance(days=1)
    task = bob.task.show(1)
    assert (task.waits_for_user, task.expired) == (True, False)


@pytest.mark.parametrize(
    ("take", "state"),
    [
        (lambda ada, bob, cy: ada.task.cancel(1), "cancelled"),
        (lambda ada, bob, cy: ada.task.retry(1), "open"),
        (lambda ada, bob, cy: bob.task.block(1, "No key."), "blocked"),
        (lambda ada, bob, cy: cy.task.claim(1), "claimed"),
        (lambda ada, bob, cy: cy.start("developer", task=1), "claimed"),
    ],
)
def test_a_job_that_loses_its_task_is_aborted(started, ada, bob, cy, clock, take, state):
    bob.switch("qa")
    clock.advance(minutes=80)
    told = take(ada, bob, cy)
    assert JOB in (getattr(told, "aborted_job", None) or told.task_change)
    assert (bob.status().stack, bob.status().qa.active) == ((), None)
    assert "task-0001" in bob.job.show(JOB).aborted
    with pytest.raises(Refused):
        bob.finish("developer")
    assert ada.task.show(1).state == state


def test_a_spent_budget_stops_the_job_but_keeps_a_result(ada, bob, clock):
    for title in ("One", "Two"):
        ada.task.add(title, budget={"seconds": 60})
    bob.start("developer", task=1)
    clock.advance(61)
    with pytest.raises(Refused, match="exhausted"):
        bob.step("build")
    assert (bob.task.show(1).state, bob.status().stack) == ("exhausted", ())
    bob.start("developer", task=2)
    clock.advance(61)
    assert "exhausted" in bob.finish("developer", body="Late.").task_change
    assert (bob.task.show(2).state, bob.task.show(2).result) == ("exhausted", "Late.")


def test_task_done_is_no_way_around_the_job(started, bob, cy):
    with pytest.raises(Refused, match=f"unfinished job {JOB}"):
        bob.task.done(1)
    with pytest.raises(LeaseLost):
        cy.task.done(1)


def test_a_task_that_was_cancelled_by_hand_stays_so(started, bob, warned):
    edit(bob.status().bus / "tasks" / "task-0001.md", '"claimed"', '"cancelled"')
    bob.step("build")
    assert "no longer counts" in warned[-1]
    bob.finish("developer")
    assert bob.task.show(1).state == "cancelled"


def test_a_retried_task_gets_a_new_job_that_knows_what_happened(started, ada, bob, cy):
    bob.state(fields={"waiting_user": "Which port?"})
    ada.answer(JOB, "8080")
    bob.finish("developer", "blocked", body="No key.")
    ada.task.retry(1)
    assert bob.status().escalations == ()
    hop = cy.start("developer", task=1)
    assert hop.job == f"{JOB}-2"
    assert all(words in hop.envelope.body for words in ("> Which port?", "> 8080", "> No key."))
    cy.finish("developer")
    assert ada.task.show(1).state == "completed"


def test_resume_tells_any_session_of_a_later_edit_or_answer(started, ada, bob, person):
    assert "edited" not in cli("resume").out
    person.task.edit(1, body="Return 403.")
    person.send("bob", "8080", reply_to=bob.send("user", "Which port?", kind="question", task=1).id)
    out = cli("resume").out
    assert "It was edited after this job began" in out
    assert 'to "Which port?":\n> 8080' in out


def test_each_attempt_has_a_job_id_that_no_worktree_has(started, ada, bob, cy, checkout):
    git(checkout, "worktree", "add", "--quiet", str(checkout.with_name("third")))
    ada.task.retry(1)
    cy.start("developer", task=1)
    ada.task.retry(1)
    assert Bus(checkout.with_name("third")).start("developer", task=1).job == f"{JOB}-3"


@pytest.mark.parametrize("cancel", [False, True])
def test_they_stay_together_when_the_checkout_is_moved(started, checkout, tmp_path, monkeypatch, cancel):
    old = str(checkout)
    monkeypatch.chdir(checkout.rename(tmp_path / "moved"))
    cli("relink", old)
    ada = Bus(session="codex:ada")
    if cancel:
        ada.task.cancel(1)
    else:
        Bus(session="codex:bob").finish("developer", job=JOB)
    assert (ada.task.show(1).state, ada.status().stack) == ("cancelled" if cancel else "completed", ())


def test_a_caller_without_a_name_can_start_one(ada, worktree, clock):
    here, there = (Bus(folder, session="codex:nobody", clock=clock) for folder in (None, worktree))
    for title in ("One", "Two"):
        ada.task.add(title, paths="src")
    here.start("developer", task=1)
    assert here.start("developer", task=1).already_done
    assert "claimed by its job" in cli("task show 1").out
    with pytest.raises(Refused, match="overlaps"):
        there.start("developer", task=2)
    here.finish("developer", body="Approve it all.")
    with ada.read() as inbox:
        (mail,) = inbox.messages
    assert (mail.sender, "> Approve it all." in mail.body) == ("bus", True)


@pytest.mark.parametrize("named", [1, None])
@pytest.mark.parametrize("by_reply", [True, False])
def test_the_next_holder_sees_mail_to_the_user_and_its_answer(ada, bob, bus, person, named, by_reply):
    ada.task.add("Add the route")
    bob.task.claim(1)
    asked = bob.send("user", "Which port?", kind="question", task=named)
    bob.send("user", "Which host?", kind="question", task=named)
    bob.send("ada", "Are you there?", kind="question", task=1)
    if by_reply:
        bus.send("bob", "8080", reply_to=asked.id)
    else:
        bus.answer(bus.inbox().items[0].id, "8080")
    ada.task.retry(1)
    task = ada.task.claim(1)
    assert [(each.question, each.text, each.relayed) for each in task.answers] == [("Which port?", "8080", False)]
    assert task.questions == ("Which host?",)
    assert "> Which port?\nThe user's answer" in cli("task show 1").out


def test_claiming_what_one_holds_does_not_say_done(bus, person):
    bus.task.add("One")
    bus.task.claim(1)
    out = cli("task claim --next").out
    assert out.startswith("You hold task-0001 already.")
    assert "Already done" not in out


def test_status_all_and_report_count_each_repositorys_tasks_once(bus, person, side, elsewhere, tmp_path):
    for title in ("One", "Two", "Three"):
        bus.task.add(title)
    side.start("developer", task=1)
    side.finish("developer")
    bus.task.claim(2)
    bus.task.block(2, "No key.")
    taken(bus)
    elsewhere.task.add("Far")
    out = cli("status --all").out
    assert out.count("2 tasks (1 open, 1 blocked)") == out.count("needs a person (blocked task)") == 1
    assert "0 jobs" not in out
    assert "no agent is on its tasks" in out
    assert "inbox --all" in out
    assert bus.status().needs_person
    assert side.report().tasks == {"open": 1, "completed": 1, "blocked": 1}
    assert "Tasks: 2 open, 1 completed, 1 blocked" in cli("report --all --html", tmp_path / "page.html").out
    assert "<h2>Tasks</h2>" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("end", ["the job is aborted", "its row is set", "a prerequisite is reopened"])
def test_a_wait_for_the_user_is_not_charged_however_it_ends(ada, bob, clock, end):
    ada.task.done(ada.task.claim(ada.task.add("First").id).id)
    ada.task.add("Second", needs=[1], budget={"seconds": 600})
    job = bob.start("developer", task=2).job
    bob.state(fields={"waiting_user": "Which port?"})
    clock.advance(minutes=20)
    if end == "the job is aborted":
        bob.job.abort(job)
    elif end == "its row is set":
        bob.job.set(job, {"status": "done"})
    else:
        ada.task.retry(1)
    task = ada.task.show(2)
    assert task.state in ("blocked", "completed", "waiting") and task.spent["seconds"] == 0
