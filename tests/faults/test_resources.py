"""What takes more than one commit: `lock run`, and a hop that takes or gives up a machine's resource."""

import shutil

import pytest

from support import put
from support.interference import calls_of, kill_at

WORKFLOW = """
graphs:
  build: {verdicts: {DONE: deploy}}
  deploy: {holds: staging, verdicts: {LIVE: done}}
resources: {staging: {scope: machine}}
"""


def after_each_kill(home, clock, command):
    """Yields with the home as each kill left it. Only a rename or a removal changes what a reader sees."""
    start, now = shutil.copytree(home, home.with_name("start")), clock.now
    calls = calls_of(command)
    for step in [at for at in range(len(calls)) if at == 0 or calls[at - 1] in ("replace", "unlink")]:
        shutil.rmtree(home)
        shutil.copytree(start, home)
        clock.now = now
        kill_at(step, command)
        yield


def test_a_killed_holder_leaves_its_slot_free(bus, home, clock):
    def hold():
        with bus.lock.hold("db", machine=True, wait=0):
            pass

    bus.init()
    for _ in after_each_kill(home, clock, hold):
        assert bus.lock.take("db", machine=True).slot == 1


@pytest.mark.parametrize("verdicts", [[("build", "DONE")], [("build", "DONE"), ("deploy", "LIVE")]], ids=["in", "out"])
def test_a_frame_is_never_without_its_claim_and_a_claim_without_its_frame_expires(
    verdicts, bus, elsewhere, home, clock
):
    put(home / "workflow.yaml", WORKFLOW)
    bus.start("build", job="a")
    for verdict in verdicts[:-1]:
        bus.finish(*verdict)
    seen = set()
    for _ in after_each_kill(home, clock, lambda: bus.finish(*verdicts[-1])):
        seen.add((bus.status().active == "deploy", bool(bus.lock.list())))
        clock.advance(minutes=91)
        assert elsewhere.lock.take("staging").slot == 1
    assert seen == {(False, False), (False, True), (True, True)}


def test_a_place_without_its_hop_lapses(bus, home, clock):
    put(home / "workflow.yaml", WORKFLOW)
    bus.lock.take("staging")
    bus.start("build", job="a")
    for _ in after_each_kill(home, clock, lambda: bus.finish("build", "DONE")):
        clock.advance(61)
        was_queued = bus.status().active is None
        bus.qa.next()
        assert [each.who for each in bus.lock.list()[0].waiting] == ["a"] * was_queued
