"""Stack, slot and queue against a plain model, and the printed commands from every state that it reaches."""

import shutil
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from bulma_bus import Bus, Refused
from support import Clock, drain, follow, offered, pr

JOBS = st.sampled_from(["dev-1", "dev-2", "dev-3"])
VERDICTS = {"qa": "FAIL", "triage": "PR_BUG"}


class Model:
    def __init__(self):
        self.frames = []  # (graph, job)
        self.holder = None
        self.dead = None
        self.queue = []
        self.senders = {}
        self.frameless = set()

    @property
    def graphs(self):
        return [graph for graph, _ in self.frames]

    @property
    def below_qa(self):
        return self.frames[: self.graphs.index("qa")] if "qa" in self.graphs else self.frames

    def end_claim(self):
        self.frames, self.holder, self.dead = self.below_qa, None, None

    def is_turn_of(self, job):
        return (not self.holder or self.dead) and self.queue[0] == job

    def take(self, job):
        self.end_claim()
        self.leave_queue(job)
        self.holder = job

    def start_if_possible(self, job):
        below = self.below_qa
        if self.is_turn_of(job) and (not below or (below[-1][0] in ("developer", "lstm") and len(below) < 3)):
            self.take(job)
            self.frames = [*(below or [(self.senders[job], job)]), ("qa", job)]

    def leave_queue(self, job):
        self.queue = [other for other in self.queue if other != job]
        self.frameless.discard(job)


class HandOff(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=Path.cwd().parent))
        self.home, self.clock, self.model, self.known = self.folder / "home", Clock(), Model(), set()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("BULMA_HOME", str(self.home))
            self.bus = Bus(self.folder, clock=self.clock)

    def expect(self, allowed):
        return nullcontext() if allowed else pytest.raises(Refused)

    @contextmanager
    def undone(self):
        shutil.copytree(self.home, saved := self.folder / "saved")
        yield
        shutil.rmtree(self.home)
        saved.rename(self.home)

    @precondition(lambda self: not self.model.frames)
    @rule(job=JOBS, graph=st.sampled_from(["developer", "lstm", "reviewer"]))
    def start(self, job, graph):
        self.bus.start(graph, job=job, pr_url=pr(job[-1]))
        self.known.add(job)
        self.revive(job)
        self.model.frames = [(graph, job)]

    def revive(self, job):
        """An abandoned claim is ended when its job's folder comes back."""
        if self.model.holder == job and self.model.dead == "abandoned":
            self.model.end_claim()

    @rule(job=JOBS, sender=st.sampled_from(["developer", "lstm"]))
    def ask_for_qa(self, job, sender):
        model = self.model
        if job == model.holder:
            return
        self.bus.switch("qa", job=job, pr_url=pr(job[-1]), sender=sender)
        self.known.add(job)
        model.senders[job] = sender
        model.frameless.discard(job)
        model.queue += [job] * (job not in model.queue)
        model.start_if_possible(job)

    @precondition(lambda self: self.model.frames and self.model.dead != "abandoned")
    @rule(graph=st.sampled_from(["triage", "reviewer", "lstm"]))
    def switch(self, graph):
        model = self.model
        fits = model.graphs[-1] == "qa" if graph == "triage" else len(model.frames) < 3
        allowed = fits and graph not in model.graphs
        with self.expect(allowed):
            self.clock.advance(0.001)
            self.bus.switch(graph, body=str(self.clock.now))
        if allowed:
            self.signs_life()
            model.frames.append((graph, model.frames[-1][1]))

    def signs_life(self):
        if "qa" in self.model.graphs or self.model.frames[-1][1] == self.model.holder:
            self.model.dead = None

    @precondition(lambda self: self.model.frames and self.model.dead != "abandoned")
    @rule()
    def finish(self):
        graph, job = self.model.frames[-1]
        self.bus.finish(graph, VERDICTS.get(graph), job=job)
        self.signs_life()
        self.model.end_claim() if graph == "qa" else self.model.frames.pop()

    @rule()
    def qa_next(self):
        model = self.model
        self.bus.qa.next()
        if model.dead:
            model.end_claim()
        if model.queue and model.queue[0] not in model.frameless:
            model.start_if_possible(model.queue[0])

    @rule(job=JOBS)
    def claim(self, job):
        model = self.model
        if job == model.holder:
            return
        self.bus.qa.claim(job)
        if job not in model.queue:
            model.queue.append(job)
            model.frameless.add(job)
        if model.is_turn_of(job):
            model.take(job)

    @rule(job=JOBS)
    def renew(self, job):
        allowed = job == self.model.holder and self.model.dead != "abandoned"
        with self.expect(allowed):
            self.bus.qa.renew(job)
        if allowed:
            self.model.dead = None

    @precondition(lambda self: self.model.holder)
    @rule()
    def release(self):
        self.bus.qa.release(self.model.holder)
        self.model.end_claim()

    @rule()
    def let_the_lease_run_out(self):
        self.clock.advance(minutes=91)
        self.model.dead = self.model.dead or (self.model.holder and "expired")
        for job in list(self.model.frameless):
            self.model.leave_queue(job)

    @precondition(lambda self: self.model.holder and self.model.dead != "abandoned")
    @rule()
    def lose_the_holders_folder(self):
        shutil.rmtree(self.bus.path / "jobs" / self.model.holder)
        self.model.dead = "abandoned"

    @precondition(lambda self: self.model.frames and self.model.dead != "abandoned")
    @rule()
    def pause(self):
        allowed = len(self.model.frames) == 1 and self.model.graphs != ["qa"]
        with self.expect(allowed):
            self.bus.job.pause(self.model.frames[0][1])
        if allowed:
            self.model.frames = []

    @rule(job=JOBS)
    def abort(self, job):
        model = self.model
        if job in self.known:
            self.bus.job.abort(job)
            if model.holder == job:
                model.end_claim()
            model.frames = [frame for frame in model.frames if frame[1] != job]
            model.leave_queue(job)

    @precondition(lambda self: self.home.exists())
    @rule()
    def every_printed_command_succeeds(self):
        for command in offered(self.bus.resume()):
            with self.undone():
                follow(self.bus, command)

    @invariant()
    def agrees_with_the_model(self):
        status, model = self.bus.status(), self.model
        assert [(frame.graph, frame.job) for frame in status.frames] == model.frames
        assert (status.qa.active, list(status.qa.waiting)) == (model.holder, model.queue)
        assert status.qa.state == (model.dead or ("held" if model.holder else "free"))
        assert not {job.id for job in status.jobs if job.finished} & {model.holder, *model.queue}

    def teardown(self):
        drain(self.bus)
        assert self.bus.doctor().ok
        shutil.rmtree(self.folder)


@pytest.mark.parametrize("steps", [15, 40])
def test_the_bus_follows_the_model_and_its_printed_commands_succeed_and_drain_it(steps, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # nothing crashes here, and syncing would take most of the time
    run_state_machine_as_test(HandOff, settings=settings(max_examples=800 // steps, stateful_step_count=steps))
