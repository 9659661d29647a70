import pytest

from support.scenarios import SCENARIOS
from support.trial import Trial


@pytest.fixture(params=SCENARIOS)
def trial(request, home, bus, side, clock, agent, checkout, monkeypatch):
    monkeypatch.setattr("bulma_bus.api.context.at_a_terminal", lambda: True)  # `bus` is the person's
    return Trial(request.param, home, bus=bus, side=side, clock=clock, agent=agent, checkout=checkout)
