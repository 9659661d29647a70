import pytest

from bulma_bus.services.unattended.launcher import Launcher


@pytest.fixture
def unbriefed(monkeypatch):
    """For the tests that read no briefing, since each costs a process."""
    monkeypatch.setattr(Launcher, "printed", lambda *_: "")
