"""Every command that changes a bus, each with a bus on which it has something to do."""

import shutil
from types import SimpleNamespace

from support import files, pr, put
from support.interference import calls_of


def developing(w):
    w.bus.start("developer", job="dev-1", pr_url=pr(1), body="The ticket.")


def in_qa(w):
    developing(w)
    w.bus.switch("qa", body="Test it.")


def with_a_waiter(w):
    in_qa(w)
    w.bus.switch("qa", pr_url=pr(2))


def in_triage(w):
    in_qa(w)
    w.bus.switch("triage")


def expired(w):
    with_a_waiter(w)
    w.clock.advance(minutes=91)


def expired_elsewhere(w):
    w.side.switch("qa", pr_url=pr(2))
    w.clock.advance(minutes=91)


def with_a_worker(w):
    developing(w)
    w.bus.job.add("dev-2", "developer", pr_url=pr(2))


def with_a_parked_request(w):
    with_a_worker(w)
    w.bus.switch("reviewer", job="dev-2", worker=True)


def in_a_node(w):
    in_qa(w)
    w.bus.node.enter("plan")
    w.clock.advance(5)


def untidy(w):
    w.bus.init()
    put(w.bus.path / "STACK.md", "# Stack\n- developer\n")
    put(w.bus.path / "JOBS.md", "---\r\nqa_waiting: [dev-1]\r\n---\r\n")


def nothing(w):
    pass


SCENARIOS = {
    "start": (nothing, developing),
    "switch": (developing, lambda w: w.bus.switch("reviewer", body="x" * 70_000)),
    "switch qa": (developing, lambda w: w.bus.switch("qa")),
    "switch qa, queued": (in_qa, lambda w: w.bus.switch("qa", pr_url=pr(2))),
    "switch qa, taking over elsewhere": (expired_elsewhere, lambda w: w.bus.switch("qa", pr_url=pr(1))),
    "finish qa": (with_a_waiter, lambda w: w.bus.finish("qa", "PASS", job="dev-1")),
    "finish triage": (in_triage, lambda w: w.bus.finish("triage", "PR_BUG")),
    "finish developer": (developing, lambda w: w.bus.finish("developer")),
    "state": (in_a_node, lambda w: w.bus.state(fields={"checked": "login"})),
    "node enter": (in_qa, lambda w: w.bus.node.enter("plan")),
    "node exit": (in_a_node, lambda w: w.bus.node.exit("plan")),
    "qa next": (expired, lambda w: w.bus.qa.next()),
    "qa claim": (developing, lambda w: w.bus.qa.claim("smoke")),
    "qa renew": (expired, lambda w: w.bus.qa.renew("dev-1")),
    "qa release": (in_triage, lambda w: w.bus.qa.release("dev-1")),
    "job add": (developing, lambda w: w.bus.job.add("dev-2", "developer")),
    "job set": (developing, lambda w: w.bus.job.set("dev-1", {"tracker": "A-1"})),
    "job continue": (with_a_parked_request, lambda w: w.bus.job.continue_("dev-2")),
    "job pause": (developing, lambda w: w.bus.job.pause("dev-1")),
    "job abort": (in_triage, lambda w: w.bus.job.abort("dev-1")),
    "switch --worker": (with_a_worker, lambda w: w.side.switch("qa", job="dev-2", worker=True)),
    "finish --worker": (with_a_worker, lambda w: w.side.finish("developer", job="dev-2", worker=True)),
    "doctor --fix": (untidy, lambda w: w.bus.doctor(fix=True)),
}


class Trial:
    """A scenario that can be put back to its start, with the bus as it reads and as it lies before and after."""

    def __init__(self, name, home, **world):
        self.home, self.world = home, SimpleNamespace(**world)
        self.bus, self.side = self.world.bus, self.world.side
        prepare, self._command = SCENARIOS[name]
        home.mkdir(exist_ok=True)
        prepare(self.world)
        self.save("start")
        self.before = self.settle()
        self.restore("start")
        self.calls = calls_of(self.command)
        self.after = self.settle()
        assert self.before != self.after

    def command(self):
        return self._command(self.world)

    def save(self, name):
        shutil.rmtree(self.home.with_name(name), ignore_errors=True)
        shutil.copytree(self.home, self.home.with_name(name))

    def restore(self, name):
        shutil.rmtree(self.home)
        shutil.copytree(self.home.with_name(name), self.home)

    def settle(self):
        """How the bus reads now, and its files after the next write."""
        reading = [(bus.resume(), bus.envelopes(), bus.report()) for bus in (self.bus, self.side)]
        calls_of(self.bus.init)
        return reading, files(self.home)

    def outcome(self):
        """`before` or `after`. Anything else fails."""
        found = self.settle()
        name = "before" if found == self.before else "after"
        assert found == getattr(self, name)
        assert self.bus.doctor().ok
        return name
