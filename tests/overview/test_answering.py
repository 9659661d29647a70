"""`answer`, for each kind of item."""

from contextlib import suppress

import pytest

from bulma_bus import BadInput, Bus, Refused
from support import cli, files, offered, pr, put, taken


def only(bus):
    (item,) = bus.inbox(all=True).items
    return item


def block(agent, reason="Which database?"):
    agent.task.claim("1")
    agent.task.block("1", reason)


def test_a_question_is_answered_from_outside_git_once(person, ada, home):
    ada.start("developer", job="dev-1")
    ada.state(fields={"waiting_user": "Which port?"})
    assert offered(ada.resume())[0].endswith("answer dev-1 TEXT")
    item = only(person)
    done = person.answer(item.id.upper(), "8080")
    assert (done.job, done.told, done.relayed) == ("dev-1", "ada", False) and len(taken(ada)) == 1
    assert "The user's answer" in (out := cli("resume").out) and "Which port?" in out and "> 8080" in out
    ada.state(fields={"waiting_user": "Which port?"})
    before = files(home)
    assert person.answer(item.id, "8080").already_done
    with pytest.raises(Refused, match="which stands"):
        person.answer(item.id, "9090")
    assert files(home) == before and only(person).id != item.id


def test_a_workers_question_wakes_the_main_thread(person, ada):
    ada.start("developer", job="dev-1")
    ada.job.add("dev-2", "developer")
    ada.state(fields={"waiting_user": "Which port?"}, job="dev-2", worker=True)
    assert person.answer(only(person).id, "8080").told == "ada"
    assert "> 8080" in cli("resume --worker --job dev-2").out


def test_the_answer_to_a_question_lifts_no_cap(person, ada, workflow):
    ada.start("build", job="t-1")
    ada.finish("build", "DONE")
    ada.state(fields={"waiting_user": "Which port?"})
    with suppress(Refused):
        ada.finish("review", "FAIL")
    items = {item.kind: item for item in ada.inbox().items}
    person.answer(items["question"].id, "8080")
    with pytest.raises(Refused, match="lap cap"):
        ada.finish("review", "FAIL")
    assert only(person).id == items["lap_cap"].id
    person.answer(items["lap_cap"].id, "Once more.", allow=True)
    assert ada.finish("review", "FAIL").active == "build" and not ada.inbox().items
    assert "> 8080" in (out := cli("resume").out) and "> Once more." in out


@pytest.mark.parametrize("verdict", ["blocked", "escalated"])
def test_a_job_that_stopped_goes_on_and_may_stop_again(person, ada, bob, verdict):
    ada.start("developer", job="dev-1", body="The ticket.")
    seen = set()
    for answerer in (person, bob):
        ada.finish("developer", verdict, body="No key.")
        item = only(person)
        assert item.kind == "blocked_job" and "No key." in item.text and item.id not in seen
        seen.add(item.id)
        assert answerer.answer(item.id, "It is in .env").told == "ada"
        now = ada.resume()
        assert (now.job, now.request.body, now.escalations) == ("dev-1", "The ticket.", ())
        assert "> It is in .env" in cli("resume").out and not ada.inbox().items
    ada.finish("developer", "done")
    assert [each.verdict for each in ada.inbox().finished] == ["done"]


def test_a_job_of_a_teams_workflow_goes_on_in_the_graph_that_stopped(person, ada, workflow):
    ada.start("build", job="t-1")
    ada.finish("build", "DONE")
    ada.finish("review", "NO")
    assert person.answer("t-1", "It is allowed.").active == "review"
    assert not ada.finish("review", "NO").already_done
    person.answer("t-1", "It really is.")
    ada.finish("review", "PASS")
    assert person.answer("t-1", "It really is.").already_done


def test_a_stopped_worker_waits_for_the_stack(person, ada):
    ada.start("developer", job="dev-1")
    ada.job.add("dev-2", "developer")
    ada.finish("developer", "blocked", job="dev-2", worker=True, body="No key.")
    assert "No key." in only(person).text
    person.answer(only(person).id, "It is in .env")
    assert "job continue dev-2" in taken(ada)[0] and ada.status().job == "dev-1" and not ada.inbox().items
    ada.finish("developer", "done")
    assert ada.job.continue_("dev-2").frame.answers[0].text == "It is in .env"
    assert not ada.inbox().items


def test_a_qa_run_that_was_blocked_is_queued_again(person, ada):
    ada.start("qa", job="qa-1", pr_url=pr(1))
    ada.finish("qa", "BLOCKED", job="qa-1")
    person.answer(only(person).id, "The server is up.")
    assert not ada.inbox().items and ada.qa.next().frame.answers[0].text == "The server is up."
    ada.finish("qa", "PASS", job="qa-1")
    assert [each.verdict for each in ada.inbox().finished] == ["PASS"]


def test_a_graph_that_says_it_is_blocked(person, ada):
    ada.start("developer", job="dev-1")
    ada.state(fields={"status": "escalated"})
    person.answer(only(person).id, "Go on.")
    assert not ada.status().needs_person


def test_a_blocked_task_opens_and_its_next_holder_sees_why(person, checkout, clock, ada, bob):
    user = Bus(checkout, clock=clock)
    user.task.add("Schema")
    user.task.add("Api", needs=["1"])
    block(ada)
    first = only(person).id
    user.task.retry("1")
    block(ada)
    second = only(person).id
    with pytest.raises(BadInput, match="Nothing waits"):
        person.answer(first, "Postgres")
    assert person.answer(second, "Postgres").told == "ada" and len(taken(ada)) == 1
    assert not user.status().needs_person and user.task.show("2").state == "waiting"
    (given,) = bob.task.claim("1").answers
    assert (given.question, given.text, given.relayed) == ("Which database?", "Postgres", False)
    bob.task.block("1", "Which database?")
    assert person.answer(second, "Postgres").already_done and only(person).id not in (first, second)


def test_a_task_is_answered_by_its_own_id_or_its_jobs(ada, bus):
    ada.task.add("Schema")
    job = ada.start("developer", task="1").job
    ada.state(fields={"waiting_user": "Which port?"})
    assert bus.answer("task-0001", "8080").job == job
    ada.finish("developer", "blocked", body="No key.")
    assert bus.answer(job, "It is in .env").task == "task-0001"
    assert bus.answer("1", "It is in .env").already_done and not bus.inbox().items
    with pytest.raises(Refused, match="nothing to answer"):
        bus.answer("task-0001", "More.")
    assert [(each.text, each.relayed) for each in ada.task.show("1").answers] == [
        ("8080", True),
        ("It is in .env", True),
    ]


@pytest.mark.parametrize("task", ["1", None])
def test_mail_gets_a_reply_which_stays_with_the_task(person, ada, bob, task):
    ada.task.add("Schema")
    ada.task.claim("1")
    sent = ada.send("user", "Which database?", kind="question", task=task)
    ada.task.retry("1")
    assert "Which database?" in str(bob.task.claim("1").questions)
    item = only(person)
    person.answer(item.id, "Postgres")
    with ada.reply(sent.id, timeout=0) as reply:
        assert (reply.sender, reply.trust, reply.body) == ("user", "person", "Postgres")
    assert [(each.question, each.text) for each in bob.task.show("1").answers] == [("Which database?", "Postgres")]
    assert "has been answered" in taken(bob)[0]
    assert person.answer(item.id, "Postgres").already_done and not ada.inbox().items and not taken(ada)


def test_a_relayed_reply_is_not_the_users(ada, bob):
    ada.task.claim(ada.task.add("Deploy").id)
    ada.send("user", "May I deploy?", kind="question")
    bob.answer(only(bob).id, "Yes")
    assert [(each.text, each.relayed) for each in ada.task.show("1").answers] == [("Yes", True)]
    with ada.read() as mail:
        (reply,) = mail.messages
    assert (reply.sender, reply.body) == ("bus", "An answer that was relayed by bob as the user's:\n> Yes")


def test_a_full_thread_still_takes_the_users_answer(person, ada, home):
    put(home / "config.yaml", "thread_limit: 1\n")
    ada.send("user", "May I deploy?", kind="question")
    person.answer(only(person).id, "Yes")
    assert taken(ada) == ["Yes"]


def test_mail_from_another_repository_is_answered_there(person, ada, agent, elsewhere, tmp_path):
    ann = agent("ann", tmp_path / "elsewhere")
    ann.send("user@app", "May I deploy?", kind="question")
    item = only(person)
    person.answer(item.id, "Yes")
    assert person.answer(item.id, "Yes").already_done
    assert taken(ann) == ["Yes"] and not person.inbox(all=True).items


def test_nothing_is_answered_inside_a_launch(bus, home, monkeypatch):
    bus.start("developer", job="dev-1")
    bus.state(fields={"waiting_user": "Which port?"})
    monkeypatch.setenv("BULMA_LAUNCH", "1")
    before = files(home)
    for given in (only(bus).id, "dev-1"):
        assert "no person is present" in cli("answer", given, "8080", code=3).err
    assert files(home) == before and not any(" answer " in each for each in offered(bus.resume()))
