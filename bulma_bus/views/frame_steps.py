"""The next commands of the active frame, the likeliest first."""

from __future__ import annotations

from collections.abc import Iterator

from bulma_bus.agents import launched
from bulma_bus.agents.step import Step
from bulma_bus.handoff import backlog, requests, results, runs
from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.stack import Frame
from bulma_bus.views import readiness, slot_steps, workflow_steps


def of_frame(handoff: HandOff, frame: Frame) -> Iterator[Step]:
    is_built_in, own = handoff.workflow.is_built_in, _own_flags(handoff, frame)
    if not is_built_in and (first := workflow_steps.interruption(handoff, frame)):
        yield from first
        return
    yield from _question(handoff, frame, own)
    yield from _left_for_frame(handoff, frame, own)
    if frame.job in handoff.slot.queue():
        yield from slot_steps.first_in_line(handoff)
    yield from _built_in_hops(handoff, frame, own) if is_built_in else _own_hops(handoff, frame, own)


def _own_hops(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> list[Step]:
    choices, lack = workflow_steps.Choices(handoff, frame, own), readiness.lack_of(handoff, frame)
    verdicts, calls = choices.verdicts(has_passed=lack is None), []
    if can_ask(handoff, frame.job):
        calls = choices.calls(_callable(handoff, frame, lack), lack.when if lack else "")
    elif handoff.graph_of(frame).suggests:
        calls = list(_hand_overs(handoff, frame, own, lack))
    # Where the ending has requirements, the verdicts begin with the calls that meet them.
    if lack and not handoff.workflow.done_requires:
        return _one_after_another(calls, verdicts)
    return verdicts + calls


def _built_in_hops(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> Iterator[Step]:
    graph, lack = handoff.graph_of(frame), readiness.lack_of(handoff, frame)
    hand_overs = list(_hand_overs(handoff, frame, own, lack)) if graph.suggests and not handoff.run else []
    endings = tuple(handoff.command("finish", frame.graph, verdict, *own) for verdict in graph.verdicts)
    choose = "run the one that is true (--body-file PATH adds the details)"
    if lack and not handoff.run:
        ending = Step(
            "To end without a pass: as blocked, or as done only if the user has waived the verdict", endings[::-1]
        )
        yield from _one_after_another(hand_overs, [ending])
        return
    when = "has its verdict" if frame.sender else "has ended the whole job"
    yield Step(f"When {frame.graph} {when}, {choose}", endings)
    for name in graph.suggests:
        called = handoff.workflow[name]
        if called.inside and not handoff.no_room(called, frame.graph):
            yield Step(called.purpose, (handoff.command("switch", name, *own),))
    yield from hand_overs


def _one_after_another(first: list[Step], then: list[Step]) -> list[Step]:
    """Programs take the first step's first command, so a step of words alone is joined to the one that follows."""
    if first and then and not first[-1].commands:
        return [*first[:-1], then[0].replace(why=f"{first[-1].why}. {then[0].why}"), *then[1:]]
    return first + then


def _own_flags(handoff: HandOff, frame: Frame) -> tuple[str, ...]:
    if frame.token:
        return ("--job", frame.job, "--claim", frame.token)
    if handoff.run and handoff.slot.holder == frame.job:
        return ("--job", frame.job, *slot_steps.claim_flags(handoff))
    return ("--job", frame.job)


def can_ask(handoff: HandOff, job: str) -> bool:
    """Whether a request of this job needs no further --pr or --branch."""
    return not handoff.workflow_of(job).needs_subject or requests.has_subject(handoff, job)


def allows(handoff: HandOff, frame: Frame, called: str) -> bool:
    return handoff.workflow_of(frame.job).is_built_in or workflow_steps.Choices(handoff, frame, ()).allows(called)


def _question(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> Iterator[Step]:
    state = handoff.states.read(frame.graph)
    if not (state and state.question):
        return
    if launched.is_launched():
        yield Step(workflow_steps.LEAVE_IT, ())
    else:
        why = f"Ask the user what {frame.graph} is waiting on (resume shows it). Then, with their words as TEXT"
        yield Step(why, (handoff.command("answer", frame.job, "TEXT"),))
    withdraw = handoff.command("state", frame.graph, *own, "--set", "waiting_user=")
    yield Step("Only if the question no longer needs an answer", (withdraw,))


def _left_for_frame(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> Iterator[Step]:
    file = handoff.file(frame.job)
    if file.unapplied and backlog.can_swap(handoff):
        yield Step("Take up this job's unapplied result", (handoff.command("job", "continue", frame.job),))
    for name in sorted(file.parked.intersection(handoff.graph_of(frame).calls)):
        called, allowed = handoff.workflow[name], allows(handoff, frame, name)
        if allowed and not handoff.no_room(called, frame.graph) and can_ask(handoff, frame.job):
            yield Step(f"Send the parked {called.request}", (handoff.command("switch", name, *own),))


def _hand_overs(handoff: HandOff, frame: Frame, own: tuple[str, ...], lack: readiness.Lack | None) -> Iterator[Step]:
    opening = f"{lack.when}, hand over" if lack else "To hand over"
    if not requests.has_subject(handoff, frame.job):
        last = results.latest_result(handoff, frame.job)
        if last and last.get("origin") == "bus":
            yield Step(
                "No PR is known to test again. To give the job up", (runs.again(handoff, frame.job, frame.graph),)
            )
        switches = " or ".join(f"switch {name}" for name in handoff.graph_of(frame).suggests)
        yield Step(f"{opening}: run {switches} with --pr URL (or --branch NAME)", ())
        return
    if commands := tuple(handoff.command("switch", name, *own) for name in _callable(handoff, frame, lack)):
        yield Step(f"{opening} (--body-file PATH says what to look at)", commands)


def _callable(handoff: HandOff, frame: Frame, lack: readiness.Lack | None) -> list[str]:
    """The suggested calls that have room on the stack and have not been asked for yet, the one that is lacked first."""
    workflow, asked = handoff.workflow, set(handoff.file(frame.job).parked)
    if workflow.qa_graph and frame.job in (handoff.slot.holder, *handoff.slot.queue()):
        asked.add(workflow.qa_graph.name)
    suggested = sorted(handoff.graph_of(frame).suggests, key=lambda name: not (lack and lack.graph == name))
    names = [name for name in suggested if not (name in asked or handoff.no_room(workflow[name], frame.graph))]
    if lack and lack.graph not in names:  # asking the others again would only go round in a circle
        return [name for name in names if name not in lack.passed]
    return names
