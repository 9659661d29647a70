"""Working out whose each frame is, also for frames that were pushed by hand."""

from __future__ import annotations

from bulma_bus.frozen import Frozen
from bulma_bus.handoff.envelopes import Envelope, Envelopes
from bulma_bus.handoff.job_table import WORKER, JobTable
from bulma_bus.handoff.stack import Frame, Stack
from bulma_bus.handoff.state import States
from bulma_bus.handoff.workflow import Workflow


class Owners(Frozen):
    workflow: Workflow
    jobs: JobTable
    envelopes: Envelopes
    states: States

    def frames(self, stack: Stack) -> list[Frame]:
        frames: list[Frame] = []
        news = self.envelopes.by_hand if stack.graphs and stack.is_news(self.envelopes.by_hand) else None
        for graph in stack.graphs:
            below = frames[-1] if frames else None
            frame = next((each for each in stack.recorded if each.graph == graph), None)
            if news and news.to == graph and not news.is_result:
                # A request written by hand is newer than the side file: its author may have popped and pushed again.
                frame = self._requested_by_hand(news, frame, below)
            frames.append(self._respelled(frame or self._guessed(graph, below)))
        return frames

    def _requested_by_hand(self, envelope: Envelope, recorded: Frame | None, below: Frame | None) -> Frame:
        graph, job, sender = envelope.to, envelope.job, envelope.sender
        if not job and recorded and not self.workflow[graph].holds:
            job = recorded.job
        if below:
            sender = below.graph
        elif sender not in self.workflow:
            sender = ""
        return Frame(graph, job or self._likely_job(graph, below), sender, self.envelopes.latest_path.name)

    def _guessed(self, graph: str, below: Frame | None) -> Frame:
        job = self._likely_job(graph, below)
        return Frame(graph, job, below.graph if below else "", f"jobs/{job}/{graph}-request.md")

    def _respelled(self, frame: Frame) -> Frame:
        spellings = (*(job.id for job in self.jobs.all()), self.jobs.holder)
        return frame.replace(job=next((job for job in spellings if job.lower() == frame.job.lower()), frame.job))

    def _likely_job(self, name: str, below: Frame | None) -> str:
        graph, state, latest = self.workflow[name], self.states.read(name), self.envelopes.latest()
        noted = state.job if state else ""
        addressed = latest.job if latest and name in (latest.sender, latest.to) else ""
        if graph.holds:
            guesses = [self.jobs.holder, addressed, noted, below.job if below else ""]
        elif below and graph.inside:
            guesses = [below.job]
        elif below:
            guesses = [self._listed_job(name), below.job]
        else:
            guesses = [noted, self._listed_job(name), addressed]
        return next(filter(None, guesses), f"{graph.prefix}-main")

    def _listed_job(self, graph: str) -> str:
        return next(
            (job.id for job in self.jobs.all() if job.kind == graph and job.lane != WORKER and not job.finished), ""
        )
