"""`lock take`, `release`, `list` and `hold`, on the test's clock."""

import pytest

from bulma_bus import BadInput, DamagedFile, LeaseLost, Refused, TimedOut
from support import cli, edit, files, follow, inside, pr, put


def test_slots_are_numbered_and_the_queue_is_served_in_order_across_worktrees(bus, side):
    first, second, third, fourth = (each.lock.take("browser", slots=2) for each in (bus, side, side, bus))
    assert [each.slot for each in (first, second, third, fourth)] == [1, 2, None, None]
    assert (third.position, fourth.position) == (1, 2)
    follow(bus, first.release)
    assert follow(bus, fourth.renew).queued and bus.lock.take("browser", slots=2).position == 3
    assert follow(side, third.renew).slot == 1
    (listed,) = bus.lock.list()
    assert [each.claim for each in listed.holders] == [third.claim, second.claim]
    assert listed.waiting[0].claim == fourth.claim


def test_only_a_machines_resource_is_shared_between_repositories(bus, elsewhere, home):
    assert bus.lock.take("own").slot == elsewhere.lock.take("own").slot == 1
    held = bus.lock.take("db", machine=True)
    waiter = elsewhere.lock.take("DB", machine=True)
    assert str(bus.checkout) in waiter.waits_for
    assert f"| {held.claim} | 1 |" in (home / "machine/resources/db.md").read_text()
    follow(bus, held.release)
    assert follow(elsewhere, waiter.renew).slot == 1
    assert bus.doctor().ok and len(cli("status --all --json").json["checkouts"]) == 2


def test_the_smallest_number_of_slots_applies_while_its_caller_holds_or_waits(bus):
    wide = bus.lock.take("pool", slots=3)
    narrow, late = bus.lock.take("pool", slots=1), bus.lock.take("pool", slots=3)
    assert narrow.queued and late.queued and bus.lock.list()[0].slots == 1
    follow(bus, wide.release)
    assert follow(bus, narrow.renew).slot == 1 and follow(bus, late.renew).queued
    follow(bus, narrow.release)
    assert follow(bus, late.renew).slot == 1 and bus.lock.take("pool", slots=3).slot == 2


def test_a_claim_lasts_while_it_is_renewed_and_until_its_slot_is_needed(bus, clock, warned):
    held = bus.lock.take("db")
    clock.advance(minutes=200)
    assert bus.lock.list()[0].holders[0].expired and follow(bus, held.renew).slot == 1
    clock.advance(minutes=89)
    assert bus.lock.take("db").queued
    clock.advance(minutes=2)  # in which that place lapses, too
    assert bus.lock.take("db").slot == 1 and "expired" in warned[0]
    for command in (held.renew, held.release):
        with pytest.raises(LeaseLost):
            follow(bus, command)


def test_a_clock_that_is_far_off_ends_no_claim_at_once(bus, clock):
    bus.lock.take("db")
    clock.advance(days=400)
    assert bus.lock.take("db").queued
    clock.advance(minutes=91)
    assert bus.lock.take("db").slot == 1


@pytest.mark.parametrize("name", ["db", "qa"])
def test_a_release_can_be_repeated_and_needs_the_right_token(name, bus):
    held, waiter = bus.lock.take(name), bus.lock.take(name)
    with pytest.raises(LeaseLost):
        bus.lock.release(name, claim="c00000000")
    for each in (waiter, held):
        assert [follow(bus, each.release).already_done for _ in range(2)] == [False, True]
        with pytest.raises(LeaseLost):
            follow(bus, each.renew)
    assert bus.lock.list() == ()


@pytest.mark.parametrize("name", ["db", "qa"])
def test_a_block_keeps_its_slot_until_it_ends_and_a_wait_that_fails_leaves_no_place(name, bus, clock):
    with pytest.raises(ZeroDivisionError), bus.lock.hold(name) as hold:
        clock.advance(days=1)
        with pytest.raises(TimedOut), bus.lock.hold(name, wait=0):
            pass
        with pytest.raises(TimedOut):
            bus.lock.take(name, wait=0)
        with pytest.raises(Refused, match="still runs"):
            bus.lock.release(name, claim=hold.claim)
        (listed,) = bus.lock.list()
        assert ([each.claim for each in listed.holders], listed.waiting, hold.slot) == ([hold.claim], (), 1)
        raise ZeroDivisionError
    assert bus.lock.list() == () and not list(bus.path.glob("jobs/lock-run-*"))


def test_the_resource_qa_is_the_qa_slot(bus, side):
    held = side.lock.take("qa")
    assert f"lock-{held.claim}" in (side.path / "JOBS.md").read_text()
    assert bus.switch("qa", pr_url=pr(1)).queued
    follow(bus, held.release)
    running = bus.qa.next()
    waiter = side.lock.take("qa")
    assert waiter.queued and bus.lock.list()[0].holders[0].claim == running.claim
    bus.finish("qa", "PASS", job=running.job)
    assert follow(side, waiter.renew).slot == 1


@pytest.mark.parametrize(
    "line",
    [
        "take qa --slots 2",
        "take qa --machine",
        "take db --slots 0",
        "take ../db",
        "release db",
        "run db",
        "run db -- ./no",
    ],
)
def test_bad_input_takes_nothing(line, bus):
    cli(f"lock {line}", code=2)
    assert bus.lock.list() == ()


def test_a_damaged_file_stops_only_its_own_resource(bus, home, warned):
    bus.lock.take("db")
    edit(bus.path / "resources/db.md", "| 1 |", "| one |")
    before = files(home)
    with pytest.raises(DamagedFile, match=r"db\.md:\d+: slot is 'one'"):
        bus.lock.take("db")
    assert files(home) == before and bus.lock.take("other").slot == 1
    assert [each.name for each in bus.lock.list()] == ["other"] and "db.md" in warned[0]
    assert [each.path for each in bus.doctor().problems] == [str(bus.path / "resources/db.md")]


def test_the_command_line_prints_the_token_and_gives_a_command_its_slot():
    token = cli("lock take browser --slots 2 --json").json["claim"]
    assert f"claim: {token}" in cli(f"lock take browser --claim {token}").out
    assert "holds slot 1 of 2" in cli("lock list").out
    assert cli("lock run browser --slots 2 -- sh -c 'echo $BULMA_SLOT; exit 7'", code=7).out == "2\n"
    assert cli("lock run browser --wait 0 -- echo ran", code=4).out == ""


def test_running_a_command_is_neither_allowed_beforehand_nor_a_tool(bus):
    assert next(each for each in inside.commands() if each.name == "lock run").access.permission == "asks"
    assert {name for name in inside.mcp_tools() if name.startswith("lock_")} == {
        "lock_take",
        "lock_release",
        "lock_list",
    }
    with pytest.raises(BadInput):
        bus.lock.run("db", "echo hello")


@pytest.mark.parametrize("replacement", ["", "graphs: [", "resources: {other: {slots: 2}}"])
def test_an_unfinished_jobs_declaration_outlasts_the_workflow_file(replacement, bus, elsewhere, checkout):
    text = "graphs: {ship: {verdicts: [DONE], holds: db}}\nresources: {db: {scope: machine}}"
    file = put(checkout / ".bulma/workflow.yaml", text)
    elsewhere.lock.take("db", machine=True)
    assert bus.start("ship", job="t-1").queued
    file.write_text(replacement)
    taken = bus.lock.take("db")
    assert (taken.scope, taken.position) == ("machine", 2)
    with pytest.raises(BadInput, match="unfinished job t-1"):
        bus.lock.take("db", slots=2)
    cli("job abort t-1")
    assert bus.lock.take("db").scope == "repository"


@pytest.mark.parametrize("machine", [True, False])
def test_a_forgotten_machine_waits_for_the_holder_in_either_order(machine, bus, elsewhere, clock):
    held = elsewhere.lock.take("db", machine=machine)
    queued = bus.lock.take("db", machine=not machine)
    assert held and not queued and str(elsewhere.checkout) in queued.waits_for
    follow(elsewhere, held.release)
    assert bus.lock.take("db", claim=queued.claim)
    clock.advance(minutes=91)
    assert elsewhere.lock.take("db", machine=machine)
    with pytest.raises(LeaseLost):
        bus.lock.take("db", claim=queued.claim)


def test_only_a_holder_exits_with_0(bus):
    for first, second in (("lock take db", "lock take db"), ("qa claim a", "qa claim b")):
        cli(first)
        assert "Queued" in cli(second, code=4).out
    assert bus.qa.claim("a") and not bus.qa.claim("b")


def test_an_emptied_file_frees_nothing(bus):
    cli("lock take db")
    put(bus.path / "resources/db.md", "")
    assert "empty or cut short" in cli("lock take db", code=1).err


@pytest.mark.parametrize("line", ["lock run db {} -- true", "lock take db {}", "qa run j-1 {} -- true"])
def test_a_command_says_once_that_it_waits(line):
    cli("lock take db")
    cli("lock take qa")
    assert "Queued" not in cli(line.format("--wait 0"), code=4).err
    waited = cli(line.format("--wait 0.3"), code=4)
    notice, _ = waited.err.splitlines()
    assert "at position 1. Waiting up to 0." in notice and waited.out == ""
    assert "someone by hand" in notice or "lock-c" in notice
