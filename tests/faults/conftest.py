import pytest

from support.scenarios import SCENARIOS, Trial


@pytest.fixture(params=SCENARIOS)
def trial(request, home, bus, side, clock):
    return Trial(request.param, home, bus=bus, side=side, clock=clock)
