"""The few reaches into the package, for what nothing public can show: limits, races, the work done, and shortcuts.

A test imports from `bulma_bus` itself or from here, so that a change inside the package is followed in one file.
"""

import pkgutil

from bulma_bus import Bus

# Limits and pauses that no test could wait for, by the module that reads each.
LIMITS = {
    "ARRIVAL_SECONDS": "waking.tmux",
    "FIRST_PAUSE_SECONDS": "runner.fallbacks",
    "GRACE_SECONDS": "runner.launcher",
    "JOB_LAUNCHES": "runner.stack",
    "KEEP_FINISHED": "handoff.job_table",
    "LONGEST_PAUSE_SECONDS": "core.keepalive",
    "LOOK_AGAIN_SECONDS": "waking.attending",
    "LOOK_SECONDS": "runner.launcher",
    "MOST_READ": "handoff.story",
    "NOTICE_SECONDS": "runner.notices",
    "QUIET_SECONDS": "waking.tmux",
    "RETRY_SECONDS": "waking.attending",
    "SETTLING_SECONDS": "tasks.files",
}
# The places at which a test counts calls, steps in, or saves time.
SEAMS = {
    "a file is read": "core.disk.read",
    "a task is read": "tasks.files.TaskBoard.read",
    "the next task is sought": "tasks.claims.next_for",
    "a claim is about to commit": "tasks.work.task_of",
    "a claim waits": "tasks.work.wait_for",
    "prune has planned": "setup.prune._carry_out",
    "a launch is briefed": "runner.launcher.Launcher.printed",
    "git is asked for the head": "core.git.head",
    "install reads a skill": "setup.install.skill_files",
}


def _find(name):
    return pkgutil.resolve_name(f"bulma_bus.{name}")


def limit(monkeypatch, **values):
    for name, value in values.items():
        monkeypatch.setattr(_find(LIMITS[name]), name, value)


def replace(monkeypatch, seam, stand_in):
    owner, _, name = SEAMS[seam].rpartition(".")
    monkeypatch.setattr(_find(owner), name, stand_in)


def watch(monkeypatch, seam, first=lambda: None):
    """The arguments of each call from now on. `first` runs before each."""
    calls, original = [], _find(SEAMS[seam])

    def watched(*given, **options):
        calls.append(given)
        first()
        return original(*given, **options)

    replace(monkeypatch, seam, watched)
    return calls


def without_session(bus):
    """A bus with the same checkout, clock and warnings."""
    store = bus._context.store
    return Bus(bus.checkout, clock=store.clock, on_warning=store.warn)


def recorded(bus):
    """`resume` without what git and the transcripts add, for the tests that ask thousands of times."""
    return _find("overview.resume.recorded")(bus._context)


def commands():
    """Every command as it is declared."""
    return _find("front.registry.all_commands")()


def mcp_tools():
    return _find("front.mcp.tools")("all")


def editing_tools():
    """The tools that edit files, as the sessions know them and as the hosts do."""
    by_host = (host.editing_tools for host in _find("hosts.known.HOSTS").values())
    return set(_find("agents.sessions.EDITING_TOOLS")), set().union(*by_host)


def how_to_add(package):
    """The advice for a missing extra, none of which is missing where the tests run."""
    return _find("core.program.how_to_add")(package)
