import pytest

from bulma_bus import Bus
from support import put

CAPPED = """
graphs:
  build: {verdicts: {DONE: review, STUCK: blocked}, max_laps: 1}
  review: {verdicts: {PASS: done, FAIL: build, NO: blocked}}
"""


@pytest.fixture
def workflow(checkout):
    put(checkout / ".bulma" / "workflow.yaml", CAPPED)


@pytest.fixture
def person(clock, warned, tmp_path, terminal):
    """The user at their own terminal, in a folder outside git."""
    return Bus(tmp_path / "home", clock=clock, on_warning=warned.append)
