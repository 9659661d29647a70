"""Working out whose each frame is, also for frames that were pushed by hand."""

from __future__ import annotations

from bulma_bus.handoff.envelopes import Trail
from bulma_bus.handoff.job_table import WORKER, JobTable
from bulma_bus.handoff.protocol import GRAPHS, QA, TRIAGE
from bulma_bus.handoff.stack import Frame, Stack
from bulma_bus.handoff.state import States


def identify_frames(stack: Stack, board: JobTable, trail: Trail, states: States) -> list[Frame]:
    frames: list[Frame] = []
    news = trail.by_hand if stack.graphs and stack.is_news(trail.by_hand) else None
    for graph in stack.graphs:
        below = frames[-1] if frames else None
        frame = next((each for each in stack.recorded if each.graph == graph), None)
        request = news if news and news.to == graph and not news.is_result else None
        if frame is None or request:
            # A request written by hand is newer than the side file: its author may have popped and pushed again.
            named = request.job if request else ""
            job = named or (
                frame.job if frame and graph != QA.name else _likely_job(graph, below, board, trail, states)
            )
            sender = below.graph if below else request.sender if request and request.sender in GRAPHS else ""
            if request:
                frame = Frame(graph, job, sender, trail.latest_path.name)
            else:
                frame = Frame(graph, job, sender, f"jobs/{job}/{graph}-request.md")
        spellings = (*(job.id for job in board.jobs()), board.holder)
        frames.append(
            frame.replace(job=next((job for job in spellings if job.lower() == frame.job.lower()), frame.job))
        )
    return frames


def _likely_job(graph: str, below: Frame | None, board: JobTable, trail: Trail, states: States) -> str:
    state, latest = states.read(graph), trail.latest()
    noted = state.job if state else ""
    addressed = latest.job if latest and graph in (latest.sender, latest.to) else ""
    rows = (job.id for job in board.jobs() if job.kind == graph and job.lane != WORKER and not job.finished)
    if graph == QA.name:
        guesses = [board.holder, addressed, noted, below.job if below else ""]
    elif below:
        guesses = ["" if graph == TRIAGE.name else next(rows, ""), below.job]
    else:
        guesses = [noted, next(rows, ""), addressed]
    return next(filter(None, guesses), f"{GRAPHS[graph].prefix}-main")
