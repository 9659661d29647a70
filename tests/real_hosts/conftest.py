import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from real_hosts.rig import Claude, Codex, World, npm

# Read now, because each test's environment is cleared of BULMA_ variables.
PROGRAM = Path(os.environ.get("BULMA_TEST_PROGRAM") or Path(sys.executable).with_name("bulma-bus")).absolute()
NPM_FOLDER = os.environ.get("BULMA_TEST_NPM")


@pytest.fixture(scope="session")
def host_programs(pytestconfig):
    return npm.install(Path(NPM_FOLDER or pytestconfig.cache.mkdir("hosts")).absolute())


@pytest.fixture
def world(request, host_programs):
    assert request.node.get_closest_marker("hosts"), "A test that runs a host needs the `hosts` marker."
    with ExitStack() as cleanup:
        # Not tmp_path, which is too long for the path of Codex's socket.
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hosts-"))).resolve()
        world = World(root, PROGRAM, host_programs)
        cleanup.callback(world.close)
        yield world
        print(world.describe())  # pytest shows this if the test failed


@pytest.fixture
def claude(world):
    return Claude(world)


@pytest.fixture
def codex(world):
    return Codex(world)


@pytest.fixture(params=["claude", "codex"])
def host(request):
    return request.getfixturevalue(request.param)
