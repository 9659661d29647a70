"""The user's answers to a job that waits for them, kept in jobs/<id>/answers/."""

from __future__ import annotations

from bulma_bus.agents.actor import PERSON
from bulma_bus.errors import BadInput, Refused
from bulma_bus.frozen import Frozen
from bulma_bus.handoff import lap_caps
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.hop import Hop
from bulma_bus.store.clock import stamp
from bulma_bus.store.formats.encoding import check_body
from bulma_bus.store.records import Records
from bulma_bus.text import one_line


class Answer(Frozen):
    """What the user said to a job that waited for them."""

    at: str  # when, in UTC
    graph: str  # the one that asked, if one was at work
    question: str
    text: str
    relayed: bool  # it did not come from a person's terminal


def answer(handoff: HandOff, job: str, text: str) -> Hop:
    """Record the user's answer to whatever a job waits on. At a lap cap, that allows one more lap."""
    job = handoff.known(job)
    check_body(text)
    if not text.strip():
        raise BadInput("The answer is empty. Give the user's words as TEXT.")
    file, graph = handoff.file(job), lap_caps.capped(handoff, job)
    asking = next((state for state in lap_caps.states_of(handoff, job) if state.question), None)
    questions = [asking.question] if asking else []
    if graph:
        questions.append(lap_caps.cap_question(handoff, job, graph))
    if not questions:
        return _repeated_answer(handoff, job, text)
    fields = {
        "created_at": stamp(handoff.tx.now),
        "graph": asking.graph if asking else file.capped_in,
        "question": one_line(" ".join(dict.fromkeys(questions))),
        "by": "user" if handoff.actor.trust == PERSON else "relayed",
    }
    _answers(handoff, job).create(fields, text)
    if asking:
        handoff.states.update(asking.graph, job, {"waiting_user": ""}, asking.path)
    if graph:
        lap_caps.allow_once_more(handoff, job, graph)
        lap_caps.forget_cap(handoff, job)
    handoff.log(f"answer {job}")
    return Hop(f"{job} answered", job)


def _repeated_answer(handoff: HandOff, job: str, text: str) -> Hop:
    if any(each.text.strip() == text.strip() for each in answers(handoff, job)[-1:]):
        return Hop(f"{job} answered", job, already_done=True)
    raise Refused(f"{job} is not waiting for the user, so there is nothing to answer. See:\n  {handoff.resume}")


def answers(handoff: HandOff, job: str) -> list[Answer]:
    """A job's answers, oldest first."""
    return [
        Answer(each.get("created_at"), each.name("graph"), each.get("question"), each.body, each.name("by") != "user")
        for each in _answers(handoff, job).documents()
    ]


def _answers(handoff: HandOff, job: str) -> Records:
    return Records(handoff.tx, handoff.file(job).folder / "answers", "answer")
