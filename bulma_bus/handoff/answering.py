"""The user's answers to a job that waits for them, kept in jobs/<id>/answers/."""

from __future__ import annotations

from bulma_bus.agents.actor import PERSON
from bulma_bus.errors import BadInput, Refused
from bulma_bus.frozen import Frozen
from bulma_bus.handoff import hop, jobs, lap_caps, waits
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.job_table import FOREGROUND, PAUSED, QUEUED, RUNNING, STOPPED
from bulma_bus.handoff.state import OWN_STATUS, State
from bulma_bus.store import answered
from bulma_bus.store.clock import stamp
from bulma_bus.store.formats.encoding import check_body
from bulma_bus.store.records import Records
from bulma_bus.text import folded, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.waits import JobWait

REOPENED = "reopened"  # in job.md: it is paused only because the stack was busy when it was answered


class Answer(Frozen):
    """What the user said to a job that waited for them."""

    at: str  # when, in UTC
    graph: str  # the one that asked, if one was at work
    question: str
    text: str
    relayed: bool  # it did not come from a person's terminal


def answer(handoff: HandOff, job: str, text: str, item: str = "") -> hop.Hop:
    """Record the user's answer to one `item` of the inbox, or else to the job's innermost question and its cap.

    At a lap cap, that allows one more lap. A job that had stopped goes on.
    """
    job = handoff.known(job)
    check_text(text)
    settled = _meant(waits.waits_of(handoff, job), item)
    if not settled:
        return _repeated_answer(handoff, job, text)
    fields = {
        "created_at": stamp(handoff.tx.now),
        "graph": settled[0].graph,
        "question": one_line(" ".join(each.text for each in settled)),
        "by": "user" if handoff.actor.trust == PERSON else "relayed",
    }
    _answers(handoff, job).create(fields, text)
    handoff.log(f"answer {job}")
    for wait in settled:
        answered.record(handoff.tx, wait.id, wait.kind, job, text)
        _go_on(handoff, job, wait)
    return hop.Hop(f"{job} answered", job)


def check_text(text: str) -> None:
    check_body(text)
    if not text.strip():
        raise BadInput("The answer is empty. Give the user's words as TEXT.")


def _meant(found: list[JobWait], item: str) -> list[JobWait]:
    if item:
        return [each for each in found if each.id == item]
    return [*found[:1], *(each for each in found[1:] if each.kind == waits.LAP_CAP)]


def _go_on(handoff: HandOff, job: str, wait: JobWait) -> None:
    if wait.kind == waits.LAP_CAP:
        lap_caps.allow_once_more(handoff, job, lap_caps.capped(handoff, job))
        lap_caps.forget_cap(handoff, job)
    elif wait.state:
        _stop_waiting(handoff, job, wait.state)
    else:
        _reopen(handoff, job, wait.graph)


def _stop_waiting(handoff: HandOff, job: str, state: State) -> None:
    fields = {"waiting_user": ""}
    if folded(state.get("status")) in STOPPED:
        fields["status"] = state.get(OWN_STATUS, RUNNING)
    handoff.states.update(state.graph, job, fields, state.path)


def _reopen(handoff: HandOff, job: str, graph: str) -> None:
    """Take a job that had ended back to the graph that it left: at once, or else when the stack is free."""
    file, ended_in = handoff.file(job), handoff.workflow_of(job).graphs.get(graph)
    file.outcome = ""
    handoff.jobs.put(job, status=PAUSED, lane=FOREGROUND)
    if ended_in and ended_in.is_qa and not file.frame:  # it was only a QA run, and waits its turn again
        handoff.jobs.put(job, status=QUEUED)
        handoff.enqueue(job)
        return
    states = handoff.states
    for state in (file.frame and states.of_job(file.frame, job), states.read(graph, states.worker_path(job))):
        if state:
            _stop_waiting(handoff, job, state)
    if handoff.frames:
        file.document.set(REOPENED, "yes")
    else:
        jobs.carry_on(handoff, job)


def _repeated_answer(handoff: HandOff, job: str, text: str) -> hop.Hop:
    if any(each.text.strip() == text.strip() for each in answers(handoff, job)[-1:]):
        return hop.Hop(f"{job} answered", job, already_done=True)
    raise Refused(f"{job} is not waiting for the user, so there is nothing to answer. See:\n  {handoff.resume}")


def answers(handoff: HandOff, job: str) -> list[Answer]:
    """A job's answers, oldest first."""
    return [
        Answer(each.get("created_at"), each.name("graph"), each.get("question"), each.body, each.name("by") != "user")
        for each in _answers(handoff, job).documents()
    ]


def _answers(handoff: HandOff, job: str) -> Records:
    return Records(handoff.tx, handoff.file(job).folder / "answers", "answer")
