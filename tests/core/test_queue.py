"""The queue's rule on its own, and then as the QA slot uses it across worktrees."""

import threading

import pytest

from bulma_bus import Bus, DamagedFile, DiskError
from bulma_bus.core.clock import stamp
from bulma_bus.core.keepalive import renewing
from bulma_bus.core.lease import ABANDONED, EXPIRED, FRAME, HELD, RUN, TAKE, WAITING, Claim, Queue
from bulma_bus.sessions.rules import renew_own_leases
from support import edit, git, pr, put

YEARS = [5 * 365, -5 * 365]


class InMemory(Queue):
    def _write(self):
        pass


def waiter(who, **facts):
    return Claim(who, "here", FRAME, who, **facts)


def saved(claims, now):
    queue = InMemory(claims, now)
    queue.save()
    return queue.claims


def ahead_of_last(claims, now):
    return "".join(claim.who for claim in InMemory(claims, now).ahead_of(claims[-1]))


def test_tickets_decide_between_lines_and_a_line_keeps_its_order():
    one = [waiter("put first", line="1"), waiter("b", line="1", ticket=2), waiter("added", line="1")]
    queue = InMemory([*one, waiter("a", line="2", ticket=1), waiter("c", line="2", ticket=3)], 0)
    assert [claim.who for claim in queue.waiters] == ["a", "put first", "b", "c", "added"]


def test_as_many_have_their_turn_as_there_are_free_slots():
    waiters = saved([waiter(who, slots=2) for who in "abcde"], 1000)
    assert [ahead_of_last(waiters, now) for now in (1120, 1121, 1241)] == ["abcd", "cd", ""]
    holders = [Claim("x", "here", RUN, "x", slot=slot, slots=2) for slot in (1, 2)]
    assert ahead_of_last(saved([*holders, *waiters], 1241)[1:], 2000) == "abcd"


def test_a_newcomer_has_a_whole_turn_however_long_ago_the_one_before_it_ended():
    queue = InMemory(saved([waiter("a")], 1000), 5000)
    queue.append(waiter("b"))
    assert [ahead_of_last([*queue.claims, waiter("c")], now) for now in (5120, 5121)] == ["b", ""]


@pytest.mark.parametrize(
    ("kind", "holding", "waiting"), [(RUN, HELD, WAITING), (TAKE, EXPIRED, ABANDONED), (FRAME, EXPIRED, WAITING)]
)
def test_what_time_does_to_each_kind_of_claim(kind, holding, waiting):
    claim = Claim("a", "here", kind, lease_seconds=600, renewed_at=1000)
    assert [claim.state(1060), claim.state(1061)] == [WAITING, waiting]
    assert [claim.replace(slot=1).state(now) for now in (1600, 1601)] == [HELD, holding]


@pytest.fixture
def third(checkout, clock):
    git(checkout, "worktree", "add", "--quiet", "-b", "third", str(checkout.with_name("third")))
    return Bus(checkout.with_name("third"), clock=clock)


def test_the_qa_queue_is_first_come_across_worktrees(bus, side, third):
    bus.qa.claim("smoke")
    assert [each.switch("qa", pr_url=pr(at)).position for at, each in enumerate((third, side, bus), 1)] == [1, 2, 3]
    bus.qa.release("smoke")
    assert bus.qa.next().position == 3 and "qa-pr-1, which is ahead" in side.qa.next().waits_for
    assert not third.qa.next().queued
    third.finish("qa", "PASS", job="qa-pr-1")
    assert third.switch("qa", pr_url=pr(1)).position == 3
    assert bus.qa.next().queued and not side.qa.next().queued


def test_a_waiter_that_lets_its_turn_go_by_is_passed_over_and_keeps_its_place(bus, side, clock):
    bus.qa.claim("smoke")
    side.switch("qa", pr_url=pr(1))
    bus.switch("qa", pr_url=pr(2))
    clock.advance(minutes=30)
    bus.qa.release("smoke")
    clock.advance(119)
    assert bus.qa.next().queued
    assert side.switch("qa", pr_url=pr(3)).position == 3
    clock.advance(2)
    assert side.qa.claim("late").waits_for == "qa-pr-1, which is ahead in the queue"
    assert not bus.qa.next().queued
    bus.finish("qa", "PASS", job="qa-pr-2")
    assert bus.qa.claim("smoke").queued and side.qa.next().job == "qa-pr-1"


@pytest.mark.parametrize("days", YEARS)
def test_a_clock_that_is_wrong_for_a_moment_ends_no_claim_and_no_place(bus, side, clock, days):
    held = bus.switch("qa", pr_url=pr(1))
    side.qa.claim("smoke")
    clock.advance(days=days)
    for _ in range(2):
        assert side.switch("qa", pr_url=pr(2)).position == 2 and "check the clock" in side.qa.next().waits_for
        assert not bus.qa.next().evicted and bus.qa.claim("late").position == 3
    bus.qa.renew("qa-pr-1")
    clock.advance(days=-days)
    assert not bus.qa.next().evicted and side.qa.claim("smoke").position == 1
    assert bus.status().qa.waiting == ("late",)
    assert bus.finish("qa", "PASS", job="qa-pr-1", claim=held.claim).envelope.status == "PASS"


@pytest.mark.parametrize("days", YEARS)
def test_if_the_clock_stays_there_the_dead_still_run_out(bus, clock, days):
    bus.qa.claim("first")
    bus.qa.claim("gone")
    clock.advance(days=days)
    assert bus.switch("qa", pr_url=pr(2)).position == 2
    clock.advance(minutes=91)
    assert [each.job for each in bus.qa.next().evicted] == ["first"] and bus.status().qa.active == "qa-pr-2"


def test_an_old_stamp_that_was_typed_is_expired_at_once(bus, clock):
    bus.qa.claim("first")
    edit(bus.path / "JOBS.md", f'qa_claimed_at: "{stamp(clock.now)}"', 'qa_claimed_at: "2020-01-01T00:00:00Z"')
    assert not bus.qa.claim("second").queued


def test_a_damaged_neighbour_stops_only_a_new_claim(ada, side, clock, warned):
    ada.task.claim(ada.task.add("One").id)
    ada.qa.claim("smoke")
    put(side.path / "JOBS.md", "---\nqa_active: a b\n---\n")
    for _ in range(2):
        clock.advance(minutes=60)
        renew_own_leases(ada._context)
    assert ada.status().qa.age_minutes == 0 and any("JOBS.md" in warning for warning in warned)
    assert stamp(clock.now) in (ada.path / "tasks/task-0001.md").read_text()
    ada.qa.release("smoke")
    with pytest.raises(DamagedFile, match="several jobs"):
        ada.qa.claim("smoke")


@pytest.mark.parametrize("error", [DiskError("Full."), RuntimeError("A bug."), None])
def test_a_lease_is_lost_when_renewals_keep_failing_or_hang(error):
    over = threading.Event()

    def renew():
        if error:
            raise error
        over.wait(60)

    with renewing(renew, 0.1) as lost:
        was_lost = lost.wait(30)
        over.set()
    assert was_lost
