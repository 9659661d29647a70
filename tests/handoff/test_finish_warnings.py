"""A job of the built-in workflow may end as done against its verdicts, but not without a word."""

import pytest

from support import cli, git, pr


def commit(folder):
    git(folder, "commit", "--quiet", "--allow-empty", "--message=More")
    return git(folder, "rev-parse", "HEAD")[:10]


def judge(bus, graph, verdict, **request):
    bus.switch(graph, **request)
    bus.finish(graph, verdict, job="dev-1")


@pytest.fixture
def started(bus):
    bus.start("developer", job="dev-1", pr_url=pr(1))


def test_commits_after_a_pass(bus, started, checkout):
    passed = commit(checkout)
    judge(bus, "qa", "PASS")
    now = commit(checkout)
    warning = f"dev-1 ended as done, but the PASS of qa was for the commit {passed}, and the work is at {now}."
    assert warning in cli("finish developer done").err
    assert bus.job.list()[0].status == "done"
    assert cli("finish developer done").err == ""


@pytest.mark.parametrize("verdict", ["FAIL", "BLOCKED", "PENDING_TRIAGE"])
def test_one_graphs_pass_does_not_hide_anothers_fail(bus, started, warned, verdict):
    judge(bus, "qa", verdict)
    judge(bus, "reviewer", "PASS")
    bus.finish("developer", "done")
    assert warned == [f"dev-1 ended as done, but the latest verdict of qa is {verdict}. Tell the user so."]


def test_a_fail_that_was_put_right_is_no_warning(bus, started, warned, checkout):
    judge(bus, "reviewer", "PASS")
    judge(bus, "qa", "FAIL")
    judge(bus, "lstm", "done")
    commit(checkout)
    judge(bus, "qa", "PASS")
    judge(bus, "reviewer", "FAIL", pr_url=pr(2))
    bus.finish("developer", "done")
    assert warned == []


@pytest.mark.parametrize("ending", ["blocked", "failed", "escalated"])
def test_an_ending_that_claims_no_success_is_no_warning(bus, started, warned, ending):
    judge(bus, "qa", "FAIL")
    bus.finish("developer", ending)
    assert warned == []


@pytest.mark.parametrize(("verdict", "words"), [("FAIL", "verdict of qa is FAIL"), ("PASS", "was for the commit")])
def test_a_worker_is_warned_too(bus, warned, checkout, verdict, words):
    bus.start("developer", job="dev-0")
    bus.job.add("dev-1", "developer", pr_url=pr(1))
    bus.switch("qa", job="dev-1", worker=True)
    bus.finish("developer", "done")
    bus.qa.next()
    bus.finish("qa", verdict, job="dev-1")
    commit(checkout)
    bus.finish("developer", "done", job="dev-1", worker=True)
    assert [words in each for each in warned] == [True]
