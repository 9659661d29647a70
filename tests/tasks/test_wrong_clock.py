"""A clock that is wrong for a moment destroys nothing."""

import pytest

from bulma_bus import Refused
from support import as_person

YEARS = 5 * 365


@pytest.mark.parametrize("days", [YEARS, -YEARS, 1])
def test_a_task_and_its_holder_come_through(ada, bob, clock, days):
    ada.task.claim(ada.task.add("One", budget={"seconds": 600}).id)
    clock.advance(100)
    ada.task.renew(1)
    clock.advance(days=days)
    ada.task.renew(1)
    ada.task.renew(1)
    clock.advance(days=-days)
    assert bob.agents()[0].present
    with pytest.raises(Refused, match="held by ada"):
        bob.task.claim(1)
    assert ada.task.renew(1).spent["seconds"] == 100
    clock.advance(501)
    with pytest.raises(Refused, match="601 of its budget"):
        ada.task.renew(1)


def test_a_stamp_from_the_future_makes_nobody_immortal(ada, bob, clock):
    ada.task.claim(ada.task.add("One").id)
    clock.advance(days=YEARS)
    ada.task.renew(1)
    clock.advance(days=-YEARS, minutes=91)
    assert not bob.agents()[0].present and bob.task.claim(1).holder == "bob"


def test_a_task_that_a_clock_an_hour_ahead_exhausted_can_be_reopened(ada, clock):
    ada.task.claim(ada.task.add("One", budget={"seconds": 600}).id)
    clock.advance(3600)
    with pytest.raises(Refused, match="exhausted"):
        ada.task.renew(1)
    clock.advance(-3600)
    assert ada.task.retry(1).spent["seconds"] == 0
    ada.task.claim(1)
    assert ada.task.done(1).state == "completed"


def test_an_approval_that_a_wrong_clock_refused_still_works(ada, clock):
    ada.task.claim(ada.task.add("One").id)
    code = as_person("approval grant deploy --task 1 --json").json["code"]
    for days, cause in ((YEARS, "expired"), (-YEARS, "clock")):
        clock.advance(days=days)
        with pytest.raises(Refused, match=cause):
            ada.approval.use(code, task=1, operation="deploy")
        clock.advance(days=-days)
    assert ada.approval.use(code, task=1, operation="deploy").used_by == "ada"
