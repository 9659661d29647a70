"""The user's answers to a job: what they set going, and their record in jobs/<id>/answers/."""

from __future__ import annotations

from bulma_bus.agents.identity import PERSON, require_person
from bulma_bus.core import records
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.records import Records
from bulma_bus.core.text import check_body, folded, one_line
from bulma_bus.handoff import lap_caps, requests, verdicts
from bulma_bus.handoff import records as handoff_records
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import DONE, DONE_STATUSES
from bulma_bus.handoff.job_table import FOREGROUND, PAUSED, QUEUED, RUNNING, STOPPED
from bulma_bus.handoff.records import Answer
from bulma_bus.handoff.state import OWN_STATUS, State
from bulma_bus.handoff.waits import LAP_CAP, REFUSED_ENDING, JobWait, waits_of

_FOR_A_PERSON = (LAP_CAP, REFUSED_ENDING)  # a relayed answer does not take these out of the inbox


def answer(handoff: HandOff, job: str, text: str, item: str = "", *, allow: bool = False) -> handoff_records.Hop:
    """Record the user's answer to one `item` of the inbox, or else to the job's innermost question and its cap.

    A job that had stopped goes on. The words lift nothing: only a person's `allow` does.
    """
    job = handoff.known(job)
    check_text(text)
    if allow:
        require_person(handoff.actor, "lift a cap or waive a verdict")
    settled, is_person = _meant(waits_of(handoff, job), item), handoff.actor.trust == PERSON
    question = one_line(" ".join(each.text for each in settled)) or verdicts.ending_refusal(handoff, job)
    allowed = _allow(handoff, job, settled) if allow else ""
    if allow and not allowed:
        return _repeated_allowance(handoff, job, text)
    if not is_person and all(each.kind in _FOR_A_PERSON for each in settled) and _is_repeat(handoff, job, text):
        settled = []
    if not (settled or allowed):
        return _repeated_answer(handoff, job, text)
    fields = {
        "created_at": stamp(handoff.tx.now),
        "graph": settled[0].graph if settled else "",
        "question": question or allowed,
        "by": "user" if is_person else "relayed",
    }
    _answers(handoff, job).create(fields | ({"allowed": allowed} if allowed else {}), text)
    handoff.log(f"answer {job}")
    for wait in settled:
        if is_person or wait.kind not in _FOR_A_PERSON:
            records.record_answer(handoff.tx, wait.id, wait.kind, job, text)
            _go_on(handoff, job, wait, is_allowed=bool(allowed))
    return handoff_records.Hop(f"{job} answered", job)


def _allow(handoff: HandOff, job: str, settled: list[JobWait]) -> str:
    """Returns what the job may now do, or "" if nothing was refused."""
    row, file = handoff.jobs.get(job), handoff.file(job)
    refused = lap_caps.capped(handoff, job) if any(each.kind == LAP_CAP for each in settled) else file.refused
    if refused in handoff.workflow_of(job):
        lap_caps.allow_once_more(handoff, job, refused)
        lap_caps.forget_cap(handoff, job)
        verdicts.forget(handoff, job)
        return f"one more lap of {refused}"
    if not (refused == DONE or (row and verdicts.doubt(handoff, row))):
        return ""
    mark = file.refused_work or requests.present(handoff, job, ask=False).mark
    verdicts.waive(handoff, job, mark)
    if row and row.finished:  # no graph is at work that could try again
        file.outcome, file.marked = row.status if row.status in DONE_STATUSES else DONE, ""
        handoff.jobs.put(job, status=file.outcome)
    return "ending as done" + ("" if mark.startswith("unknown") else f" at {mark[:10]}")


def check_text(text: str) -> None:
    check_body(text)
    if not text.strip():
        raise BadInput("The answer is empty. Give the user's words as TEXT.")


def _meant(found: list[JobWait], item: str) -> list[JobWait]:
    if item:
        return [each for each in found if each.id == item]
    return [*found[:1], *(each for each in found[1:] if each.kind == LAP_CAP)]


def _go_on(handoff: HandOff, job: str, wait: JobWait, *, is_allowed: bool) -> None:
    row, file = handoff.jobs.get(job), handoff.file(job)
    if wait.kind == LAP_CAP:
        file.refused = "" if is_allowed else file.refused or file.capped  # it can still be allowed later
        lap_caps.forget_cap(handoff, job)
    elif wait.kind == REFUSED_ENDING:
        file.refused_at = ""
    elif wait.state:
        _stop_waiting(handoff, job, wait.state)
    elif row and (handoff.has_frame(job) or not row.finished) and not (is_allowed and row.finished):
        handoff.jobs.put(job, status=RUNNING)  # its row was marked by hand
    elif not (is_allowed and file.waived):
        reopen(handoff, job, wait.graph)


def _stop_waiting(handoff: HandOff, job: str, state: State) -> None:
    fields = {"waiting_user": ""}
    if folded(state.get("status")) in STOPPED:
        fields["status"] = state.get(OWN_STATUS, RUNNING)
    handoff.states.update(state.graph, job, fields, state.path)


def reopen(handoff: HandOff, job: str, graph: str) -> None:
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
        file.reopened = "yes"
    else:
        from bulma_bus.handoff import jobs

        jobs.carry_on(handoff, job)


def _is_repeat(handoff: HandOff, job: str, text: str) -> bool:
    return any(each.text.strip() == text.strip() for each in answers(handoff, job)[-1:])


def _repeated_allowance(handoff: HandOff, job: str, text: str) -> handoff_records.Hop:
    if _is_repeat(handoff, job, text) and answers(handoff, job)[-1].allowed:
        return handoff_records.Hop(f"{job} answered", job, already_done=True)
    raise Refused(f"No hop or ending of {job} has been refused, so there is nothing to allow. Leave out --allow.")


def _repeated_answer(handoff: HandOff, job: str, text: str) -> handoff_records.Hop:
    if _is_repeat(handoff, job, text):
        return handoff_records.Hop(f"{job} answered", job, already_done=True)
    raise Refused(f"{job} is not waiting for the user, so there is nothing to answer. See:\n  {handoff.resume}")


def answers(handoff: HandOff, job: str) -> list[Answer]:
    """A job's answers, oldest first."""
    return [
        Answer(
            each.get("created_at"),
            each.name("graph"),
            each.get("question"),
            each.body,
            each.name("by") != "user",
            each.get("allowed"),
        )
        for each in _answers(handoff, job).documents()
    ]


def _answers(handoff: HandOff, job: str) -> Records:
    return Records(handoff.tx, handoff.file(job).folder / "answers", "answer")
