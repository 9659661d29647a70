"""Random valid workflows against a plain model. Every printed command succeeds, and together they drain the bus.

Each seed draws a workflow and a history of several jobs in two worktrees. A failure prints both. To run more of them:

    WORKFLOW_SEEDS=500 .venv/bin/pytest tests/handoff/test_random_workflows.py
"""

import os
import random
import shutil
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from bulma_bus import BadInput, Refused, Workflow
from support import follow, git, offered, put, recorded, words_of

SEEDS = int(os.environ.get("WORKFLOW_SEEDS", "6"))
STEPS = 30
RESOURCES = ("browser", "staging", "qa")


def draw_keys(rng):
    """Graphs that lead on to each other, and graphs that are called and return."""
    leading, called = ["plan", "build", "review", "ship"][: rng.randint(1, 4)], ["test", "lint", "scan"]
    called = called[: rng.randint(0, 3)]
    verdicts = {name: ["PASS", "NO", "off"][: rng.randint(1, 3)] for name in leading + called}

    def others(names, name):
        return [each for each in names if each != name]

    def some(names, chance):
        return [each for each in names if rng.random() < chance]

    graphs = {}
    for name, own in verdicts.items():
        targets = [*others(called, name), "return", "return"]
        if name in leading:
            targets = [*others(leading, name) * 3, "done", "blocked", "return"]
        graph = graphs[name] = {"verdicts": own, "calls": some(others(called, name), 0.5 if name in leading else 0.2)}
        if rng.random() < (0.9 if name in leading else 0.3):
            graph["verdicts"] = {verdict: rng.choice(targets) for verdict in own}
        if rng.random() < 0.4:
            graph["max_laps"] = rng.randint(1, 2)
        if rng.random() < 0.45:
            graph["holds"] = rng.choice(RESOURCES)
        if name != leading[0]:
            graph["requires"] = {each: rng.choice(verdicts[each]) for each in some(others(verdicts, name), 0.15)}
    if required := some(verdicts, 0.1):
        graphs["done"] = {"requires": {each: rng.choice(verdicts[each]) for each in required}}
    resources = {name: {"scope": rng.choice(["repository", "machine"]), "slots": 1} for name in RESOURCES}
    resources["browser"]["slots"] = rng.randint(1, 2)
    return {"graphs": graphs, "resources": resources}


def draw_workflow(rng):
    while True:
        with suppress(BadInput):
            return Workflow.from_dict(draw_keys(rng))


class Job:
    """What the model knows of one job."""

    def __init__(self):
        self.verdicts = {}  # graph: (its latest verdict, the commit)
        self.laps = Counter()
        self.answers = 0


class Team:
    def __init__(self, seed, buses, clock, home):
        self.rng, self.buses, self.clock, self.home = random.Random(seed), buses, clock, home
        self.workflow = draw_workflow(self.rng)
        self.jobs, self.commits = {}, Counter()
        self.bus, self.leases_ran_out = buses[0], False
        print(self.workflow.text)
        for bus in buses:
            self.write_workflow(bus, self.workflow.text)

    def write_workflow(self, bus, text):
        put(bus.checkout / ".bulma" / "workflow.yaml", text)

    def say(self, *words):
        print(f"{self.bus.checkout.name}:", *words)

    def step(self):
        moves = {
            self.follow_a_printed_command: 10,
            self.try_any_hop: 4,
            self.every_printed_command_succeeds: 2,
            self.start: 3,
            self.add_a_worker: 1,
            self.commit: 1.5,
            self.pause: 1,
            self.abort: 0.3,
            self.let_the_leases_run_out: 0.5,
        }
        self.bus = self.rng.choice(self.buses)
        self.clock.advance(1)
        move = self.rng.choices(list(moves), list(moves.values()))[0]
        move()
        self.no_resource_has_too_many_holders()

    def new_job(self):
        self.jobs[job := f"t-{len(self.jobs) + 1}"] = Job()
        return job, self.rng.choice([name for name, graph in self.workflow.graphs.items() if not graph.requires])

    def start(self):
        if not self.bus.status().frames:
            job, graph = self.new_job()
            self.run(f"bulma-bus start {graph} --job {job}")

    def add_a_worker(self):
        job, graph = self.new_job()
        self.say("job add", job, graph)
        with suppress(Refused):
            self.bus.job.add(job, graph)

    def commit(self):
        self.say("git commit")
        git(self.bus.checkout, "commit", "--quiet", "--allow-empty", f"--message={self.clock.now}")
        self.commits[self.bus.checkout] += 1

    def pause(self):
        if job := self.bus.status().job:
            self.say("job pause", job)
            with suppress(Refused):
                self.bus.job.pause(job)

    def abort(self):
        if jobs := [job.id for job in self.bus.status().jobs if not job.finished]:
            self.run(f"bulma-bus job abort {self.rng.choice(jobs)}")

    def let_the_leases_run_out(self):
        self.say("91 minutes pass")
        self.clock.advance(minutes=91)
        self.leases_ran_out = True

    def printed(self):
        """The commands for the main thread and for each worker, but for those that begin a job or only look."""
        briefing = recorded(self.bus)
        commands = offered(briefing)
        for worker in briefing.workers:
            own = self.bus.resume(job=worker.id, worker=True)
            commands += offered(own)
            if any(f"continue or abort {worker.id}" in step.why for step in own.next):
                commands.append(f"bulma-bus job abort {worker.id}")
        return [each for each in commands if words_of(each)[0] != "start" and words_of(each)[:2] != ["job", "list"]]

    def follow_a_printed_command(self):
        if commands := self.printed():
            self.run(self.choose(commands))
        else:
            self.start()

    def choose(self, commands, impatience=0):
        """Giving up is rare at first, or most jobs would end that way."""
        return self.rng.choices(commands, [0.1 + impatience if " abort " in each else 1 for each in commands])[0]

    def every_printed_command_succeeds(self):
        for command in offered(recorded(self.bus)):
            self.say("(undone)", *words_of(command))
            with self.undone():
                follow(self.bus, command)

    @contextmanager
    def undone(self):
        shutil.copytree(self.home, saved := self.home.with_name("saved"))
        yield
        shutil.rmtree(self.home)
        saved.rename(self.home)

    def try_any_hop(self):
        """One that need not be printed. If it is refused, the stack stays, unless its top has lost its resource."""
        if not (frames := self.bus.status().frames):
            return
        graph, job = self.workflow[frames[-1].graph], frames[-1].job
        hops = [f"finish {graph.name} {verdict}" for verdict in graph.verdicts] * 2
        hops += [f"switch {name}" for name in self.workflow.graphs if name != graph.name]
        try:
            self.run(f"bulma-bus {self.rng.choice(hops)} --job {job}")
        except Refused as refusal:
            self.say("refused:", refusal)
            assert self.bus.status().frames == frames or (self.leases_ran_out and graph.holds)

    def run(self, command):
        self.say(*(words := words_of(command)))
        before = self.bus.status().frames
        hop = follow(self.bus, command)
        if getattr(hop, "already_done", False):
            return
        if words[0] == "answer":
            self.jobs[words[1]].answers += 1
        elif words[0] == "finish":
            self.finished(hop, words[1], words[2], before, "--worker" in words)
        elif words[0] in ("start", "switch") and "--worker" not in words:
            self.entered(hop, words[1], before)

    def finished(self, hop, graph, verdict, before, by_a_worker):
        self.jobs[hop.job].verdicts[graph] = (verdict, self.commits[self.bus.checkout])
        if by_a_worker:
            assert self.bus.status().frames == before
            return
        below, target = before[:-1], self.workflow[graph].after(verdict)
        # A graph that was called only for its verdict returns with any, and none is on the stack twice.
        returns = before[-1].for_verdict or target == "return" or target in [frame.graph for frame in below]
        if target in self.workflow and not returns:
            self.entered(hop, target, below)
            return
        assert hop.stack == tuple(frame.graph for frame in below)
        if not below:
            ending = next(job.status for job in self.bus.status().jobs if job.id == hop.job)
            assert ending == ("blocked" if target == "blocked" else "done")
            self.has_verdicts(hop.job, self.workflow.done_requires if ending == "done" else {})

    def entered(self, hop, name, below):
        graph, job = self.workflow[name], self.jobs[hop.job]
        self.has_verdicts(hop.job, graph.requires)
        assert hop.stack == (*(frame.graph for frame in below), *([] if hop.queued else [name]))
        assert graph.holds or not hop.queued
        job.laps[name] += not hop.queued  # a queued hop may yet be withdrawn
        assert graph.max_laps is None or job.laps[name] <= graph.max_laps + job.answers

    def has_verdicts(self, job, required):
        for graph, verdict in required.items():
            assert self.jobs[job].verdicts.get(graph) == (verdict, self.commits[self.bus.checkout])

    def no_resource_has_too_many_holders(self):
        if not self.leases_ran_out:  # after which a frame may not know yet that it has lost its resource
            held = Counter(self.workflow[frame.graph].holds for bus in self.buses for frame in bus.status().frames)
            assert all(held[name] <= resource.slots for name, resource in self.workflow.resources.items())
        for resource in self.bus.lock.list():
            slots = [holder.slot for holder in resource.holders]
            assert len(set(slots)) == len(slots) <= self.workflow.resources[resource.name].slots

    def drain(self):
        """The jobs under way need no workflow file."""
        for bus in self.buses:
            self.write_workflow(bus, self.rng.choice(["", self.workflow.text]))
        for turn in range(250):
            busy = False
            for bus in self.buses:  # in turns, as each may wait for the other
                self.bus = bus
                if commands := self.printed():
                    self.run(self.choose(commands, impatience=turn / 10))
                    self.clock.advance(45)
                    busy = True
            if not busy:
                return
        pytest.fail("The printed commands did not drain the bus.")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_printed_commands_of_any_workflow_succeed_and_drain_the_bus(seed, bus, side, clock, home, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # nothing crashes here, and syncing would take most of the time
    bus.init()
    team = Team(seed, (bus, side), clock, home)
    for _ in range(STEPS):
        team.step()
    team.drain()
    for each in (bus, side):
        status = each.status()
        assert not (status.stack or status.unapplied or status.parked or status.questions)
        assert all(job.finished for job in status.jobs)
        assert each.lock.list() == ()
        assert each.doctor().problems == ()


@pytest.mark.parametrize("scope", ["repository", "machine"])
def test_a_call_for_qa_does_not_wait_behind_a_job_that_needs_its_stack(scope, bus, side, clock, home):
    graphs = {"build": {"calls": ["test"], "verdicts": ["OK"]}, "test": {"holds": "qa", "verdicts": ["PASS"]}}
    put(home / "workflow.yaml", Workflow.from_dict({"graphs": graphs, "resources": {"qa": {"scope": scope}}}).text)
    side.start("test", job="t-1")
    assert bus.start("test", job="t-2").queued
    bus.start("build", job="t-3")
    assert bus.switch("test").queued
    side.finish("test", "PASS")
    if scope == "machine":
        clock.advance(minutes=3)  # the machine's queue knows of no stacks, and gives t-2 its turn first
    assert (bus.qa.next().job, bus.status().stack) == ("t-3", ("build", "test"))
    bus.finish("test", "PASS")
    bus.finish("build", "OK")
    assert (bus.qa.next().job, bus.status().stack) == ("t-2", ("test",))
