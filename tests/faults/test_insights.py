"""`insight add` appends to a file outside any bus, so it has a trial of its own."""

import errno

from bulma_bus import DiskError
from support.interference import before_each_call, calls_of, kill_at
from support.power import Recording


def test_an_observation_is_recorded_whole_and_once_whatever_goes_wrong(bus, home):
    def add(number=2):
        return bus.insight.add(f"f{number}", "An error path has no test.", source="fd", job="dev-1", axis="tests")

    add(1)
    log = home / "insights/observations.jsonl"
    before = log.read_bytes()
    calls = calls_of(add)
    after = log.read_bytes()

    def disk_error_at(step, action):
        def fail(number, *_):
            if number == step:
                raise OSError(errno.EIO, "Input/output error")

        try:
            with before_each_call(fail):
                action()
        except DiskError as error:
            assert "Nothing was changed" in str(error) and log.read_bytes() == before
        else:
            assert log.read_bytes() == after

    for step in range(len(calls)):
        for disturb in (kill_at, disk_error_at):
            log.write_bytes(before)
            disturb(step, add)
            assert log.read_bytes() in (before, after)
            add()
            assert log.read_bytes() == after

    log.write_bytes(before)
    with (recording := Recording({str(log): before})).running():
        add()
    assert {image[str(log)] for cut in recording.cuts for image in cut} == {before, after}
    assert {image[str(log)] for image in recording.cuts[-1]} == {after}

    log.write_bytes(after[:-20])  # a torn line harms neither the retry nor the line before it
    add()
    assert log.read_bytes().startswith(before) and log.read_bytes().endswith(b"\n" + after.removeprefix(before))
