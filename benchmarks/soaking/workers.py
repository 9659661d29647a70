"""What the processes do. Each remembers nothing, since it may be killed and replaced at any instant."""

import os
import random
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from bulma_bus import BadInput, Briefing, Bus, Hop, Refused, RunEvent
from bulma_bus.core.text import Step
from soaking.history import note

HERE = Path(__file__).resolve().parent
COLLEAGUES = 8
AGENT = ("sh", str(HERE / "agent.sh"))
CHECK = shlex.join(("sh", str(HERE / "check.sh")))
BRANCH = "night"  # on which `run` lands


class Worker:
    longest_rest = 0.05  # between two steps
    exposure = 1.0  # how often it is killed or stopped, beside the others

    def __init__(self, name: str, repository: str, checkout: Path) -> None:
        self.name, self.repository, self.checkout = name, repository, checkout
        self.bus = Bus(checkout, agent=name, on_warning=lambda text: note("warning", name, text))
        self.chance = random.Random()

    def run(self, seed: int) -> None:
        """In a process of its own, for as long as its parent lives."""
        parent = os.getppid()
        os.setpgid(0, 0)  # or `lock run` would lend our terminal to its command
        os.chdir(self.checkout)
        self.chance.seed(seed)
        while os.getppid() == parent:
            try:
                self.step()
            except Refused:
                pass
            except Exception as error:
                note("error", f"{self.name}: {error!r}")
            time.sleep(self.chance.uniform(0, self.longest_rest))

    def step(self) -> None:
        raise NotImplementedError

    def take_up(self) -> Sequence[Step]:
        """When the bus is drained: what it prints for the work that this worker could finish now."""
        return ()

    def read(self) -> None:
        with self.bus.read() as inbox:
            for message in inbox.messages:
                note("seen", message.id)
                if message.kind == "result" and message.body.startswith(f"{message.task} is completed"):
                    note("result", self.repository, message.task, message.id)

    def add_task(self, most: int) -> None:
        if len(unfinished := self.bus.task.list()) < most:
            needs = [self.chance.choice(unfinished).id] if unfinished and self.chance.random() < 0.5 else []
            note("added", self.repository, self.bus.task.add("A task", needs=needs).id)

    def look(self) -> Briefing:
        briefing = self.bus.resume()
        if briefing.problems:
            note("error", f"{self.name}: {briefing.problems}")
        return briefing

    def timed(self, action: Callable[[], object]) -> None:
        """For one that waits for nothing but the commit lock."""
        began = time.monotonic()
        try:
            action()
        finally:
            note("took", time.monotonic() - began)


class Colleague(Worker):
    """Mail, tasks and the built-in QA slot, which it claims with no frame."""

    def step(self) -> None:
        self.timed(self.chance.choice((self.qa, self.send, self.send, self.read, self.add, self.work, self.look)))

    def take_up(self) -> Sequence[Step]:
        status = self.bus.status()
        if f"qa-{self.name}" in (status.qa.active, *status.qa.waiting):
            return self.claim_qa().next
        return self.bus.task.claim(next=True).next

    def qa(self) -> None:
        asked = time.monotonic()
        hop = self.claim_qa()
        if hop.queued:
            return
        note("claimed", hop.claim, asked, time.monotonic())
        time.sleep(self.chance.uniform(0, 0.02))
        ending = time.monotonic()
        if not self.end_qa(hop.claim).already_done:
            note("ended", hop.claim, ending)

    def claim_qa(self) -> Hop:
        return self.bus.qa.claim(f"qa-{self.name}")

    def end_qa(self, claim: str) -> Hop:
        return self.bus.qa.release(f"qa-{self.name}", claim=claim)

    def send(self) -> None:
        note("sent", self.bus.send(f"w{self.chance.randrange(COLLEAGUES)}", "Hello.").id)

    def add(self) -> None:
        self.add_task(most=20)

    def work(self) -> None:
        task = self.bus.task.claim(next=True)
        time.sleep(self.chance.uniform(0, 0.02))
        if not self.bus.task.done(task.id, claim=task.claim).already_done:
            note("completed", self.repository, task.id)


class FramedColleague(Colleague):
    """The same, with a worktree and a stack for its QA runs."""

    def take_up(self) -> Sequence[Step]:
        here = self.bus.resume()
        if here.stack or here.qa.waiting:
            return here.next
        return self.bus.task.claim(next=True).next

    def claim_qa(self) -> Hop:
        return self.bus.start("qa", job=f"qa-{self.name}", branch="main")

    def end_qa(self, claim: str) -> Hop:
        return self.bus.finish("qa", "PASS", job=f"qa-{self.name}", claim=claim)


class Shipper(Worker):
    """Takes one job after another through workflow.yaml, whose frames hold the resources."""

    def step(self) -> None:
        self.timed(self.hop)

    def take_up(self) -> Sequence[Step]:
        return self.bus.resume().next

    def hop(self) -> None:
        here = self.look()
        if any(" qa next" in command for step in here.next for command in step.commands):
            self.bus.qa.next()
        elif not here.frame:
            note("started", self.name, self.bus.start("build", job=f"job-{self.chance.getrandbits(48):x}").job)
        elif here.active != "build":
            self.use(here)
        elif here.result and here.result.status == "PASS":
            self.bus.finish("build", "DONE", job=here.job)
        else:
            self.bus.switch("e2e", job=here.job)

    def use(self, here: Briefing) -> None:
        """A verdict that is accepted shows that the slot was held all the while."""
        if not here.holds:  # the machine's claim was ended while `resume` was reading
            return
        (held,) = here.holds
        line = ("using", resource_key(held.resource, self.repository), held.slot, held.claim)
        note(*line)
        time.sleep(self.chance.uniform(0, 0.1))
        note(*line)
        good, bad = {"e2e": ("PASS", "FAIL"), "release": ("SHIPPED", "REDO")}[here.active]
        verdict = self.chance.choice((good, good, good, bad))
        if not self.bus.finish(here.active, verdict, job=here.job, claim=here.frames[-1].token).already_done:
            note("judged", held.claim)
            if verdict == "SHIPPED":
                note("shipped", self.name, here.job)


class Locker(Worker):
    """Runs a command under `lock run`, with the resources that the frames hold too."""

    longest_rest = 0.6

    def step(self) -> None:
        name = self.chance.choice(("browser", "browser", "staging"))
        command = ("sh", str(HERE / "use.sh"), resource_key(name, self.repository), f"{self.chance.getrandbits(64):x}")
        if status := self.bus.lock.run(name, command).exit_status:
            note("error", f"{self.name}: the command of lock run exited with {status}")


class Runner(Worker):
    """Fills the board, answers what waits in the inbox, and starts `run --land`. Some runs make jobs of the tasks."""

    longest_rest = 2
    exposure = 0.2  # or a run would seldom live to reach a landing

    def step(self) -> None:
        self.read()
        for item in self.bus.inbox().items:
            if item.answerable and self.chance.random() < 0.5:
                with suppress(BadInput):  # the other runner was quicker
                    self.bus.answer(item.id, "Go on.")
                    note("answered", item.id)
        for _ in range(3):
            self.add_task(most=6)
        graph = self.chance.choice((None, None, "fix"))
        self.bus.run_agents(AGENT, tasks=True, parallel=2, graph=graph, check=CHECK, land=BRANCH, on_event=self.report)

    def report(self, event: RunEvent) -> None:
        if (event.kind, event.text) == ("outcome", "done"):
            note("completed", self.repository, event.subject)
        elif event.text.startswith("sent back"):
            note("sent back", event.subject, event.text)


def resource_key(name: str, repository: str) -> str:
    """Each repository has browsers of its own, and the machine has one staging."""
    return name if name == "staging" else f"{name} of {repository}"
