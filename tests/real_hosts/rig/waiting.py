import time

PATIENCE_SECONDS = 60  # only a failing test waits this long


def until(condition, what, seconds=PATIENCE_SECONDS):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}."
        time.sleep(0.1)
    return found


def never(condition, what, seconds=6):
    """The absence of an event can only be watched for. A slow machine may hide a fault here, but cannot invent one."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert not condition(), f"There was {what}."
        time.sleep(0.1)
